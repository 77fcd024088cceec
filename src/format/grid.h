/* grid.h: a table as typed columns and a callback for its cells. The JSON, CSV, terminal and Arrow writers
 * see tables only in this form. A grid owns nothing, and may be copied. */
#pragma once

#include "base/text.h"

#include <math.h>

typedef enum {
    HS_CELL_TEXT,
    HS_CELL_SHAPES, /* Text that is a JSON array. */
    HS_CELL_INTEGER,
    HS_CELL_ID, /* An integer that is shown without thousands separators. */
    HS_CELL_BYTES,
    HS_CELL_TIME,  /* Held as nanoseconds; written to JSON, CSV and Arrow as microseconds. */
    HS_CELL_SHARE, /* Held as millionths; written as a fraction, and shown as a percentage. */
    HS_CELL_RATE,  /* A large number, such as FLOP/s, that is shown with a metric prefix. */
} hs_cell_type;

/* The column's type says which member is set. A missing value is NULL or HS_UNKNOWN. */
typedef union {
    const char *text;
    int64_t number;
} hs_cell;

typedef struct {
    const char *key; /* The column's name in JSON, CSV and Arrow. */
    hs_cell_type type;
    int id;              /* Passed to the grid's `cell` callback. */
    const char *heading; /* The column's name on a terminal; NULL hides the column there. */
} hs_grid_column;

enum { HS_MAX_COLUMNS = 28, HS_WHOLE_SHARE = 1000000 };

typedef struct hs_grid {
    hs_grid_column columns[HS_MAX_COLUMNS];
    size_t column_count, row_count;
    const char *sorted_by; /* A column's key, or NULL. A narrow terminal never drops that column. */
    const void *data;      /* Borrowed, for the `cell` callback. */
    int64_t rank;          /* For the `cell` callback of a grid that covers one rank. */
    hs_cell (*cell)(const struct hs_grid *grid, size_t row, int column_id);
} hs_grid;

static inline bool hs_cell_is_text(hs_cell_type type) {
    return type <= HS_CELL_SHAPES;
}

/* The value of a cell of the type HS_CELL_SHARE; NaN if it is missing. */
static inline double hs_cell_fraction(hs_cell cell) {
    return cell.number == HS_UNKNOWN ? NAN : hs_share(cell.number, HS_WHOLE_SHARE);
}

/* Reads one cell. `column` is an index into `grid->columns`, not a column's id. */
static inline hs_cell hs_grid_cell(const hs_grid *grid, size_t row, size_t column) {
    assert(row < grid->row_count && column < grid->column_count);
    return grid->cell(grid, row, grid->columns[column].id);
}
