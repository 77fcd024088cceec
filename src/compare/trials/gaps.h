/* gaps.h: how far one run's results are from the unchanged job's, in each of the aspects that
 * are compared. */
#pragma once

#include "compare/trials/side_record.h"

/* In the order in which they are best named as the cause of a difference. */
typedef enum {
    HS_ASPECT_STEPS,         /* How many training steps there are. */
    HS_ASPECT_PARAMETERS,    /* How many weights training moves. */
    HS_ASPECT_SAMPLES,       /* How many samples are trained on. */
    HS_ASPECT_UPDATES,       /* How often an optimizer updates. */
    HS_ASPECT_EVALUATED,     /* The share of the distinct evaluations that is missing. */
    HS_ASPECT_VARIETY,       /* The share of the distinct training samples that is missing. */
    HS_ASPECT_DROPPED,       /* How many values dropout drops. */
    HS_ASPECT_RANKS,         /* The other ranks' samples for each of the first's. */
    HS_ASPECT_DROPOUT_RATES, /* 1 if they differ. */
    HS_ASPECT_DROPOUT,       /* 1 if only one side's model draws random numbers. */
    HS_ASPECT_BATCHES,       /* The share of the samples that differ, if the first batches are the same. */
    HS_ASPECT_DISTRIBUTION,  /* Of the training samples, in units of what chance allows. */
    HS_ASPECT_FIRST_LOSSES,  /* These three are the largest gap at one step, over ever more steps. */
    HS_ASPECT_EARLY_LOSSES,
    HS_ASPECT_LOSSES,
    HS_ASPECT_CURVE,    /* hs_losses_distance. */
    HS_ASPECT_WEIGHTS,  /* Their distance, relative to how far they have moved. */
    HS_ASPECT_MOVEMENT, /* How far they have moved, as a log ratio. */
    HS_ASPECT_FIRST_OUTPUT,
    HS_ASPECT_OUTPUTS,
    HS_ASPECT_SAVED,   /* The tensors that the job saves after its last step. */
    HS_ASPECT_PRINTED, /* 1 if a result that the job prints differs. results.c measures it. */
    HS_ASPECTS,
} hs_aspect;

enum { HS_COUNTED_ASPECTS = HS_ASPECT_RANKS }; /* The first this many are counts. */
enum { HS_FIRST_STEPS = 8, HS_EARLY_STEPS = 64 };

typedef struct {
    double of[HS_ASPECTS]; /* Relative; 0 if there is no difference, and NaN if it cannot be measured. */
    int64_t counts[HS_COUNTED_ASPECTS][2]; /* The unchanged job's, and the run's. */
    bool starts_apart;                     /* The initial weights differ. */
} hs_gaps;

/* `other` must have come as far as `before`, unless one of them has ended. False if out of memory. */
HS_MUST_USE bool hs_gaps_measure(const hs_side_record *before, const hs_side_record *other, hs_gaps *gaps);
