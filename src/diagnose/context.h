/* context.h: what the rules of one rank share, and the questions that several of them ask. */
#pragma once

#include "analyze/analysis.h"
#include "analyze/resources/memory_trend.h"
#include "analyze/steps/slowdown_trend.h"
#include "base/units.h"
#include "diagnose/classifier_findings.h"
#include "diagnose/rank_costs.h"
#include "diagnose/registry.h"
#include "import/launcher_log.h"

typedef struct hs_rule_context {
    const hs_rule *rule; /* The one that is running. */
    const hs_analysis *a;
    const hs_profile *profile;
    const hs_launch *launch; /* NULL without `hotstep run`. */
    const hs_series *steps;  /* The main series. */
    /* When its first step ended, or INT64_MAX. Until then the job was setting up, even if it called a model.
     */
    int64_t settled_ns;
    const hs_device *device; /* The busiest; NULL if no kernel was seen. */
    int64_t run_ns;          /* The time in all steps, which savings are shares of. */
    hs_drift drift;
    hs_growth_trend growth;

    hs_cost *totals; /* For each scope, with those inside it. */
    double *weights; /* For each window, or for the whole of a trace: see hs_cost_share. */
    /* For each scope: an earlier finding accounts for it. One cause gives one finding, so a later rule leaves
     * such time out. */
    bool *explained;
    /* The share of the run that is left once DataLoaders and stalls stop holding it up. Thresholds on the
     * model's own work go by this, so that one fault hides no other. */
    double unwaited;
    hs_findings *out;
} hs_rule_context;

/* Runs every rule of one rank, and then the model unless `view` is NULL. The findings and the conduct borrow
 * from the profile. */
HS_MUST_USE bool hs_diagnose_rank(const hs_analysis *a, const hs_launch *launch, hs_view *view,
                                  hs_findings *out, hs_rank_costs *costs);

/* Signs the finding, adds the lines behind its line and the promised speed-up, and takes it. */
HS_MUST_USE bool hs_rule_add_finding(hs_rule_context *c, hs_finding *finding);
/* For a stall that takes that share of the run, and would hide other faults. */
void hs_context_subtract_stall(hs_rule_context *c, double share);
/* Marks all that runs on those lines of a file, wherever it is called from. */
void hs_context_claim_lines(hs_rule_context *c, hs_str file, uint32_t first, uint32_t last);

static inline const hs_finding *hs_context_warning_by(const hs_rule_context *c, const hs_rule *rule) {
    const hs_finding *finding = hs_findings_by(c->findings, rule);
    return finding && finding->severity > HS_NOTE ? finding : NULL;
}

/* ---- Costs (costs.c) ---- */

/* Fills `weights`. */
HS_MUST_USE bool hs_cost_weigh_windows(hs_rule_context *c);
/* The share of the run that `ns` of an operator or a kernel stands for, if it began at `at_ns`. */
double hs_cost_share(const hs_rule_context *c, int64_t at_ns, int64_t ns);
/* How many times as long as usual the window's steps took; 1 where there is nothing to compare. */
double hs_cost_window_slowdown(const hs_rule_context *c, uint32_t window);
/* The share of a step that `ns` of tiny operators in a window stands for. The profiler slows those the most.
 */
double hs_cost_tiny_ops_share(const hs_rule_context *c, uint32_t window, int64_t ns);
/* The share of the run that goes on steps like those in the window. It is 0 for a window on a call that
 * training makes only now and then. */
double hs_cost_window_run_share(const hs_rule_context *c, uint32_t window);
/* How many steps the profiler saw; at least 1. */
int64_t hs_cost_profiled_steps(const hs_rule_context *c);
/* Whether the event is in a step of that kind, by the recorder's or the trace's spans. */
bool hs_context_in_span(const hs_rule_context *c, hs_row row, hs_span_kind kind);

/* The share of the run in which the GPU idles while the host runs operators or Python. The case must have a
 * device. */
double hs_cost_host_bound_share(const hs_rule_context *c);

/* A part of the job's computing: a kernel if it has a GPU, and else an outermost operator. Start from {0}. */
typedef struct {
    hs_row next;
    hs_row op, kernel; /* The outermost operator; either may be HS_NONE. */
    int64_t ns;
    double share;
} hs_compute_event;

bool hs_cost_next_compute_event(const hs_rule_context *c, hs_compute_event *piece);

/* Sums costs by line. Zero-initialise it. It keeps the costliest lines, and needs no memory. */
typedef struct {
    hs_scope_id scope;
    int64_t count, ns;
    double share;
} hs_line_cost;

typedef struct {
    hs_line_cost all, lines[32];
    size_t len;
} hs_line_costs;

void hs_line_costs_add(hs_line_costs *tally, const hs_rule_context *c, hs_scope_id scope, int64_t ns,
                       double share);
/* Sorts the lines, the costliest first, and returns that one. Its scope is HS_NONE if there is none. */
hs_line_cost hs_line_costs_top(hs_line_costs *tally);
/* Points the finding at the costliest line, and relates the next if it matters too. */
void hs_line_costs_locate(hs_line_costs *tally, const hs_rule_context *c, hs_finding *finding);
/* The pauses of that kind which come between the first step and the last. */
hs_line_costs hs_line_costs_of_stalls(const hs_rule_context *c, hs_episode_kind kind);
/* The scope within `chosen` whose line has the most time of its own, over all the ways that lead to it; or
 * HS_NONE. `function_ns` gets the time in that line's function. `ok` is cleared for lack of memory. */
hs_scope_id hs_line_costs_hottest(const hs_rule_context *c, const bool *chosen, int64_t *function_ns,
                                  bool *ok);

/* ---- Lines (places.c) ---- */

/* The clue may be NULL. */
hs_place hs_locate_observation(const hs_rule_context *c, const hs_clue *clue);
/* The nth line that speaks of a topic. */
hs_place hs_locate_config_site(const hs_rule_context *c, const char *topic, int nth);
/* The line that called the function which a scope is in. */
hs_place hs_locate_caller(const hs_rule_context *c, hs_scope_id scope);
/* NULL if the loader is not known. */
const hs_loader *hs_context_loader(const hs_rule_context *c, uint32_t number);
/* Where to change a loader's `option`: at the user's own DataLoader, or in their trainer's arguments. For the
 * second, `option` is as the trainer spells it, and `by_trainer` is set. */
hs_place hs_locate_loader_option(const hs_rule_context *c, const hs_loader *loader, const char *option,
                                 bool *by_trainer);
/* The loader of the latest training step, or NULL. */
const hs_loader *hs_context_main_loader(const hs_rule_context *c);
/* The latest model call that a backward pass reached, until then; failing that, any. */
hs_scope_id hs_context_model_call(const hs_rule_context *c, int64_t until_ns);
/* The line that gives the training's batch size, as far as the source shows it. */
hs_place hs_locate_batch_size(const hs_rule_context *c);
/* The memory that the job could still take on the host or on its GPU, at its least; or HS_UNKNOWN. */
int64_t hs_context_headroom_bytes(const hs_rule_context *c, bool on_device);
