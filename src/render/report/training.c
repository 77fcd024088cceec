/* The report's sections on a rank's models, optimizers, loss and gradients, as JSON and as text. */
#include "base/units.h"
#include "render/report/report.h"

#include <math.h>

static void write_curve(hs_json_writer *w, const char *key, const hs_curve *curve) {
    hs_json_write_open(w, key, '[', true);
    for (size_t i = 0; i < curve->len; i++) {
        hs_json_write_open(w, NULL, '[', true);
        hs_json_write_integer(w, NULL, curve->points[i].step);
        hs_json_write_significant(w, NULL, curve->points[i].value);
        hs_json_write_close(w, ']');
    }
    hs_json_write_close(w, ']');
}

static void write_layer(hs_json_writer *w, const hs_strings *names, const hs_layer *layer) {
    hs_json_write_open(w, NULL, '{', true);
    hs_json_write_string(w, "name", hs_string(names, layer->last.name));
    hs_json_write_integer(w, "samples", layer->samples);
    hs_json_write_significant(w, "first_norm", layer->first_norm);
    hs_json_write_significant(w, "peak_norm", layer->peak_norm);
    hs_json_write_significant(w, "norm", layer->last.norm);
    hs_json_write_significant(w, "mean", layer->last.mean);
    hs_json_write_significant(w, "std", layer->last.deviation);
    hs_json_write_significant(w, "largest", layer->last.largest);
    hs_json_write_real(w, "zeros",
                       isnan(layer->last.mean) ? NAN : round(layer->last.zero_share * 100.0) / 100);
    hs_json_write_bool(w, "finite", !hs_is_nonfinite(&layer->last));
    hs_json_write_close(w, '}');
}

static void write_health(hs_json_writer *w, const hs_strings *names, const hs_rank_summary *rank) {
    static const char *const nonfinite_in[] = {"loss", "gradients", "weights"};
    const hs_training_health *health = &rank->health;
    if (!health->losses->len && !health->layers.len) {
        hs_json_write_raw(w, "health", "null");
        return;
    }
    hs_json_write_open(w, "health", '{', false);
    hs_json_write_microseconds(w, "cost_us", rank->health_cost_ns);
    if (hs_json_write_open_if(w, "nonfinite", health->first_nonfinite.step)) {
        hs_json_write_integer(w, "step", health->first_nonfinite.step);
        hs_json_write_string(w, "in", nonfinite_in[health->first_nonfinite.in]);
        hs_json_write_string(w, "layer",
                             health->first_nonfinite.layers ? hs_string(names, health->first_nonfinite.layer)
                                                            : NULL);
        hs_json_write_bool(w, "recovered", health->first_nonfinite.recovered);
        hs_json_write_close(w, '}');
    }
    write_curve(w, "loss", health->losses);
    hs_json_write_open(w, "losses", '[', false);
    for (size_t i = 0; i < HS_MAX_LOSSES && health->losses[i].len; i++)
        write_curve(w, NULL, &health->losses[i]);
    hs_json_write_close(w, ']');
    write_curve(w, "gradient_norm", &health->gradient_norm);
    hs_json_write_open(w, "layers", '[', false);
    for (size_t i = 0; i < health->layers.len; i++)
        write_layer(w, names, &health->layers.at[i]);
    hs_json_write_close(w, ']');
    hs_json_write_close(w, '}');
}

static void write_setting(hs_json_writer *w, const hs_strings *names, const hs_setting *setting) {
    const char *key = hs_string(names, setting->key);
    if (setting->kind == HS_SETTING_TEXT) {
        hs_json_write_string(w, key, hs_string(names, setting->text));
    } else if (setting->kind == HS_SETTING_FLAG) {
        hs_json_write_bool(w, key, setting->numbers[0] != 0);
    } else if (setting->kind == HS_SETTING_NUMBER) {
        hs_json_write_significant(w, key, setting->numbers[0]);
    } else {
        hs_json_write_open(w, key, '[', true);
        hs_json_write_significant(w, NULL, setting->numbers[0]);
        hs_json_write_significant(w, NULL, setting->numbers[1]);
        hs_json_write_close(w, ']');
    }
}

/* Writes the optimizer whose settings start at `at`: first its own settings, then those of each parameter
 * group. Returns the first setting of the next optimizer. */
static const hs_setting *write_optimizer(hs_json_writer *w, const hs_strings *names, const hs_setting *at,
                                         const hs_setting *end) {
    uint32_t optimizer = at->optimizer;
    hs_json_write_open(w, NULL, '{', false);
    for (; at < end && at->optimizer == optimizer && at->group == HS_NONE; at++)
        write_setting(w, names, at);
    hs_json_write_open(w, "groups", '[', false);
    while (at < end && at->optimizer == optimizer) {
        hs_json_write_open(w, NULL, '{', true);
        for (uint32_t group = at->group; at < end && at->optimizer == optimizer && at->group == group; at++)
            write_setting(w, names, at);
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
    hs_json_write_close(w, '}');
    return at;
}

void hs_report_write_training(hs_json_writer *w, const hs_report *report, const hs_rank_summary *rank) {
    const hs_strings *names = &report->strings;
    hs_json_write_open(w, "models", '[', false);
    for (size_t i = 0; i < rank->models.len; i++) {
        const hs_model *model = &rank->models.at[i];
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_string(w, "name", hs_string(names, model->name));
        hs_json_write_string(w, "family", hs_string(names, model->family));
        hs_json_write_integer(w, "parameters", model->parameters);
        hs_json_write_integer(w, "trainable", model->trainable);
        hs_json_write_integer(w, "layers", model->layers);
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
    hs_json_write_open(w, "optimizers", '[', false);
    for (const hs_setting *at = rank->settings.at; at && at < rank->settings.at + rank->settings.len;)
        at = write_optimizer(w, names, at, rank->settings.at + rank->settings.len);
    hs_json_write_close(w, ']');
    write_health(w, names, rank);
}

/* Cross-validation, for example, builds the same model once for each fold. */
static bool is_same_model(const hs_model *a, const hs_model *b) {
    return a->name == b->name && a->parameters == b->parameters && a->trainable == b->trainable;
}

static void format_model(hs_text *out, const hs_strings *names, const hs_model *model) {
    const char *family = hs_string(names, model->family);
    hs_text_printf(out, "%s%s", out->len ? " " : "", hs_string(names, model->name));
    if (strcmp(family, "Unknown") != 0)
        hs_text_printf(out, " (%s)", family);
    hs_text_printf(out, " has %s parameter%s in %s layer%s", hs_number(model->parameters).text,
                   hs_plural(model->parameters), hs_number(model->layers).text, hs_plural(model->layers));
    if (model->trainable != model->parameters)
        hs_text_printf(out, ", %s of them trainable",
                       model->trainable ? hs_number(model->trainable).text : "none");
    hs_text_add(out, ".");
}

/* Appends the optimizer's class, and its first group's learning rate and any non-zero momentum or weight
 * decay. `out` must start empty. */
static void format_optimizer(hs_text *out, const hs_strings *names, const hs_rank_summary *rank,
                             uint32_t optimizer) {
    assert(!out->len);
    double initial_lr = NAN;
    for (size_t i = 0; i < rank->settings.len; i++) {
        const hs_setting *s = &rank->settings.at[i];
        if (s->optimizer != optimizer)
            continue;
        if (s->group == HS_NONE && s->kind == HS_SETTING_TEXT)
            hs_text_add(out, hs_string(names, s->text));
        if (!out->len || s->group != 0 || s->kind != HS_SETTING_NUMBER)
            continue;
        const char *key = hs_string(names, s->key);
        double value = s->numbers[0];
        bool is_lr = strcmp(key, "lr") == 0;
        bool is_optional = strcmp(key, "momentum") == 0 || strcmp(key, "weight_decay") == 0;
        if (is_lr)
            initial_lr = value;
        if (is_lr || (is_optional && value != 0))
            hs_text_printf(out, ", %s %.3g", key, value);
        else if (strcmp(key, "last_lr") == 0 && value != initial_lr)
            hs_text_printf(out, " (later %.3g)", value);
    }
}

/* Leaves out an optimizer whose description repeats the previous one's. */
static void format_optimizers(hs_text *out, const hs_strings *names, const hs_rank_summary *rank) {
    enum { MAX_OPTIMIZERS = 3 };
    hs_text descriptions[MAX_OPTIMIZERS] = {0};
    const char *opening = out->len ? " Optimizer: " : "Optimizer: ";
    const char *last = "";
    for (uint32_t i = 0; i < MAX_OPTIMIZERS; i++) {
        format_optimizer(&descriptions[i], names, rank, i);
        out->failed |= descriptions[i].failed;
        if (descriptions[i].len && strcmp(descriptions[i].at, last) != 0) {
            hs_text_printf(out, "%s%s", *last ? "; " : opening, descriptions[i].at);
            last = descriptions[i].at;
        }
    }
    hs_text_add(out, *last ? "." : "");
    for (size_t i = 0; i < MAX_OPTIMIZERS; i++)
        hs_text_free(&descriptions[i]);
}

/* Drops the sign of a NaN, which printf would show as "-nan". */
static double printable_value(const hs_curve *curve, size_t index) {
    return isnan(curve->points[index].value) ? NAN : curve->points[index].value;
}

/* Appends "Loss 2.3 at first, 0.41 at step 500", with no full stop. */
static void format_curve(hs_text *out, const char *name, const hs_curve *curve) {
    assert(curve->len > 0);
    size_t last = curve->len - 1;
    hs_text_printf(out, "%s%s %.3g", out->len ? " " : "", name, printable_value(curve, 0));
    if (last > 0)
        hs_text_printf(out, " at first, %.3g at step %s", printable_value(curve, last),
                       hs_number(curve->points[last].step).text);
}

void hs_format_curves(hs_text *out, const hs_training_health *health) {
    static const char *const names[HS_MAX_LOSSES] = {"The first optimizer's loss", "The second's",
                                                     "The third's", "The fourth's"};
    for (size_t i = 0; i < HS_MAX_LOSSES && health->losses[i].len; i++) {
        format_curve(out, health->losses[1].len ? names[i] : "Loss", &health->losses[i]);
        hs_text_add(out, ".");
    }
    const hs_curve *norm = &health->gradient_norm;
    if (!norm->len)
        return;
    format_curve(out, "Gradient norm", norm);
    /* A norm that ends where it began has probably been clipped to that value. */
    if (norm->len > 1 && fabs(printable_value(norm, norm->len - 1) / printable_value(norm, 0) - 1) < 1e-3)
        hs_text_add(out, ", after any clipping");
    hs_text_add(out, ".");
}

void hs_report_put_training(const hs_terminal *t, const hs_report *report, const hs_rank_summary *rank) {
    enum { MAX_MODELS = 3 };
    hs_text text = {0};
    for (size_t i = 0; i < rank->models.len && i < MAX_MODELS; i++)
        if (!i || !is_same_model(&rank->models.at[i], &rank->models.at[i - 1]))
            format_model(&text, &report->strings, &rank->models.at[i]);
    format_optimizers(&text, &report->strings, rank);
    hs_format_curves(&text, &rank->health);
    hs_put_paragraph(t, &text, HS_PLAIN);
}
