#include "compare/runs/cost_diff.h"

#include <math.h>

typedef int order(const hs_entry *a, const hs_entry *b);

static int by_text(const hs_entry *a, const hs_entry *b) {
    int names = strcmp(a->name, b->name);
    return names ? names : strcmp(a->source, b->source);
}

static int by_place(const hs_entry *a, const hs_entry *b) {
    int names = strcmp(a->name, b->name);
    int64_t gap = (int64_t)a->line - a->first_line - b->line + b->first_line;
    return names ? names : (gap > 0) - (gap < 0);
}

/* Lines that read alike pair off in their order. */
static int compare_entries(const void *left, const void *right, void *context) {
    const hs_entry *a = *(const hs_entry *const *)left, *b = *(const hs_entry *const *)right;
    int first = (*(order **)context)(a, b), files = strcmp(a->file, b->file);
    return first ? first : files ? files : (a->line > b->line) - (a->line < b->line);
}

typedef HS_VEC(const hs_entry *) queue;

/* Leaves in each queue those that found no partner. `shifts` has room. */
static void pair_off(hs_shifts *shifts, queue *before, queue *after, order *compare) {
    qsort_r((void *)before->at, before->len, sizeof *before->at, compare_entries, (void *)&compare);
    qsort_r((void *)after->at, after->len, sizeof *after->at, compare_entries, (void *)&compare);
    size_t before_len = before->len, after_len = after->len;
    before->len = after->len = 0;
    for (size_t i = 0, j = 0; i < before_len || j < after_len;) {
        int sign = i == before_len ? 1 : j == after_len ? -1 : compare(before->at[i], after->at[j]);
        if (sign < 0)
            before->at[before->len++] = before->at[i];
        else if (sign > 0)
            after->at[after->len++] = after->at[j];
        else
            shifts->at[shifts->len++] =
                (hs_shift){after->at[j], before->at[i]->expense, after->at[j]->expense};
        i += sign <= 0;
        j += sign >= 0;
    }
}

static bool line_up(queue *q, const hs_entries *entries) {
    bool ok = hs_vec_reserve(q, entries->len + 1);
    for (; ok && q->len < entries->len; q->len++)
        q->at[q->len] = &entries->at[q->len];
    return ok;
}

bool hs_shifts_find(hs_shifts *shifts, const hs_entries *before, const hs_entries *after, double growth,
                    double drift) {
    queue gone = {0}, come = {0};
    bool ok =
        line_up(&gone, before) && line_up(&come, after) && hs_vec_reserve(shifts, gone.len + come.len + 1);
    if (ok) {
        pair_off(shifts, &gone, &come, by_text);
        pair_off(shifts, &gone, &come, by_place);
    }
    for (size_t i = 0; ok && i < gone.len; i++)
        shifts->at[shifts->len++] = (hs_shift){gone.at[i], .before = gone.at[i]->expense, .is_gone = true};
    for (size_t i = 0; ok && i < come.len; i++)
        shifts->at[shifts->len++] = (hs_shift){come.at[i], .after = come.at[i]->expense, .is_new = true};
    for (size_t i = 0; i < shifts->len; i++) {
        hs_expense *e = &shifts->at[i].after;
        *e = (hs_expense){e->cpu_ns / growth / drift, e->device_ns / growth, e->calls / growth,
                          e->bytes / growth};
    }
    hs_vec_free(&gone);
    hs_vec_free(&come);
    return ok;
}

bool hs_shift_is_on_device(const hs_shift *s) {
    return fabs(s->after.device_ns - s->before.device_ns) > fabs(s->after.cpu_ns - s->before.cpu_ns);
}

double hs_shift_ns(const hs_shift *s) {
    return hs_shift_is_on_device(s) ? s->after.device_ns - s->before.device_ns
                                    : s->after.cpu_ns - s->before.cpu_ns;
}

static int larger_first(const void *left, const void *right, void *context) {
    int direction = *(int *)context;
    const hs_shift *a = left, *b = right;
    double x = direction ? direction * hs_shift_ns(a) : fabs(hs_shift_ns(a)),
           y = direction ? direction * hs_shift_ns(b) : fabs(hs_shift_ns(b));
    return x != y ? (x < y) - (x > y) : by_text(a->entry, b->entry);
}

void hs_shifts_sort(hs_shifts *shifts, int direction) {
    qsort_r(shifts->at, shifts->len, sizeof *shifts->at, larger_first, &direction);
}
