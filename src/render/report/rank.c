/* The measurements at the top of a text report, for a job with one rank. */
#include "base/units.h"
#include "render/report/report.h"

/* Prints a label, a bar, a duration and a percentage. Prints nothing for a share under 0.5%. */
static void put_share(const hs_terminal *t, const char *label, int label_width, int64_t ns,
                      int64_t whole_ns) {
    enum { MAX_BAR_WIDTH = 25, NUMBERS_WIDTH = 19 };
    double share = hs_share(ns, whole_ns);
    if (share < 0.005)
        return;
    int bar_width = MAX_BAR_WIDTH;
    if (t->width)
        bar_width = (int)hs_max(0, hs_min(MAX_BAR_WIDTH, t->width - label_width - NUMBERS_WIDTH));
    hs_text_printf(t->out, "  %-*s  ", label_width, label);
    hs_put_bar(t, share, bar_width);
    hs_text_printf(t->out, " %8s %4s\n", hs_duration(ns).text, hs_percent(share).text);
}

void hs_report_put_phases(const hs_terminal *t, const hs_step_stats *steps) {
    enum { LABEL_WIDTH = 10 };
    for (int phase = 0; phase < HS_PHASE_OTHER; phase++)
        put_share(t, hs_phase_labels[phase], LABEL_WIDTH, steps->phase_ns[phase], steps->mean_ns);
    int64_t other_ns = steps->phase_ns[HS_PHASE_OTHER] - steps->replay_ns - steps->rollout_ns;
    put_share(t, "rollout", LABEL_WIDTH, steps->rollout_ns, steps->mean_ns);
    put_share(t, "CUDA graph", LABEL_WIDTH, steps->replay_ns, steps->mean_ns);
    put_share(t, hs_phase_labels[HS_PHASE_OTHER], LABEL_WIDTH, other_ns, steps->mean_ns);
}

static void put_steps(const hs_terminal *t, const hs_rank_summary *rank, int64_t peak_bytes) {
    const hs_step_stats *steps = &rank->series[HS_SERIES_MAIN],
                        *evaluation = &rank->series[HS_SERIES_EVALUATION];
    hs_text line = {0};
    hs_text_printf(&line, "%s step%s", hs_number(steps->count).text, hs_plural(steps->count));
    hs_text_printf(&line, steps->count > 1 ? ", %s each" : " of %s", hs_duration(steps->median_ns).text);
    if (hs_mean_differs_from_median(steps))
        hs_text_printf(&line, " (mean %s, p95 %s)", hs_duration(steps->mean_ns).text,
                       hs_duration(steps->p95_ns).text);
    else if (steps->timed > 1)
        hs_text_printf(&line, " (p95 %s)", hs_duration(steps->p95_ns).text);
    if (steps->mean_ns > 0 && steps->samples > 0)
        hs_text_printf(&line, ", %s samples/s", hs_rate(hs_loop_samples_per_s(rank)).text);
    if (peak_bytes != HS_UNKNOWN)
        hs_text_printf(&line, ", peak memory %s", hs_size(peak_bytes).text);
    if (rank->allocator.peak_allocated_bytes > 0)
        hs_text_printf(&line, ", and %s on the GPU", hs_size(rank->allocator.peak_allocated_bytes).text);
    hs_put_paragraph(t, &line, HS_BOLD);
    hs_report_put_phases(t, steps);
    hs_text_add(t->out, "\n");
    if (evaluation->count)
        hs_text_printf(t->out, "%s evaluation step%s besides, %s each, %s of the time in steps\n\n",
                       hs_number(evaluation->count).text, hs_plural(evaluation->count),
                       hs_duration(evaluation->median_ns).text, hs_percent(evaluation->run_share).text);
}

static void put_device(const hs_terminal *t, const hs_device *device) {
    static const char *const causes[HS_IDLE_CAUSES] = {"no data in the trace",       "idle: host loads data",
                                                       "idle: host waits on a sync", "idle: host launches",
                                                       "idle: host runs Python",     "idle: within a graph"};
    enum { LABEL_WIDTH = 26 };
    hs_put_style(t, HS_BOLD);
    hs_text_printf(t->out, "Device %d%s", device->id, *device->name ? ", " : "");
    hs_put_safe(t, device->name, 0);
    hs_put_style(t, HS_PLAIN);
    if (device->idle_ns == HS_UNKNOWN)
        hs_text_printf(t->out, ": busy for at least %s; many kernels are missing from the trace\n\n",
                       hs_duration(device->busy_ns).text);
    else
        hs_text_printf(t->out, ": busy for %s of %s\n\n",
                       hs_percent(hs_share(device->busy_ns, device->span_ns)).text,
                       hs_duration(device->span_ns).text);
    put_share(t, "compute", LABEL_WIDTH, device->compute_ns, device->span_ns);
    put_share(t, "exposed communication", LABEL_WIDTH, device->exposed_ns, device->span_ns);
    put_share(t, "copies alone", LABEL_WIDTH, device->busy_ns - device->compute_ns - device->exposed_ns,
              device->span_ns);
    for (int cause = 0; cause < HS_IDLE_CAUSES; cause++)
        put_share(t, causes[cause], LABEL_WIDTH, device->idle_by_ns[cause], device->span_ns);
    hs_text_add(t->out, "\n");
}

static void put_memory(const hs_terminal *t, const hs_memory *memory) {
    static const char *const labels[HS_PEAK_BY_COUNT] = {"operator", "module", "line"};
    enum { MAX_OWNERS = 3 };
    hs_put_style(t, HS_BOLD);
    hs_text_printf(t->out, memory->device == HS_HOST ? "Tensors on the CPU" : "Tensors on device %d",
                   memory->device);
    hs_put_style(t, HS_PLAIN);
    hs_text_printf(t->out, ": peak %s", hs_size(memory->peak_bytes).text);
    if (hs_share(memory->earlier_bytes, memory->peak_bytes) >= 0.01)
        hs_text_printf(t->out, ", %s of it from before profiling", hs_size(memory->earlier_bytes).text);
    else if (memory->device == HS_HOST)
        hs_text_add(t->out, ", not counting any from before profiling");
    if (memory->oom_bytes)
        hs_text_printf(t->out, "; ran out on a request for %s", hs_size(memory->oom_bytes).text);
    hs_text_add(t->out, "\n\n  ");
    bool is_narrow = t->width && t->width < HS_TIMELINE_POINTS + 2;
    hs_put_sparkline(t, memory->timeline, HS_TIMELINE_POINTS, is_narrow ? 2 : 1, memory->peak_bytes);
    hs_text_add(t->out, "\n");
    for (hs_peak_grouping by = 0; by < HS_PEAK_BY_COUNT; by++) {
        for (int i = 0; i < MAX_OWNERS && memory->owners[by][i].name; i++) {
            const hs_peak_owner *owner = &memory->owners[by][i];
            hs_text_printf(t->out, "  %-8s  %9s  ", i ? "" : labels[by], hs_size(owner->bytes).text);
            hs_put_safe(t, owner->name, 100);
            hs_text_printf(t->out, by == HS_PEAK_BY_LINE ? ":%u\n" : "\n", owner->line);
        }
    }
    hs_text_add(t->out, "\n");
}

/* A small tensor peak is left out of a recorded run's report, and so is a small host peak beside a GPU. */
static bool is_memory_shown(const hs_report *report, const hs_rank_summary *rank, const hs_memory *memory) {
    bool is_secondary = report->is_run || (rank->devices.len && memory->device == HS_HOST);
    int64_t min_bytes = is_secondary ? 256 * (int64_t)HS_MIB : 1;
    return memory->oom_bytes || memory->peak_bytes >= min_bytes;
}

void hs_report_put_rank(const hs_terminal *t, const hs_report *report, const hs_rank_summary *rank) {
    int64_t peak_rss_bytes = rank->peak_rss_bytes;
    if (peak_rss_bytes == HS_UNKNOWN && report->is_run)
        peak_rss_bytes = report->job.peak_rss_bytes;
    if (rank->series[HS_SERIES_MAIN].count)
        put_steps(t, rank, peak_rss_bytes);
    for (size_t i = 0; i < rank->devices.len; i++)
        put_device(t, &rank->devices.at[i]);
    for (size_t i = 0; i < rank->memories.len; i++)
        if (is_memory_shown(report, rank, &rank->memories.at[i]))
            put_memory(t, &rank->memories.at[i]);
}
