/* context.h: what a rule is given when it checks one rank: the analysis, figures that several rules need, and
 * what earlier rules have found. driver.c builds the context; it lasts for that one rank. */
#pragma once

#include "analyze/analysis.h"
#include "analyze/resources/memory_trend.h"
#include "analyze/steps/slowdown_trend.h"
#include "diagnose/finding.h"
#include "diagnose/registry.h"
#include "import/launcher_log.h"

typedef struct hs_rule_context {
    const hs_rule *rule; /* The rule that is running. */
    const hs_analysis *a;
    const hs_profile *profile;
    const hs_launcher_log
        *launcher_log;          /* Of the rank's machine; NULL unless `hotstep run` started the job. */
    const hs_step_stats *steps; /* Statistics of the main series. */
    /* INT64_MAX if there is no step. Until then the job was setting up, even if it called a model. */
    int64_t first_step_end_ns;
    const hs_device *device; /* The busiest GPU; NULL if no kernel was seen. */
    bool on_gpu; /* The job computes on a GPU or another accelerator, whether or not kernels were seen. */
    /* For each series, the share of an unprofiled step in which the GPU idles; 1 for a job on the CPU. No fix
     * of the host's work can save more. */
    double idle_shares[HS_SERIES_COUNT];
    int64_t run_ns; /* The time in all steps. Savings are shares of this. */
    hs_slowdown_trend slowdown;
    hs_memory_trend memory_trend;
    hs_cost *inclusive_costs; /* For each scope, its cost with that of the scopes inside it. */
    /* For each window, the share of the run that one nanosecond in it stands for. A trace has one entry. */
    double *window_weights;

    /* For each scope, whether an earlier finding accounts for its time. Later rules leave claimed scopes out,
     * so that one cause gives one finding. */
    bool *claimed;
    /* The share of the run that is not spent in stalls or waiting for a DataLoader. Rules scale their
     * thresholds for the model's own work by it, so that one fault does not hide another. */
    double active_share;
    hs_findings *findings;                      /* This rank's, so far. */
    struct hs_line_costs_pool *line_costs_pool; /* See line_costs.h. */
} hs_rule_context;

/* Reduces `active_share` by a stall that takes `share` of the run. */
void hs_context_subtract_stall(hs_rule_context *c, double share);
/* Claims every scope that runs on or under lines `first` to `last` of `file`, whoever calls them. */
void hs_context_claim_lines(hs_rule_context *c, hs_str file, uint32_t first, uint32_t last);
/* Returns the first finding that `rule` made for this rank, if that is a warning or an error; else NULL. */
const hs_finding *hs_context_warning_by(const hs_rule_context *c, const hs_rule *rule);

/* Whether the event in `row` starts inside a span of that kind. */
bool hs_context_in_span(const hs_rule_context *c, hs_row row, hs_span_kind kind);
/* Returns the DataLoader with that number, or NULL if it is not known. */
const hs_loader *hs_context_loader(const hs_rule_context *c, uint32_t number);
/* Returns the DataLoader of the latest training step, or NULL. */
const hs_loader *hs_context_main_loader(const hs_rule_context *c);
/* Returns the scope of the latest forward pass, up to `until_ns`, that a backward pass reached; failing that,
 * of the latest forward pass that has a scope; failing that, HS_NONE. */
hs_scope_id hs_context_model_call(const hs_rule_context *c, int64_t until_ns);
/* Returns how much memory was left at the run's fullest moment, on the host or on the rank's GPU; or
 * HS_UNKNOWN. */
int64_t hs_context_headroom_bytes(const hs_rule_context *c, bool on_device);
