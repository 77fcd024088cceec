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
    if (!hs_tokens_are_valid(tokens))
        return "the timeline's figures are out of all range";
    return NULL;
}

bool hs_inference_run(const hs_analysis *a, const hs_head *head, hs_inference *out) {
    out->sequence.len = 0;
    if (!hs_op_sequence_build(a, NULL, &out->sequence) || !hs_tokens_fold(a, &out->sequence, &out->tokens))
        return false;
    out->abstention = why_unusable(&out->tokens);
    if (!head || out->abstention)
        return true;
    if (!hs_network_run(head->weights, &out->tokens, &out->output))
        return false;
    bool is_mostly_unknown = unknown_op_share(&out->tokens) > 0.5f;
    if (!hs_head_is_familiar(head, &out->output.embedding, is_mostly_unknown))
        out->abstention = "the timeline is unlike any that it knows";
    return true;
}

bool hs_inference_first_rank(void *inference, const hs_analysis *a) {
    hs_inference *out = inference;
    bool has_tokens = !out->abstention;
    return has_tokens || hs_inference_run(a, NULL, out);
}

void hs_inference_free(hs_inference *inference) {
    hs_vec_free(&inference->sequence);
}

void hs_inference_attention(const hs_inference *inference, const hs_head *head, size_t class,
                            float *attention) {
    assert(!inference->abstention && class < head->len);
    size_t len = inference->tokens.len;
    if (class < HS_CLASSES &&
        hs_probability(&head->weights->classes[class], &inference->output.embedding) > 0.5f) {
        memcpy(attention, inference->output.attention[class], len * sizeof *attention);
        return;
    }
    /* The prediction comes from the user's examples, which no attention was trained on. Use the tokens'
     * positive contributions to the logit instead. */
    hs_network_contributions(head->weights, &inference->output, len, &head->classes[class], attention);
    float sum = 1e-9f;
    for (size_t t = 0; t < len; t++) {
        attention[t] = fmaxf(0, attention[t]);
        sum += attention[t];
    }
    for (size_t t = 0; t < len; t++)
        attention[t] /= sum;
}

uint32_t hs_inference_token(const hs_inference *inference, const hs_op_event *event) {
    for (uint32_t t = 0; t < inference->tokens.len; t++)
        if (hs_op_kind_key(inference->tokens.at[t].kind) == hs_op_kind_key(event->kind))
            return t;
    return HS_NONE;
}
