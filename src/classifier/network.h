/* network.h: the classifier up to its last layer. Two transformer blocks run over the tokens; then each class
 * pools the tokens by attention. training/network.py is the same arithmetic in PyTorch. */
#pragma once

#include "classifier/weights.h"

typedef struct {
    hs_embedding embedding;
    float attention[HS_CLASSES][HS_MAX_TOKENS]; /* Each row sums to 1. */
    float states[HS_MAX_TOKENS][HS_WIDTH];      /* After the last layer norm. */
    float pool_weights[2][HS_MAX_TOKENS];       /* Each token's weight in the mean by time, and by count. */
} hs_network_output;

/* Runs the network on valid tokens, of which there must be at least one. False if out of memory. */
HS_MUST_USE bool hs_network_run(const hs_weights *w, const hs_tokens *tokens, hs_network_output *out);
/* Fills `contributions` with how far each of the `len` tokens moves the logit of `class` through the two
 * pooled means, relative to an average run of the training data. */
void hs_network_contributions(const hs_weights *w, const hs_network_output *output, size_t len,
                              const hs_class *class, float *contributions);

static inline float hs_dot(const float *a, const float *b, size_t len) {
    float sum = 0;
    for (size_t i = 0; i < len; i++)
        sum += a[i] * b[i];
    return sum;
}

/* to += factor * from */
static inline void hs_add_scaled(float *restrict to, const float *restrict from, float factor, size_t len) {
    for (size_t i = 0; i < len; i++)
        to[i] += factor * from[i];
}
