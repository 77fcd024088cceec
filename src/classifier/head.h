/* head.h: the classifier's last layer, a logistic regression for each class on the network's embedding. It is
 * the only part that a project's own examples change. */
#pragma once

#include "classifier/network.h"

enum { HS_MAX_CLASSES = 64, HS_MAX_EXAMPLES = 500 };

typedef struct {
    const hs_weights *weights; /* Borrowed. */
    size_t len;
    hs_class classes[HS_MAX_CLASSES]; /* The built-in classes first, in their order. */
    HS_VEC(hs_embedding) taught;      /* The embeddings of the examples that it was fitted to. */
} hs_head;

/* A labelled run. Labels are separated by spaces: "+NAME" for a class that the run is of, and "-NAME" for a
 * class that it is not of. "-*" stands for every class that is not named. */
typedef struct {
    hs_embedding embedding;
    hs_text labels;
} hs_example;

/* Sets `head` to the built-in layer. It must be zeroed, or have been set before. */
void hs_head_start(hs_head *head, const hs_weights *weights);
void hs_head_free(hs_head *head);
/* Fits `head` to the examples, and adds a row for each new class. It starts from the built-in layer, so the
 * result depends on the examples alone. False if out of memory. */
HS_MUST_USE bool hs_head_refit(hs_head *head, const hs_example *examples, size_t len);

/* Returns the probability that the run with this embedding is of `class`. */
float hs_probability(const hs_class *class, const hs_embedding *embedding);
/* Whether `embedding` is within the out-of-distribution threshold of a taught example, or, unless
 * `only_if_taught`, of a reference embedding. */
bool hs_head_is_familiar(const hs_head *head, const hs_embedding *embedding, bool only_if_taught);

/* Whether any example that `head` was fitted to is of the class at `index`. */
bool hs_head_was_taught(const hs_head *head, size_t index);

/* Appends the body of last-layer.bin. */
void hs_head_pack(const hs_head *head, hs_text *out);
/* Whether what hs_head_pack wrote was fitted to other built-in weights. */
bool hs_head_is_for_other_weights(const hs_head *head, hs_slice bytes);
/* Reads what hs_head_pack wrote, and validates it. On failure `head` is the built-in layer. */
hs_status hs_head_unpack(hs_head *head, hs_slice bytes, hs_error *err);
