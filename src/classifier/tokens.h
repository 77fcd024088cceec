/* tokens.h: a timeline as the network reads it. All events of one kind are folded into one token, and tokens
 * are in the order of their first events. Times become shares, or multiples of a unit that the timeline's own
 * cheapest operators set, so a faster machine gives the same tokens. Stored examples hold tokens: a change
 * here needs a new format. */
#pragma once

#include "classifier/op_sequence.h"

enum { HS_MAX_TOKENS = 128 };

/* Each feature is scaled to about 0 to 1: a share by its square root, and a size or a count by its logarithm.
 * A feature that was not measured is 0. */
typedef enum {
    HS_F_TIME_SHARE,  /* The operators' share of their series' profiled time. */
    HS_F_GAP_SHARE,   /* Likewise for the gaps before them. */
    HS_F_COUNT_SHARE, /* Their share of the series' events. */
    HS_F_RUN_SHARE,   /* The series' share of the run. */
    HS_F_COUNT,       /* Events in a step. */
    HS_F_POSITION,    /* Their mean position in the step, from 0 to 1. */
    HS_F_DURATION,    /* The mean operator, in units. */
    HS_F_GAP,         /* The mean gap, in units. */
    HS_F_STEP,        /* The mean step, in units. */
    HS_F_IS_EVALUATION,
    HS_F_HAS_SAMPLES,
    HS_F_SAMPLES, /* In a step. */
    HS_F_HAS_SHAPES,
    HS_F_ELEMENTS, /* This and the next three describe the shape of the operator's data. */
    HS_F_FIRST_SIZE,
    HS_F_LAST_SIZE,
    HS_F_DIMENSIONS,
    HS_F_IS_DOUBLE,
    HS_F_HAS_MEMORY,
    HS_F_ALLOCATED,  /* Bytes for each event. */
    HS_F_KEPT,       /* Likewise, less the bytes freed. */
    HS_F_RISES,      /* How much more often the largest allocation grows than shrinks, between events. */
    HS_F_RECORDS,    /* How often, after the first step, an allocation is the largest yet. */
    HS_F_INNER_OPS,  /* Nested operators for each event. */
    HS_F_READS,      /* The share of events that read a value into Python. */
    HS_F_NAN_CHECKS, /* The share of events that check for NaN. */
    HS_F_HAS_DEVICE,
    HS_F_DEVICE_SHARE, /* GPU time, without host-to-device copies, over the series' profiled time. */
    HS_F_UPLOAD_SHARE, /* Likewise for those copies. */
    HS_F_UPLOADS,      /* Their number in a step. */
    HS_FEATURES,
} hs_feature;

typedef struct {
    hs_op_kind kind;
    uint16_t unused; /* Padding, which is 0 in files. */
    float features[HS_FEATURES];
} hs_token;

typedef struct {
    uint32_t len;
    hs_token at[HS_MAX_TOKENS];
} hs_tokens;

/* Folds `events` into `out`. If there are too many kinds, leaves out those with the least time and the fewest
 * events. False if out of memory. */
HS_MUST_USE bool hs_tokens_fold(const hs_analysis *a, const hs_op_sequence *sequence, hs_tokens *out);
/* Whether the network can run on `tokens`: there is at least one, and all their values are in range. */
bool hs_tokens_are_valid(const hs_tokens *tokens);

/* Returns the share of the run that the token's operators, and the gaps before them, take. */
static inline float hs_token_share(const hs_token *token) {
    const float *f = token->features;
    return (f[HS_F_TIME_SHARE] * f[HS_F_TIME_SHARE] + f[HS_F_GAP_SHARE] * f[HS_F_GAP_SHARE]) *
           f[HS_F_RUN_SHARE] * f[HS_F_RUN_SHARE];
}
