#include "classifier/head.h"

#include <math.h>
#include <stdio.h>

/* A refit is logistic regression with three pulls: to the examples' labels, to the built-in layer's own
 * answers on its memories, and to its weights. */
#define EXAMPLE_PULL 8.0f
#define WEIGHT_PULL 2.0f
#define NEW_BIAS (-6.0f)
enum { SWEEPS = 60 };

typedef struct {
    const hs_summary *summary;
    float target, pull, logit;
} point;

static float sigmoid(float logit) {
    return 1 / (1 + expf(-logit));
}

static float logit_of(const hs_class *class, const hs_summary *summary) {
    return hs_dot(class->weight, summary->at, HS_SUMMARY) + class->bias;
}

float hs_probability(const hs_class *class, const hs_summary *summary) {
    return sigmoid(logit_of(class, summary));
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

static bool is_near(const hs_summary *summary, const hs_summary *others, size_t len, float distance) {
    for (size_t other = 0; other < len; other++) {
        hs_summary gap = *summary;
        hs_add_scaled(gap.at, others[other].at, -1, HS_POOLED);
        if (hs_dot(gap.at, gap.at, HS_POOLED) < distance * distance)
            return true;
    }
    return false;
}

bool hs_head_knows(const hs_head *head, const hs_summary *summary, bool only_if_taught) {
    float distance = head->weights->strange_distance;
    return (!only_if_taught && is_near(summary, head->weights->memories, HS_MEMORIES, distance)) ||
           is_near(summary, head->taught.at, head->taught.len, distance);
}

/* Empty at the end. */
static hs_slice next_label(const char **labels) {
    const char *start = *labels + strspn(*labels, " ");
    *labels = start + strcspn(start, " ");
    return hs_slice_between(start, *labels);
}

/* '+', '-', or 0 if the example does not say. */
static char sign_for(const hs_example *example, const char *name) {
    const char *rest = hs_text_string(&example->labels);
    char otherwise = 0;
    for (hs_slice label; (label = next_label(&rest)).len;) {
        if (hs_slice_is((hs_slice){label.at + 1, label.len - 1}, name))
            return label.at[0];
        if (hs_slice_is(label, "-*"))
            otherwise = '-';
    }
    return otherwise;
}

static void add_classes(hs_head *head, const hs_example *example) {
    const char *rest = hs_text_string(&example->labels);
    for (hs_slice label; head->len < HS_MOST_CLASSES && (label = next_label(&rest)).len;) {
        hs_class class = {.bias = NEW_BIAS};
        snprintf(class.name, sizeof class.name, "%.*s", (int)label.len - 1, label.at + 1);
        bool is_new = label.at[0] == '+';
        for (size_t i = 0; i < head->len; i++)
            is_new &= strcmp(head->classes[i].name, class.name) != 0;
        if (is_new)
            head->classes[head->len++] = class;
    }
}

/* Newton's method on one weight at a time. No step moves a logit by more than 1, within which the curvature
 * that it went by still holds. */
static void fit(hs_class *class, point *points, size_t len) {
    float moved[HS_SUMMARY + 1] = {0};
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        for (int i = 0; i <= HS_SUMMARY; i++) {
            float slope = WEIGHT_PULL * moved[i], curvature = WEIGHT_PULL, largest = 1;
            for (const point *p = points; p < points + len; p++) {
                float x = i < HS_SUMMARY ? p->summary->at[i] : 1, probability = sigmoid(p->logit);
                slope += p->pull * (probability - p->target) * x;
                curvature += p->pull * probability * (1 - probability) * x * x;
                largest = fabsf(x) > largest ? fabsf(x) : largest;
            }
            float step = fmaxf(-1 / largest, fminf(-slope / curvature, 1 / largest));
            moved[i] += step;
            for (point *p = points; p < points + len; p++)
                p->logit += step * (i < HS_SUMMARY ? p->summary->at[i] : 1);
        }
    }
    hs_add_scaled(class->weight, moved, 1, HS_SUMMARY);
    class->bias += moved[HS_SUMMARY];
}

static point point_of(const hs_class *class, const hs_summary *summary, float target, float pull) {
    return (point){summary, target, pull, logit_of(class, summary)};
}

bool hs_head_refit(hs_head *head, const hs_example *examples, size_t len) {
    hs_head_start(head, head->weights);
    point *points = hs_new(point, HS_MEMORIES + len);
    bool ok = points;
    for (size_t i = 0; ok && i < len; i++) {
        add_classes(head, &examples[i]);
        ok = hs_vec_push(&head->taught, examples[i].summary);
    }
    for (hs_class *class = head->classes; ok && class < head->classes + head->len; class++) {
        size_t used = 0;
        for (size_t i = 0; i < HS_MEMORIES; i++) {
            const hs_summary *memory = &head->weights->memories[i];
            points[used++] = point_of(class, memory, hs_probability(class, memory), 1);
        }
        for (size_t i = 0; i < len; i++) {
            char sign = sign_for(&examples[i], class->name);
            if (sign)
                points[used++] = point_of(class, &examples[i].summary, sign == '+' ? 1 : 0, EXAMPLE_PULL);
        }
        fit(class, points, used);
    }
    free(points);
    return ok;
}

typedef struct {
    uint32_t weights_checksum, classes, taught;
} contents;

void hs_head_pack(const hs_head *head, hs_text *out) {
    contents of = {head->weights->seal.checksum, (uint32_t)head->len, (uint32_t)head->taught.len};
    hs_text_append(out, (hs_slice){(const char *)&of, sizeof of});
    hs_text_append(out, (hs_slice){(const char *)head->classes, of.classes * sizeof(hs_class)});
    for (size_t i = 0; i < of.taught; i++)
        hs_text_append(out, (hs_slice){(const char *)&head->taught.at[i], sizeof(hs_summary)});
}

static bool is_sound(const hs_head *head, size_t index) {
    const hs_class *class = &head->classes[index];
    bool sound = memchr(class->name, 0, sizeof class->name) &&
                 !class->name[strspn(class->name, "abcdefghijklmnopqrstuvwxyz0123456789-")] &&
                 (index >= HS_CLASSES || strcmp(class->name, head->weights->classes[index].name) == 0);
    return sound && hs_dot(class->weight, class->weight, HS_SUMMARY) + fabsf(class->bias) < 1e6f;
}

hs_status hs_head_unpack(hs_head *head, hs_slice bytes, hs_error *err) {
    contents of;
    hs_head_start(head, head->weights);
    bool sound = hs_take(&bytes, &of, sizeof of);
    if (sound && of.weights_checksum != head->weights->seal.checksum)
        return hs_fail(err, HS_ERR_FORMAT, "it was fitted to another version's model");
    sound =
        sound && of.classes >= HS_CLASSES && of.classes <= HS_MOST_CLASSES && of.taught <= HS_MOST_LESSONS;
    if (sound && !hs_vec_reserve(&head->taught, of.taught + 1))
        return hs_fail_memory(err);
    sound = sound && hs_take(&bytes, head->classes, of.classes * sizeof(hs_class)) &&
            hs_take(&bytes, head->taught.at, of.taught * sizeof(hs_summary)) && !bytes.len;
    for (size_t i = 0; sound && i < of.classes; i++)
        sound = is_sound(head, i);
    if (!sound) {
        hs_head_start(head, head->weights);
        return hs_fail(err, HS_ERR_FORMAT, "it is damaged");
    }
    head->len = of.classes;
    head->taught.len = of.taught;
    return HS_OK;
}
