#include "classifier/inference.h"

#include <math.h>

enum { LEAST_KINDS = 3 };

static float foreign_share(const hs_tokens *tokens) {
    float foreign = 0;
    for (const hs_token *token = tokens->at; token < tokens->at + tokens->len; token++)
        if (token->kind.word == HS_WORD_UNKNOWN && token->kind.series == HS_SERIES_MAIN)
            foreign += token->features[HS_F_COUNT_SHARE] * token->features[HS_F_COUNT_SHARE];
    return foreign;
}

bool hs_sight_take(const hs_analysis *a, const hs_head *head, hs_sight *out) {
    out->beats.len = 0;
    if (!hs_beats_find(a, NULL, &out->beats) || !hs_tokens_fold(a, &out->beats, &out->tokens))
        return false;
    int kinds = 0;
    for (size_t i = 0; i < out->tokens.len; i++)
        kinds += out->tokens.at[i].kind.word != HS_WORD_EDGE;
    out->abstention = !out->tokens.len                     ? "no step was profiled"
                      : kinds < LEAST_KINDS                ? "the steps hold too few operators"
                      : !hs_tokens_are_sound(&out->tokens) ? "the timeline's figures are out of all range"
                                                           : NULL;
    if (!head || out->abstention)
        return true;
    if (!hs_network_read(head->weights, &out->tokens, &out->reading))
        return false;
    if (!hs_head_knows(head, &out->reading.summary, foreign_share(&out->tokens) > 0.5f))
        out->abstention = "the timeline is unlike any that it knows";
    return true;
}

bool hs_sight_first_rank(void *sight, const hs_analysis *a) {
    return !((hs_sight *)sight)->abstention || hs_sight_take(a, NULL, sight);
}

void hs_sight_free(hs_sight *sight) {
    hs_vec_free(&sight->beats);
}

void hs_sight_attention(const hs_sight *sight, const hs_head *head, size_t class, float *attention) {
    size_t len = sight->tokens.len;
    if (class < HS_CLASSES &&
        hs_probability(&head->weights->classes[class], &sight->reading.summary) > 0.5f) {
        memcpy(attention, sight->reading.attention[class], len * sizeof *attention);
        return;
    }
    /* It was taught, and no head of attention was trained on that. */
    hs_network_blame(head->weights, &sight->reading, len, &head->classes[class], attention);
    float sum = 1e-9f;
    for (size_t t = 0; t < len; t++)
        sum += attention[t] = fmaxf(0, attention[t]);
    for (size_t t = 0; t < len; t++)
        attention[t] /= sum;
}

uint32_t hs_sight_token(const hs_sight *sight, const hs_beat *beat) {
    for (uint32_t t = 0; t < sight->tokens.len; t++)
        if (hs_kind_key(sight->tokens.at[t].kind) == hs_kind_key(beat->kind))
            return t;
    return HS_NONE;
}
