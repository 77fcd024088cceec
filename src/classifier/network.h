/* network.h: the model up to its last layer. Tokens attend to each other twice; then each class attends to
 * the tokens. training/network.py is the same arithmetic in PyTorch. */
#pragma once

#include "classifier/weights.h"

typedef struct {
    hs_summary summary;
    float attention[HS_CLASSES][HS_MOST_TOKENS]; /* Each row sums to 1. */
    float states[HS_MOST_TOKENS][HS_WIDTH];
    float shares[2][HS_MOST_TOKENS]; /* Each token's part in the summary's two means. */
} hs_reading;

/* There must be a token. */
HS_MUST_USE bool hs_network_read(const hs_weights *w, const hs_tokens *tokens, hs_reading *out);
/* How far each token moves that class's logit by way of the two means, against an average training run. */
void hs_network_blame(const hs_weights *w, const hs_reading *reading, size_t len, const hs_class *class,
                      float *pushes);

static inline float hs_dot(const float *a, const float *b, size_t len) {
    float sum = 0;
    for (size_t i = 0; i < len; i++)
        sum += a[i] * b[i];
    return sum;
}

static inline void hs_add_scaled(float *restrict to, const float *restrict from, float factor, size_t len) {
    for (size_t i = 0; i < len; i++)
        to[i] += factor * from[i];
}
