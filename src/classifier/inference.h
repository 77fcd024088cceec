/* inference.h: runs the classifier on one rank: from its analysis to an operator sequence, to tokens, and to
 * the network's output. */
#pragma once

#include "classifier/head.h"

/* Start from HS_INFERENCE_INIT. It can be reused for one rank after another. */
typedef struct {
    hs_op_sequence sequence;
    hs_tokens tokens;
    hs_network_output output;
    const char *abstention; /* Why the classifier makes no prediction, as a clause; NULL if it makes one. */
} hs_inference;

#define HS_INFERENCE_INIT {.abstention = "nothing was recorded"}

/* Fills `out` for the rank. With a NULL head it stops at the tokens, and abstains only if those are unfit to
 * learn from. False if out of memory. */
HS_MUST_USE bool hs_inference_run(const hs_analysis *a, const hs_head *head, hs_inference *out);
/* A report's callback for each rank: leaves in `inference` the tokens of the first usable rank. */
HS_MUST_USE bool hs_inference_first_rank(void *inference, const hs_analysis *a);
void hs_inference_free(hs_inference *inference);
/* Fills `attention` with a weight for each token: how much the probability of that class rests on it. The
 * weights sum to at most 1. The classifier must not have abstained. */
void hs_inference_attention(const hs_inference *inference, const hs_head *head, size_t class,
                            float *attention);
/* Returns the index of the token that `event` was folded into, or HS_NONE if that token was left out. */
uint32_t hs_inference_token(const hs_inference *inference, const hs_op_event *event);
