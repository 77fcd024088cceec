/* report.h: all that is said about a job. Each rank is reduced to a summary of fixed size as it is added, and
 * the report keeps its own copy of every text, so no profile needs to outlive that moment. */
#pragma once

#include "analyze/rank_loader.h"
#include "diagnose/classifier_findings.h"
#include "diagnose/rank_summary.h"
#include "diagnose/registry.h"
#include "diagnose/suppressions.h"
#include "query/table.h"

typedef struct {
    const char *text;
    size_t first_source, sources; /* Who gave it, and how many did. HS_NONE for the whole job. */
} hs_warning;

/* Zero-initialise it; the first four may then be set. */
typedef struct hs_report {
    hs_rule_set ignored;
    bool asks_model;
    bool (*onlooker)(void *context, const hs_analysis *a); /* Sees each rank. False for lack of memory. */
    void *onlooker_context;
    hs_strings strings;
    HS_VEC(hs_rank_summary) ranks; /* By rank. */
    hs_findings findings;          /* The most important first. */
    int64_t silenced;              /* How many more there would have been. */
    hs_view *view;                 /* NULL unless the model was asked. */
    HS_VEC(const char *) warnings;
    hs_table costs; /* Where the first rank's time goes: by line, kernel or operator. Not sorted. */
    bool is_run;
    hs_job job;
    const hs_launches *launches; /* The input's, which must outlive the report. */

    /* Only until it is finished. */
    hs_waits waits;
    HS_VEC(hs_warning) pending;
    hs_suppressions suppressions;
} hs_report;

/* Reads every source of `input`. If `only` is not NULL and there is one source, it receives that analysis. */
hs_status hs_report_make(hs_report *report, const hs_input *input, hs_progress progress, hs_analysis *only,
                         hs_error *err);
void hs_report_free(hs_report *report);

/* Calls `say` with each sentence about what was repaired, skipped or missing in a profile, until one fails.
 */
HS_MUST_USE bool hs_each_warning(const hs_profile *profile, bool (*say)(void *context, const char *text),
                                 void *context);
/* The rank that a source stands for: its own word, else the number in its file's name, else its position. */
int64_t hs_rank_of(const hs_profile *profile, const hs_input *input, const hs_source *source);
