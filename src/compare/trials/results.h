/* results.h: decides whether a patch has kept the job's results. See docs/prove.md.
 *
 * A gap (gaps.h) that is within rounding needs no more. A larger one is held against control runs: the
 * unchanged job again, varied only as the patch is allowed to vary it.
 *
 *     hs_result_check_begin;  while (hs_result_check_wants_control) hs_result_check_add_control;  read it */
#pragma once

#include "base/stats.h"
#include "compare/trials/gaps.h"
#include "compare/trials/printed_results.h"

/* What a patch is expected to do to the losses. */
typedef enum {
    HS_EFFECT_NONE,   /* The arithmetic is the same, and so are the random numbers. */
    HS_EFFECT_VARIES, /* It may round or draw differently. Also for a patch of which nothing is known. */
    HS_EFFECT_ALTERS, /* It changes the optimisation, so its verdict is always HS_CHANGES_RESULTS. */
    HS_EFFECTS,
} hs_effect;

/* What a patch did to the results. */
typedef enum {
    HS_RESULTS_UNSEEN, /* There was nothing to compare. */
    HS_RESULTS_IDENTICAL,
    HS_RESULTS_ROUNDED,
    HS_RESULTS_WITHIN_REPEATS, /* They differ about as much as between runs with the same seeds. */
    HS_RESULTS_WITHIN_SEEDS,   /* They differ as they would with another seed. */
    HS_RESULTS_DIFFERENT,
    HS_AGREEMENTS,
} hs_agreement;

typedef struct {
    hs_variation_kind kind;
    int number; /* From 1, for the control runs of one trial. */
    double size;
    bool without_dropout;
} hs_variation;

enum { HS_MAX_CONTROLS = 3 };

/* Set the first four fields, and `variation.without_dropout` if the runs had none; zero the rest. It borrows
 * the records and the texts, and has nothing to free. */
typedef struct {
    const hs_side_record *before, *after;
    hs_effect effect;
    const char *printed[HS_SIDES]; /* The ends of the sides' output, if both ran the whole job; or NULL. */
    hs_gaps gaps;
    hs_printed_change printed_change;
    bool has_differing_line;         /* It may differ between any two runs, as a time does. */
    double control_gaps[HS_ASPECTS]; /* The largest of any control run. */
    hs_variation variation;          /* Of the next control run. */
} hs_result_check;

/* These two are false if out of memory. A control run must have come as far as `before`. */
HS_MUST_USE bool hs_result_check_begin(hs_result_check *check);
HS_MUST_USE bool hs_result_check_add_control(hs_result_check *check, const hs_side_record *control);
/* Whether only a printed line differs, and another run with the same seeds must show whether it always does.
 */
bool hs_result_check_wants_repeat(const hs_result_check *check);
/* Takes what the unchanged job has printed in another run with the same seeds. */
void hs_result_check_add_repeat(hs_result_check *check, const char *printed);
/* Whether the results differ so far, but another control run could still show that to be chance. */
bool hs_result_check_wants_control(const hs_result_check *check);
/* Whether other dropout masks may be why the losses differ, so that runs without dropout would tell more. */
bool hs_result_check_blames_dropout(const hs_result_check *check);

/* How all the results agree, and how the losses alone do. */
hs_agreement hs_result_check_agreement(const hs_result_check *check);
hs_agreement hs_result_check_losses(const hs_result_check *check);
/* Whether the gap in this aspect is more than rounding and the control runs explain. */
bool hs_result_check_exceeds(const hs_result_check *check, hs_aspect aspect);
/* Whether two sides train on batches of different sizes, so that their steps do not correspond. */
bool hs_batch_size_differs(const hs_side_record *before, const hs_side_record *after);
