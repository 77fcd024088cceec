/* proof.h: all that `hotstep prove` has to say. It borrows its findings and texts from the search. */
#pragma once

#include "compare/trials/paired_test.h"
#include "diagnose/finding.h"
#include "diagnose/registry.h"

/* One bit for each patch that was written. */
typedef uint64_t hs_patches;

enum { HS_MOST_CHOICES = 4 };

/* One way to mend a finding. */
typedef struct {
    const char *title;
    hs_patches patches;
    hs_effect effect;
    double growth;   /* Of the batch. */
    int64_t workers; /* That it gives a loader. */
    double speedup;  /* By its one run among the others; 0 if it failed. */
} hs_choice;

typedef struct {
    const hs_finding *finding; /* NULL for several patches together. */
    hs_rule_set rules;
    int64_t round;
    hs_patches base;                               /* What both sides had. */
    hs_choice chosen, others[HS_MOST_CHOICES - 1]; /* The others end at a NULL title. */
    const char *patch;                             /* A unified diff. */
    const char *reason;                            /* Why it failed. */
    int64_t steps;
    hs_remedy remedy;
    bool is_beaten; /* By another trial for its finding. */
    hs_judgement judgement;
} hs_trial;

/* A finding that no trial was made for. */
typedef struct {
    const hs_finding *finding;
    const char *why; /* NULL if its rule has no patch for it. */
} hs_leftover;

typedef struct {
    HS_VEC(hs_trial) trials;
    HS_VEC(hs_leftover) leftovers;
    HS_VEC(const char *) warnings;
    hs_patches kept; /* The faster ones that work together. */
    hs_patches applied;
    int64_t runs, wall_ns;
} hs_proof;

static inline const char *hs_trial_name(const hs_trial *trial) {
    return trial->finding ? trial->finding->rule->name : "together";
}

static inline bool hs_trial_is_in(const hs_trial *trial, hs_patches patches) {
    return trial->chosen.patches && !(trial->chosen.patches & ~patches);
}
