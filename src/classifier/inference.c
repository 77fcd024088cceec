/* inference.c: runs the classifier's stages on one rank, and decides whether it abstains. */
#include "classifier/inference.h"

#include <math.h>

enum { MIN_OP_KINDS = 3 };

/* The share of the main series' events whose operators are not in the vocabulary. */
static float unknown_op_share(const hs_tokens *tokens) {
    float share = 0;
    for (const hs_token *token = tokens->at; token < tokens->at + tokens->len; token++)
        if (token->kind.word == HS_WORD_UNKNOWN && token->kind.series == HS_SERIES_MAIN)
            share += token->features[HS_F_COUNT_SHARE] * token->features[HS_F_COUNT_SHARE];
    return share;
}

/* Returns why the tokens cannot be classified or learned from, or NULL. */
static const char *why_unusable(const hs_tokens *tokens) {
    if (!tokens->len)
        return "no step was profiled";
    int op_kinds = 0;
    for (size_t i = 0; i < tokens->len; i++)
        op_kinds += tokens->at[i].kind.word != HS_WORD_EDGE;
    if (op_kinds < MIN_OP_KINDS)
        return "the steps hold too few operators";
    if (!hs_tokens_are_sound(tokens))
        return "the timeline's figures are out of all range";
    return NULL;
}

bool hs_sight_take(const hs_analysis *a, const hs_head *head, hs_sight *out) {
    out->beats.len = 0;
    if (!hs_beats_find(a, NULL, &out->beats) || !hs_tokens_fold(a, &out->beats, &out->tokens))
        return false;
    out->abstention = why_unusable(&out->tokens);
    if (!head || out->abstention)
        return true;
    if (!hs_network_read(head->weights, &out->tokens, &out->reading))
        return false;
    bool is_mostly_unknown = unknown_op_share(&out->tokens) > 0.5f;
    if (!hs_head_is_familiar(head, &out->reading.summary, is_mostly_unknown))
        out->abstention = "the timeline is unlike any that it knows";
    return true;
}

bool hs_sight_first_rank(void *inference, const hs_analysis *a) {
    hs_sight *out = inference;
    bool has_tokens = !out->abstention;
    return has_tokens || hs_sight_take(a, NULL, out);
}

void hs_sight_free(hs_sight *inference) {
    hs_vec_free(&inference->beats);
}

void hs_inference_attention(const hs_sight *inference, const hs_head *head, size_t class, float *attention) {
    assert(!inference->abstention && class < head->len);
    size_t len = inference->tokens.len;
    if (class < HS_CLASSES &&
        hs_probability(&head->weights->classes[class], &inference->reading.summary) > 0.5f) {
        memcpy(attention, inference->reading.attention[class], len * sizeof *attention);
        return;
    }
    /* The prediction comes from the user's examples, which no attention was trained on. Use the tokens'
     * positive contributions to the logit instead. */
    hs_network_contributions(head->weights, &inference->reading, len, &head->classes[class], attention);
    float sum = 1e-9f;
    for (size_t t = 0; t < len; t++) {
        attention[t] = fmaxf(0, attention[t]);
        sum += attention[t];
    }
    for (size_t t = 0; t < len; t++)
        attention[t] /= sum;
}

uint32_t hs_sight_token(const hs_sight *inference, const hs_beat *event) {
    for (uint32_t t = 0; t < inference->tokens.len; t++)
        if (hs_kind_key(inference->tokens.at[t].kind) == hs_kind_key(event->kind))
            return t;
    return HS_NONE;
}
