#include "base/units.h"
#include "render/diff/diff.h"
#include "render/report/report.h"

#include <math.h>
#include <stdio.h>

enum { MOST_ROWS = 4, NAME_COLUMN = 37 };
/* Shares of the step's change, and of a row's own time, under which it is not worth a row. */
#define LEAST_OF_CHANGE 0.1
#define LEAST_OF_ITSELF 0.1
#define TELLING_DRIFT 0.02
/* An interval whose ends are further apart than this factor says nothing. */
#define WIDEST_INTERVAL 3

static hs_words duration(double ns) {
    return hs_duration(llround(ns));
}

static void say_change(hs_text *out, const hs_contrast *s) {
    hs_ratio r = s->change.ratio;
    if (!s->direction && r.high > WIDEST_INTERVAL * r.low)
        hs_text_add(out, "but the steps are too few or too uneven to tell");
    else if (!s->direction)
        hs_text_printf(out, "no change beyond the noise (%+.0f%% to %+.0f%%)", (r.low - 1) * 100,
                       (r.high - 1) * 100);
    else if (s->direction < 0)
        hs_text_printf(out, "%.2fx as fast (%.2f to %.2f)", 1 / r.value, 1 / r.high, 1 / r.low);
    else
        hs_text_printf(out, "%.0f%% slower (%.0f%% to %.0f%%)", (r.value - 1) * 100, (r.low - 1) * 100,
                       (r.high - 1) * 100);
}

void hs_format_series_diff(hs_text *out, const hs_comparison *c, hs_series_id id) {
    const hs_tempo *before = &c->sides[HS_BEFORE].tempos[id], *after = &c->sides[HS_AFTER].tempos[id];
    const hs_contrast *s = &c->series[id];
    hs_text_printf(out, "%s: %s → %s, ",
                   !c->sides->has_steps   ? "The whole trace"
                   : id == HS_SERIES_MAIN ? "A step"
                                          : "An evaluation step",
                   duration(hs_block_ns(&before->whole)).text, duration(hs_block_ns(&after->whole)).text);
    if (s->change.growth != 1)
        hs_text_printf(out, "with %s → %s samples; for the same samples, ",
                       hs_number(llround(before->samples)).text, hs_number(llround(after->samples)).text);
    say_change(out, s);
    if (s->change.reloaded && id == HS_SERIES_MAIN)
        hs_text_add(out, ", by the clock alone, since the threads, workers or ranks differ");
    else if (fabs(s->change.drift - 1) >= TELLING_DRIFT)
        hs_text_printf(out, ", allowing for a machine that was %s %s the second time",
                       hs_percent(fabs(s->change.drift - 1)).text, s->change.drift > 1 ? "slower" : "faster");
}

static void put_headline(const hs_terminal *t, const hs_comparison *c, hs_series_id id) {
    int direction = c->series[id].direction;
    hs_text text = {0};
    hs_format_series_diff(&text, c, id);
    hs_put_paragraph(t, &text, direction > 0 ? HS_RED : direction ? HS_GREEN : HS_BOLD);
}

/* Up to the column where a row's name begins. */
static void put_figures(const hs_terminal *t, const hs_shift *s, hs_words before, hs_words after,
                        hs_words change, bool rose) {
    char text[sizeof change.text + 1];
    snprintf(text, sizeof text, "%s%s", strtod(change.text, NULL) == 0 ? "" : rose ? "+" : "-", change.text);
    hs_text_printf(t->out, "  %9s  ", text);
    hs_put_style(t, HS_DIM);
    hs_text_printf(t->out, "%9s → %-9s   ", s->is_new ? "new" : before.text,
                   s->is_gone ? "gone" : after.text);
    hs_put_style(t, HS_PLAIN);
}

static void put_times(const hs_terminal *t, const hs_shift *s) {
    bool on_device = hs_shift_is_on_device(s);
    put_figures(t, s, duration(on_device ? s->before.device_ns : s->before.cpu_ns),
                duration(on_device ? s->after.device_ns : s->after.cpu_ns), duration(fabs(hs_shift_ns(s))),
                hs_shift_ns(s) >= 0);
}

static void put_name(const hs_terminal *t, const hs_entry *entry, const char *remark) {
    hs_text name = {0};
    if (*entry->file)
        hs_text_printf(&name, "%s:%u  ", entry->file, entry->line);
    hs_text_add(&name, *entry->source ? entry->source : entry->name);
    hs_put_safe(t, hs_text_string(&name),
                t->width ? (int)hs_max(20, t->width - NAME_COLUMN - (int)strlen(remark)) : 160);
    hs_text_printf(t->out, "%s\n", remark);
    t->out->failed |= name.failed;
    hs_text_free(&name);
}

static void put_phases(const hs_terminal *t, const hs_comparison *c, hs_series_id id, double step_ns) {
    hs_text_add(t->out, "Phases\n");
    for (int phase = 0; phase < HS_PHASES; phase++) {
        hs_shift shift = hs_comparison_phase(c, id, phase);
        if (fmax(shift.before.cpu_ns, shift.after.cpu_ns) < 0.01 * step_ns)
            continue;
        put_times(t, &shift);
        hs_text_printf(t->out, "%s\n", hs_phase_labels[phase]);
    }
}

static void put_shifts(const hs_terminal *t, const hs_contrast *s, hs_account account, double change_ns) {
    static const char *const headings[HS_ACCOUNTS] = {"Lines\n", "Modules\n", "Operators\n", "Kernels\n"};
    const hs_shifts *shifts = &s->shifts[account];
    for (size_t i = 0, rows = 0; i < shifts->len && rows < MOST_ROWS; i++) {
        const hs_shift *shift = &shifts->at[i];
        bool on_device = hs_shift_is_on_device(shift);
        double own_ns = on_device ? shift->before.device_ns : shift->before.cpu_ns;
        if (s->direction * hs_shift_ns(shift) < fmax(LEAST_OF_CHANGE * change_ns, LEAST_OF_ITSELF * own_ns))
            continue;
        hs_text_add(t->out, rows++ ? "" : headings[account]);
        put_times(t, shift);
        put_name(t, shift->entry, on_device && account != HS_OF_KERNELS ? "  (GPU)" : "");
    }
}

static void put_series(const hs_terminal *t, const hs_comparison *c, hs_series_id id) {
    const hs_contrast *s = &c->series[id];
    double step_ns = hs_block_ns(&c->sides[HS_BEFORE].tempos[id].whole);
    put_headline(t, c, id);
    size_t len = t->out->len;
    if (c->sides->has_steps && (s->direction || id == HS_SERIES_MAIN))
        put_phases(t, c, id, step_ns);
    for (hs_account account = 0; s->direction && account < HS_ACCOUNTS; account++)
        put_shifts(t, s, account, step_ns * fabs(s->change.ratio.value - 1));
    hs_text_add(t->out, t->out->len > len ? "\n" : "");
}

static void put_sizes(const hs_terminal *t, const hs_shift *s) {
    int64_t before = llround(s->before.bytes), after = llround(s->after.bytes);
    put_figures(t, s, hs_size(before), hs_size(after), hs_size(llabs(after - before)), after >= before);
}

/* The line whose allocations changed the most, if that is by much. */
static const hs_shift *most_moved(const hs_shifts *lines) {
    const hs_shift *most = NULL;
    double most_bytes = (double)HS_MIB;
    for (const hs_shift *s = lines->at; s != hs_vec_end(lines); s++) {
        double bytes = fabs(s->after.bytes - s->before.bytes);
        if (bytes >= most_bytes && bytes >= LEAST_OF_ITSELF * s->before.bytes) {
            most = s;
            most_bytes = bytes;
        }
    }
    return most;
}

static void put_memory(const hs_terminal *t, const hs_comparison *c) {
    static const char *const labels[HS_PEAKS] = {
        "peak of the process", "peak of tensors on the CPU, while profiled", "peak on the GPU"};
    int rows = 0;
    for (hs_peak peak = 0; peak < HS_PEAKS; peak++) {
        hs_shift shift = {.before.bytes = (double)c->sides[HS_BEFORE].peak_bytes[peak],
                          .after.bytes = (double)c->sides[HS_AFTER].peak_bytes[peak]};
        if (!(shift.before.bytes > 0 && shift.after.bytes > 0))
            continue;
        hs_text_add(t->out, rows++ ? "" : "Memory\n");
        put_sizes(t, &shift);
        hs_text_printf(t->out, "%s\n", labels[peak]);
    }
    const hs_shift *line = rows ? most_moved(&c->series[HS_SERIES_MAIN].shifts[HS_OF_LINES]) : NULL;
    if (line) {
        put_sizes(t, line);
        put_name(t, line->entry, "  (allocated in a step)");
    }
    hs_text_add(t->out, rows ? "\n" : "");
}

static void put_findings(const hs_terminal *t, const hs_comparison *c) {
    const hs_version *before = &c->sides[HS_BEFORE], *after = &c->sides[HS_AFTER];
    for (size_t i = 0; i < after->unmatched.len; i++) {
        hs_text_add(t->out, "New:\n");
        hs_report_put_finding(t, after->unmatched.at[i]);
    }
    for (size_t i = 0; i < before->unmatched.len; i++) {
        const hs_finding *gone = before->unmatched.at[i];
        hs_text_printf(t->out, "Gone: %s%s", gone->rule->name, gone->at.file ? " at " : "\n");
        if (gone->at.file) {
            hs_put_safe(t, gone->at.file, 0);
            hs_text_printf(t->out, ":%u\n", gone->at.line);
        }
    }
    hs_text_add(t->out, before->unmatched.len  ? "\n"
                        : after->unmatched.len ? ""
                                               : "No finding came or went.\n\n");
}

static void put_gate(const hs_terminal *t, const hs_comparison *c, double gate) {
    bool trips = hs_comparison_slowdown(c) > gate;
    hs_put_style(t, trips ? HS_RED : HS_GREEN);
    hs_text_printf(t->out,
                   trips ? "Failed: it is slower by more than %g%%.\n"
                   : c->series[HS_SERIES_MAIN].change.ratio.value > 1 + gate
                       ? "Passed, but only since the noise could hide a slowdown of %g%%.\n"
                       : "Passed: no slowdown of more than %g%% shows.\n",
                   gate * 100);
    hs_put_style(t, HS_PLAIN);
}

void hs_comparison_text(const hs_comparison *c, double gate, const hs_terminal *t) {
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        if (c->series[id].exists)
            put_series(t, c, id);
    put_memory(t, c);
    put_findings(t, c);
    hs_put_notes(t, c->warnings.at, c->warnings.len);
    if (!isnan(gate))
        put_gate(t, c, gate);
    else if (!c->warnings.len && !t->out->failed)
        t->out->at[--t->out->len] = '\0';
}
