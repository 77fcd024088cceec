/* weights.h: what the model has learned. training/network.py writes weights.bin in this order, and the
 * assembler builds that into the engine. Matrices are (inputs, outputs). */
#pragma once

#include "classifier/file_header.h"
#include "classifier/tokens.h"
#include "classifier/vocabulary.h"

enum {
    HS_WIDTH = 48,
    HS_HEADS = 4,
    HS_HIDDEN = 96,
    HS_BLOCKS = 2,
    HS_CLASSES = 13,
    HS_POOLED = 2 * HS_WIDTH,
    HS_SUMMARY = HS_POOLED + HS_CLASSES,
    HS_MEMORIES = 480,
    HS_CLASS_NAME = 32,
};

#define HS_HEALTHY "healthy"

#define HS_LINEAR(inputs, outputs)                    \
    struct {                                          \
        float weight[inputs][outputs], bias[outputs]; \
    }

typedef struct {
    float scale[HS_WIDTH], shift[HS_WIDTH];
} hs_norm;

typedef struct {
    hs_norm before_attention;
    HS_LINEAR(HS_WIDTH, 3 * HS_WIDTH) ask; /* Queries, keys and values, each (heads, head width). */
    HS_LINEAR(HS_WIDTH, HS_WIDTH) join;
    hs_norm before_thought;
    HS_LINEAR(HS_WIDTH, HS_HIDDEN) up;
    HS_LINEAR(HS_HIDDEN, HS_WIDTH) down;
} hs_layer_weights;

/* All that the last layer knows of a timeline: its mean token by time and by count, whitened; then a score
 * for each built-in class. */
typedef struct {
    float at[HS_SUMMARY];
} hs_summary;

/* One row of the last layer. */
typedef struct {
    char name[HS_CLASS_NAME]; /* A rule's, or HS_HEALTHY. */
    float weight[HS_SUMMARY], bias;
} hs_class;

typedef struct {
    hs_seal seal;
    float words[HS_WORDS][HS_WIDTH], previous_words[HS_WORDS][HS_WIDTH];
    float phases[HS_PHASES][HS_WIDTH], graphs[HS_GRAPH_STATES][HS_WIDTH];
    HS_LINEAR(HS_FEATURES, HS_WIDTH) features;
    hs_layer_weights blocks[HS_BLOCKS];
    hs_norm last_norm;
    HS_LINEAR(HS_WIDTH, 2 * HS_CLASSES) pool; /* Where each class looks, and what it makes of a token. */
    HS_LINEAR(HS_POOLED, HS_POOLED) whiten;
    hs_class classes[HS_CLASSES];
    hs_summary memories[HS_MEMORIES]; /* Of runs that it was trained on. */
    float strange_distance;           /* From the nearest memory. */
} hs_weights;

/* NULL if weights.bin is not of this shape, as when the network was changed and is yet to be trained. */
const hs_weights *hs_builtin_weights(void);
