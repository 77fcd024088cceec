/* training.h: what a recording holds about the models, the optimizers' settings, the loss and
 * the gradients. */
#pragma once

#include "base/strings.h"
#include "log/format.h"

typedef struct {
    hs_str name, family;
    int64_t parameters, trainable, layers; /* Counts. */
} hs_model;

/* One hyperparameter of an optimizer, such as its learning rate. */
typedef struct {
    uint32_t optimizer;
    uint32_t group; /* The parameter group, or HS_NONE for the optimizer as a whole. */
    hs_setting_kind kind;
    hs_str key;
    hs_str text;       /* The value, for HS_SETTING_TEXT. */
    double numbers[2]; /* The value, for the other kinds; only a pair uses both. */
} hs_setting;

typedef struct {
    int64_t time_ns; /* Within the step that computed the loss. */
    double value;
    bool scaled; /* A gradient scaler is in use, which skips an update whose gradients overflow. */
} hs_loss_sample;

/* Statistics of the finite values of one parameter's gradient, or with HS_LAYER_WEIGHTS of its weights. NaN
 * means unknown. */
typedef struct {
    int64_t time_ns; /* Within the step that was sampled. */
    hs_str name;
    unsigned flags; /* HS_LAYER_* */
    float norm, mean, deviation, largest, zero_share;
} hs_layer_sample;

/* Whether the sampled tensor held NaN or Inf. */
static inline bool hs_is_nonfinite(const hs_layer_sample *sample) {
    return sample->flags & (HS_LAYER_NAN | HS_LAYER_INFINITE);
}

typedef struct {
    HS_VEC(hs_model) models;
    /* The settings of one optimizer are adjacent, and so are those of one group. */
    HS_VEC(hs_setting) settings;
    HS_VEC(hs_loss_sample) losses;
    HS_VEC(hs_layer_sample) layers;
} hs_training;
