#include "analyze/attribution.h"
#include "diagnose/rule.h"

#include <math.h>

#define MIN_NORM_RATIO 1e-4
enum { MIN_SAMPLES = 3 };

/* One sample of one optimizer's gradients. */
typedef struct {
    const hs_layer_sample *first;     /* Of the weights. */
    const hs_layer_sample *strongest; /* Behind dead units, only a bias still learns. */
    int64_t weights, faint;
} cut;

/* A bias before a normalisation rightly gets nothing. */
static bool is_weight(const hs_profile *p, const hs_layer_sample *sample) {
    return !(sample->flags & HS_LAYER_WEIGHTS) && !hs_is_nonfinite(sample) &&
           !strstr(hs_name(p, sample->name), "bias");
}

static cut look_at(const hs_profile *p, const hs_layer_sample *from, const hs_layer_sample *to) {
    cut found = {0};
    for (const hs_layer_sample *sample = from; sample < to; sample++) {
        if (sample->flags & HS_LAYER_WEIGHTS || hs_is_nonfinite(sample))
            continue;
        if (is_weight(p, sample))
            found.first = found.weights++ ? found.first : sample;
        found.strongest = !found.strongest || sample->norm > found.strongest->norm ? sample : found.strongest;
    }
    for (const hs_layer_sample *sample = from; found.weights && sample < to; sample++)
        found.faint += is_weight(p, sample) && sample->norm < MIN_NORM_RATIO * found.strongest->norm;
    bool vanishes = found.weights >= (found.first && found.first->norm == 0 ? 2 : 3) && found.first &&
                    found.first->norm < MIN_NORM_RATIO * found.strongest->norm;
    found.faint = vanishes ? found.faint : 0;
    return found;
}

/* How the samples of one model went, which its first weight stands for. */
typedef struct {
    int64_t samples, faint, in_a_row;
    cut latest; /* That was faint. */
} history;

/* The line that applies the most sigmoids; for a module, the line that made it. */
static hs_location saturating_line(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    const hs_observation *module = NULL;
    for (const hs_observation *obs = p->observations.at; obs != hs_vec_end(&p->observations); obs++)
        if (obs->kind == HS_OBS_MODULE && hs_name_matches(hs_name(p, obs->name), "^Sigmoid$|^Hardsigmoid$") &&
            (!module || obs->number > module->number))
            module = obs;
    hs_claim calls = {0};
    for (hs_row row = 0; row < p->events.rows.len; row++)
        if (c->a->outer_op[row] == row &&
            hs_name_matches(hs_name(p, p->events.name[row]), "^aten::sigmoid$|^aten::hardsigmoid$"))
            hs_claim_event(&calls, c, hs_event_probe_ns(&p->events, row), 0, 1);
    if (calls.count < 3 * hs_cost_profiled_steps(c) && !(module && module->number >= 3))
        return (hs_location){0};
    return hs_location_or(hs_locate_observation(c, module),
                          hs_location_of(p, hs_claim_top_lines(&calls, c).at[0]));
}

static bool is_inside(const char *parameter, const char *path) {
    return hs_starts_with(parameter, path) && (!*path || parameter[strlen(path)] == '.');
}

static hs_location maker_of(const hs_rule_context *c, const char *parameter) {
    const hs_profile *p = c->profile;
    const hs_observation *found = NULL;
    for (const hs_observation *obs = p->observations.at; obs != hs_vec_end(&p->observations); obs++)
        if (obs->kind == HS_OBS_MODULE && is_inside(parameter, hs_name(p, obs->text)))
            found = obs;
    return hs_locate_observation(c, found);
}

/* The user's loop that runs the layer and those after it, if there is one. */
static hs_location loop_over(const hs_rule_context *c, const char *parameter) {
    const hs_profile *p = c->profile;
    for (hs_scope_id id = 0; id < p->scopes.len; id++) {
        hs_scope_id line = hs_scope_nearest(p, id, HS_SCOPE_LINE);
        if (p->scopes.at[id].kind == HS_SCOPE_MODULE && p->scopes.at[id].name &&
            is_inside(parameter, hs_name(p, p->scopes.at[id].name)) && line != HS_NONE &&
            p->scopes.at[line].hits >= 3 * p->scopes.at[id].hits)
            return hs_location_of(p, line);
    }
    return (hs_location){0};
}

static bool report(hs_rule_context *c, const history *h) {
    const hs_profile *p = c->profile;
    const cut *seen = &h->latest;
    const char *first = hs_name(p, seen->first->name);
    hs_location saturating = saturating_line(c), start = hs_locate_config_site(c, "init", 0),
                made = maker_of(c, first);
    hs_finding f = {
        .severity = h->in_a_row >= MIN_SAMPLES ? HS_ERROR : HS_WARNING,
        .at = hs_location_or(hs_location_or(saturating, start),
                             hs_location_or(hs_location_or(loop_over(c, first), made),
                                            hs_location_of(p, hs_context_model_call(c, INT64_MAX)))),
        .evidence = {{"first_norm", seen->first->norm},
                     {"largest_norm", seen->strongest->norm},
                     {"layers", (double)seen->faint},
                     {"sample_share", hs_share(h->faint, h->samples)}},
    };
    hs_finding_relate(&f, start, "the weights are set here");
    hs_finding_relate(&f, made, "the first layer");
    hs_text_printf(&f.message, "almost no gradient reaches %s", first);
    if (seen->faint > 1)
        hs_text_printf(&f.message, ", nor %s more of the %s weight tensors", hs_number(seen->faint - 1).text,
                       hs_number(seen->weights).text);
    hs_text_printf(&f.detail,
                   "its gradient's norm is %.2g, against %.2g at %s, and was that faint at %s of the %s "
                   "steps that were checked",
                   seen->first->norm, seen->strongest->norm, hs_name(p, seen->strongest->name),
                   hs_number(h->faint).text, hs_number(h->samples).text);
    hs_text_add(
        &f.fix,
        saturating.file
            ? "each sigmoid passes on at most a quarter of the gradient; use ReLU or GELU between the layers"
        : seen->first->norm == 0 ? "have the units after it died or saturated? Lower the learning rate, or "
                                   "use LeakyReLU or a normalisation"
        : start.file ? "do the weights start too small? Try nn.init.kaiming_normal_(), or add residual "
                       "connections or normalisation"
                     : "does something between the layers scale the gradient down? If not, add residual "
                       "connections or normalisation");
    return hs_rule_add_finding(c, &f);
}

static bool check(hs_rule_context *c) {
    const hs_layer_sample *samples = c->profile->training.layers.at,
                          *end = hs_vec_end(&c->profile->training.layers);
    HS_VEC(history) all = {0};
    hs_map index = {0};
    bool ok = true;
    for (const hs_layer_sample *from = samples, *to = from; ok && from != end; from = to) {
        while (to < end && to->time_ns == from->time_ns)
            to++;
        cut seen = look_at(c->profile, from, to);
        history *h = seen.first ? hs_map_item(&index, seen.first->name, &all) : &(history){0};
        if ((ok = h))
            *h = (history){h->samples + 1, h->faint + (seen.faint > 0), seen.faint ? h->in_a_row + 1 : 0,
                           seen.faint ? seen : h->latest};
    }
    for (size_t i = 0; ok && i < all.len && hs_findings_severity(c->findings) == HS_NOTE; i++) {
        const history *h = &all.at[i];
        if (h->faint >= MIN_SAMPLES && (h->in_a_row >= MIN_SAMPLES || h->faint * 4 >= h->samples * 3))
            ok = report(c, h);
    }
    hs_vec_free(&all);
    hs_map_free(&index);
    return ok;
}

const hs_rule hs_rule_vanishing_gradient = {
    .name = "vanishing-gradient",
    .category = HS_CATEGORY_HEALTH,
    .summary = "The early layers get almost no gradient.",
    .why = "Each saturating activation, and each matrix of small weights, shrinks the gradient on its way "
           "back. The last layers still learn, so the global norm looks sound.",
    .evidence = "The norm of the first weight's gradient is under a ten-thousandth of the largest layer's. "
                "It is an error if that holds for the last 3 samples, and a warning if it held for three "
                "quarters of them. Biases are left out.\n"
                "The finding points at repeated sigmoids if there are any, else at a line that initialises "
                "weights, else at the loop over the layers, or the first of them.",
    .before = "layers += [nn.Linear(64, 64), nn.Sigmoid()]",
    .after = "layers += [nn.Linear(64, 64), nn.LayerNorm(64), nn.ReLU()]",
    .check = check,
};
