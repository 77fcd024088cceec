/* network.c: the forward pass of a small pre-norm transformer, in plain loops. */
#include "classifier/network.h"

#include <math.h>

enum { HEAD_WIDTH = HS_WIDTH / HS_HEADS };

enum { QUERY, KEY, VALUE };

typedef struct {
    float qkv[HS_MAX_TOKENS][3][HS_HEADS][HEAD_WIDTH];
    float keys[HS_HEADS][HEAD_WIDTH][HS_MAX_TOKENS]; /* Scaled, and transposed so that loops vectorise. */
} workspace;

/* out = in @ weight + bias, where `weight` is (inputs, outputs). */
static void affine(const float *weight, const float *bias, const float *in, size_t inputs, float *out,
                   size_t outputs) {
    memcpy(out, bias, outputs * sizeof *out);
    for (size_t i = 0; i < inputs; i++)
        hs_add_scaled(out, weight + i * outputs, in[i], outputs);
}

#define LINEAR(layer, in, out)                                                             \
    affine((const float *)(layer).weight, (layer).bias, in, HS_COUNT((layer).weight), out, \
           HS_COUNT((layer).bias))

static void layer_norm(const hs_layer_norm *norm, const float *in, float *out) {
    float mean = 0, variance = 0;
    for (int i = 0; i < HS_WIDTH; i++)
        mean += in[i] / HS_WIDTH;
    for (int i = 0; i < HS_WIDTH; i++)
        variance += (in[i] - mean) * (in[i] - mean) / HS_WIDTH;
    float factor = 1 / sqrtf(variance + 1e-5f);
    for (int i = 0; i < HS_WIDTH; i++)
        out[i] = (in[i] - mean) * factor * norm->scale[i] + norm->shift[i];
}

static void scale_to_unit_sum(float *values, size_t len) {
    float sum = 0;
    for (size_t i = 0; i < len; i++)
        sum += values[i];
    for (size_t i = 0; i < len; i++)
        values[i] /= sum;
}

static void softmax(float *values, size_t len) {
    float max = -INFINITY;
    for (size_t i = 0; i < len; i++)
        max = values[i] > max ? values[i] : max;
    for (size_t i = 0; i < len; i++)
        values[i] = expf(values[i] - max);
    scale_to_unit_sum(values, len);
}

static void embed_token(const hs_weights *w, const hs_token *token, float *state) {
    LINEAR(w->features, token->features, state);
    hs_add_scaled(state, w->words[token->kind.word], 1, HS_WIDTH);
    hs_add_scaled(state, w->previous_words[token->kind.previous_word], 1, HS_WIDTH);
    hs_add_scaled(state, w->phases[token->kind.phase], 1, HS_WIDTH);
    hs_add_scaled(state, w->graphs[token->kind.graph], 1, HS_WIDTH);
}

static void self_attention(const hs_block_weights *block, float (*states)[HS_WIDTH], size_t len,
                           workspace *s) {
    for (size_t t = 0; t < len; t++) {
        float normed[HS_WIDTH];
        layer_norm(&block->attention_norm, states[t], normed);
        LINEAR(block->qkv, normed, (float *)s->qkv[t]);
        for (int head = 0; head < HS_HEADS; head++)
            for (int i = 0; i < HEAD_WIDTH; i++)
                s->keys[head][i][t] = s->qkv[t][KEY][head][i] / sqrtf(HEAD_WIDTH);
    }
    for (size_t t = 0; t < len; t++) {
        float attended[HS_WIDTH] = {0}, residual[HS_WIDTH];
        for (size_t head = 0; head < HS_HEADS; head++) {
            float scores[HS_MAX_TOKENS] = {0};
            for (int i = 0; i < HEAD_WIDTH; i++)
                hs_add_scaled(scores, s->keys[head][i], s->qkv[t][QUERY][head][i], len);
            softmax(scores, len);
            for (size_t other = 0; other < len; other++)
                hs_add_scaled(attended + head * HEAD_WIDTH, s->qkv[other][VALUE][head], scores[other],
                              HEAD_WIDTH);
        }
        LINEAR(block->projection, attended, residual);
        hs_add_scaled(states[t], residual, 1, HS_WIDTH);
    }
}

static void mlp(const hs_block_weights *block, float *state) {
    float normed[HS_WIDTH], hidden[HS_HIDDEN], residual[HS_WIDTH];
    layer_norm(&block->mlp_norm, state, normed);
    LINEAR(block->up, normed, hidden);
    for (int i = 0; i < HS_HIDDEN; i++)
        hidden[i] = hidden[i] > 0 ? hidden[i] : 0;
    LINEAR(block->down, hidden, residual);
    hs_add_scaled(state, residual, 1, HS_WIDTH);
}

/* Fills each class's attention, and its score in the embedding: the tokens' scores, weighted by it. */
static void pool_by_attention(const hs_weights *w, size_t len, hs_network_output *out) {
    float scores[HS_CLASSES][HS_MAX_TOKENS];
    for (size_t t = 0; t < len; t++) {
        float projected[2 * HS_CLASSES];
        LINEAR(w->pool, out->states[t], projected);
        for (int c = 0; c < HS_CLASSES; c++) {
            out->attention[c][t] = projected[c];
            scores[c][t] = projected[HS_CLASSES + c];
        }
    }
    for (int c = 0; c < HS_CLASSES; c++) {
        softmax(out->attention[c], len);
        out->embedding.at[HS_POOLED + c] = hs_dot(out->attention[c], scores[c], len);
    }
}

/* Fills the embedding's pooled part: the mean state by time and by count, whitened. */
static void pool_by_mean(const hs_weights *w, const hs_tokens *tokens, hs_network_output *out) {
    float means[HS_POOLED] = {0};
    for (size_t t = 0; t < tokens->len; t++) {
        out->pool_weights[0][t] = hs_token_share(&tokens->at[t]) + 1e-6f;
        out->pool_weights[1][t] = fabsf(tokens->at[t].features[HS_F_COUNT_SHARE]) + 1e-6f;
    }
    for (size_t by = 0; by < HS_COUNT(out->pool_weights); by++) {
        scale_to_unit_sum(out->pool_weights[by], tokens->len);
        for (size_t t = 0; t < tokens->len; t++)
            hs_add_scaled(means + by * HS_WIDTH, out->states[t], out->pool_weights[by][t], HS_WIDTH);
    }
    LINEAR(w->whiten, means, out->embedding.at);
}

bool hs_network_run(const hs_weights *w, const hs_tokens *tokens, hs_network_output *out) {
    assert(tokens->len > 0 && tokens->len <= HS_MAX_TOKENS);
    workspace *s = malloc(sizeof *s);
    if (!s)
        return false;
    for (size_t t = 0; t < tokens->len; t++)
        embed_token(w, &tokens->at[t], out->states[t]);
    for (const hs_block_weights *block = w->blocks; block < w->blocks + HS_BLOCKS; block++) {
        self_attention(block, out->states, tokens->len, s);
        for (size_t t = 0; t < tokens->len; t++)
            mlp(block, out->states[t]);
    }
    for (size_t t = 0; t < tokens->len; t++)
        layer_norm(&w->last_norm, out->states[t], out->states[t]);
    pool_by_attention(w, tokens->len, out);
    pool_by_mean(w, tokens, out);
    free(s);
    return true;
}

void hs_network_contributions(const hs_weights *w, const hs_network_output *output, size_t len,
                              const hs_class *class, float *contributions) {
    /* Folds the whitening into the class's weights. Its bias is split evenly between the two means. */
    float direction[HS_POOLED], offset = hs_dot(w->whiten.bias, class->weight, HS_POOLED);
    for (int i = 0; i < HS_POOLED; i++)
        direction[i] = hs_dot(w->whiten.weight[i], class->weight, HS_POOLED);
    for (size_t t = 0; t < len; t++) {
        contributions[t] = 0;
        for (size_t by = 0; by < HS_COUNT(output->pool_weights); by++)
            contributions[t] += output->pool_weights[by][t] *
                                (hs_dot(output->states[t], direction + by * HS_WIDTH, HS_WIDTH) + offset / 2);
    }
}
