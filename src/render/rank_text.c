/* The measurements at the top of a text report: one rank in detail, or several side by side. */
#include "base/units.h"
#include "render/grid_text.h"
#include "render/report.h"

#include <math.h>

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

/* Takes the text. */
static void put_paragraph(const hs_terminal *t, hs_text *text, hs_style style) {
    t->out->failed |= text->failed;
    hs_put_style(t, style);
    hs_put_wrapped(t, hs_text_string(text), 0, 0);
    hs_put_style(t, HS_PLAIN);
    hs_text_add(t->out, "\n");
    hs_text_free(text);
}

static void put_steps(const hs_terminal *t, const hs_rank_summary *rank, int64_t peak_bytes) {
    static const char *const labels[HS_PHASES] = {"data fetch", "data prep", "forward", "loss",
                                                  "backward",   "optimizer", "other"};
    const hs_series *steps = &rank->series[HS_SERIES_MAIN], *evaluation = &rank->series[HS_SERIES_EVALUATION];
    hs_text line = {0};
    hs_text_printf(&line, "%s step%s", hs_number(steps->count).text, hs_plural(steps->count));
    hs_text_printf(&line, steps->count > 1 ? ", %s each" : " of %s", hs_duration(steps->median_ns).text);
    if (llabs(steps->mean_ns - steps->median_ns) * 10 > steps->median_ns)
        hs_text_printf(&line, " (mean %s, p95 %s)", hs_duration(steps->mean_ns).text,
                       hs_duration(steps->p95_ns).text);
    else if (steps->timed > 1)
        hs_text_printf(&line, " (p95 %s)", hs_duration(steps->p95_ns).text);
    double rate = steps->mean_ns ? fmin(steps->samples * HS_SECOND / (double)steps->mean_ns, 1e15) : 0;
    if (rate >= 10)
        hs_text_printf(&line, ", %s samples/s", hs_number(llround(rate)).text);
    else if (rate > 0)
        hs_text_printf(&line, ", %.2g samples/s", rate);
    if (peak_bytes != HS_UNKNOWN)
        hs_text_printf(&line, ", peak memory %s", hs_size(peak_bytes).text);
    put_paragraph(t, &line, HS_BOLD);
    for (int phase = 0; phase < HS_PHASES; phase++)
        put_share(t, labels[phase], 10, steps->phase_ns[phase], steps->mean_ns);
    hs_text_add(t->out, "\n");
    if (evaluation->count)
        hs_text_printf(t->out, "%s evaluation step%s besides, %s each, %s of the run\n\n",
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
    static const char *const levels[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const labels[HS_HELD_BY_COUNT] = {"operator", "module", "line"};
    enum { HOLDERS = 3 };
    hs_put_style(t, HS_BOLD);
    hs_text_printf(t->out, memory->device == HS_HOST ? "Tensors on the CPU" : "Tensors on device %d",
                   memory->device);
    hs_put_style(t, HS_PLAIN);
    hs_text_printf(t->out, ": peak %s", hs_size(memory->peak_bytes).text);
    if (hs_share(memory->earlier_bytes, memory->peak_bytes) >= 0.01)
        hs_text_printf(t->out, ", %s of it from before profiling", hs_size(memory->earlier_bytes).text);
    if (memory->refused_bytes)
        hs_text_printf(t->out, "; ran out on a request for %s", hs_size(memory->refused_bytes).text);
    hs_text_add(t->out, "\n\n  ");
    hs_put_style(t, HS_BLUE);
    for (int point = 0, stride = t->width && t->width < HS_TIMELINE_POINTS + 2 ? 2 : 1;
         point < HS_TIMELINE_POINTS; point += stride)
        hs_text_add(t->out,
                    levels[hs_max(0, hs_scale(7, hs_share(memory->timeline[point], memory->peak_bytes)))]);
    hs_put_style(t, HS_PLAIN);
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

enum { RANK = HS_PHASES, STEPS, STEP, BUSY, IDLE, EXPOSED, WAIT, LATE };

static hs_cell rank_cell(const hs_grid *grid, size_t row, int id) {
    const hs_rank_summary *rank = (const hs_rank_summary *)grid->data + row;
    const hs_series *steps = &rank->series[HS_SERIES_MAIN];
    const hs_device *device = rank->devices.len ? rank->devices.at : NULL;
    switch (id) {
    case RANK: return (hs_cell){.number = rank->rank};
    case STEPS: return (hs_cell){.number = steps->count};
    case STEP: return (hs_cell){.number = steps->count ? steps->median_ns : HS_UNKNOWN};
    case BUSY: return (hs_cell){.number = device ? device->busy_ns : HS_UNKNOWN};
    case IDLE: return (hs_cell){.number = device ? device->idle_ns : HS_UNKNOWN};
    case EXPOSED: return (hs_cell){.number = device ? device->exposed_ns : HS_UNKNOWN};
    case WAIT: return (hs_cell){.number = rank->wait.collectives ? rank->wait.wait_ns : HS_UNKNOWN};
    case LATE: return (hs_cell){.number = rank->wait.collectives ? rank->wait.late : HS_UNKNOWN};
    default: return (hs_cell){.number = steps->phase_ns[id] ? steps->phase_ns[id] : HS_UNKNOWN};
    }
}

static void put_latest(const hs_terminal *t, const hs_report *report) {
    const hs_rank_summary *latest = report->ranks.at;
    int64_t all_ns = 0;
    for (size_t i = 0; i < report->ranks.len; i++) {
        all_ns += report->ranks.at[i].wait.caused_ns;
        latest = report->ranks.at[i].wait.caused_ns > latest->wait.caused_ns ? &report->ranks.at[i] : latest;
    }
    if (all_ns <= 0)
        return;
    hs_text sentence = {0};
    hs_text_printf(&sentence,
                   "The others wait most for rank %s: it came last to %s of %s collectives, and caused %s of "
                   "all the waiting.",
                   hs_number(latest->rank).text, hs_number(latest->wait.late).text,
                   hs_number(latest->wait.collectives).text,
                   hs_percent(hs_share(latest->wait.caused_ns, all_ns)).text);
    put_paragraph(t, &sentence, HS_PLAIN);
}

void hs_put_ranks(const hs_terminal *t, const hs_report *report) {
    static const hs_grid_column columns[] = {
        {"", HS_CELL_INTEGER, RANK, "rank"},
        {"", HS_CELL_INTEGER, STEPS, "steps"},
        {"", HS_CELL_TIME, STEP, "each"},
        {"", HS_CELL_TIME, HS_PHASE_FETCH, "fetch"},
        {"", HS_CELL_TIME, HS_PHASE_FORWARD, "forward"},
        {"", HS_CELL_TIME, HS_PHASE_BACKWARD, "backward"},
        {"", HS_CELL_TIME, HS_PHASE_OPTIMIZER, "optimizer"},
        {"", HS_CELL_TIME, BUSY, "GPU busy"},
        {"", HS_CELL_TIME, IDLE, "GPU idle"},
        {"", HS_CELL_TIME, EXPOSED, "exposed comm"},
        {"", HS_CELL_TIME, WAIT, "waits"},
        {"", HS_CELL_INTEGER, LATE, "came last"},
    };
    hs_grid grid = {.data = report->ranks.at, .row_count = report->ranks.len, .cell = rank_cell};
    for (size_t i = 0; i < HS_COUNT(columns); i++) {
        bool known = false;
        for (size_t row = 0; row < grid.row_count; row++)
            known |= rank_cell(&grid, row, columns[i].id).number != HS_UNKNOWN;
        if (known)
            grid.columns[grid.column_count++] = columns[i];
    }
    hs_put_style(t, HS_BOLD);
    hs_text_printf(t->out, "%zu ranks\n\n", report->ranks.len);
    hs_grid_terminal(t, &grid, 2);
    hs_text_add(t->out, "\n");
    put_latest(t, report);
}
