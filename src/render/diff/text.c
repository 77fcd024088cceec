/* The text output of `hotstep diff`. */
#include "base/units.h"
#include "render/diff/diff.h"
#include "render/report/report.h"

#include <math.h>
#include <stdio.h>

enum { MAX_ROWS = 4, NAME_COLUMN = 37 };
/* A row is shown only if its change is at least these shares of the step's change, and of its own earlier
 * cost. */
#define MIN_SHARE_OF_CHANGE 0.1
#define MIN_RELATIVE_CHANGE 0.1
/* A smaller difference in machine speed is not mentioned. */
#define MIN_MACHINE_DIFFERENCE 0.02
/* A confidence interval whose ends differ by more than this factor is reported as inconclusive. */
#define MAX_INTERVAL_RATIO 3

static hs_short_string duration(double ns) {
    return hs_duration(llround(ns));
}

static void format_change(hs_text *out, const hs_series_diff *s) {
    hs_ratio r = s->change.ratio;
    const char *roughly = s->change.is_rough ? "roughly " : "";
    if (!s->direction && r.high > MAX_INTERVAL_RATIO * r.low)
        hs_text_add(out, s->change.is_rough ? "but the steps are too few or too uneven to tell"
                                            : "but the runs are too few or too uneven to tell");
    else if (!s->direction)
        hs_text_printf(out, "no change beyond the noise (%s%+.0f%% to %+.0f%%)", roughly, (r.low - 1) * 100,
                       (r.high - 1) * 100);
    else if (s->direction < 0)
        hs_text_printf(out, "%.2fx as fast (%s%.2f to %.2f)", 1 / r.value, roughly, 1 / r.high, 1 / r.low);
    else
        hs_text_printf(out, "%.0f%% slower (%s%.0f%% to %.0f%%)", (r.value - 1) * 100, roughly,
                       (r.low - 1) * 100, (r.high - 1) * 100);
}

static void format_run_counts(hs_text *out, size_t before, size_t after) {
    if (before == after)
        hs_text_printf(out, ", over %zu pairs of runs", before);
    else
        hs_text_printf(out, ", over %zu run%s before and %zu after", before, before == 1 ? "" : "s", after);
}

static const char *series_label(const hs_comparison *c, hs_series_id id) {
    if (!c->sides->median.has_steps)
        return "The whole trace";
    return id == HS_SERIES_MAIN ? "A step" : "An evaluation step";
}

void hs_format_series_diff(hs_text *out, const hs_comparison *c, hs_series_id id) {
    const hs_mean_timing *before = &c->sides[HS_BEFORE].means[id], *after = &c->sides[HS_AFTER].means[id];
    const hs_series_diff *s = &c->series[id];
    hs_text_printf(out, "%s: %s → %s, ", series_label(c, id), duration(hs_block_ns(&before->whole)).text,
                   duration(hs_block_ns(&after->whole)).text);
    if (s->change.batch_ratio != 1)
        hs_text_printf(out, "with %s → %s samples; for the same samples, ",
                       hs_number(llround(before->samples)).text, hs_number(llround(after->samples)).text);
    format_change(out, s);
    if (!s->change.is_rough)
        format_run_counts(out, c->sides[HS_BEFORE].runs.len, c->sides[HS_AFTER].runs.len);
    if (s->change.parallelism_changed && id == HS_SERIES_MAIN)
        hs_text_add(out, ", by the clock alone, since the threads, workers or ranks differ");
    else if (fabs(s->change.machine_ratio - 1) >= MIN_MACHINE_DIFFERENCE)
        hs_text_printf(out, ", allowing for a machine that was %s %s the second time",
                       hs_percent(fabs(s->change.machine_ratio - 1)).text,
                       s->change.machine_ratio > 1 ? "slower" : "faster");
}

static void put_headline(const hs_terminal *t, const hs_comparison *c, hs_series_id id) {
    int direction = c->series[id].direction;
    hs_text text = {0};
    hs_format_series_diff(&text, c, id);
    hs_style style = HS_BOLD;
    if (direction != 0)
        style = direction > 0 ? HS_RED : HS_GREEN;
    hs_put_paragraph(t, &text, style);
}

/* Prints "+change  before → after", up to NAME_COLUMN. `change` is unsigned, and `rose` gives its sign. */
static void put_figures(const hs_terminal *t, const hs_cost_delta *s, hs_short_string before,
                        hs_short_string after, hs_short_string change, bool rose) {
    const char *sign = rose ? "+" : "-";
    bool prints_as_zero = strtod(change.text, NULL) == 0;
    char text[sizeof change.text + 1];
    snprintf(text, sizeof text, "%s%s", prints_as_zero ? "" : sign, change.text);
    hs_text_printf(t->out, "  %9s  ", text);
    hs_put_style(t, HS_DIM);
    hs_text_printf(t->out, "%9s → %-9s   ", s->is_new ? "new" : before.text,
                   s->is_gone ? "gone" : after.text);
    hs_put_style(t, HS_PLAIN);
}

static void put_times(const hs_terminal *t, const hs_cost_delta *s) {
    bool on_device = hs_cost_delta_is_on_device(s);
    put_figures(t, s, duration(on_device ? s->before.device_ns : s->before.cpu_ns),
                duration(on_device ? s->after.device_ns : s->after.cpu_ns),
                duration(fabs(hs_cost_delta_ns(s))), hs_cost_delta_ns(s) >= 0);
}

static void put_name(const hs_terminal *t, const hs_cost_row *entry, const char *remark) {
    hs_text name = {0};
    if (*entry->file)
        hs_text_printf(&name, "%s:%u  ", entry->file, entry->line);
    hs_text_add(&name, *entry->source ? entry->source : entry->name);
    int max_width = t->width ? (int)hs_max(20, t->width - NAME_COLUMN - (int)strlen(remark)) : 160;
    hs_put_safe(t, hs_text_string(&name), max_width);
    hs_text_printf(t->out, "%s\n", remark);
    t->out->failed |= name.failed;
    hs_text_free(&name);
}

static void put_phases(const hs_terminal *t, const hs_comparison *c, hs_series_id id, double step_ns) {
    hs_text_add(t->out, "Phases\n");
    for (int phase = 0; phase < HS_PHASES; phase++) {
        hs_cost_delta delta = hs_comparison_phase(c, id, phase);
        if (fmax(delta.before.cpu_ns, delta.after.cpu_ns) < 0.01 * step_ns)
            continue;
        put_times(t, &delta);
        hs_text_printf(t->out, "%s\n", hs_phase_labels[phase]);
    }
}

/* Prints the rows of one dimension that moved most in the same direction as the step. */
static void put_deltas(const hs_terminal *t, const hs_series_diff *s, hs_cost_dimension dimension,
                       double change_ns) {
    static const char *const headings[HS_COST_DIMENSIONS] = {"Lines\n", "Modules\n", "Operators\n",
                                                             "Kernels\n"};
    const hs_cost_deltas *deltas = &s->deltas[dimension];
    for (size_t i = 0, rows = 0; i < deltas->len && rows < MAX_ROWS; i++) {
        const hs_cost_delta *delta = &deltas->at[i];
        bool on_device = hs_cost_delta_is_on_device(delta);
        double own_ns = on_device ? delta->before.device_ns : delta->before.cpu_ns;
        if (s->direction * hs_cost_delta_ns(delta) <
            fmax(MIN_SHARE_OF_CHANGE * change_ns, MIN_RELATIVE_CHANGE * own_ns))
            continue;
        if (rows == 0)
            hs_text_add(t->out, headings[dimension]);
        rows++;
        put_times(t, delta);
        hs_text remark = {0};
        hs_text_add(&remark, on_device && dimension != HS_COST_OF_KERNELS ? "  (GPU)" : "");
        if (fmax(delta->before.share, delta->after.share) >= 0.01)
            hs_text_printf(&remark, "  (%s of the run, was %s)", hs_percent(delta->after.share).text,
                           hs_percent(delta->before.share).text);
        put_name(t, delta->row, hs_text_string(&remark));
        t->out->failed |= remark.failed;
        hs_text_free(&remark);
    }
}

static void put_series(const hs_terminal *t, const hs_comparison *c, hs_series_id id) {
    const hs_series_diff *s = &c->series[id];
    double step_ns = hs_block_ns(&c->sides[HS_BEFORE].means[id].whole);
    put_headline(t, c, id);
    size_t headline_end = t->out->len;
    if (c->sides->median.has_steps && (s->direction || id == HS_SERIES_MAIN))
        put_phases(t, c, id, step_ns);
    for (hs_cost_dimension dimension = 0; s->direction && dimension < HS_COST_DIMENSIONS; dimension++)
        put_deltas(t, s, dimension, step_ns * fabs(s->change.ratio.value - 1));
    if (t->out->len > headline_end)
        hs_text_add(t->out, "\n");
}

static void put_sizes(const hs_terminal *t, const hs_cost_delta *s) {
    int64_t before = llround(s->before.bytes), after = llround(s->after.bytes);
    put_figures(t, s, hs_size(before), hs_size(after), hs_size(llabs(after - before)), after >= before);
}

/* The line whose allocated bytes changed most, or NULL if none changed by 1 MiB and MIN_RELATIVE_CHANGE. */
static const hs_cost_delta *largest_memory_delta(const hs_cost_deltas *lines) {
    const hs_cost_delta *largest = NULL;
    double largest_bytes = (double)HS_MIB;
    for (const hs_cost_delta *s = lines->at; s != hs_vec_end(lines); s++) {
        double bytes = fabs(s->after.bytes - s->before.bytes);
        if (bytes >= largest_bytes && bytes >= MIN_RELATIVE_CHANGE * s->before.bytes) {
            largest = s;
            largest_bytes = bytes;
        }
    }
    return largest;
}

static void put_memory(const hs_terminal *t, const hs_comparison *c) {
    static const char *const labels[HS_PEAKS] = {
        "peak of the process", "peak of tensors on the CPU, while profiled", "peak on the GPU"};
    int rows = 0;
    for (hs_peak peak = 0; peak < HS_PEAKS; peak++) {
        hs_cost_delta delta = {.before.bytes = (double)c->sides[HS_BEFORE].median.peak_bytes[peak],
                               .after.bytes = (double)c->sides[HS_AFTER].median.peak_bytes[peak]};
        if (!(delta.before.bytes > 0 && delta.after.bytes > 0))
            continue;
        if (rows == 0)
            hs_text_add(t->out, "Memory\n");
        rows++;
        put_sizes(t, &delta);
        hs_text_printf(t->out, "%s\n", labels[peak]);
    }
    if (rows == 0)
        return;
    const hs_cost_delta *line = largest_memory_delta(&c->series[HS_SERIES_MAIN].deltas[HS_COST_OF_LINES]);
    if (line) {
        put_sizes(t, line);
        put_name(t, line->row, "  (allocated in a step)");
    }
    hs_text_add(t->out, "\n");
}

static void put_findings(const hs_terminal *t, const hs_comparison *c) {
    const hs_finding_refs *before = &c->unmatched[HS_BEFORE], *after = &c->unmatched[HS_AFTER];
    for (size_t i = 0; i < after->len; i++) {
        hs_text_add(t->out, "New:\n");
        hs_report_put_finding(t, after->at[i]);
    }
    for (size_t i = 0; i < before->len; i++) {
        const hs_finding *gone = before->at[i];
        hs_text_printf(t->out, "Gone: %s", gone->rule->name);
        if (gone->at.file) {
            hs_text_add(t->out, " at ");
            hs_put_safe(t, gone->at.file, 0);
            hs_text_printf(t->out, ":%u", gone->at.line);
        }
        hs_text_add(t->out, "\n");
    }
    if (before->len)
        hs_text_add(t->out, "\n");
    else if (!after->len)
        hs_text_add(t->out, "No finding came or went.\n\n");
}

static void put_gate(const hs_terminal *t, const hs_comparison *c, double gate) {
    bool is_tripped = hs_comparison_slowdown(c) > gate;
    hs_put_style(t, is_tripped ? HS_RED : HS_GREEN);
    if (is_tripped)
        hs_text_printf(t->out, "Failed: it is slower by more than %g%%.\n", gate * 100);
    else if (c->series[HS_SERIES_MAIN].change.ratio.value > 1 + gate)
        hs_text_printf(t->out, "Passed, but only since the noise could hide a slowdown of %g%%.\n",
                       gate * 100);
    else
        hs_text_printf(t->out, "Passed: no slowdown of more than %g%% shows.\n", gate * 100);
    hs_put_style(t, HS_PLAIN);
}

void hs_comparison_text(const hs_comparison *c, double gate, const hs_terminal *t) {
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        if (c->series[id].exists)
            put_series(t, c, id);
    put_memory(t, c);
    put_findings(t, c);
    hs_put_notes(t, c->warnings.at, c->warnings.len);
    if (!isnan(gate)) {
        put_gate(t, c, gate);
    } else if (!c->warnings.len && !t->out->failed) {
        /* Nothing follows the findings, so remove the blank line that ends them. */
        assert(t->out->len > 0 && t->out->at[t->out->len - 1] == '\n');
        t->out->len--;
        t->out->at[t->out->len] = '\0';
    }
}
