/* columns.h: tables stored a column at a time. A table is a struct that begins with hs_rows and goes on with
 * one pointer for each column; a layout lists those columns, so that they grow, move and die together. */
#pragma once

#include "base/base.h"

typedef uint32_t hs_row;
#define HS_MAX_ROWS 2000000000u

typedef struct {
    hs_row len, cap;
} hs_rows;

typedef struct {
    size_t offset, item_size;
} hs_column;

/* A layout is an array of these that ends with {0}. */
#define HS_COLUMN(table, member) {offsetof(table, member), sizeof *((table *)0)->member}

HS_MUST_USE bool hs_rows_grow(hs_rows *rows, const hs_column *layout);
/* Sorts stably by start; on a tie the longer row is first. `dur_ns` may be NULL. Both must be columns of
 * the table. Takes linear time on a few ascending runs, which is how traces arrive. */
HS_MUST_USE bool hs_rows_sort(hs_rows *rows, const hs_column *layout, const int64_t *start_ns,
                              const int64_t *dur_ns);
void hs_rows_copy(hs_rows *rows, const hs_column *layout, hs_row to, hs_row from);
void hs_rows_free(hs_rows *rows, const hs_column *layout);

/* A new row whose cells are not set, or HS_NONE for lack of memory. */
static inline hs_row hs_rows_add(hs_rows *rows, const hs_column *layout) {
    return rows->len < rows->cap || hs_rows_grow(rows, layout) ? rows->len++ : HS_NONE;
}
