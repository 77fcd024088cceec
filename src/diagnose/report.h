/* report.h: the diagnosis of a whole job: a summary of each rank, the merged findings, and warnings. Ranks
 * are read one at a time. The report copies every text that it keeps, so each profile is freed before the
 * next. */
#pragma once

#include "analyze/rank_loader.h"
#include "diagnose/classifier_findings.h"
#include "diagnose/rank_summary.h"
#include "diagnose/registry.h"
#include "query/table.h"

/* Zero-initialise it, and then set any of the options. */
typedef struct hs_report {
    /* Options */
    hs_rule_set ignored;
    bool runs_classifier; /* Whether to run the classifier. */
    /* If set, it is called with each rank's analysis, and returns false if out of memory. */
    bool (*on_rank)(void *context, const hs_analysis *a);
    void *on_rank_context;

    /* Results */
    hs_strings strings;            /* Owns the text that the report points to. */
    HS_VEC(hs_rank_summary) ranks; /* Sorted by rank. */
    hs_findings findings;          /* The most important first. */
    int64_t suppressed;            /* How many findings were suppressed. */
    hs_predictions *predictions;   /* The classifier's predictions; NULL unless it ran. */
    HS_VEC(const char *) warnings;
    const char *verdict; /* See verdict.h. */
    hs_table costs; /* The first rank's time by kernel or operator, unless it is a trace with a problem. Not
                       sorted. */
    bool is_run;    /* The input is a run folder, not traces. */
    hs_job job;
    const hs_launcher_logs *launcher_logs; /* Borrowed from the input, which must outlive the report. */
} hs_report;

/* Reads and diagnoses every source of `input`. If `only` is not NULL and there is just one source, the caller
 * gets that source's analysis in `only`, and must free it. Free the report on failure too. */
hs_status hs_report_make(hs_report *report, const hs_input *input, hs_progress progress, hs_analysis *only,
                         hs_error *err);
void hs_report_free(hs_report *report);

/* Calls `emit` with each warning about what was repaired, skipped or missing in a profile. Stops and returns
 * false if `emit` does, or if out of memory. The text lasts only for the call. */
HS_MUST_USE bool hs_each_warning(const hs_profile *profile, bool (*emit)(void *context, const char *text),
                                 void *context);
/* Returns the rank of a source: the one that its profile gives; else the number after "rank" in its file's
 * name, if there are several sources; else its position among them. */
int64_t hs_rank_of(const hs_profile *profile, const hs_input *input, const hs_source *source);
