/* head.c: evaluates, refits and serialises the classifier's last layer. */
#include "classifier/head.h"

#include <math.h>
#include <stdio.h>

/* A refit minimises the sum of three terms: the cross-entropy on the examples' labels; the cross-entropy on
 * the built-in layer's own answers for the reference embeddings, which keeps it from forgetting; and an L2
 * penalty on the distance from the built-in weights. */
#define EXAMPLE_IMPORTANCE 8.0f /* That of a reference embedding is 1. */
#define L2_PENALTY 2.0f
#define NEW_CLASS_BIAS (-6.0f)
enum { SWEEPS = 60 };

/* One data point of the regression. */
typedef struct {
    const hs_embedding *embedding;
    float target; /* A probability. */
    float importance;
    float logit; /* Under the weights so far. */
} point;

static float sigmoid(float logit) {
    return 1 / (1 + expf(-logit));
}

static float logit_of(const hs_class *class, const hs_embedding *embedding) {
    return hs_dot(class->weight, embedding->at, HS_EMBEDDING_SIZE) + class->bias;
}

float hs_probability(const hs_class *class, const hs_embedding *embedding) {
    return sigmoid(logit_of(class, embedding));
}

void hs_head_start(hs_head *head, const hs_weights *weights) {
    head->weights = weights;
    head->len = HS_CLASSES;
    head->taught.len = 0;
    memcpy(head->classes, weights->classes, sizeof weights->classes);
}

void hs_head_free(hs_head *head) {
    hs_vec_free(&head->taught);
}

/* Compares only the pooled part of the embeddings, without the classes' scores. */
static bool is_near(const hs_embedding *embedding, const hs_embedding *others, size_t len, float distance) {
    for (size_t other = 0; other < len; other++) {
        hs_embedding difference = *embedding;
        hs_add_scaled(difference.at, others[other].at, -1, HS_POOLED);
        if (hs_dot(difference.at, difference.at, HS_POOLED) < distance * distance)
            return true;
    }
    return false;
}

bool hs_head_is_familiar(const hs_head *head, const hs_embedding *embedding, bool only_if_taught) {
    float distance = head->weights->ood_threshold;
    return (!only_if_taught &&
            is_near(embedding, head->weights->reference_embeddings, HS_REFERENCES, distance)) ||
           is_near(embedding, head->taught.at, head->taught.len, distance);
}

bool hs_head_was_taught(const hs_head *head, size_t index) {
    for (size_t i = 0; i < head->taught.len; i++)
        if (hs_probability(&head->classes[index], &head->taught.at[i]) >= 0.5f)
            return true;
    return false;
}

/* Returns the next label, with its sign, and advances `*labels` past it. Empty at the end. */
static hs_slice next_label(const char **labels) {
    const char *start = *labels + strspn(*labels, " ");
    *labels = start + strcspn(start, " ");
    return hs_slice_between(start, *labels);
}

/* Returns the example's label for the class `name`: '+', '-', or 0 if it has none. */
static char sign_for(const hs_example *example, const char *name) {
    const char *rest = hs_text_string(&example->labels);
    char otherwise = 0;
    for (hs_slice label = next_label(&rest); label.len; label = next_label(&rest)) {
        if (hs_slice_is((hs_slice){label.at + 1, label.len - 1}, name))
            return label.at[0];
        if (hs_slice_is(label, "-*"))
            otherwise = '-';
    }
    return otherwise;
}

/* Adds a row for each class that the example is of and the head lacks, while there is room. */
static void add_classes(hs_head *head, const hs_example *example) {
    const char *rest = hs_text_string(&example->labels);
    for (hs_slice label = next_label(&rest); label.len && head->len < HS_MAX_CLASSES;
         label = next_label(&rest)) {
        hs_class class = {.bias = NEW_CLASS_BIAS};
        snprintf(class.name, sizeof class.name, "%.*s", (int)label.len - 1, label.at + 1);
        bool is_new = label.at[0] == '+';
        for (size_t i = 0; i < head->len; i++)
            is_new &= strcmp(head->classes[i].name, class.name) != 0;
        if (is_new)
            head->classes[head->len++] = class;
    }
}

/* The input of weight `i`. The bias counts as a last weight, whose input is 1. */
static float input_of(const point *p, int i) {
    return i < HS_EMBEDDING_SIZE ? p->embedding->at[i] : 1;
}

/* Coordinate descent: a Newton step on one weight at a time. Each step is clipped so that no logit moves by
 * more than 1, within which the curvature changes little. */
static void fit(hs_class *class, point *points, size_t len) {
    float delta[HS_EMBEDDING_SIZE + 1] = {0};
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        for (int i = 0; i <= HS_EMBEDDING_SIZE; i++) {
            float gradient = L2_PENALTY * delta[i], curvature = L2_PENALTY, max_input = 1;
            for (const point *p = points; p < points + len; p++) {
                float x = input_of(p, i), probability = sigmoid(p->logit);
                gradient += p->importance * (probability - p->target) * x;
                curvature += p->importance * probability * (1 - probability) * x * x;
                if (fabsf(x) > max_input)
                    max_input = fabsf(x);
            }
            float step = fmaxf(-1 / max_input, fminf(-gradient / curvature, 1 / max_input));
            delta[i] += step;
            for (point *p = points; p < points + len; p++)
                p->logit += step * input_of(p, i);
        }
    }
    hs_add_scaled(class->weight, delta, 1, HS_EMBEDDING_SIZE);
    class->bias += delta[HS_EMBEDDING_SIZE];
}

static point point_of(const hs_class *class, const hs_embedding *embedding, float target, float importance) {
    return (point){embedding, target, importance, logit_of(class, embedding)};
}

bool hs_head_refit(hs_head *head, const hs_example *examples, size_t len) {
    assert(head->weights);
    hs_head_start(head, head->weights);
    point *points = hs_new(point, HS_REFERENCES + len);
    bool ok = points;
    for (size_t i = 0; ok && i < len; i++) {
        add_classes(head, &examples[i]);
        ok = hs_vec_push(&head->taught, examples[i].embedding);
    }
    for (hs_class *class = head->classes; ok && class < head->classes + head->len; class++) {
        size_t used = 0;
        for (size_t i = 0; i < HS_REFERENCES; i++) {
            const hs_embedding *reference = &head->weights->reference_embeddings[i];
            points[used++] = point_of(class, reference, hs_probability(class, reference), 1);
        }
        for (size_t i = 0; i < len; i++) {
            char sign = sign_for(&examples[i], class->name);
            if (sign)
                points[used++] =
                    point_of(class, &examples[i].embedding, sign == '+' ? 1 : 0, EXAMPLE_IMPORTANCE);
        }
        fit(class, points, used);
    }
    free(points);
    return ok;
}

/* In last-layer.bin, the classes' rows and the taught embeddings follow this. */
typedef struct {
    uint32_t weights_checksum; /* Of the built-in weights that it was fitted to. */
    uint32_t classes, taught;  /* Counts. */
} packed_header;

void hs_head_pack(const hs_head *head, hs_text *out) {
    packed_header packed = {head->weights->header.checksum, (uint32_t)head->len, (uint32_t)head->taught.len};
    hs_text_append(out, (hs_slice){(const char *)&packed, sizeof packed});
    hs_text_append(out, (hs_slice){(const char *)head->classes, packed.classes * sizeof(hs_class)});
    for (size_t i = 0; i < packed.taught; i++)
        hs_text_append(out, (hs_slice){(const char *)&head->taught.at[i], sizeof(hs_embedding)});
}

static bool is_valid_class(const hs_head *head, size_t index) {
    const hs_class *class = &head->classes[index];
    if (!memchr(class->name, 0, sizeof class->name))
        return false;
    if (class->name[strspn(class->name, "abcdefghijklmnopqrstuvwxyz0123456789-")] != '\0')
        return false;
    if (index < HS_CLASSES && strcmp(class->name, head->weights->classes[index].name) != 0)
        return false;
    /* This also rejects NaN. */
    return hs_dot(class->weight, class->weight, HS_EMBEDDING_SIZE) + fabsf(class->bias) < 1e6f;
}

/* Resets `head`, which may be half overwritten, to the built-in layer. */
static hs_status fail_damaged(hs_head *head, hs_error *err) {
    hs_head_start(head, head->weights);
    return hs_fail(err, HS_ERR_FORMAT, "it is damaged");
}

bool hs_head_is_for_other_weights(const hs_head *head, hs_slice bytes) {
    packed_header packed;
    return hs_take(&bytes, &packed, sizeof packed) &&
           packed.weights_checksum != head->weights->header.checksum;
}

hs_status hs_head_unpack(hs_head *head, hs_slice bytes, hs_error *err) {
    packed_header packed;
    hs_head_start(head, head->weights);
    if (!hs_take(&bytes, &packed, sizeof packed))
        return fail_damaged(head, err);
    if (packed.weights_checksum != head->weights->header.checksum)
        return hs_fail(err, HS_ERR_FORMAT, "it was fitted to another version's model");
    if (packed.classes < HS_CLASSES || packed.classes > HS_MAX_CLASSES || packed.taught > HS_MAX_EXAMPLES)
        return fail_damaged(head, err);
    if (!hs_vec_reserve(&head->taught, packed.taught + 1))
        return hs_fail_memory(err);
    if (!hs_take(&bytes, head->classes, packed.classes * sizeof(hs_class)) ||
        !hs_take(&bytes, head->taught.at, packed.taught * sizeof(hs_embedding)) || bytes.len)
        return fail_damaged(head, err);
    for (size_t i = 0; i < packed.classes; i++)
        if (!is_valid_class(head, i))
            return fail_damaged(head, err);
    head->len = packed.classes;
    head->taught.len = packed.taught;
    return HS_OK;
}
