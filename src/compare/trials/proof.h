/* proof.h: the result of `hotstep prove`: its trials and their verdicts. It borrows its findings and texts
 * from the search that made it. */
#pragma once

#include "compare/trials/change.h"
#include "compare/trials/paired_test.h"
#include "diagnose/finding.h"
#include "diagnose/registry.h"

/* A set of patches: one bit for each that was written. */
typedef uint64_t hs_patches;

enum { HS_MAX_CANDIDATES = 4 };

/* One candidate fix for a finding. */
typedef struct {
    const char *title;
    hs_patches patches;
    hs_effect effect;
    double batch_ratio; /* The factor by which it changes the batch size. */
    int64_t workers;    /* The number that it gives a DataLoader. */
    double speedup;     /* From the single run that chose among the candidates; 0 if that run failed. */
} hs_candidate;

typedef struct {
    const hs_finding *finding; /* NULL for a given change, and for several patches together. */
    bool is_given;             /* The user gave the change, with --patch, --try or --env. */
    hs_rule_set rules;         /* The rules whose findings it fixes. */
    int64_t round;             /* Of diagnosis and trials, from 1. */
    hs_patches base;           /* The patches that both sides had. */
    hs_candidate chosen;
    hs_candidate others[HS_MAX_CANDIDATES - 1]; /* The candidates that lost. Ends early at a NULL title. */
    const char *patch;                          /* A unified diff. */
    const char *reason;                         /* Why the trial failed, or NULL. */
    int64_t steps;                              /* The trial's length, before patching. */
    hs_fix_request fix_request;
    bool is_beaten; /* Another trial for the same finding did better. */
    hs_trial_result result;
} hs_trial;

/* A finding that no trial was made for. */
typedef struct {
    const hs_finding *finding;
    const char *why; /* NULL if its rule has no patch for it. */
} hs_unpatched;

typedef struct {
    HS_VEC(hs_trial) trials;
    HS_VEC(hs_unpatched) unpatched;
    HS_VEC(const char *) warnings;
    hs_patches kept;       /* The patches that are faster, and work together. */
    hs_patches applied;    /* The patches that were written to the user's files. */
    int64_t runs, wall_ns; /* What the whole search took. */
} hs_proof;

/* Whether the trial is of one finding's fix or one given change, and not of several together. */
static inline bool hs_trial_is_single(const hs_trial *trial) {
    return trial->finding || trial->is_given;
}

/* Returns the name of the trial's rule, or "together". */
static inline const char *hs_trial_name(const hs_trial *trial) {
    return trial->finding ? trial->finding->rule->name : "together";
}

/* Whether the patch sped the job up and is not known to change its results. */
static inline bool hs_trial_gains_speed(const hs_trial *trial) {
    return trial->result.verdict == HS_FASTER || trial->result.verdict == HS_UNDECIDED;
}

/* Whether the trial has chosen patches, and all of them are in `patches`. */
static inline bool hs_trial_is_in(const hs_trial *trial, hs_patches patches) {
    return trial->chosen.patches && !(trial->chosen.patches & ~patches);
}
