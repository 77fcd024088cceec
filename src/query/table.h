/* table.h: costs added up by operator, shape, kernel, module, function or line. A table owns its text, so
 * it outlives the profiles that were added to it; several ranks can be added to one. */
#pragma once

#include "analyze/analysis.h"
#include "base/error.h"

typedef enum {
    HS_BY_OP,
    HS_BY_SHAPE,
    HS_BY_KERNEL,
    HS_BY_MODULE,
    HS_BY_FUNCTION,
    HS_BY_LINE,
    HS_BY_COUNT
} hs_by;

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
    HS_FLOPS,       /* With those of the operators inside. 0 is unknown. */
    HS_BACKWARD_NS, /* The part of HS_CPU_NS that is backward work. */
    HS_PYTHON_NS,   /* The part of HS_SELF_CPU_NS in which no operator ran. */
    HS_MEASURES,
} hs_measure;

typedef enum {
    HS_ROW_OP,
    HS_ROW_ANNOTATION,
    HS_ROW_CALL,
    HS_ROW_FRAME,
    HS_ROW_MEMORY, /* Allocations outside every event. */
    HS_ROW_KERNEL,
    HS_ROW_DEVICE_ANNOTATION,
    HS_ROW_SCOPE,
} hs_row_kind;

/* What sets a row apart. Texts that do not apply are empty. */
typedef struct {
    const char *name, *shapes;
    const char *file; /* Or a module's class. */
    uint32_t line;
    hs_row_kind kind;
} hs_row_key;

typedef struct {
    hs_row_key key;
    const char *function, *source; /* Of a line. */
    bool nested;                   /* Its first event has a parent. */
    int64_t value[HS_MEASURES];
} hs_table_row;

/* Zero-initialise it, and set `by`. */
typedef struct {
    hs_by by;
    bool as_torch; /* Device events get rows of their own, self times may be negative, and rows stay in order
                      of appearance. */
    bool no_workers; /* Leaves out the lines that ran in loaders' workers, beside the steps. */
    bool has_memory, has_device;
    HS_VEC(hs_table_row) rows;
    hs_strings strings, keys; /* Key n is that of row n - 1, until the rows are sorted. */
} hs_table;

extern const char *const hs_by_names[HS_BY_COUNT];

hs_stage hs_table_stage(hs_by by);
/* The analysis must have reached hs_table_stage(table->by). */
HS_MUST_USE bool hs_table_add(hs_table *table, const hs_analysis *a);
void hs_table_free(hs_table *table);

/* For the table_*.c files. The first gives the index of a row, which is added if it is new; HS_NONE for lack
 * of memory. */
uint32_t hs_table_find(hs_table *table, hs_row_key key);
/* The table's own copy of `text`; NULL for lack of memory. */
const char *hs_table_keep(hs_table *table, const char *text);
HS_MUST_USE bool hs_table_add_events(hs_table *table, const hs_analysis *a);
HS_MUST_USE bool hs_table_add_scopes(hs_table *table, const hs_analysis *a);
