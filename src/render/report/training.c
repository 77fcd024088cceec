/* What a report says of a rank's models and optimizers, and of how its training went. */
#include "base/units.h"
#include "render/report/report.h"

#include <math.h>

static void write_curve(hs_writer *w, const char *key, const hs_curve *curve) {
    hs_write_open(w, key, '[', true);
    for (size_t i = 0; i < curve->len; i++) {
        hs_write_open(w, NULL, '[', true);
        hs_write_integer(w, NULL, curve->points[i].step);
        hs_write_figure(w, NULL, curve->points[i].value);
        hs_write_close(w, ']');
    }
    hs_write_close(w, ']');
}

static void write_layer(hs_writer *w, const hs_strings *names, const hs_layer *layer) {
    hs_write_open(w, NULL, '{', true);
    hs_write_string(w, "name", hs_string(names, layer->last.name));
    hs_write_integer(w, "samples", layer->samples);
    hs_write_figure(w, "first_norm", layer->first_norm);
    hs_write_figure(w, "peak_norm", layer->peak_norm);
    hs_write_figure(w, "norm", layer->last.norm);
    hs_write_figure(w, "mean", layer->last.mean);
    hs_write_figure(w, "std", layer->last.deviation);
    hs_write_figure(w, "largest", layer->last.largest);
    hs_write_real(w, "zeros", isnan(layer->last.mean) ? NAN : round(layer->last.zero_share * 100.0) / 100);
    hs_write_flag(w, "finite", !hs_is_spoiled(&layer->last));
    hs_write_close(w, '}');
}

static void write_health(hs_writer *w, const hs_strings *names, const hs_rank_summary *rank) {
    static const char *const places[] = {"loss", "gradients", "weights"};
    const hs_vitals *vitals = &rank->vitals;
    if (!vitals->loss.len && !vitals->layers.len) {
        hs_write_raw(w, "health", "null");
        return;
    }
    hs_write_open(w, "health", '{', false);
    hs_write_microseconds(w, "cost_us", rank->health_cost_ns);
    if (hs_write_open_if(w, "nonfinite", vitals->spoiling.step)) {
        hs_write_integer(w, "step", vitals->spoiling.step);
        hs_write_string(w, "in", places[vitals->spoiling.in]);
        hs_write_string(w, "layer",
                        vitals->spoiling.layers ? hs_string(names, vitals->spoiling.layer) : NULL);
        hs_write_flag(w, "recovered", vitals->spoiling.recovered);
        hs_write_close(w, '}');
    }
    write_curve(w, "loss", &vitals->loss);
    write_curve(w, "gradient_norm", &vitals->gradient_norm);
    hs_write_open(w, "layers", '[', false);
    for (size_t i = 0; i < vitals->layers.len; i++)
        write_layer(w, names, &vitals->layers.at[i]);
    hs_write_close(w, ']');
    hs_write_close(w, '}');
}

static void write_setting(hs_writer *w, const hs_strings *names, const hs_setting *setting) {
    const char *key = hs_string(names, setting->key);
    if (setting->kind == HS_SETTING_TEXT) {
        hs_write_string(w, key, hs_string(names, setting->text));
    } else if (setting->kind == HS_SETTING_FLAG) {
        hs_write_flag(w, key, setting->numbers[0] != 0);
    } else if (setting->kind == HS_SETTING_NUMBER) {
        hs_write_figure(w, key, setting->numbers[0]);
    } else {
        hs_write_open(w, key, '[', true);
        hs_write_figure(w, NULL, setting->numbers[0]);
        hs_write_figure(w, NULL, setting->numbers[1]);
        hs_write_close(w, ']');
    }
}

/* Returns the first setting of the next. */
static const hs_setting *write_optimizer(hs_writer *w, const hs_strings *names, const hs_setting *at,
                                         const hs_setting *end) {
    uint32_t optimizer = at->optimizer;
    hs_write_open(w, NULL, '{', false);
    for (; at < end && at->optimizer == optimizer && at->group == HS_NONE; at++)
        write_setting(w, names, at);
    hs_write_open(w, "groups", '[', false);
    while (at < end && at->optimizer == optimizer) {
        hs_write_open(w, NULL, '{', true);
        for (uint32_t group = at->group; at < end && at->optimizer == optimizer && at->group == group; at++)
            write_setting(w, names, at);
        hs_write_close(w, '}');
    }
    hs_write_close(w, ']');
    hs_write_close(w, '}');
    return at;
}

void hs_write_training(hs_writer *w, const hs_report *report, const hs_rank_summary *rank) {
    const hs_strings *names = &report->strings;
    hs_write_open(w, "models", '[', false);
    for (size_t i = 0; i < rank->models.len; i++) {
        const hs_model *model = &rank->models.at[i];
        hs_write_open(w, NULL, '{', true);
        hs_write_string(w, "name", hs_string(names, model->name));
        hs_write_string(w, "family", hs_string(names, model->family));
        hs_write_integer(w, "parameters", model->parameters);
        hs_write_integer(w, "trainable", model->trainable);
        hs_write_integer(w, "layers", model->layers);
        hs_write_close(w, '}');
    }
    hs_write_close(w, ']');
    hs_write_open(w, "optimizers", '[', false);
    for (const hs_setting *at = rank->settings.at; at && at < rank->settings.at + rank->settings.len;)
        at = write_optimizer(w, names, at, rank->settings.at + rank->settings.len);
    hs_write_close(w, ']');
    write_health(w, names, rank);
}

/* As those of one fold and the next are. */
static bool are_alike(const hs_model *a, const hs_model *b) {
    return a->name == b->name && a->parameters == b->parameters && a->trainable == b->trainable;
}

static void say_model(hs_text *out, const hs_strings *names, const hs_model *model) {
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

/* Its class, and the settings of its first group that people tune, unless they are off. */
static void say_optimizer(hs_text *out, const hs_strings *names, const hs_rank_summary *rank,
                          uint32_t optimizer) {
    double rate = NAN;
    for (size_t i = 0; i < rank->settings.len; i++) {
        const hs_setting *s = &rank->settings.at[i];
        const char *key = hs_string(names, s->key);
        if (s->optimizer != optimizer)
            continue;
        if (s->group == HS_NONE && s->kind == HS_SETTING_TEXT) {
            hs_text_add(out, hs_string(names, s->text));
        } else if (out->len && !s->group && s->kind == HS_SETTING_NUMBER) {
            bool is_rate = strcmp(key, "lr") == 0;
            rate = is_rate ? s->numbers[0] : rate;
            if (is_rate ||
                (s->numbers[0] != 0 && (strcmp(key, "momentum") == 0 || strcmp(key, "weight_decay") == 0)))
                hs_text_printf(out, ", %s %.3g", key, s->numbers[0]);
            else if (strcmp(key, "last_lr") == 0 && s->numbers[0] != rate)
                hs_text_printf(out, " (later %.3g)", s->numbers[0]);
        }
    }
}

/* One that is like the one before it, as in the next fold, is left out. */
static void say_optimizers(hs_text *out, const hs_strings *names, const hs_rank_summary *rank) {
    enum { MOST_OPTIMIZERS = 3 };
    hs_text said[MOST_OPTIMIZERS] = {0};
    const char *opening = out->len ? " Optimizer: " : "Optimizer: ", *last = "";
    for (uint32_t i = 0; i < MOST_OPTIMIZERS; i++) {
        say_optimizer(&said[i], names, rank, i);
        out->failed |= said[i].failed;
        if (said[i].len && strcmp(said[i].at, last) != 0) {
            hs_text_printf(out, "%s%s", *last ? "; " : opening, said[i].at);
            last = said[i].at;
        }
    }
    hs_text_add(out, *last ? "." : "");
    for (size_t i = 0; i < MOST_OPTIMIZERS; i++)
        hs_text_free(&said[i]);
}

/* printf would give a NaN its sign. */
static double point_of(const hs_curve *curve, size_t index) {
    return isnan(curve->points[index].value) ? NAN : curve->points[index].value;
}

void hs_say_curves(hs_text *out, const hs_vitals *vitals) {
    const hs_curve *curves[] = {&vitals->loss, &vitals->gradient_norm};
    for (size_t i = 0; i < HS_COUNT(curves); i++) {
        const hs_curve *c = curves[i];
        if (c->len)
            hs_text_printf(out, "%s%s %.3g", out->len ? " " : "", i ? "Gradient norm" : "Loss",
                           point_of(c, 0));
        if (c->len > 1)
            hs_text_printf(out, " at first, %.3g at step %s", point_of(c, c->len - 1),
                           hs_number(c->points[c->len - 1].step).text);
        if (i && c->len > 1 && fabs(point_of(c, c->len - 1) / point_of(c, 0) - 1) < 1e-3)
            hs_text_add(out, ", after any clipping");
        hs_text_add(out, c->len ? "." : "");
    }
}

void hs_put_training(const hs_terminal *t, const hs_report *report, const hs_rank_summary *rank) {
    enum { MOST_MODELS = 3 };
    hs_text text = {0};
    for (size_t i = 0; i < rank->models.len && i < MOST_MODELS; i++)
        if (!i || !are_alike(&rank->models.at[i], &rank->models.at[i - 1]))
            say_model(&text, &report->strings, &rank->models.at[i]);
    say_optimizers(&text, &report->strings, rank);
    hs_say_curves(&text, &rank->vitals);
    hs_put_paragraph(t, &text, HS_PLAIN);
}
