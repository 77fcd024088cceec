/* training_health.c: assigns the loss and gradient samples to training steps by their times, and sums them
 * for each step. */
#include "analyze/resources/training_health.h"

#include <math.h>

/* The samples of one step. */
typedef struct {
    int64_t step, count;
    double sum;
} step_sum;

typedef HS_VEC(step_sum) step_sums;

typedef struct {
    const hs_training *training;
    hs_training_health *health;
    HS_VEC(int64_t) step_starts_ns;      /* Of the training steps. */
    HS_VEC(int64_t) new_optimizer_steps; /* The steps at which a new optimizer takes over, ascending. */
} health_builder;

static int64_t step_at(const health_builder *b, int64_t time_ns) {
    size_t begun = hs_count_until(b->step_starts_ns.at, b->step_starts_ns.len, sizeof(int64_t), time_ns);
    return hs_max(1, (int64_t)begun);
}

static bool is_of_weights(const hs_layer_sample *sample) {
    return sample->flags & HS_LAYER_WEIGHTS;
}

static bool add_to_step(step_sums *sums, int64_t step, double value) {
    bool is_new_step = !sums->len || hs_vec_last(sums)->step != step;
    if (is_new_step && !hs_vec_push(sums, (step_sum){.step = step}))
        return false;
    hs_vec_last(sums)->count++;
    hs_vec_last(sums)->sum += value;
    return true;
}

/* Whether `sums->at[index]` becomes the next point of a curve that has `points` so far. Samples thin out over
 * a run, so points are spaced evenly by step number, not by index. */
static bool is_next_point(const step_sums *sums, size_t index, size_t points) {
    if (sums->len <= HS_TREND_POINTS || index + 1 == sums->len)
        return true;
    if (points + 1 >= HS_TREND_POINTS) /* The last point is kept for the last step. */
        return false;
    int64_t first_step = sums->at[0].step;
    int64_t step_range = hs_vec_last(sums)->step - first_step;
    return (sums->at[index].step - first_step) * (HS_TREND_POINTS - 1) >= step_range * (int64_t)points;
}

/* A point's value is the mean of its step's samples, or with `sums_of_squares` the root of their sum. */
static void fill_curve(const step_sums *sums, bool sums_of_squares, hs_curve *curve) {
    for (size_t i = 0; i < sums->len; i++) {
        if (!is_next_point(sums, i, curve->len))
            continue;
        const step_sum *each = &sums->at[i];
        assert(curve->len < HS_TREND_POINTS);
        curve->points[curve->len].step = each->step;
        curve->points[curve->len].value = sums_of_squares ? sqrt(each->sum) : each->sum / (double)each->count;
        curve->len++;
    }
}

/* Sets `updates[i]` to the index of the span of the update that follows loss i, or else of the last update.
 */
static void find_updates(const hs_profile *p, uint32_t *updates) {
    uint32_t span = 0, latest = HS_NONE;
    for (size_t i = 0; i < p->training.losses.len; i++) {
        int64_t time_ns = p->training.losses.at[i].time_ns;
        for (; span < p->spans.len; span++) {
            const hs_span *each = &p->spans.at[span];
            latest = each->kind == HS_SPAN_OPTIMIZER ? span : latest;
            if (latest == span && each->start_ns + each->dur_ns >= time_ns)
                break;
        }
        updates[i] = latest;
    }
}

/* Sets `curves[i]` to the curve of loss i, or to HS_NONE if there are too many. An optimizer continues the
 * curve of one that is not used again, as in the next fold or stage. */
static bool assign_curves(const hs_profile *p, uint32_t *curves) {
    hs_map last_loss = {0}; /* Of each optimizer. */
    bool ok = true;
    find_updates(p, curves);
    for (uint32_t i = 0; ok && i < p->training.losses.len; i++) {
        curves[i] = curves[i] == HS_NONE ? 0 : p->spans.at[curves[i]].object_id;
        ok = hs_map_put(&last_loss, curves[i], i);
    }
    uint32_t owners[HS_MAX_LOSSES] = {0}, ends[HS_MAX_LOSSES] = {0};
    for (uint32_t i = 0; ok && i < p->training.losses.len; i++) {
        uint32_t optimizer = curves[i];
        curves[i] = HS_NONE;
        for (uint32_t curve = 0; curve < HS_MAX_LOSSES; curve++) {
            bool is_free = ends[curve] <= i;
            if (is_free ? curves[i] == HS_NONE : owners[curve] == optimizer)
                curves[i] = curve;
        }
        if (curves[i] != HS_NONE) {
            owners[curves[i]] = optimizer;
            ends[curves[i]] = hs_map_get(&last_loss, optimizer) + 1;
        }
    }
    hs_map_free(&last_loss);
    return ok;
}

static bool fill_loss_curves(const health_builder *b, const hs_profile *p) {
    uint32_t *curves = hs_new_ids(b->training->losses.len);
    bool ok = curves && assign_curves(p, curves);
    for (uint32_t curve = 0; ok && curve < HS_MAX_LOSSES; curve++) {
        step_sums sums = {0};
        for (size_t i = 0; ok && i < b->training->losses.len; i++)
            if (curves[i] == curve)
                ok = add_to_step(&sums, step_at(b, b->training->losses.at[i].time_ns),
                                 b->training->losses.at[i].value);
        fill_curve(&sums, false, &b->health->losses[curve]);
        hs_vec_free(&sums);
    }
    free(curves);
    return ok;
}

/* Finds the peak loss, and where the loss was not finite. */
static void scan_losses(health_builder *b) {
    hs_training_health *health = b->health;
    hs_first_nonfinite first = {0}; /* The first loss that was not finite. */
    hs_first_nonfinite ongoing = {
        0}; /* The first such loss since the last recovery; step 0 if there is none. */
    for (size_t i = 0; i < b->training->losses.len; i++) {
        hs_loss_sample loss = b->training->losses.at[i];
        int64_t step = step_at(b, loss.time_ns);
        if (isfinite(loss.value)) {
            health->peak_loss = fmax(health->peak_loss, loss.value);
            if (step != ongoing.step) /* Another loss of the same step is no recovery. */
                ongoing.step = 0;
        } else if (!ongoing.step) {
            ongoing = (hs_first_nonfinite){
                .step = step, .in = HS_IN_LOSS, .time_ns = loss.time_ns, .scaled = loss.scaled};
            if (!first.step)
                first = ongoing;
        }
    }
    first.recovered = true;
    health->first_nonfinite = ongoing.step ? ongoing : first;
}

/* The earliest sample of a gradient or of weights with NaN or Inf, or NULL. */
static const hs_layer_sample *first_nonfinite_sample(const hs_training *training) {
    const hs_layer_sample *first = NULL;
    for (size_t i = 0; i < training->layers.len; i++) {
        const hs_layer_sample *sample = &training->layers.at[i];
        if (hs_is_nonfinite(sample) && (!first || sample->time_ns < first->time_ns))
            first = sample;
    }
    return first;
}

/* Refines what the losses showed about NaN and Inf with the samples of gradients and weights. */
static void find_nonfinite_layers(health_builder *b) {
    hs_first_nonfinite *found = &b->health->first_nonfinite;
    const hs_layer_sample *first = first_nonfinite_sample(b->training);
    if (first) {
        int64_t step = step_at(b, first->time_ns);
        bool replaces_loss = !found->step || step < found->step || (found->recovered && step > found->step);
        if (replaces_loss)
            *found = (hs_first_nonfinite){.step = step,
                                          .in = is_of_weights(first) ? HS_IN_WEIGHTS : HS_IN_GRADIENTS,
                                          .time_ns = first->time_ns};
        found->recovered = false;
    }
    if (!found->step)
        return;
    for (size_t i = 0; i < b->training->layers.len; i++) {
        const hs_layer_sample *sample = &b->training->layers.at[i];
        int64_t step = step_at(b, sample->time_ns);
        if (step < found->step && !is_of_weights(sample))
            found->clean_step = step;
        /* Samples are in the order of the parameters, and backward runs the other way. So the last parameter
         * that is affected is where the bad value entered. */
        if (first && step == found->step && hs_is_nonfinite(sample) &&
            is_of_weights(sample) == is_of_weights(first)) {
            found->layer = sample->name;
            found->layers++;
        }
    }
}

static bool has_new_optimizer(const health_builder *b, int64_t step) {
    size_t count =
        hs_count_until(b->new_optimizer_steps.at, b->new_optimizer_steps.len, sizeof(int64_t), step);
    return count && b->new_optimizer_steps.at[count - 1] == step;
}

/* The name of the parameter with the largest gradient norm in a step, or 0. */
static hs_str layer_with_max_norm(const health_builder *b, int64_t step) {
    hs_str name = 0;
    float max_norm = 0;
    for (size_t i = 0; i < b->training->layers.len; i++) {
        const hs_layer_sample *sample = &b->training->layers.at[i];
        if (sample->norm > max_norm && !is_of_weights(sample) && step_at(b, sample->time_ns) == step) {
            max_norm = sample->norm;
            name = sample->name;
        }
    }
    return name;
}

/* `squares` has the squared total norm of each sampled step. */
static void find_gradient_spike(health_builder *b, const step_sums *squares) {
    enum { MIN_SPIKE_RATIO = 10 };
    hs_grad_spike *spike = &b->health->spike;
    double baseline = 0;
    size_t history_start = 0;
    for (size_t i = 1; i < squares->len; i++) {
        /* The baseline takes in samples at half speed, and is frozen at the first spike. */
        if (!spike->samples)
            baseline = fmax(baseline, sqrt(squares->at[(history_start + i - 1) / 2].sum));
        int64_t step = squares->at[i].step;
        double norm = sqrt(squares->at[i].sum);
        bool is_high = baseline > 0 && norm > MIN_SPIKE_RATIO * baseline;
        if (!is_high)
            continue;
        if (!spike->samples) {
            /* A new optimizer has changed no weight yet, so a jump here means a new model or loss. */
            if (has_new_optimizer(b, step)) {
                history_start = i;
                continue;
            }
            spike->onset_step = step;
        }
        spike->samples++;
        if (norm > spike->norm) {
            spike->step = step;
            spike->norm = norm;
            spike->usual_norm = baseline;
        }
    }
    if (spike->step)
        spike->layer = layer_with_max_norm(b, spike->step);
}

static void add_to_layer(hs_layer *layer, const hs_layer_sample *sample, int64_t step) {
    if (!layer->samples) {
        layer->first_norm = sample->norm;
        layer->first_step = step;
    }
    layer->samples++;
    layer->peak_norm = fmax(layer->peak_norm, sample->norm);
    layer->last = *sample;
}

/* Fills the layers, the curve of the gradient norm, and its spike. */
static bool measure_gradients(health_builder *b) {
    step_sums squares = {0};
    hs_map index = {0};
    bool ok = true;
    for (size_t i = 0; i < b->training->layers.len; i++) {
        const hs_layer_sample *sample = &b->training->layers.at[i];
        if (is_of_weights(sample))
            continue;
        int64_t step = step_at(b, sample->time_ns);
        double square = hs_is_nonfinite(sample) ? NAN : (double)sample->norm * sample->norm;
        hs_layer *layer = hs_map_item(&index, sample->name, &b->health->layers);
        if (!layer || !add_to_step(&squares, step, square)) {
            ok = false;
            break;
        }
        add_to_layer(layer, sample, step);
    }
    hs_map_free(&index);
    find_gradient_spike(b, &squares);
    fill_curve(&squares, true, &b->health->gradient_norm);
    hs_vec_free(&squares);
    return ok;
}

/* Lists the complete training steps, and the step in which the run ended, if any. */
static bool list_training_steps(health_builder *b, const hs_steps *steps) {
    for (size_t i = 0; i < steps->list.len; i++) {
        const hs_step *step = &steps->list.at[i];
        bool follows_all_complete = (int64_t)b->step_starts_ns.len == steps->series[HS_SERIES_MAIN].count;
        if (step->series != HS_SERIES_MAIN || (!step->whole && !follows_all_complete))
            continue;
        if (!hs_vec_push(&b->step_starts_ns, step->start_ns))
            return false;
        /* An optimizer that is made anew in every step does not take over from anything. */
        bool takes_over = step->has_new_optimizer && i > 0 && !steps->list.at[i - 1].has_new_optimizer;
        if (takes_over && !hs_vec_push(&b->new_optimizer_steps, (int64_t)b->step_starts_ns.len))
            return false;
    }
    return true;
}

bool hs_training_health_measure(const hs_profile *p, const hs_steps *steps, hs_training_health *health) {
    assert(!health->losses->len && !health->layers.len);
    health_builder b = {.training = &p->training, .health = health};
    bool ok = !p->recorded || list_training_steps(&b, steps);
    if (ok)
        scan_losses(&b);
    ok = ok && fill_loss_curves(&b, p) && measure_gradients(&b);
    if (ok)
        find_nonfinite_layers(&b);
    hs_vec_free(&b.step_starts_ns);
    hs_vec_free(&b.new_optimizer_steps);
    return ok;
}
