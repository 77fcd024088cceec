#include "analyze/resources/training_health.h"

#include <math.h>

typedef struct {
    int64_t step, count;
    double sum;
} total;

typedef HS_VEC(total) totals;

typedef struct {
    const hs_training *training;
    hs_vitals *vitals;
    HS_VEC(int64_t) starts; /* Of the training steps. */
    HS_VEC(int64_t) stages; /* The steps from which a new optimizer takes over for a while. */
} gatherer;

static int64_t step_at(const gatherer *g, int64_t time_ns) {
    return hs_max(1, (int64_t)hs_count_until(g->starts.at, g->starts.len, sizeof(int64_t), time_ns));
}

static bool add_to_step(totals *all, int64_t step, double value) {
    if ((!all->len || hs_vec_last(all)->step != step) && !hs_vec_push(all, (total){step}))
        return false;
    hs_vec_last(all)->count++;
    hs_vec_last(all)->sum += value;
    return true;
}

/* Takes the totals. Samples thin out over a run, so points are picked by their steps. */
static void draw(totals *all, bool of_squares, hs_curve *curve) {
    for (size_t i = 0; i < all->len; i++) {
        total t = all->at[i];
        int64_t first = all->at->step, span = hs_vec_last(all)->step - first;
        bool is_due = all->len <= HS_TREND_POINTS ||
                      (curve->len + 1 < HS_TREND_POINTS &&
                       (t.step - first) * (HS_TREND_POINTS - 1) >= span * (int64_t)curve->len);
        if (is_due || i + 1 == all->len) {
            curve->points[curve->len].step = t.step;
            curve->points[curve->len++].value = of_squares ? sqrt(t.sum) : t.sum / (double)t.count;
        }
    }
    hs_vec_free(all);
}

static bool follow_losses(gatherer *g) {
    totals all = {0};
    hs_spoiling first = {0}, lasting = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < g->training->losses.len; i++) {
        hs_loss_sample loss = g->training->losses.at[i];
        int64_t step = step_at(g, loss.time_ns);
        ok = add_to_step(&all, step, loss.value);
        g->vitals->peak_loss =
            isfinite(loss.value) ? fmax(g->vitals->peak_loss, loss.value) : g->vitals->peak_loss;
        if (!isfinite(loss.value) && !lasting.step)
            lasting =
                (hs_spoiling){.step = step, .in = HS_IN_LOSS, .time_ns = loss.time_ns, .scaled = loss.scaled};
        first = first.step ? first : lasting;
        lasting.step = isfinite(loss.value) && step != lasting.step ? 0 : lasting.step;
    }
    first.recovered = true;
    g->vitals->spoiling = lasting.step ? lasting : first;
    draw(&all, false, &g->vitals->loss);
    return ok;
}

/* Backward runs from the loss, so the fault enters at the last of the layers that it reaches. */
static void blame_layers(gatherer *g) {
    hs_spoiling *found = &g->vitals->spoiling;
    const hs_layer_sample *samples = g->training->layers.at, *first = NULL;
    for (size_t i = 0; i < g->training->layers.len; i++)
        if (hs_is_spoiled(&samples[i]) && (!first || samples[i].time_ns < first->time_ns))
            first = &samples[i];
    int64_t step = first ? step_at(g, first->time_ns) : 0;
    if (first && (!found->step || step < found->step || (found->recovered && step > found->step)))
        *found = (hs_spoiling){.step = step,
                               .in = first->flags & HS_LAYER_WEIGHTS ? HS_IN_WEIGHTS : HS_IN_GRADIENTS,
                               .time_ns = first->time_ns};
    found->recovered &= !first;
    for (size_t i = 0; found->step && i < g->training->layers.len; i++) {
        int64_t sampled = step_at(g, samples[i].time_ns);
        if (sampled < found->step && !(samples[i].flags & HS_LAYER_WEIGHTS))
            found->clean_step = sampled;
        if (first && sampled == found->step && hs_is_spoiled(&samples[i]) &&
            !((samples[i].flags ^ first->flags) & HS_LAYER_WEIGHTS)) {
            found->layer = samples[i].name;
            found->layers++;
        }
    }
}

static bool begins_stage(const gatherer *g, int64_t step) {
    size_t begun = hs_count_until(g->stages.at, g->stages.len, sizeof(int64_t), step);
    return begun && g->stages.at[begun - 1] == step;
}

static void find_leap(gatherer *g, const totals *squares) {
    enum { HIGH = 10 };
    hs_leap *leap = &g->vitals->leap;
    double usual = 0;
    for (size_t i = 1, first = 0; i < squares->len; i++) {
        /* Once the norm has left its history, what follows is no part of that. */
        usual = leap->samples ? usual : fmax(usual, sqrt(squares->at[(first + i - 1) / 2].sum));
        double norm = sqrt(squares->at[i].sum);
        if (!(usual > 0 && norm > HIGH * usual))
            continue;
        /* The new optimizer has done nothing yet, so the model or its loss is another. */
        if (!leap->samples && begins_stage(g, squares->at[i].step)) {
            first = i;
            continue;
        }
        leap->onset_step = leap->samples++ ? leap->onset_step : squares->at[i].step;
        if (norm > leap->norm)
            *leap = (hs_leap){squares->at[i].step, leap->onset_step, norm, usual, leap->samples};
    }
    float most = 0;
    for (size_t i = 0; leap->step && i < g->training->layers.len; i++) {
        const hs_layer_sample *sample = &g->training->layers.at[i];
        if (sample->norm > most && !(sample->flags & HS_LAYER_WEIGHTS) &&
            step_at(g, sample->time_ns) == leap->step) {
            most = sample->norm;
            leap->layer = sample->name;
        }
    }
}

static bool follow_gradients(gatherer *g) {
    totals all = {0};
    hs_map index = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < g->training->layers.len; i++) {
        const hs_layer_sample *sample = &g->training->layers.at[i];
        if (sample->flags & HS_LAYER_WEIGHTS)
            continue;
        int64_t step = step_at(g, sample->time_ns);
        hs_layer *layer = hs_map_item(&index, sample->name, &g->vitals->layers);
        if ((ok = layer &&
                  add_to_step(&all, step, hs_is_spoiled(sample) ? NAN : (double)sample->norm * sample->norm)))
            *layer = (hs_layer){layer->samples + 1, layer->samples ? layer->first_norm : sample->norm,
                                fmax(layer->peak_norm, sample->norm), *sample,
                                layer->samples ? layer->first_step : step};
    }
    hs_map_free(&index);
    find_leap(g, &all);
    draw(&all, true, &g->vitals->gradient_norm);
    return ok;
}

bool hs_vitals_measure(const hs_profile *p, const hs_steps *steps, hs_vitals *vitals) {
    gatherer g = {&p->training, vitals};
    bool ok = true;
    for (size_t i = 0; ok && p->recorded && i < steps->list.len; i++) {
        const hs_step *step = &steps->list.at[i];
        if (step->series == HS_SERIES_MAIN &&
            (step->whole || (int64_t)g.starts.len == steps->series[HS_SERIES_MAIN].count))
            ok = hs_vec_push(&g.starts, step->start_ns) &&
                 (!step->renewed || !i || step[-1].renewed || hs_vec_push(&g.stages, (int64_t)g.starts.len));
    }
    if ((ok = ok && follow_losses(&g) && follow_gradients(&g)))
        blame_layers(&g);
    hs_vec_free(&g.starts);
    hs_vec_free(&g.stages);
    return ok;
}
