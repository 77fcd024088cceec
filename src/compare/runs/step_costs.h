/* step_costs.h: what each line, module, operator and kernel costs in one step of a series, in a form that can
 * be set beside another run's. It owns its text. */
#pragma once

#include "analyze/analysis.h"

typedef enum { HS_OF_LINES, HS_OF_MODULES, HS_OF_OPS, HS_OF_KERNELS, HS_ACCOUNTS } hs_account;

/* Without what is inside it, and with the backward work that it caused. */
typedef struct {
    double cpu_ns, device_ns, calls;
    double bytes; /* Allocated, by a line or a module. */
} hs_expense;

typedef struct {
    const char *name;          /* A line's is its function's. */
    const char *file, *source; /* Of a line; else empty. */
    uint32_t line, first_line;
    hs_expense expense;
} hs_entry;

typedef HS_VEC(hs_entry) hs_entries;

/* Zero-initialise it. */
typedef struct {
    hs_entries accounts[HS_ACCOUNTS];
    double weight; /* Of what the windows saw, in one step. */
    hs_strings strings;
} hs_ledger;

HS_MUST_USE bool hs_ledger_fill(hs_ledger *ledger, const hs_analysis *a, hs_series_id id);
void hs_ledger_free(hs_ledger *ledger);
