/* hyperparameters.h: advice on hyperparameters. What fits in memory is worked out; all else is a rule of
 * thumb, and says so. docs/toolkit.md gives the rules. */
#pragma once

#include "base/base.h"

typedef struct {
    int64_t batch_size, epochs;
    double learning_rate;
} hs_hyperparameters;

/* What is not known is 0, or an empty text. */
typedef struct {
    const char *family, *optimizer;
    int64_t parameters;
    int64_t fixed_bytes,
        sample_bytes;          /* What training needs whatever the batch, and more for each sample in it. */
    int64_t room_bytes, cores; /* What the machine allows. */
    int64_t samples;           /* In the dataset. */
    bool on_gpu;
    hs_hyperparameters chosen;
} hs_setup;

typedef struct {
    char text[512];
} hs_sentence;

typedef struct {
    /* Where to start, from nothing. The two reasons that are constant begin with the name. */
    hs_hyperparameters suggested;
    const char *optimizer, *scheduler;
    hs_sentence batch_reason, rate_reason, epochs_reason;
    const char *optimizer_reason, *scheduler_reason;
    /* On those that were chosen; and the same, with any that the remarks find fault with replaced. */
    hs_sentence batch_remark, rate_remark, epochs_remark;
    hs_hyperparameters mended;
} hs_hyper_advice;

void hs_advise_setup(const hs_setup *setup, hs_hyper_advice *advice);
