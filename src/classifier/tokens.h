/* tokens.h: a timeline as the model reads it. Beats of one kind are folded into one token, where the first
 * of them stood. Times become shares, or multiples of the timeline's own cheapest operators, so a faster
 * machine gives the same tokens. Stored lessons hold tokens: a change here needs a new format. */
#pragma once

#include "classifier/op_sequence.h"

enum { HS_MOST_TOKENS = 128 };

/* Each is about 0 to 1: a share's square root, or a logarithm. One that was not measured is 0. */
typedef enum {
    HS_F_TIME_SHARE, /* Of its series' steps. */
    HS_F_GAP_SHARE,
    HS_F_COUNT_SHARE,
    HS_F_RUN_SHARE, /* Of its series. */
    HS_F_COUNT,     /* In a step. */
    HS_F_POSITION,
    HS_F_DURATION,
    HS_F_GAP,
    HS_F_STEP,
    HS_F_IS_EVALUATION,
    HS_F_HAS_SAMPLES,
    HS_F_SAMPLES,
    HS_F_HAS_SHAPES,
    HS_F_ELEMENTS,
    HS_F_FIRST_SIZE,
    HS_F_LAST_SIZE,
    HS_F_DIMENSIONS,
    HS_F_IS_DOUBLE,
    HS_F_HAS_MEMORY,
    HS_F_ALLOCATED,
    HS_F_KEPT,
    HS_F_RISES,   /* How much oftener its largest allocation is above the one before than below it. */
    HS_F_RECORDS, /* How often, after the first step, that is the largest yet. */
    HS_F_INNER_OPS,
    HS_F_READS,
    HS_F_NAN_CHECKS,
    HS_F_HAS_DEVICE,
    HS_F_DEVICE_SHARE,
    HS_F_UPLOAD_SHARE,
    HS_F_UPLOADS,
    HS_FEATURES,
} hs_feature;

typedef struct {
    hs_kind kind;
    uint16_t unused;
    float features[HS_FEATURES];
} hs_token;

typedef struct {
    uint32_t len;
    hs_token at[HS_MOST_TOKENS];
} hs_tokens;

/* Where there are too many kinds, those with the least time and the fewest calls are left out. */
HS_MUST_USE bool hs_tokens_fold(const hs_analysis *a, const hs_beats *beats, hs_tokens *out);
/* For tokens that come from a file. */
bool hs_tokens_are_sound(const hs_tokens *tokens);

/* Of the run, with the gaps before it. */
static inline float hs_token_share(const hs_token *token) {
    const float *f = token->features;
    return (f[HS_F_TIME_SHARE] * f[HS_F_TIME_SHARE] + f[HS_F_GAP_SHARE] * f[HS_F_GAP_SHARE]) *
           f[HS_F_RUN_SHARE] * f[HS_F_RUN_SHARE];
}
