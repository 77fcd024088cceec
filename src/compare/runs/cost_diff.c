/* cost_diff.c: matches rows by two sort-merge joins: first on their text, then what is left on position. */
#include "compare/runs/cost_diff.h"

#include <math.h>

typedef int row_order(const hs_cost_row *a, const hs_cost_row *b);
typedef HS_VEC(const hs_cost_row *) row_list;

static int by_text(const hs_cost_row *a, const hs_cost_row *b) {
    int names = strcmp(a->name, b->name);
    return names ? names : strcmp(a->source, b->source);
}

static int by_offset_in_function(const hs_cost_row *a, const hs_cost_row *b) {
    int names = strcmp(a->name, b->name);
    int64_t a_offset = (int64_t)a->line - a->first_line, b_offset = (int64_t)b->line - b->first_line;
    return names ? names : (a_offset > b_offset) - (a_offset < b_offset);
}

/* Breaks the ties of the order in `context` by file and line, so that equal rows pair up in source order. */
static int compare_rows(const void *left, const void *right, void *context) {
    const hs_cost_row *a = *(const hs_cost_row *const *)left, *b = *(const hs_cost_row *const *)right;
    row_order *order = *(row_order **)context;
    int sign = order(a, b);
    if (!sign)
        sign = strcmp(a->file, b->file);
    return sign ? sign : (a->line > b->line) - (a->line < b->line);
}

static void push_reserved(hs_cost_deltas *deltas, hs_cost_delta delta) {
    assert(deltas->len < deltas->cap);
    deltas->at[deltas->len++] = delta;
}

/* Adds a delta for each pair of rows that are equal under `order`, and leaves only the other rows in the
 * lists. */
static void match_rows(hs_cost_deltas *deltas, row_list *before, row_list *after, row_order *order) {
    qsort_r((void *)before->at, before->len, sizeof *before->at, compare_rows, (void *)&order);
    qsort_r((void *)after->at, after->len, sizeof *after->at, compare_rows, (void *)&order);
    size_t before_len = before->len, after_len = after->len, i = 0, j = 0;
    before->len = 0;
    after->len = 0;
    while (i < before_len && j < after_len) {
        const hs_cost_row *earlier = before->at[i], *later = after->at[j];
        int sign = order(earlier, later);
        if (sign < 0)
            before->at[before->len++] = earlier;
        else if (sign > 0)
            after->at[after->len++] = later;
        else
            push_reserved(deltas, (hs_cost_delta){later, earlier->cost, later->cost});
        i += sign <= 0;
        j += sign >= 0;
    }
    for (; i < before_len; i++)
        before->at[before->len++] = before->at[i];
    for (; j < after_len; j++)
        after->at[after->len++] = after->at[j];
}

static bool list_rows(row_list *list, const hs_cost_rows *rows) {
    if (!hs_vec_reserve(list, rows->len + 1))
        return false;
    for (size_t i = 0; i < rows->len; i++)
        list->at[i] = &rows->at[i];
    list->len = rows->len;
    return true;
}

static hs_self_cost normalized(hs_self_cost cost, double batch_ratio, double machine_ratio) {
    return (hs_self_cost){
        .cpu_ns = cost.cpu_ns / batch_ratio / machine_ratio,
        .device_ns = cost.device_ns / batch_ratio,
        .calls = cost.calls / batch_ratio,
        .bytes = cost.bytes / batch_ratio,
        .share = cost.share,
    };
}

bool hs_cost_deltas_find(hs_cost_deltas *deltas, const hs_cost_rows *before, const hs_cost_rows *after,
                         double batch_ratio, double machine_ratio) {
    assert(!deltas->len);
    row_list gone = {0}, added = {0};
    bool ok = list_rows(&gone, before) && list_rows(&added, after) &&
              hs_vec_reserve(deltas, gone.len + added.len + 1);
    if (ok) {
        match_rows(deltas, &gone, &added, by_text);
        match_rows(deltas, &gone, &added, by_offset_in_function);
        for (size_t i = 0; i < gone.len; i++)
            push_reserved(deltas, (hs_cost_delta){gone.at[i], .before = gone.at[i]->cost, .is_gone = true});
        for (size_t i = 0; i < added.len; i++)
            push_reserved(deltas, (hs_cost_delta){added.at[i], .after = added.at[i]->cost, .is_new = true});
        for (size_t i = 0; i < deltas->len; i++)
            deltas->at[i].after = normalized(deltas->at[i].after, batch_ratio, machine_ratio);
    }
    hs_vec_free(&gone);
    hs_vec_free(&added);
    return ok;
}

bool hs_cost_delta_is_on_device(const hs_cost_delta *delta) {
    return fabs(delta->after.device_ns - delta->before.device_ns) >
           fabs(delta->after.cpu_ns - delta->before.cpu_ns);
}

double hs_cost_delta_ns(const hs_cost_delta *delta) {
    if (hs_cost_delta_is_on_device(delta))
        return delta->after.device_ns - delta->before.device_ns;
    return delta->after.cpu_ns - delta->before.cpu_ns;
}

static double sort_key(const hs_cost_delta *delta, int direction) {
    return direction ? direction * hs_cost_delta_ns(delta) : fabs(hs_cost_delta_ns(delta));
}

static int larger_first(const void *left, const void *right, void *context) {
    int direction = *(int *)context;
    const hs_cost_delta *a = left, *b = right;
    double a_key = sort_key(a, direction), b_key = sort_key(b, direction);
    return a_key != b_key ? (a_key < b_key) - (a_key > b_key) : by_text(a->row, b->row);
}

void hs_cost_deltas_sort(hs_cost_deltas *deltas, int direction) {
    assert(direction >= -1 && direction <= 1);
    qsort_r(deltas->at, deltas->len, sizeof *deltas->at, larger_first, &direction);
}
