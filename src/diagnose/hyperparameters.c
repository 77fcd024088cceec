#include "diagnose/hyperparameters.h"

#include "base/units.h"

#include <stdio.h>

#define SAY(sentence, ...) snprintf((sentence).text, sizeof(sentence).text, __VA_ARGS__)

/* The rest is left for the allocator's waste, and for scratch space. */
#define USABLE_SHARE 0.8
enum { LARGE_MODEL = 100000000, UPDATES_TO_CONVERGE = 20000 };

static int64_t power_of_two_within(int64_t limit) {
    int64_t power = 1;
    while (power <= limit / 2)
        power *= 2;
    return power;
}

/* INT64_MAX if that cannot be told. */
static int64_t largest_batch(const hs_setup *s) {
    int64_t left_bytes = hs_scale(s->room_bytes, USABLE_SHARE) - s->fixed_bytes;
    return !s->room_bytes    ? INT64_MAX
           : left_bytes <= 0 ? 0
           : s->sample_bytes ? left_bytes / s->sample_bytes
                             : INT64_MAX;
}

static hs_sentence memory_facts(const hs_setup *s) {
    hs_sentence facts;
    const char *where = s->on_gpu ? "on the GPU" : "within this machine's limits";
    if (s->room_bytes && s->sample_bytes)
        SAY(facts, "training needs about %s and a measured %s for each sample, and there is room for %s %s",
            hs_size(s->fixed_bytes).text, hs_size(s->sample_bytes).text, hs_size(s->room_bytes).text, where);
    else if (!largest_batch(s))
        SAY(facts, "training needs about %s before any sample, and there is room for %s %s",
            hs_size(s->fixed_bytes).text, hs_size(s->room_bytes).text, where);
    else
        SAY(facts, "the model's memory was not measured, so whether it fits is not known");
    return facts;
}

static void advise_batch(const hs_setup *s, hs_hyper_advice *a) {
    enum { TINY = 8, VAST = 8192 };
    int64_t largest = largest_batch(s),
            usual = s->on_gpu        ? 128
                    : s->cores >= 16 ? 64
                                     : 32,
            chosen = s->chosen.batch_size;
    int64_t fitting = power_of_two_within(largest);
    hs_sentence facts = memory_facts(s);
    a->suggested.batch_size =
        hs_min(fitting, s->samples ? power_of_two_within(hs_min(usual, s->samples / 4)) : usual);
    SAY(a->batch_reason, "%s is %s; %.200s.", hs_number(a->suggested.batch_size).text,
        fitting >= usual ? "a rule of thumb"
        : largest        ? "the most that fits"
                         : "the least, and even that may not fit",
        facts.text);
    a->mended.batch_size = chosen > largest ? fitting
                           : chosen < TINY  ? hs_max(chosen, a->suggested.batch_size)
                           : chosen > VAST  ? VAST
                                            : chosen;
    if (chosen > largest)
        SAY(a->batch_remark, "A batch size of %s is too large for the memory: %.200s. %s %s.",
            hs_number(chosen).text, facts.text,
            largest ? "Accumulate gradients over batches of" : "No batch fits, not even one of",
            hs_number(fitting).text);
    else if (a->mended.batch_size != chosen)
        SAY(a->batch_remark, "A batch size of %s is very %s; as a rule of thumb, try %s.",
            hs_number(chosen).text,
            chosen < TINY ? "small, so each step is mostly overhead"
                          : "large, which leaves few updates to an epoch",
            hs_number(a->mended.batch_size).text);
    else
        SAY(a->batch_remark, "A batch size of %s %s: %.200s.", hs_number(chosen).text,
            largest == INT64_MAX ? "is a usual one" : "fits in memory", facts.text);
}

static void advise_optimizer(const hs_setup *s, hs_hyper_advice *a) {
    bool is_transformer = strcasestr(s->family, "transformer"),
         decays = is_transformer || s->parameters >= LARGE_MODEL / 2;
    a->optimizer = decays ? "AdamW" : "Adam";
    a->optimizer_reason = decays ? "AdamW (a rule of thumb: transformers and large models need weight decay, "
                                   "which it keeps apart from the gradient)"
                                 : "Adam (a rule of thumb: it needs the least tuning)";
    const char *optimizer = *s->optimizer ? s->optimizer : a->optimizer;
    bool anneals = strcasestr(optimizer, "adamw") || strcasestr(optimizer, "sgd");
    a->scheduler = anneals ? "CosineAnnealingLR" : "ReduceLROnPlateau";
    a->scheduler_reason =
        anneals ? "CosineAnnealingLR (a rule of thumb: anneal to zero over the run, after a short warm-up)"
                : "ReduceLROnPlateau (a rule of thumb: it needs no plan, only a validation loss)";
    a->suggested.learning_rate = s->parameters >= LARGE_MODEL ? 1e-4 : is_transformer ? 3e-4 : 1e-3;
    SAY(a->rate_reason, "%g is a rule of thumb for %s and a model of this kind and size.",
        a->suggested.learning_rate, a->optimizer);
}

static void check_rate(const hs_setup *s, hs_hyper_advice *a) {
    bool is_sgd = strcasestr(s->optimizer, "sgd"), is_adam = strcasestr(s->optimizer, "adam");
    /* Adadelta, L-BFGS and their like have scales of their own. */
    double rate = s->chosen.learning_rate, lowest = 1e-6, highest = is_adam ? 0.01 : *s->optimizer ? 1 : 0.1;
    bool is_usual = rate >= lowest && rate <= highest;
    a->mended.learning_rate = is_usual ? rate : is_sgd ? 0.01 : a->suggested.learning_rate;
    if (is_usual)
        SAY(a->rate_remark, "A learning rate of %g is within the usual %g to %g (a rule of thumb).", rate,
            lowest, highest);
    else
        SAY(a->rate_remark, "A learning rate of %g is very %s; as a rule of thumb, try %g.", rate,
            rate > highest ? "high, and training may diverge" : "low, and training may hardly move",
            a->mended.learning_rate);
}

static void advise_epochs(const hs_setup *s, hs_hyper_advice *a) {
    enum { FEW = 3, USUAL = 30, PLENTY = 100, MANY = 300 };
    int64_t chosen = s->chosen.epochs;
    a->suggested.epochs =
        s->samples ? hs_max(FEW, hs_min(PLENTY, UPDATES_TO_CONVERGE * a->suggested.batch_size / s->samples))
                   : USUAL;
    SAY(a->epochs_reason, "%d is a rule of thumb%s; stop when the validation loss does.",
        (int)a->suggested.epochs, s->samples ? " for a dataset of this size" : "");
    a->mended.epochs = chosen < FEW ? a->suggested.epochs : chosen > MANY ? PLENTY : chosen;
    if (chosen)
        SAY(a->epochs_remark, "%s epoch%s %s (a rule of thumb); the validation loss is the judge.",
            hs_number(chosen).text, chosen == 1 ? " is" : "s are",
            chosen < FEW    ? "few, unless the model is pretrained or the dataset huge"
            : chosen > MANY ? "many, and may overfit"
                            : "a usual number");
}

void hs_advise_setup(const hs_setup *setup, hs_hyper_advice *advice) {
    *advice = (hs_hyper_advice){0};
    advise_batch(setup, advice);
    advise_optimizer(setup, advice);
    check_rate(setup, advice);
    advise_epochs(setup, advice);
}
