/* hyperparameters.c: suggests a batch size, an optimizer, a learning rate and epochs, and checks the
 * values that the user chose. */
#include "diagnose/hyperparameters.h"

#include "base/units.h"

#include <stdio.h>

#define FORMAT(sentence, ...) snprintf((sentence).text, sizeof(sentence).text, __VA_ARGS__)

/* Of the available memory. The rest is left for fragmentation and scratch space. */
#define USABLE_SHARE 0.8
enum { LARGE_MODEL_PARAMETERS = 100000000, UPDATES_TO_CONVERGE = 20000 };

/* Returns the largest power of two that is at most `limit`; at least 1. */
static int64_t power_of_two_within(int64_t limit) {
    int64_t power = 1;
    while (power <= limit / 2)
        power *= 2;
    return power;
}

/* Returns the largest batch size that fits in memory, or INT64_MAX if that is not known. */
static int64_t max_batch_size(const hs_setup *s) {
    if (!s->headroom_bytes)
        return INT64_MAX;
    int64_t left_bytes = hs_scale(s->headroom_bytes, USABLE_SHARE) - s->fixed_bytes;
    if (left_bytes <= 0)
        return 0;
    return s->sample_bytes ? left_bytes / s->sample_bytes : INT64_MAX;
}

static hs_sentence describe_memory(const hs_setup *s) {
    hs_sentence memory;
    const char *where = s->on_gpu ? "on the GPU" : "within this machine's limits";
    if (s->headroom_bytes && s->sample_bytes)
        FORMAT(memory,
               "training needs about %s and a measured %s for each sample, and there is room for %s %s",
               hs_size(s->fixed_bytes).text, hs_size(s->sample_bytes).text, hs_size(s->headroom_bytes).text,
               where);
    else if (!max_batch_size(s))
        FORMAT(memory, "training needs about %s before any sample, and there is room for %s %s",
               hs_size(s->fixed_bytes).text, hs_size(s->headroom_bytes).text, where);
    else
        FORMAT(memory, "the model's memory was not measured, so whether it fits is not known");
    return memory;
}

static int64_t usual_batch_size(const hs_setup *s) {
    if (s->on_gpu)
        return 128;
    return s->cores >= 16 ? 64 : 32;
}

static void suggest_batch(const hs_setup *s, hs_hyper_advice *a) {
    int64_t largest = max_batch_size(s), usual = usual_batch_size(s);
    int64_t fitting = power_of_two_within(largest);
    int64_t wanted = s->samples ? power_of_two_within(hs_min(usual, s->samples / 4)) : usual;
    a->suggested.batch_size = hs_min(fitting, wanted);
    const char *basis = "a rule of thumb";
    if (fitting < usual)
        basis = largest ? "the most that fits" : "the least, and even that may not fit";
    FORMAT(a->batch_reason, "%s is %s; %.200s.", hs_number(a->suggested.batch_size).text, basis,
           describe_memory(s).text);
}

static void check_batch(const hs_setup *s, hs_hyper_advice *a) {
    enum { TINY_BATCH = 8, HUGE_BATCH = 8192 };
    int64_t largest = max_batch_size(s), chosen = s->chosen.batch_size;
    hs_sentence memory = describe_memory(s);
    if (chosen > largest) {
        a->corrected.batch_size = power_of_two_within(largest);
        FORMAT(a->batch_remark, "A batch size of %s is too large for the memory: %.200s. %s %s.",
               hs_number(chosen).text, memory.text,
               largest ? "Accumulate gradients over batches of" : "No batch fits, not even one of",
               hs_number(a->corrected.batch_size).text);
        return;
    }
    a->corrected.batch_size =
        chosen < TINY_BATCH ? hs_max(chosen, a->suggested.batch_size) : hs_min(chosen, HUGE_BATCH);
    if (a->corrected.batch_size != chosen)
        FORMAT(a->batch_remark, "A batch size of %s is very %s; as a rule of thumb, try %s.",
               hs_number(chosen).text,
               chosen < TINY_BATCH ? "small, so each step is mostly overhead"
                                   : "large, which leaves few updates to an epoch",
               hs_number(a->corrected.batch_size).text);
    else
        FORMAT(a->batch_remark, "A batch size of %s %s: %.200s.", hs_number(chosen).text,
               largest == INT64_MAX ? "is a usual one" : "fits in memory", memory.text);
}

static void advise_optimizer(const hs_setup *s, hs_hyper_advice *a) {
    bool is_transformer = strcasestr(s->family, "transformer");
    bool needs_weight_decay = is_transformer || s->parameters >= LARGE_MODEL_PARAMETERS / 2;
    a->optimizer = needs_weight_decay ? "AdamW" : "Adam";
    a->optimizer_reason = needs_weight_decay
                              ? "AdamW (a rule of thumb: transformers and large models need weight decay, "
                                "which it keeps apart from the gradient)"
                              : "Adam (a rule of thumb: it needs the least tuning)";
    const char *optimizer = *s->optimizer ? s->optimizer : a->optimizer;
    bool anneals = strcasestr(optimizer, "adamw") || strcasestr(optimizer, "sgd");
    a->scheduler = anneals ? "CosineAnnealingLR" : "ReduceLROnPlateau";
    a->scheduler_reason =
        anneals ? "CosineAnnealingLR (a rule of thumb: anneal to zero over the run, after a short warm-up)"
                : "ReduceLROnPlateau (a rule of thumb: it needs no plan, only a validation loss)";
    if (s->parameters >= LARGE_MODEL_PARAMETERS)
        a->suggested.learning_rate = 1e-4;
    else
        a->suggested.learning_rate = is_transformer ? 3e-4 : 1e-3;
    FORMAT(a->rate_reason, "%g is a rule of thumb for %s and a model of this kind and size.",
           a->suggested.learning_rate, a->optimizer);
}

static double max_usual_rate(const char *optimizer) {
    if (!*optimizer)
        return 0.1;
    /* Other optimizers, such as Adadelta and L-BFGS, use far higher rates than Adam. */
    return strcasestr(optimizer, "adam") ? 0.01 : 1;
}

static void check_rate(const hs_setup *s, hs_hyper_advice *a) {
    double rate = s->chosen.learning_rate, lowest = 1e-6, highest = max_usual_rate(s->optimizer);
    double replacement = strcasestr(s->optimizer, "sgd") ? 0.01 : a->suggested.learning_rate;
    bool is_usual = rate >= lowest && rate <= highest;
    a->corrected.learning_rate = is_usual ? rate : replacement;
    if (is_usual)
        FORMAT(a->rate_remark, "A learning rate of %g is within the usual %g to %g (a rule of thumb).", rate,
               lowest, highest);
    else
        FORMAT(a->rate_remark, "A learning rate of %g is very %s; as a rule of thumb, try %g.", rate,
               rate > highest ? "high, and training may diverge" : "low, and training may hardly move",
               a->corrected.learning_rate);
}

static void advise_epochs(const hs_setup *s, hs_hyper_advice *a) {
    enum { FEW = 3, USUAL = 30, PLENTY = 100, MANY = 300 };
    int64_t chosen = s->chosen.epochs;
    a->suggested.epochs =
        s->samples ? hs_max(FEW, hs_min(PLENTY, UPDATES_TO_CONVERGE * a->suggested.batch_size / s->samples))
                   : USUAL;
    FORMAT(a->epochs_reason, "%d is a rule of thumb%s; stop when the validation loss does.",
           (int)a->suggested.epochs, s->samples ? " for a dataset of this size" : "");
    const char *assessment = "a usual number";
    a->corrected.epochs = chosen;
    if (chosen < FEW) {
        assessment = "few, unless the model is pretrained or the dataset huge";
        a->corrected.epochs = a->suggested.epochs;
    } else if (chosen > MANY) {
        assessment = "many, and may overfit";
        a->corrected.epochs = PLENTY;
    }
    if (chosen)
        FORMAT(a->epochs_remark, "%s epoch%s %s (a rule of thumb); the validation loss is the judge.",
               hs_number(chosen).text, chosen == 1 ? " is" : "s are", assessment);
}

void hs_advise_setup(const hs_setup *setup, hs_hyper_advice *advice) {
    *advice = (hs_hyper_advice){0};
    suggest_batch(setup, advice);
    check_batch(setup, advice);
    advise_optimizer(setup, advice);
    check_rate(setup, advice);
    advise_epochs(setup, advice);
}
