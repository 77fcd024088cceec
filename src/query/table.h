/* table.h: costs summed by operator, shape, kernel, module, function or line. A table owns its text, so it
 * outlives the profiles that were added to it. Several ranks can be added to one table. */
#pragma once

#include "analyze/analysis.h"
#include "base/error.h"

/* What the rows are grouped by. */
typedef enum {
    HS_BY_OP,
    HS_BY_SHAPE, /* By operator and input shapes. */
    HS_BY_KERNEL,
    HS_BY_MODULE,
    HS_BY_FUNCTION,
    HS_BY_LINE,
    HS_BY_COUNT
} hs_by;

/* The values of a row. A SELF value leaves out the events or scopes inside. Bytes are allocations less frees
 * in the tables by operator and shape, and allocations alone in the tables by module, function and line. */
typedef enum {
    HS_CALLS,
    HS_CPU_NS,
    HS_SELF_CPU_NS,
    HS_DEVICE_NS,
    HS_SELF_DEVICE_NS,
    HS_CPU_BYTES,
    HS_SELF_CPU_BYTES,
    HS_DEVICE_BYTES,
    HS_SELF_DEVICE_BYTES,
    HS_FLOPS,       /* Includes the operators inside. 0 if unknown. */
    HS_BACKWARD_NS, /* The part of HS_CPU_NS that is backward work. */
    HS_PYTHON_NS,   /* The part of HS_SELF_CPU_NS in which no operator ran. */
    /* The values above are what the windows saw. These are of the whole run, from the cost table. */
    HS_RUN_NS,
    HS_TOTAL_RUN_NS, /* With the lines, functions or modules inside. */
    HS_WORKER_NS,    /* In each DataLoader's first worker, beside the run. */
    HS_MEASURES,
} hs_measure;

typedef enum {
    HS_ROW_OP,
    HS_ROW_ANNOTATION,
    HS_ROW_CALL,
    HS_ROW_FRAME,
    HS_ROW_MEMORY, /* Allocations outside every event, or requests that ran out of memory. */
    HS_ROW_KERNEL,
    HS_ROW_DEVICE_ANNOTATION,
    HS_ROW_SCOPE, /* A module, function or line. */
} hs_row_kind;

/* What identifies a row. Texts that do not apply are empty. */
typedef struct {
    const char *name, *shapes;
    const char *file; /* For a module, its class. */
    uint32_t line;
    hs_row_kind kind;
} hs_row_key;

typedef struct {
    hs_row_key key;
    const char *function, *source; /* In the table by line, the line's function and text; otherwise empty. */
    const char *activity;          /* In which a line or function takes longest; or NULL. Static. */
    bool nested;                   /* The row's first event has a parent. */
    int64_t value[HS_MEASURES];    /* Indexed by hs_measure. */
} hs_table_row;

/* Zero-initialise one to start, and set `by` and any options. */
typedef struct {
    hs_by by;
    /* Match torch's key_averages(): GPU events get rows of their own, self times may be negative, and rows
     * stay in order of appearance. */
    bool as_torch;
    bool has_memory, has_device; /* Whether any profile that was added had allocations, or GPU events. */
    bool has_recording;          /* Whether any was recorded by hotstep. */
    int64_t life_ns;             /* Their lives, or the traces' lengths, added up. */
    HS_VEC(hs_table_row) rows;
    hs_strings strings;
    hs_strings keys; /* A pool used as a hash set: key n belongs to row n - 1, until the rows are sorted. */
} hs_table;

/* The groupings' names on the command line. */
extern const char *const hs_by_names[HS_BY_COUNT];

/* The stage that an analysis must have reached for a table by `by`. */
hs_stage hs_table_stage(hs_by by, bool is_recording);
/* Adds the costs of one rank. False if out of memory. */
HS_MUST_USE bool hs_table_add(hs_table *table, const hs_analysis *a);
void hs_table_free(hs_table *table);

/* The rest is for table.c, table_events.c and table_scopes.c. */

/* The index of the row with `key`, which is added if it is new. That may move the rows. HS_NONE if out of
 * memory. */
uint32_t hs_table_find_row(hs_table *table, hs_row_key key);
/* The table's own copy of `text`, which is empty for NULL. Returns NULL if out of memory. */
const char *hs_table_keep_text(hs_table *table, const char *text);
/* What a GPU event stands for in the whole run; in a trace, its own time. */
int64_t hs_table_kernel_run_ns(const hs_analysis *a, hs_row row);
/* hs_table_add() for the tables by operator and shape, and for those by module, function and line. */
HS_MUST_USE bool hs_table_add_events(hs_table *table, const hs_analysis *a);
HS_MUST_USE bool hs_table_add_scopes(hs_table *table, const hs_analysis *a);
