#include "classifier/network.h"

#include <math.h>

enum { HEAD_WIDTH = HS_WIDTH / HS_HEADS };

typedef struct {
    float asked[HS_MOST_TOKENS][3][HS_HEADS][HEAD_WIDTH];
    float keys[HS_HEADS][HEAD_WIDTH][HS_MOST_TOKENS];
} workspace;

static void affine(const float *weight, const float *bias, const float *in, size_t inputs, float *out,
                   size_t outputs) {
    memcpy(out, bias, outputs * sizeof *out);
    for (size_t i = 0; i < inputs; i++)
        hs_add_scaled(out, weight + i * outputs, in[i], outputs);
}

#define LINEAR(layer, in, out)                                                             \
    affine((const float *)(layer).weight, (layer).bias, in, HS_COUNT((layer).weight), out, \
           HS_COUNT((layer).bias))

static void normalize(const hs_norm *norm, const float *in, float *out) {
    float mean = 0, variance = 0;
    for (int i = 0; i < HS_WIDTH; i++)
        mean += in[i] / HS_WIDTH;
    for (int i = 0; i < HS_WIDTH; i++)
        variance += (in[i] - mean) * (in[i] - mean) / HS_WIDTH;
    float factor = 1 / sqrtf(variance + 1e-5f);
    for (int i = 0; i < HS_WIDTH; i++)
        out[i] = (in[i] - mean) * factor * norm->scale[i] + norm->shift[i];
}

static void make_shares(float *values, size_t len) {
    float sum = 0;
    for (size_t i = 0; i < len; i++)
        sum += values[i];
    for (size_t i = 0; i < len; i++)
        values[i] /= sum;
}

static void softmax(float *values, size_t len) {
    float most = -INFINITY;
    for (size_t i = 0; i < len; i++)
        most = values[i] > most ? values[i] : most;
    for (size_t i = 0; i < len; i++)
        values[i] = expf(values[i] - most);
    make_shares(values, len);
}

static void embed(const hs_weights *w, const hs_token *token, float *state) {
    LINEAR(w->features, token->features, state);
    hs_add_scaled(state, w->words[token->kind.word], 1, HS_WIDTH);
    hs_add_scaled(state, w->previous_words[token->kind.previous_word], 1, HS_WIDTH);
    hs_add_scaled(state, w->phases[token->kind.phase], 1, HS_WIDTH);
    hs_add_scaled(state, w->graphs[token->kind.graph], 1, HS_WIDTH);
}

static void attend(const hs_layer_weights *block, float (*states)[HS_WIDTH], size_t len, workspace *s) {
    for (size_t t = 0; t < len; t++) {
        float normal[HS_WIDTH];
        normalize(&block->before_attention, states[t], normal);
        LINEAR(block->ask, normal, (float *)s->asked[t]);
        for (int head = 0; head < HS_HEADS; head++)
            for (int i = 0; i < HEAD_WIDTH; i++)
                s->keys[head][i][t] = s->asked[t][1][head][i] / sqrtf(HEAD_WIDTH);
    }
    for (size_t t = 0; t < len; t++) {
        float heard[HS_WIDTH] = {0}, change[HS_WIDTH];
        for (size_t head = 0; head < HS_HEADS; head++) {
            float scores[HS_MOST_TOKENS] = {0};
            for (int i = 0; i < HEAD_WIDTH; i++)
                hs_add_scaled(scores, s->keys[head][i], s->asked[t][0][head][i], len);
            softmax(scores, len);
            for (size_t other = 0; other < len; other++)
                hs_add_scaled(heard + head * HEAD_WIDTH, s->asked[other][2][head], scores[other], HEAD_WIDTH);
        }
        LINEAR(block->join, heard, change);
        hs_add_scaled(states[t], change, 1, HS_WIDTH);
    }
}

static void think(const hs_layer_weights *block, float *state) {
    float normal[HS_WIDTH], hidden[HS_HIDDEN], change[HS_WIDTH];
    normalize(&block->before_thought, state, normal);
    LINEAR(block->up, normal, hidden);
    for (int i = 0; i < HS_HIDDEN; i++)
        hidden[i] = hidden[i] > 0 ? hidden[i] : 0;
    LINEAR(block->down, hidden, change);
    hs_add_scaled(state, change, 1, HS_WIDTH);
}

static void score(const hs_weights *w, size_t len, hs_reading *out) {
    float votes[HS_CLASSES][HS_MOST_TOKENS];
    for (size_t t = 0; t < len; t++) {
        float both[2 * HS_CLASSES];
        LINEAR(w->pool, out->states[t], both);
        for (int c = 0; c < HS_CLASSES; c++) {
            out->attention[c][t] = both[c];
            votes[c][t] = both[HS_CLASSES + c];
        }
    }
    for (int c = 0; c < HS_CLASSES; c++) {
        softmax(out->attention[c], len);
        out->summary.at[HS_POOLED + c] = hs_dot(out->attention[c], votes[c], len);
    }
}

static void average(const hs_weights *w, const hs_tokens *tokens, hs_reading *out) {
    float means[HS_POOLED] = {0};
    for (size_t t = 0; t < tokens->len; t++) {
        out->shares[0][t] = hs_token_share(&tokens->at[t]) + 1e-6f;
        out->shares[1][t] = fabsf(tokens->at[t].features[HS_F_COUNT_SHARE]) + 1e-6f;
    }
    for (size_t by = 0; by < HS_COUNT(out->shares); by++) {
        make_shares(out->shares[by], tokens->len);
        for (size_t t = 0; t < tokens->len; t++)
            hs_add_scaled(means + by * HS_WIDTH, out->states[t], out->shares[by][t], HS_WIDTH);
    }
    LINEAR(w->whiten, means, out->summary.at);
}

bool hs_network_read(const hs_weights *w, const hs_tokens *tokens, hs_reading *out) {
    workspace *s = malloc(sizeof *s);
    if (!s)
        return false;
    for (size_t t = 0; t < tokens->len; t++)
        embed(w, &tokens->at[t], out->states[t]);
    for (const hs_layer_weights *block = w->blocks; block < w->blocks + HS_BLOCKS; block++) {
        attend(block, out->states, tokens->len, s);
        for (size_t t = 0; t < tokens->len; t++)
            think(block, out->states[t]);
    }
    for (size_t t = 0; t < tokens->len; t++)
        normalize(&w->last_norm, out->states[t], out->states[t]);
    score(w, tokens->len, out);
    average(w, tokens, out);
    free(s);
    return true;
}

void hs_network_blame(const hs_weights *w, const hs_reading *reading, size_t len, const hs_class *class,
                      float *pushes) {
    float direction[HS_POOLED], offset = hs_dot(w->whiten.bias, class->weight, HS_POOLED);
    for (int i = 0; i < HS_POOLED; i++)
        direction[i] = hs_dot(w->whiten.weight[i], class->weight, HS_POOLED);
    for (size_t t = 0; t < len; t++) {
        pushes[t] = 0;
        for (size_t by = 0; by < HS_COUNT(reading->shares); by++)
            pushes[t] += reading->shares[by][t] *
                         (hs_dot(reading->states[t], direction + by * HS_WIDTH, HS_WIDTH) + offset / 2);
    }
}
