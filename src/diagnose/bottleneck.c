#include "diagnose/bottleneck.h"

#include "analyze/costs/line_sums.h"
#include "analyze/flops.h"
#include "base/units.h"
#include "diagnose/finding.h"

#include <math.h>

/* An activity other than training is named from this share on. */
#define MIN_ACTIVITY_SHARE 0.35
#define MIN_PRODUCT_SHARE 0.4
#define MIN_IDLE_SHARE 0.2
/* Of the time, for small operators and the Python around them. */
#define MIN_CALLING_SHARE 0.6
/* Of the peak. Products that are slower than this are too small or too thin to use the cores. */
#define MIN_EFFICIENCY 0.1

/* Sums over the cells that count: those of the steps if there are any, and else all. */
typedef struct {
    const hs_analysis *a;
    bool of_steps;
    const char *whole; /* What shares are of, in words. */
    int64_t ns, kernel_ns;
    int64_t work_ns[HS_WORKS], activity_ns[HS_ACTIVITIES], phase_ns[HS_PHASES];
    int64_t profiled_ops, small_op_ns;
} sums;

static int64_t counted_ns(const sums *s, const hs_cost_cell *cell) {
    return s->of_steps ? cell->steady_ns : cell->ns - cell->work_ns[HS_WORK_TAKEN];
}

static sums sum_cells(const hs_analysis *a) {
    const hs_cost_totals *totals = &a->table.totals;
    bool is_mostly_steps = hs_share(totals->steady_ns, totals->total_ns) >= 0.9;
    sums s = {a, a->profile->recorded && a->steps.series[HS_SERIES_MAIN].count && !is_mostly_steps};
    s.whole = s.of_steps ? "step time" : a->profile->recorded ? "the run" : "the trace";
    for (const hs_cost_cell *cell = a->table.cells.at; cell != hs_vec_end(&a->table.cells); cell++) {
        int64_t ns = counted_ns(&s, cell);
        double scale = hs_share(ns, cell->ns - cell->work_ns[HS_WORK_TAKEN]);
        s.ns += ns;
        s.kernel_ns += hs_scale(cell->kernel_ns, scale);
        s.activity_ns[cell->part.activity] += ns;
        s.phase_ns[cell->part.phase] += ns;
        for (int work = 0; work < HS_WORKS; work++)
            s.work_ns[work] += work == HS_WORK_TAKEN ? 0 : hs_scale(cell->work_ns[work], scale);
        s.profiled_ops += hs_scale(cell->profiled.ops, cell->steady_repeats);
        s.small_op_ns +=
            hs_scale(hs_cell_op_ns(cell), scale * hs_share(cell->profiled.small_op_ns, cell->profiled.op_ns));
    }
    return s;
}

static hs_short_string percent_of(const sums *s, int64_t ns) {
    return hs_percent(hs_share(ns, s->ns));
}

/* The speed of the profiled float32 products over the machine's peak; 0 if unknown, or if the machine was
 * busy. An operator's count is worked out once for each of its shapes. */
static double share_of_peak(const hs_analysis *a, hs_text *out) {
    const hs_profile *p = a->profile;
    const hs_events *events = &p->events;
    HS_VEC(double) counts = {0};
    hs_map index = {0};
    double flops = 0;
    int64_t ns = 0, other_ns = 0, end_ns = INT64_MIN;
    for (hs_row row = 0; p->peak_flops > 0 && p->max_taken_share <= 0 && row < events->rows.len; row++) {
        if (!hs_event_is(a, row, HS_IS_MATRIX_WORK) || events->start_ns[row] < end_ns)
            continue;
        const hs_op_args *args = &p->op_args.at[events->op_args[row]];
        double *count = hs_map_item(&index, hs_key(events->name[row], events->op_args[row]), &counts);
        out->failed |= !count;
        if (count && *count == 0)
            *count = 0.5 + (double)hs_flops_count(hs_name(p, events->name[row]), hs_name(p, args->shapes),
                                                  hs_name(p, args->values));
        if (!count || *count < 1)
            continue;
        end_ns = hs_event_end(events, row);
        if (args->precision != HS_FLOAT32) {
            other_ns += events->dur_ns[row];
            continue;
        }
        flops += *count;
        ns += events->dur_ns[row];
    }
    hs_vec_free(&counts);
    hs_map_free(&index);
    return ns > other_ns ? flops / ((double)ns / HS_SECOND) / (p->peak_flops * (double)hs_max(1, p->cores))
                         : 0;
}

/* Appends the costliest line or library function in `work`, if it holds a quarter of that. */
static void format_costliest(hs_text *out, const sums *s, hs_work work) {
    const hs_analysis *a = s->a;
    int64_t *cell_ns = hs_new(int64_t, a->table.cells.len);
    for (size_t i = 0; cell_ns && i < a->table.cells.len; i++) {
        const hs_cost_cell *cell = &a->table.cells.at[i];
        cell_ns[i] = hs_scale(counted_ns(s, cell),
                              hs_share(cell->work_ns[work], cell->ns - cell->work_ns[HS_WORK_TAKEN]));
    }
    hs_line_sums lines = {0}, library = {0};
    bool ok = cell_ns && hs_sum_by_line(a, cell_ns, &lines) &&
              hs_sum_by_library_function(a, cell_ns, false, &library);
    out->failed |= !ok;
    if (ok && library.rows.len && library.rows.at->self_ns * 4 >= s->work_ns[work]) {
        hs_text_printf(out, "; %s is in ", percent_of(s, library.rows.at->self_ns).text);
        hs_format_library_frame(out, a->profile, library.rows.at->at.frame);
    } else if (ok && a->profile->recorded && !library.rows.len && lines.rows.len &&
               lines.rows.at->self_ns * 4 >= s->work_ns[work]) {
        hs_text_printf(out, "; %s is at %s:%u", percent_of(s, lines.rows.at->self_ns).text,
                       hs_name(a->profile, lines.rows.at->file), lines.rows.at->line);
    }
    hs_line_sums_free(&lines);
    hs_line_sums_free(&library);
    free(cell_ns);
}

/* Appends the name of the outermost operator that takes longest, other than a matrix product. */
static void format_top_operator(hs_text *out, const hs_analysis *a) {
    const hs_events *events = &a->profile->events;
    int64_t *name_ns = hs_new(int64_t, hs_strings_count(&a->profile->strings));
    out->failed |= !name_ns;
    int64_t product_end_ns = INT64_MIN;
    for (hs_row row = 0; name_ns && row < events->rows.len; row++) {
        hs_row outer = a->outer_op[row];
        bool is_product = hs_event_is(a, row, HS_IS_MATRIX_WORK) && events->start_ns[row] >= product_end_ns;
        if (outer == HS_NONE || (outer != row && !is_product))
            continue;
        product_end_ns = is_product ? hs_event_end(events, row) : product_end_ns;
        double scale = hs_cost_op_scale(hs_cost_cell_at(&a->table, hs_event_probe_ns(events, outer)));
        name_ns[events->name[outer]] += hs_scale(events->dur_ns[row], scale * ((outer == row) - is_product));
    }
    if (name_ns) {
        const char *name =
            hs_name(a->profile, (hs_str)hs_largest_of(name_ns, hs_strings_count(&a->profile->strings)));
        const char *space =
            strrchr(name, ' '); /* As in "autograd::engine::evaluate_function: TanhBackward0". */
        if (*name)
            hs_text_printf(out, ", led by %s", space ? space + 1 : name);
    }
    free(name_ns);
}

static void format_cpu(hs_text *out, const sums *s) {
    const int64_t *work_ns = s->work_ns;
    hs_work largest = (hs_work)hs_largest_of(work_ns, HS_WORKS);
    int64_t steps = s->a->steps.series[HS_SERIES_MAIN].count;
    bool runs_small_ops = s->small_op_ns * 4 >= work_ns[HS_WORK_PYTHON] && s->profiled_ops >= steps;
    if (steps && runs_small_ops &&
        hs_share(s->small_op_ns + work_ns[HS_WORK_PYTHON], s->ns) >= MIN_CALLING_SHARE) {
        hs_text_printf(
            out,
            "The steps are bound by the cost of calling operators: each has about %s, too small to "
            "keep the cores busy, and %s of %s is Python.",
            hs_number(s->profiled_ops / steps).text, percent_of(s, work_ns[HS_WORK_PYTHON]).text, s->whole);
        return;
    }
    if (hs_share(work_ns[HS_WORK_PRODUCT], s->ns) >= MIN_PRODUCT_SHARE)
        largest = HS_WORK_PRODUCT;
    bool is_unknown = largest == HS_WORK_UNSAMPLED || (largest == HS_WORK_NATIVE && !s->profiled_ops);
    if (is_unknown && steps) {
        hs_phase phase = (hs_phase)hs_largest_of(s->phase_ns, HS_PHASES);
        hs_text_printf(out, "%s of %s goes on %s", percent_of(s, s->phase_ns[phase]).text, s->whole,
                       hs_phase_phrases[phase]);
        if (s->profiled_ops)
            hs_text_printf(out, ", and %s is outside any operator", percent_of(s, work_ns[largest]).text);
        hs_text_add(out, s->profiled_ops ? "." : "; no operators were profiled.");
        return;
    }
    hs_text_printf(out, "%s of %s is %s", percent_of(s, work_ns[largest]).text, s->whole,
                   largest == HS_WORK_OPERATOR ? "operators other than matrix products"
                                               : hs_work_labels[largest]);
    double of_peak = largest == HS_WORK_PRODUCT ? share_of_peak(s->a, out) : 0;
    if (of_peak > 0 && of_peak <= 1)
        hs_text_printf(out, ", at %s of this machine's measured peak", hs_percent(of_peak).text);
    if (of_peak > 0 && of_peak < MIN_EFFICIENCY)
        hs_text_add(out, ", as is usual for a small batch");
    if (largest == HS_WORK_OPERATOR)
        format_top_operator(out, s->a);
    else if (largest != HS_WORK_PRODUCT)
        format_costliest(out, s, largest);
    hs_text_add(out, ".");
}

static void format_gpu(hs_text *out, const sums *s, const hs_device *device) {
    static const char *const causes[HS_IDLE_CAUSES] = {
        "where the trace has no data",       "while the host loads data",
        "while the host waits for a result", "while the host launches kernels",
        "while the host runs Python",        "between the kernels of a CUDA graph"};
    if (device->idle_ns == HS_UNKNOWN) {
        hs_text_add(out, "Too many kernels are missing from the trace to say what bounds this job.");
        return;
    }
    /* A recording's steps are quicker than its windows. A trace is judged as its own summary shows it. */
    bool is_recorded = s->a->profile->recorded;
    double idle =
        is_recorded ? 1 - hs_share(s->kernel_ns, s->ns) : hs_share(device->idle_ns, device->span_ns);
    double exposed = (1 - idle) * hs_share(device->exposed_ns, device->busy_ns);
    if (idle >= MIN_IDLE_SHARE && idle >= exposed)
        hs_text_printf(out, "The GPU is idle for %s of %s, mostly %s.", hs_percent(idle).text, s->whole,
                       causes[hs_largest_of(device->idle_by_ns, HS_IDLE_CAUSES)]);
    else if (exposed >= MIN_IDLE_SHARE)
        hs_text_printf(out, "The GPU does nothing but communicate for %s of %s.", hs_percent(exposed).text,
                       s->whole);
    else
        hs_text_printf(out, "The GPU is busy for %s of %s, and %s of its work is matrix products.",
                       hs_percent(1 - idle).text, s->whole,
                       hs_percent(hs_share(s->work_ns[HS_WORK_PRODUCT], s->kernel_ns)).text);
}

/* Names the largest activity other than training, if it is large. */
static void format_activity(hs_text *out, const hs_cost_totals *totals, bool has_steps) {
    static const char *const subjects[HS_ACTIVITIES] = {
        [HS_ACTIVITY_STARTUP] = "Start-up takes",
        [HS_ACTIVITY_COMPILATION] = "Compilation takes",
        [HS_ACTIVITY_ROLLOUT] = "Rollouts, which collect the training's data, take",
        [HS_ACTIVITY_EVALUATION] = "Validation takes",
        [HS_ACTIVITY_CHECKPOINT] = "Checkpoints take"};
    for (hs_activity activity = 0; has_steps && activity < HS_ACTIVITIES; activity++) {
        int64_t ns = totals->activity_ns[activity];
        int64_t whole_ns = totals->total_ns - (activity ? totals->activity_ns[HS_ACTIVITY_STARTUP] : 0);
        if (subjects[activity] && hs_share(ns, whole_ns) >= MIN_ACTIVITY_SHARE && ns * 10 >= totals->total_ns)
            hs_text_printf(out, " %s %s of the run.", subjects[activity],
                           hs_percent(hs_share(ns, totals->total_ns)).text);
    }
}

void hs_format_bottleneck(hs_text *out, const hs_analysis *a) {
    sums s = sum_cells(a);
    const hs_device *device = hs_busiest_device(a);
    bool has_steps = a->steps.series[HS_SERIES_MAIN].count;
    if (device) {
        format_gpu(out, &s, device);
    } else if (!s.ns) {
        hs_text_add(out, "Nothing was measured; the notes say why.");
    } else if (hs_profile_accelerator(a->profile)) {
        hs_phase phase = (hs_phase)hs_largest_of(s.phase_ns, HS_PHASES);
        hs_text_printf(out,
                       "%s of %s goes on %s; no kernels were seen, so the device's part in that is unknown.",
                       percent_of(&s, s.phase_ns[phase]).text, s.whole, hs_phase_phrases[phase]);
    } else {
        hs_text_add(out, has_steps || !a->profile->recorded ? "" : "No step was seen. ");
        format_cpu(out, &s);
    }
    if (a->profile->recorded)
        format_activity(out, &a->table.totals, has_steps);
}
