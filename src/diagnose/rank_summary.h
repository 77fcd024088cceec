/* rank_summary.h: what a report keeps of one rank. */
#pragma once

#include "analyze/resources/collective_waits.h"
#include "analyze/steps/live_status.h"
#include "analyze/steps/run_breakdown.h"
#include "diagnose/rank_costs.h"

/* torch's own counters for the job's GPU, as they were at the ends of steps. */
typedef struct {
    uint32_t device; /* HS_NONE if the job has none. */
    hs_gauge allocated;
    int64_t peak_allocated_bytes, peak_reserved_bytes, retries, refusals;
} hs_allocator_stats;

typedef struct {
    int64_t rank, pid;
    const char *source, *torch_version, *host;
    hs_course course;
    hs_pulse pulse;
    hs_allocator_stats allocator;
    /* The names in these three are of the report's pool. */
    HS_VEC(hs_model) models;
    HS_VEC(hs_setting) settings;
    hs_vitals vitals;
    int64_t health_cost_ns;
    bool timed_on_device;
    hs_series series[HS_SERIES_COUNT];
    hs_devices devices;
    hs_memories memories;
    hs_wait wait;
    hs_rank_costs costs;
    int64_t peak_rss_bytes;
    size_t source_index, order; /* Among the sources, and among those that could be read. */
} hs_rank_summary;

/* Adds what the analysis alone can tell, with its texts copied into `pool`. */
HS_MUST_USE bool hs_rank_summary_fill(hs_rank_summary *summary, const hs_analysis *a, hs_strings *pool);
void hs_rank_summary_free(hs_rank_summary *summary);
