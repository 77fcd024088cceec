/* columns.c: grows and sorts columnar tables. The sort is a natural merge sort of row numbers, whose result
 * is then applied to each column. */
#include "profile/columns.h"

#include "base/vec.h"

enum { MIN_CAPACITY = 256 };

/* The address of the table's pointer to `column`. */
static void *column_pointer(hs_rows *rows, const hs_column *column) {
    return (char *)rows + column->offset;
}

static char *cells(hs_rows *rows, const hs_column *column) {
    char *at;
    memcpy((void *)&at, column_pointer(rows, column), sizeof at);
    return at;
}

bool hs_rows_grow(hs_rows *rows, const hs_column *layout) {
    if (rows->cap >= HS_MAX_ROWS)
        return false;
    size_t need = (size_t)hs_min(hs_max((int64_t)rows->cap * 2, MIN_CAPACITY), HS_MAX_ROWS);
    for (const hs_column *column = layout; column->item_size; column++) {
        size_t cap = 0;
        if (!hs_grow(column_pointer(rows, column), &cap, need, column->item_size))
            return false;
    }
    rows->cap = (hs_row)need;
    return true;
}

void hs_rows_copy(hs_rows *rows, const hs_column *layout, hs_row to, hs_row from) {
    assert(to < rows->len && from < rows->len);
    for (const hs_column *column = layout; column->item_size; column++) {
        char *at = cells(rows, column);
        memmove(at + to * column->item_size, at + from * column->item_size, column->item_size);
    }
}

void hs_rows_free(hs_rows *rows, const hs_column *layout) {
    for (const hs_column *column = layout; column->item_size; column++) {
        free(cells(rows, column));
        memset(column_pointer(rows, column), 0, sizeof(void *));
    }
    *rows = (hs_rows){0};
}

typedef struct {
    const int64_t *start_ns, *dur_ns;
} sort_keys;

HS_INLINE bool precedes(sort_keys keys, hs_row a, hs_row b) {
    if (keys.start_ns[a] != keys.start_ns[b])
        return keys.start_ns[a] < keys.start_ns[b];
    return keys.dur_ns && keys.dur_ns[a] > keys.dur_ns[b];
}

/* Returns the end of the ascending run of `order` that begins at `start`. */
static hs_row run_end(sort_keys keys, const hs_row *order, hs_row start, hs_row len) {
    if (start >= len)
        return start;
    hs_row end = start + 1;
    while (end < len && !precedes(keys, order[end], order[end - 1]))
        end++;
    return end;
}

/* Merges each pair of neighbouring runs of `from` into `to`. Returns how many runs are left. */
static hs_row merge_runs(sort_keys keys, const hs_row *from, hs_row *to, hs_row len) {
    hs_row runs = 0;
    for (hs_row out = 0; out < len; runs++) {
        hs_row left = out, middle = run_end(keys, from, left, len);
        hs_row right = middle, end = run_end(keys, from, middle, len);
        while (left < middle && right < end) {
            if (precedes(keys, from[right], from[left]))
                to[out++] = from[right++];
            else
                to[out++] = from[left++];
        }
        while (left < middle)
            to[out++] = from[left++];
        while (right < end)
            to[out++] = from[right++];
    }
    return runs;
}

/* Reorders `size` bytes of each cell, from `at` on. Inlined, so that each copy is a single move. */
HS_INLINE void gather(char *at, size_t stride, size_t size, const hs_row *order, char *scratch, hs_row len) {
    for (hs_row i = 0; i < len; i++)
        memcpy(scratch + i * size, at + order[i] * stride, size);
    for (hs_row i = 0; i < len; i++)
        memcpy(at + i * stride, scratch + i * size, size);
}

/* Puts one column in `order`. Wider cells move four bytes at a time, so that the sort's spare array of row
 * numbers is large enough as `scratch`. */
static void reorder(char *at, size_t item_size, const hs_row *order, char *scratch, hs_row len) {
    assert(item_size <= 2 || item_size % 4 == 0);
    if (item_size == 1)
        gather(at, 1, 1, order, scratch, len);
    else if (item_size == 2)
        gather(at, 2, 2, order, scratch, len);
    else if (item_size == 4)
        gather(at, 4, 4, order, scratch, len);
    else
        for (size_t part = 0; part < item_size; part += 4)
            gather(at + part, item_size, 4, order, scratch, len);
}

bool hs_rows_sort(hs_rows *rows, const hs_column *layout, const int64_t *start_ns, const int64_t *dur_ns) {
    sort_keys keys = {start_ns, dur_ns};
    hs_row len = rows->len, sorted = 1;
    while (sorted < len && !precedes(keys, sorted, sorted - 1))
        sorted++;
    if (sorted >= len)
        return true;

    hs_row *order = hs_new(hs_row, len);
    hs_row *spare = hs_new(hs_row, len);
    bool ok = order && spare;
    if (ok) {
        for (hs_row i = 0; i < len; i++)
            order[i] = i;
        for (hs_row runs = len; runs > 1;) {
            runs = merge_runs(keys, order, spare, len);
            hs_row *merged = spare;
            spare = order;
            order = merged;
        }
        for (const hs_column *column = layout; column->item_size; column++)
            reorder(cells(rows, column), column->item_size, order, (char *)spare, len);
    }
    free(order);
    free(spare);
    return ok;
}
