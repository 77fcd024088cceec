/* inference.h: the model's look at one rank: from its analysis to tokens, and from those to a reading. */
#pragma once

#include "classifier/head.h"

/* Start from HS_BLIND. */
typedef struct {
    hs_beats beats;
    hs_tokens tokens;
    hs_reading reading;
    const char *abstention; /* Why the model has no view, as a clause; NULL if it has one. */
} hs_sight;

#define HS_BLIND {.abstention = "nothing was recorded"}

/* With a NULL head it stops at the tokens, and abstains only if there are too few to learn from. */
HS_MUST_USE bool hs_sight_take(const hs_analysis *a, const hs_head *head, hs_sight *out);
/* A report's onlooker: it takes the tokens of the first rank that has enough. */
HS_MUST_USE bool hs_sight_first_rank(void *sight, const hs_analysis *a);
void hs_sight_free(hs_sight *sight);
/* Fills a weight for each token, which sum to 1 at most: what the belief in that class rests on. */
void hs_sight_attention(const hs_sight *sight, const hs_head *head, size_t class, float *attention);
/* The index of the beat's token, or HS_NONE if that was left out. */
uint32_t hs_sight_token(const hs_sight *sight, const hs_beat *beat);
