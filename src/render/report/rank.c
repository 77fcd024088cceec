/* The measurements at the top of a text report, for one rank. */
#include "base/units.h"
#include "render/report/report.h"

static void put_share(const hs_terminal *t, const char *label, int label_width, int64_t ns,
                      int64_t whole_ns) {
    enum { BAR = 25, NUMBERS = 19 };
    if (hs_share(ns, whole_ns) < 0.005)
        return;
    hs_text_printf(t->out, "  %-*s  ", label_width, label);
    hs_put_bar(t, hs_share(ns, whole_ns),
               t->width ? (int)hs_max(0, hs_min(BAR, t->width - label_width - NUMBERS)) : BAR);
    hs_text_printf(t->out, " %8s %4s\n", hs_duration(ns).text, hs_percent(hs_share(ns, whole_ns)).text);
}

void hs_put_phases(const hs_terminal *t, const hs_series *steps) {
    for (int phase = 0; phase < HS_PHASES; phase++)
        put_share(t, hs_phase_labels[phase], 10, steps->phase_ns[phase], steps->mean_ns);
}

static void put_steps(const hs_terminal *t, const hs_rank_summary *rank, int64_t peak_bytes) {
    const hs_series *steps = &rank->series[HS_SERIES_MAIN], *evaluation = &rank->series[HS_SERIES_EVALUATION];
    hs_text line = {0};
    hs_text_printf(&line, "%s step%s", hs_number(steps->count).text, hs_plural(steps->count));
    hs_text_printf(&line, steps->count > 1 ? ", %s each" : " of %s", hs_duration(steps->median_ns).text);
    if (hs_mean_is_apart(steps))
        hs_text_printf(&line, " (mean %s, p95 %s)", hs_duration(steps->mean_ns).text,
                       hs_duration(steps->p95_ns).text);
    else if (steps->timed > 1)
        hs_text_printf(&line, " (p95 %s)", hs_duration(steps->p95_ns).text);
    if (steps->mean_ns > 0 && steps->samples > 0)
        hs_text_printf(&line, ", %s samples/s",
                       hs_rate(steps->samples * HS_SECOND / (double)steps->mean_ns).text);
    if (peak_bytes != HS_UNKNOWN)
        hs_text_printf(&line, ", peak memory %s", hs_size(peak_bytes).text);
    if (rank->allocator.peak_allocated_bytes > 0)
        hs_text_printf(&line, ", and %s on the GPU", hs_size(rank->allocator.peak_allocated_bytes).text);
    hs_put_paragraph(t, &line, HS_BOLD);
    hs_put_phases(t, steps);
    hs_text_add(t->out, "\n");
    if (evaluation->count)
        hs_text_printf(t->out, "%s evaluation step%s besides, %s each, %s of the time in steps\n\n",
                       hs_number(evaluation->count).text, hs_plural(evaluation->count),
                       hs_duration(evaluation->median_ns).text, hs_percent(evaluation->run_share).text);
}

static void put_device(const hs_terminal *t, const hs_device *device) {
    static const char *const causes[HS_IDLE_CAUSES] = {"no data in the trace", "idle: host loads data",
                                                       "idle: host waits on a sync", "idle: host launches",
                                                       "idle: host runs Python"};
    enum { LABELS = 26 };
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
    put_share(t, "compute", LABELS, device->compute_ns, device->span_ns);
    put_share(t, "exposed communication", LABELS, device->exposed_ns, device->span_ns);
    put_share(t, "copies alone", LABELS, device->busy_ns - device->compute_ns - device->exposed_ns,
              device->span_ns);
    for (int cause = 0; cause < HS_IDLE_CAUSES; cause++)
        put_share(t, causes[cause], LABELS, device->idle_by_ns[cause], device->span_ns);
    hs_text_add(t->out, "\n");
}

static void put_memory(const hs_terminal *t, const hs_memory *memory) {
    static const char *const labels[HS_HELD_BY_COUNT] = {"operator", "module", "line"};
    enum { HOLDERS = 3 };
    hs_put_style(t, HS_BOLD);
    hs_text_printf(t->out, memory->device == HS_HOST ? "Tensors on the CPU" : "Tensors on device %d",
                   memory->device);
    hs_put_style(t, HS_PLAIN);
    hs_text_printf(t->out, ": peak %s", hs_size(memory->peak_bytes).text);
    if (hs_share(memory->earlier_bytes, memory->peak_bytes) >= 0.01)
        hs_text_printf(t->out, ", %s of it from before profiling", hs_size(memory->earlier_bytes).text);
    else if (memory->device == HS_HOST)
        hs_text_add(t->out, ", not counting any from before profiling");
    if (memory->refused_bytes)
        hs_text_printf(t->out, "; ran out on a request for %s", hs_size(memory->refused_bytes).text);
    hs_text_add(t->out, "\n\n  ");
    hs_put_sparkline(t, memory->timeline, HS_TIMELINE_POINTS,
                     t->width && t->width < HS_TIMELINE_POINTS + 2 ? 2 : 1, memory->peak_bytes);
    hs_text_add(t->out, "\n");
    for (hs_held_by by = 0; by < HS_HELD_BY_COUNT; by++) {
        for (int i = 0; i < HOLDERS && memory->holders[by][i].name; i++) {
            const hs_holder *holder = &memory->holders[by][i];
            hs_text_printf(t->out, "  %-8s  %9s  ", i ? "" : labels[by], hs_size(holder->bytes).text);
            hs_put_safe(t, holder->name, 100);
            hs_text_printf(t->out, by == HS_HELD_BY_LINE ? ":%u\n" : "\n", holder->line);
        }
    }
    hs_text_add(t->out, "\n");
}

void hs_put_rank(const hs_terminal *t, const hs_report *report, const hs_rank_summary *rank) {
    /* In a run's summary, a few tensors are not worth the room. */
    int64_t least_bytes = report->is_run ? 256 * (int64_t)HS_MIB : 1;
    if (rank->series[HS_SERIES_MAIN].count)
        put_steps(t, rank,
                  rank->peak_rss_bytes == HS_UNKNOWN && report->is_run ? report->job.peak_rss_bytes
                                                                       : rank->peak_rss_bytes);
    for (size_t i = 0; i < rank->devices.len; i++)
        put_device(t, &rank->devices.at[i]);
    for (size_t i = 0; i < rank->memories.len; i++) {
        const hs_memory *memory = &rank->memories.at[i];
        if (memory->refused_bytes ||
            memory->peak_bytes >=
                (rank->devices.len && memory->device == HS_HOST ? 256 * (int64_t)HS_MIB : least_bytes))
            put_memory(t, memory);
    }
}
