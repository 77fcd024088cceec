/* columns.h: tables stored one column at a time. A table is a struct that begins with hs_rows, followed by
 * one pointer for each column. Its layout lists the columns, so that they can be grown, sorted and freed
 * together. */
#pragma once

#include "base/base.h"

/* The index of a row. It survives growth, but not sorting. */
typedef uint32_t hs_row;
#define HS_MAX_ROWS 2000000000u

typedef struct {
    hs_row len, cap;
} hs_rows;

/* A layout is an array of these that ends with {0}. */
typedef struct {
    size_t offset;    /* Of the column's pointer, within the table's struct. */
    size_t item_size; /* 1, 2, or a multiple of 4. */
} hs_column;

#define HS_COLUMN(table, member) {offsetof(table, member), sizeof *((table *)0)->member}

/* Doubles the capacity of every column. False if out of memory, or if the capacity is HS_MAX_ROWS already. */
HS_MUST_USE bool hs_rows_grow(hs_rows *rows, const hs_column *layout);
/* Sorts the rows stably by start; on a tie the longer row is first. `start_ns` and `dur_ns` are columns of
 * the table, and `dur_ns` may be NULL. Takes linear time if the rows form a few ascending runs, as a trace's
 * do. False if out of memory. */
HS_MUST_USE bool hs_rows_sort(hs_rows *rows, const hs_column *layout, const int64_t *start_ns,
                              const int64_t *dur_ns);
/* Overwrites row `to` with row `from`, in every column. */
void hs_rows_copy(hs_rows *rows, const hs_column *layout, hs_row to, hs_row from);
/* Leaves the table empty and usable. */
void hs_rows_free(hs_rows *rows, const hs_column *layout);

/* Appends a row whose cells are uninitialised, and returns it. HS_NONE if hs_rows_grow fails. */
static inline hs_row hs_rows_add(hs_rows *rows, const hs_column *layout) {
    if (rows->len >= rows->cap && !hs_rows_grow(rows, layout))
        return HS_NONE;
    return rows->len++;
}
