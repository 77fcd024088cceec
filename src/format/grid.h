/* grid.h: typed rows and columns, which is all that the JSON, CSV, terminal and Arrow writers know of a
 * table. */
#pragma once

#include "base/text.h"

typedef enum {
    HS_CELL_TEXT,
    HS_CELL_SHAPES, /* Text that is a JSON array. */
    HS_CELL_INTEGER,
    HS_CELL_ID, /* An integer that takes no commas. */
    HS_CELL_BYTES,
    HS_CELL_TIME, /* Held as nanoseconds; written as microseconds. */
    HS_CELL_RATE, /* A large number, such as FLOP/s. */
} hs_cell_type;

/* Null is a NULL text, or the number HS_UNKNOWN. */
typedef union {
    const char *text;
    int64_t number;
} hs_cell;

typedef struct {
    const char *key;
    hs_cell_type type;
    int id;              /* The grid's own. */
    const char *heading; /* For a terminal, which leaves out the columns that have none. */
} hs_grid_column;

enum { HS_MOST_COLUMNS = 24 };

typedef struct hs_grid {
    hs_grid_column columns[HS_MOST_COLUMNS];
    size_t column_count, row_count;
    const char *sorted_by; /* A column's key, or NULL. A narrow terminal keeps that column. */
    const void *data;
    int64_t rank;
    hs_cell (*cell)(const struct hs_grid *grid, size_t row, int column_id);
} hs_grid;

static inline bool hs_cell_is_text(hs_cell_type type) {
    return type <= HS_CELL_SHAPES;
}

static inline hs_cell hs_grid_cell(const hs_grid *grid, size_t row, size_t column) {
    return grid->cell(grid, row, grid->columns[column].id);
}
