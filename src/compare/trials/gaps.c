#include "compare/trials/gaps.h"

#include "compare/trials/losses.h"
#include "compare/trials/samples.h"

#include <math.h>

/* The Kolmogorov-Smirnov distance that two samples of one distribution exceed once in 1000 times, for n
 * = 1. */
#define KS_LIMIT (1.95 * M_SQRT2)
/* Counting distinct rows is this inexact, as a share of the rows that repeat others. */
#define DISTINCT_ERROR 0.01
/* Initial weights that are this far apart, relative to their size, were drawn differently. */
#define DRAWN_APART 0.3
#define SAME_RATES 1e-6

static void set_count(hs_gaps *gaps, hs_aspect aspect, int64_t before, int64_t other) {
    gaps->counts[aspect][0] = before;
    gaps->counts[aspect][1] = other;
    gaps->of[aspect] = hs_share(llabs(before - other), hs_max(before, other));
}

static bool hides_calls(const hs_side_record *record) {
    return record->status.flags & HS_JOB_HIDES_CALLS;
}

/* A side that has not ended goes by the lengths of its loops, if both sides know theirs. */
static void measure_steps(const hs_side_record *before, const hs_side_record *other, hs_gaps *gaps) {
    int64_t before_steps = hs_side_record_length(before), other_steps = hs_side_record_length(other);
    if (before_steps && other_steps)
        set_count(gaps, HS_ASPECT_STEPS, before_steps, other_steps);
    else
        set_count(gaps, HS_ASPECT_STEPS, (int64_t)before->steps.len, (int64_t)other->steps.len);
    if (before->trains != other->trains)
        set_count(gaps, HS_ASPECT_STEPS, before->trains ? (int64_t)before->steps.len : 0,
                  other->trains ? (int64_t)other->steps.len : 0);
    set_count(gaps, HS_ASPECT_UPDATES, before->updates, other->updates);
}

/* With less padding there is less to drop, so then only none at all is a difference. */
static void measure_dropout(const hs_job_status *a, const hs_job_status *b, hs_gaps *gaps) {
    gaps->of[HS_ASPECT_DROPOUT_RATES] = fabs(a->dropout_rates - b->dropout_rates) > SAME_RATES;
    bool is_known = a->dropped >= 0 && b->dropped >= 0;
    if (is_known && (a->input_values == b->input_values || !a->dropped || !b->dropped))
        set_count(gaps, HS_ASPECT_DROPPED, a->dropped, b->dropped);
}

static void measure_saved(const hs_side_record *before, const hs_side_record *other, hs_gaps *gaps) {
    const hs_job_status *a = &before->status, *b = &other->status;
    if (before->is_whole && other->is_whole && a->saved_values == b->saved_values && a->saved_norm > 0)
        gaps->of[HS_ASPECT_SAVED] =
            fmax(fabs(a->saved_projection - b->saved_projection), fabs(a->saved_norm - b->saved_norm)) /
            a->saved_norm;
}

static bool measure_inputs(const hs_side_record *before, const hs_side_record *other, hs_gaps *gaps) {
    const hs_input_rows *a = &before->inputs, *b = &other->inputs;
    if (!a->len || !b->len)
        return true;
    set_count(gaps, HS_ASPECT_SAMPLES, hs_side_record_samples(before, before->steps.len),
              hs_side_record_samples(other, other->steps.len));
    gaps->of[HS_ASPECT_DROPOUT] = ((before->status.flags ^ other->status.flags) & HS_JOB_MODEL_DRAWS) != 0;
    if (before->steps.len && hs_inputs_common_rows(a, b) >= before->steps.at[0].inputs_end)
        gaps->of[HS_ASPECT_BATCHES] = hs_inputs_differing_share(a, b);
    int64_t a_distinct, b_distinct;
    double distance;
    if (!hs_inputs_count_distinct(a, &a_distinct) || !hs_inputs_count_distinct(b, &b_distinct) ||
        !hs_inputs_distribution_gap(a, b, &distance))
        return false;
    set_count(gaps, HS_ASPECT_VARIETY, a_distinct, b_distinct);
    if (b_distinct > a_distinct)
        gaps->of[HS_ASPECT_VARIETY] = 0;
    gaps->of[HS_ASPECT_DISTRIBUTION] = distance * sqrt((double)hs_min(a_distinct, b_distinct)) / KS_LIMIT;
    return true;
}

static void measure_weights(const hs_side_record *before, const hs_side_record *other, hs_gaps *gaps) {
    if (!before->weights.len && !other->weights.len)
        return;
    set_count(gaps, HS_ASPECT_PARAMETERS, before->status.moved_weights, other->status.moved_weights);
    if (!before->weights.len || !other->weights.len)
        gaps->of[HS_ASPECT_MOVEMENT] = INFINITY;
    if (before->weights.len != other->weights.len)
        return;
    double apart = 0, initially_apart = 0, size = 0, moved = 0, other_moved = 0;
    for (size_t i = 0; i < before->weights.len; i++) {
        hs_weight_row a = before->weights.at[i], b = other->weights.at[i];
        if (!isfinite(a.latest) && !isfinite(b.latest))
            continue;
        apart += isfinite(a.latest) && isfinite(b.latest) ? pow(a.latest - b.latest, 2) : INFINITY;
        initially_apart += pow(a.initial - b.initial, 2);
        size += pow(a.initial, 2);
        moved += isfinite(a.latest) ? pow(a.latest - a.initial, 2) : 0;
        other_moved += pow(b.latest - b.initial, 2);
    }
    gaps->starts_apart = sqrt(initially_apart) > DRAWN_APART * sqrt(size);
    if (moved > 0) {
        gaps->of[HS_ASPECT_WEIGHTS] = sqrt(apart / moved);
        gaps->of[HS_ASPECT_MOVEMENT] = fabs(log(other_moved / moved)) / 2;
    }
}

static bool measure_outputs(const hs_side_record *before, const hs_side_record *other, hs_gaps *gaps) {
    const hs_output_rows *a = &before->outputs, *b = &other->outputs;
    bool has_fewer = other->output_count < before->output_count;
    if (!a->len || (has_fewer && hides_calls(other)))
        return true;
    int64_t a_distinct, b_distinct;
    if (!hs_outputs_count_distinct(a, &a_distinct) || !hs_outputs_count_distinct(b, &b_distinct))
        return false;
    /* A patch may leave out calls that only repeat others. */
    double allowed = DISTINCT_ERROR * (double)((int64_t)a->len - a_distinct);
    bool is_short = b->len == HS_MAX_SAMPLE_ROWS || (double)(a_distinct - b_distinct) > allowed;
    set_count(gaps, HS_ASPECT_EVALUATED, before->output_count, other->output_count);
    if (!has_fewer || !is_short)
        gaps->of[HS_ASPECT_EVALUATED] = 0;
    hs_output_gaps outputs = {NAN, NAN};
    if (b->len && !hs_outputs_gaps(a, b, &outputs))
        return false;
    gaps->of[HS_ASPECT_FIRST_OUTPUT] = outputs.first;
    gaps->of[HS_ASPECT_OUTPUTS] = outputs.all;
    return true;
}

bool hs_gaps_measure(const hs_side_record *before, const hs_side_record *other, hs_gaps *gaps) {
    *gaps = (hs_gaps){0};
    for (hs_aspect aspect = 0; aspect < HS_ASPECTS; aspect++)
        gaps->of[aspect] = NAN;
    if (before->trains || other->trains)
        measure_steps(before, other, gaps);
    gaps->of[HS_ASPECT_FIRST_LOSSES] = hs_losses_gap(before, other, HS_FIRST_STEPS);
    gaps->of[HS_ASPECT_EARLY_LOSSES] = hs_losses_gap(before, other, HS_EARLY_STEPS);
    gaps->of[HS_ASPECT_LOSSES] = hs_losses_gap(before, other, SIZE_MAX);
    gaps->of[HS_ASPECT_CURVE] = hs_losses_distance(before, other);
    measure_weights(before, other, gaps);
    measure_dropout(&before->status, &other->status, gaps);
    measure_saved(before, other, gaps);
    if (before->other_ranks_ratio > 0 && other->other_ranks_ratio > 0)
        gaps->of[HS_ASPECT_RANKS] = fabs(1 - other->other_ranks_ratio / before->other_ranks_ratio);
    return measure_inputs(before, other, gaps) && measure_outputs(before, other, gaps);
}
