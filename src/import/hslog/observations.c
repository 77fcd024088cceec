/* observations.c: reads the records that only rules and comparisons use: observations, resource samples and
 * CPU calibrations. */
#include "import/hslog/internal.h"

enum { MAX_OBSERVATIONS = 1 << 14 };
#define MAX_SAMPLE_BYTES (INT64_C(1) << 50)

/* A profile() block that joins a running recording keeps the observations about the script, but not those
 * about steps before the block. */
static bool is_about_steps(hs_observation_kind kind) {
    return kind == HS_OBS_STALE_GRADIENT || kind == HS_OBS_TENSOR_RETAINER || kind == HS_OBS_GRAPH_RETAINER ||
           kind == HS_OBS_FIRST_NONFINITE;
}

hs_hslog_result hs_hslog_read_observation(hs_hslog_reader *r, const hs_record *record) {
    hs_profile *profile = r->profile;
    if (record->kind >= HS_OBS_KINDS || profile->observations.len == MAX_OBSERVATIONS ||
        (is_about_steps(record->kind) && !profile->spans.len))
        return HS_HSLOG_OK;
    bool in_range = record->observation.value >= 0 && record->observation.value < 0x1p60; /* False for NaN. */
    if (!in_range)
        return HS_HSLOG_DAMAGED;
    hs_observation observation = {
        .kind = record->kind,
        .flags = record->flags,
        .file = hs_hslog_text(r, record->observation.file),
        .name = hs_hslog_text(r, record->observation.name),
        .text = hs_hslog_text(r, record->observation.text),
        .line = record->observation.line,
        .number = record->id,
        .value = record->observation.value,
    };
    return hs_hslog_stored(hs_vec_push(&profile->observations, observation));
}

hs_hslog_result hs_hslog_read_resource_sample(hs_hslog_reader *r, const hs_record *record) {
    enum { OF_HOST, OF_DEVICE };
    int64_t time_ns = record->resource_sample.time_ns;
    if (record->kind > OF_DEVICE || time_ns < r->since_ns)
        return HS_HSLOG_OK;
    if (!hs_hslog_is_time(time_ns) || record->resource_sample.bytes < 0 ||
        record->resource_sample.bytes > MAX_SAMPLE_BYTES)
        return HS_HSLOG_DAMAGED;
    hs_resource_sample sample = {
        .time_ns = hs_hslog_wall_ns(r, time_ns),
        .bytes = record->resource_sample.bytes,
        .ran_ns = record->resource_sample.ran_ms * HS_MS,
        .queued_ns = record->resource_sample.queued_ms * HS_MS,
        .graph_age = record->id,
    };
    hs_resource_samples *samples = record->kind == OF_HOST ? &r->profile->heap : &r->profile->device_heap;
    if (samples->len && sample.time_ns < hs_vec_last(samples)->time_ns)
        return HS_HSLOG_DAMAGED;
    return hs_hslog_stored(hs_vec_push(samples, sample));
}

hs_hslog_result hs_hslog_read_calibration(hs_hslog_reader *r, const hs_record *record) {
    int64_t time_ns = record->calibration.time_ns;
    int64_t dur_ns = record->calibration.dur_ns;
    int64_t kernel_ns = record->calibration.kernel_ns;
    if (!hs_hslog_is_time(time_ns) || dur_ns < 0 || kernel_ns < 0)
        return HS_HSLOG_DAMAGED;
    if (time_ns < r->since_ns || !dur_ns || dur_ns > HS_SECOND)
        return HS_HSLOG_OK;
    hs_calibration calibration = {hs_hslog_wall_ns(r, time_ns), dur_ns, kernel_ns, .faults = record->id};
    return hs_hslog_stored(hs_vec_push(&r->profile->calibrations, calibration));
}
