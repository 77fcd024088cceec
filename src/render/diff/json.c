/* The JSON output of `hotstep diff`. */
#include "render/diff/diff.h"
#include "render/report/report.h"

#include <math.h>

enum { MAX_ROWS = 20 };

static void write_time(hs_json_writer *w, const char *key, double ns) {
    hs_json_write_microseconds(w, key, llround(ns));
}

static void write_cost(hs_json_writer *w, const char *key, const hs_self_cost *cost, bool exists,
                       hs_cost_dimension dimension) {
    if (!hs_json_write_open_if(w, key, exists))
        return;
    if (dimension == HS_COST_OF_LINES)
        hs_json_write_real(w, "share", cost->share);
    write_time(w, "cpu_us", cost->cpu_ns);
    if (dimension != HS_COST_OF_OPS)
        write_time(w, "device_us", cost->device_ns);
    hs_json_write_real(w, "calls", cost->calls);
    if (dimension <= HS_COST_OF_MODULES)
        hs_json_write_integer(w, "allocated_bytes", llround(cost->bytes));
    hs_json_write_close(w, '}');
}

static void write_deltas(hs_json_writer *w, const hs_cost_deltas *deltas, hs_cost_dimension dimension) {
    static const char *const keys[HS_COST_DIMENSIONS] = {"lines", "modules", "operators", "kernels"};
    hs_json_write_open(w, keys[dimension], '[', false);
    for (size_t i = 0; i < deltas->len && i < MAX_ROWS; i++) {
        const hs_cost_delta *s = &deltas->at[i];
        hs_json_write_open(w, NULL, '{', true);
        if (dimension == HS_COST_OF_LINES)
            hs_report_write_location(w, (hs_location){s->row->file, s->row->source, .line = s->row->line});
        hs_json_write_string(w, dimension == HS_COST_OF_LINES ? "function" : "name", s->row->name);
        write_time(w, "change_us", hs_cost_delta_ns(s));
        write_cost(w, "before", &s->before, !s->is_new, dimension);
        write_cost(w, "after", &s->after, !s->is_gone, dimension);
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
}

static void write_timing(hs_json_writer *w, const char *key, const hs_diff_side *side, hs_series_id id) {
    const hs_mean_timing *timing = &side->means[id];
    hs_json_write_open(w, key, '{', true);
    hs_json_write_integer(w, "runs", (int64_t)side->runs.len);
    hs_json_write_integer(w, "steps", side->median.has_steps ? timing->steps : HS_UNKNOWN);
    write_time(w, "step_us", hs_block_ns(&timing->whole));
    hs_json_write_real(w, "samples", timing->samples > 0 ? timing->samples : NAN);
    hs_json_write_close(w, '}');
}

static const char *verdict_name(int direction) {
    if (direction == 0)
        return "no-change";
    return direction > 0 ? "slower" : "faster";
}

/* Writes members of an object that the caller has opened. */
static void write_series(hs_json_writer *w, const hs_comparison *c, hs_series_id id) {
    const hs_series_diff *s = &c->series[id];
    hs_json_write_string(w, "verdict", verdict_name(s->direction));
    hs_json_write_ratio(w, "ratio", s->change.ratio);
    hs_json_write_bool(w, "rough", s->change.is_rough);
    hs_json_write_real(w, "drift", s->change.machine_ratio);
    write_timing(w, "before", &c->sides[HS_BEFORE], id);
    write_timing(w, "after", &c->sides[HS_AFTER], id);
    hs_json_write_open(w, "phases", '[', false);
    for (int phase = 0; c->sides->median.has_steps && phase < HS_PHASES; phase++) {
        hs_cost_delta delta = hs_comparison_phase(c, id, phase);
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_string(w, "name", hs_phase_keys[phase]);
        write_time(w, "change_us", hs_cost_delta_ns(&delta));
        write_time(w, "before_us", delta.before.cpu_ns);
        write_time(w, "after_us", delta.after.cpu_ns);
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
    for (hs_cost_dimension dimension = 0; dimension < HS_COST_DIMENSIONS; dimension++)
        write_deltas(w, &s->deltas[dimension], dimension);
}

static void write_peaks(hs_json_writer *w, const char *key, const hs_diff_run *run) {
    static const char *const keys[HS_PEAKS] = {"peak_bytes", "peak_tensor_bytes", "peak_device_bytes"};
    hs_json_write_open(w, key, '{', true);
    for (hs_peak peak = 0; peak < HS_PEAKS; peak++)
        hs_json_write_integer(w, keys[peak], run->peak_bytes[peak] ? run->peak_bytes[peak] : HS_UNKNOWN);
    hs_json_write_close(w, '}');
}

static void write_findings(hs_json_writer *w, const char *key, const hs_finding_refs *findings) {
    hs_json_write_open(w, key, '[', false);
    for (size_t i = 0; i < findings->len; i++) {
        hs_json_write_open(w, NULL, '{', false);
        hs_report_write_finding(w, findings->at[i]);
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
}

void hs_comparison_json(const hs_comparison *c, double gate, hs_text *out) {
    hs_json_writer w = {.out = out};
    hs_json_write_open(&w, NULL, '{', false);
    hs_json_write_integer(&w, "schema", HS_JSON_SCHEMA);
    write_series(&w, c, HS_SERIES_MAIN);
    if (c->series[HS_SERIES_EVALUATION].exists) {
        hs_json_write_open(&w, "evaluation", '{', false);
        write_series(&w, c, HS_SERIES_EVALUATION);
        hs_json_write_close(&w, '}');
    } else {
        hs_json_write_raw(&w, "evaluation", "null");
    }
    hs_json_write_open(&w, "memory", '{', false);
    write_peaks(&w, "before", &c->sides[HS_BEFORE].median);
    write_peaks(&w, "after", &c->sides[HS_AFTER].median);
    hs_json_write_close(&w, '}');
    write_findings(&w, "new_findings", &c->unmatched[HS_AFTER]);
    write_findings(&w, "gone_findings", &c->unmatched[HS_BEFORE]);
    if (hs_json_write_open_if(&w, "gate", !isnan(gate))) {
        hs_json_write_real(&w, "allowed", gate);
        hs_json_write_bool(&w, "tripped", hs_comparison_slowdown(c) > gate);
        hs_json_write_close(&w, '}');
    }
    hs_json_write_strings(&w, "warnings", c->warnings.at, c->warnings.len);
    hs_json_write_close(&w, '}');
}
