/* input_phases.h: the data phases of a loop that has no DataLoader, or has one behind a generator. No hook
 * sees such a loop make its batch. But a window times every line, and the recorder notes which lines the
 * model's input comes from. So each step's time before its forward pass is divided in the proportions seen in
 * the windows. */
#pragma once

#include "analyze/analysis.h"

/* What a scope does for the model's input. */
typedef enum {
    HS_INPUT_NONE,
    HS_INPUT_PREPARES, /* Only moves or casts the batch. */
    HS_INPUT_MAKES,    /* Makes the batch. */
    HS_INPUT_WRAPS,    /* A generator that takes batches from a DataLoader, and works on them for the loop. */
    /* As above, on a line that also calls the model. Only the time before that call counts. */
    HS_INPUT_PREPARES_INLINE,
    HS_INPUT_MAKES_INLINE,
    HS_INPUT_OVERHEAD, /* hotstep's own work. */
} hs_input_role;

static inline bool hs_input_role_makes_batch(hs_input_role role) {
    return role == HS_INPUT_MAKES || role == HS_INPUT_MAKES_INLINE;
}

/* Returns the hs_input_role of each scope, in an array that the caller frees. NULL if out of memory. */
uint8_t *hs_input_roles_find(const hs_profile *profile);
/* Divides each step's `unattributed_ns` among the fetch, prep and other phases, and moves to the fetch phase
 * any time in which batches were made during the prep and loss phases. Also fills the steps' `wrapper_ns` and
 * `manual_fetches`, and notes which series have manual input. False if out of memory. */
HS_MUST_USE bool hs_input_phases_assign(hs_analysis *a);
/* The share of a series' prep phase, in the windows, that the lines which make the model's input spend
 * outside operators. `roles` is the array of roles from above. `fetch_line`, the line that asks the loader
 * for a batch, is left out, because it may be shutting workers down. */
double hs_input_python_prep_share(const hs_analysis *a, const uint8_t *roles, hs_series_id series,
                                  hs_scope_id fetch_line);
