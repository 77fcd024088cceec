/* training.h: what a recording says of the models, their optimizers, and how the training went. */
#pragma once

#include "base/strings.h"
#include "log/format.h"

typedef struct {
    hs_str name, family;
    int64_t parameters, trainable, layers;
} hs_model;

/* Those of group HS_NONE are of the optimizer as a whole. */
typedef struct {
    uint32_t optimizer, group;
    hs_setting_kind kind;
    hs_str key, text;
    double numbers[2];
} hs_setting;

/* The time of a sample lies within its step. */
typedef struct {
    int64_t time_ns;
    double value;
    bool scaled;
} hs_loss_sample;

typedef struct {
    int64_t time_ns;
    hs_str name;
    unsigned flags;
    float norm, mean, deviation, largest, zero_share;
} hs_layer_sample;

static inline bool hs_is_spoiled(const hs_layer_sample *sample) {
    return sample->flags & (HS_LAYER_NAN | HS_LAYER_INFINITE);
}

typedef struct {
    HS_VEC(hs_model) models;
    HS_VEC(hs_setting) settings; /* An optimizer's are together, and so are a group's. */
    HS_VEC(hs_loss_sample) losses;
    HS_VEC(hs_layer_sample) layers;
} hs_training;
