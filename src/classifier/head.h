/* head.h: the model's last layer, which is all that a project's own examples change. */
#pragma once

#include "classifier/network.h"

enum { HS_MOST_CLASSES = 64, HS_MOST_LESSONS = 500 };

typedef struct {
    const hs_weights *weights;
    size_t len;
    hs_class classes[HS_MOST_CLASSES]; /* The built-in ones first, in their order. */
    HS_VEC(hs_summary) taught;
} hs_head;

/* Labels are words with spaces between: "+NAME" for a class that the example is of, and "-NAME" for one that
 * it is not of. "-*" stands for every class that is not named. */
typedef struct {
    hs_summary summary;
    hs_text labels;
} hs_example;

/* Makes it the built-in one. It must be zeroed, or have been started before. */
void hs_head_start(hs_head *head, const hs_weights *weights);
void hs_head_free(hs_head *head);
/* From the built-in layer, so the result depends on the examples alone. A class that is new gets a row. */
HS_MUST_USE bool hs_head_refit(hs_head *head, const hs_example *examples, size_t len);

float hs_probability(const hs_class *class, const hs_summary *summary);
/* Whether it lies near a run that the model was taught, or else one that it was trained on. */
bool hs_head_knows(const hs_head *head, const hs_summary *summary, bool only_if_taught);

void hs_head_pack(const hs_head *head, hs_text *out);
/* On failure it is the built-in one. */
hs_status hs_head_unpack(hs_head *head, hs_slice bytes, hs_error *err);
