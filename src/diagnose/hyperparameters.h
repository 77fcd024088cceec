/* hyperparameters.h: advice on hyperparameters, for the Python toolkit. Which batch fits in memory is worked
 * out; all else is a rule of thumb, and the text says so. docs/toolkit.md gives the rules. */
#pragma once

#include "base/base.h"

typedef struct {
    int64_t batch_size, epochs;
    double learning_rate;
} hs_hyperparameters;

/* The model, the machine and the user's choices. What is not known is 0, or an empty text. */
typedef struct {
    const char *family; /* The model's kind of architecture. */
    const char *optimizer;
    int64_t parameters;
    int64_t fixed_bytes;    /* The memory that training needs whatever the batch size. */
    int64_t sample_bytes;   /* The further memory for each sample in a batch. */
    int64_t headroom_bytes; /* The memory that is available. */
    int64_t cores;
    int64_t samples; /* In the dataset. */
    bool on_gpu;
    hs_hyperparameters chosen;
} hs_setup;

typedef struct {
    char text[512];
} hs_sentence;

typedef struct {
    /* Values to start from, whatever the user chose, and the reason for each. */
    hs_hyperparameters suggested;
    const char *optimizer, *scheduler;
    hs_sentence batch_reason, rate_reason, epochs_reason;
    const char *optimizer_reason, *scheduler_reason; /* Static texts, which begin with the name. */

    /* A remark on each value that the user chose, and those values with any poor ones replaced. */
    hs_sentence batch_remark, rate_remark, epochs_remark;
    hs_hyperparameters corrected;
} hs_hyper_advice;

/* Fills all of `advice`. Allocates nothing. */
void hs_advise_setup(const hs_setup *setup, hs_hyper_advice *advice);
