/* weights.h: the layout of the classifier's trained weights. training/network.py writes weights.bin in this
 * order, and the assembler builds that file into the engine. Matrices are (inputs, outputs). */
#pragma once

#include "classifier/file_header.h"
#include "classifier/tokens.h"
#include "classifier/vocabulary.h"

enum {
    HS_WIDTH = 48,  /* Of a token's state. */
    HS_HEADS = 4,   /* Of self-attention. */
    HS_HIDDEN = 96, /* The width inside a block's MLP. */
    HS_BLOCKS = 2,
    HS_CLASSES = 13,          /* The built-in ones: twelve faults, and HS_HEALTHY. */
    HS_POOLED = 2 * HS_WIDTH, /* Two weighted means of the states. */
    HS_EMBEDDING_SIZE = HS_POOLED + HS_CLASSES,
    HS_REFERENCES = 480,
    HS_CLASS_NAME_SIZE = 32,
};

#define HS_HEALTHY "healthy"

#define HS_LINEAR(inputs, outputs)                    \
    struct {                                          \
        float weight[inputs][outputs], bias[outputs]; \
    }

typedef struct {
    float scale[HS_WIDTH], shift[HS_WIDTH];
} hs_layer_norm;

/* One transformer block: self-attention, then an MLP. Each has a layer norm before it. */
typedef struct {
    hs_layer_norm attention_norm;
    HS_LINEAR(HS_WIDTH, 3 * HS_WIDTH) qkv; /* Queries, keys and values, each (heads, head width). */
    HS_LINEAR(HS_WIDTH, HS_WIDTH) projection;
    hs_layer_norm mlp_norm;
    HS_LINEAR(HS_WIDTH, HS_HIDDEN) up;
    HS_LINEAR(HS_HIDDEN, HS_WIDTH) down;
} hs_block_weights;

/* The last layer's input for a timeline: the mean state weighted by time and the mean weighted by count, both
 * whitened; then a score for each built-in class. */
typedef struct {
    float at[HS_EMBEDDING_SIZE];
} hs_embedding;

/* One row of the last layer. */
typedef struct {
    char name[HS_CLASS_NAME_SIZE]; /* A rule's, or HS_HEALTHY. */
    float weight[HS_EMBEDDING_SIZE], bias;
} hs_class;

typedef struct {
    hs_file_header header;
    /* A token's first state is the sum of a row from each of these tables, and its projected features. */
    float words[HS_WORDS][HS_WIDTH], previous_words[HS_WORDS][HS_WIDTH];
    float phases[HS_PHASES][HS_WIDTH], graphs[HS_GRAPH_STATES][HS_WIDTH];
    HS_LINEAR(HS_FEATURES, HS_WIDTH) features;
    hs_block_weights blocks[HS_BLOCKS];
    hs_layer_norm last_norm;
    HS_LINEAR(HS_WIDTH, 2 * HS_CLASSES) pool; /* A token's attention logit for each class, then its scores. */
    HS_LINEAR(HS_POOLED, HS_POOLED) whiten;
    hs_class classes[HS_CLASSES];
    /* Reference embeddings, of runs in the training data. */
    hs_embedding reference_embeddings[HS_REFERENCES];
    float ood_threshold; /* An embedding this far from every reference is out of distribution. */
} hs_weights;

/* Returns the weights that are built into the engine. NULL if weights.bin has another size or version, as
 * when the network was changed and is yet to be trained. */
const hs_weights *hs_builtin_weights(void);
