/* cost_diff.h: two ledgers' entries side by side. A line is known by its function and its text, so that it is
 * still itself after it has moved; failing that by its place in the function, for one that was edited. */
#pragma once

#include "compare/runs/step_costs.h"

typedef struct {
    const hs_entry *entry; /* The later, if there is one. */
    hs_expense before, after;
    bool is_new, is_gone;
} hs_shift;

typedef HS_VEC(hs_shift) hs_shifts;

/* Borrows the entries. The later expenses are divided by `growth`, and their times on the
 * host by `drift` too. */
HS_MUST_USE bool hs_shifts_find(hs_shifts *shifts, const hs_entries *before, const hs_entries *after,
                                double growth, double drift);
/* Whether its time changed more there than on the host; and by how much, where it changed more. */
bool hs_shift_is_on_device(const hs_shift *shift);
double hs_shift_ns(const hs_shift *shift);
/* The largest first; with a `direction` of 1 or -1, the largest that way. */
void hs_shifts_sort(hs_shifts *shifts, int direction);
