/* collective_waits.c: folds each rank's durations into running minima and sums, from which
 * the waits follow. */
#include "analyze/resources/collective_waits.h"

/* One collective, over the ranks added so far. */
typedef struct {
    int64_t min_ns, sum_ns;
    uint32_t last_to_arrive; /* The rank on which it took `min_ns`. */
} collective;

struct hs_wait_series {
    HS_VEC(collective) list;
    uint32_t ranks;      /* How many ranks have this series. */
    size_t latest_total; /* The index in `totals` of the last of those ranks. */
};

/* One rank's part in one series. */
struct hs_wait_total {
    uint32_t rank;
    size_t earlier; /* The index of the previous rank's total in this series, or SIZE_MAX. */
    size_t count;
    int64_t sum_ns;
};

/* The series with this name and process group, which is added if it is new. NULL if out of memory. `key` is
 * scratch space. */
static struct hs_wait_series *find_series(hs_waits *w, hs_text *key, const char *name, const char *group) {
    hs_text_clear(key);
    hs_text_printf(key, "%s\n%s", name, group);
    hs_str id = key->failed ? HS_NONE : hs_intern(&w->names, hs_text_slice(key));
    if (id == HS_NONE)
        return NULL;
    if (id > w->series.len && !hs_vec_push(&w->series, (struct hs_wait_series){0}))
        return NULL;
    assert(id >= 1 && id <= w->series.len);
    return &w->series.at[id - 1];
}

/* Adds a collective of the rank that is being added, whose index is `w->ranks`. */
static bool add_collective(hs_waits *w, hs_text *key, const char *name, const char *group, int64_t dur_ns) {
    struct hs_wait_series *series = find_series(w, key, name, group);
    if (!series)
        return false;
    bool is_first_of_rank = !series->ranks || w->totals.at[series->latest_total].rank != w->ranks;
    if (is_first_of_rank) {
        struct hs_wait_total empty = {.rank = w->ranks,
                                      .earlier = series->ranks ? series->latest_total : SIZE_MAX};
        if (!hs_vec_push(&w->totals, empty))
            return false;
        series->ranks++;
        series->latest_total = w->totals.len - 1;
    }
    struct hs_wait_total *total = &w->totals.at[series->latest_total];
    if (total->count == series->list.len && !hs_vec_push(&series->list, (collective){.min_ns = INT64_MAX}))
        return false;
    collective *c = &series->list.at[total->count];
    if (dur_ns < c->min_ns) {
        c->min_ns = dur_ns;
        c->last_to_arrive = w->ranks;
    }
    c->sum_ns += dur_ns;
    total->count++;
    total->sum_ns += dur_ns;
    return true;
}

static bool is_in_first_step_of_window(const hs_analysis *a, hs_row kernel) {
    if (!a->profile->recorded || a->launch[kernel] == HS_NONE)
        return false;
    size_t begun = hs_steps_until(&a->steps, a->profile->events.start_ns[a->launch[kernel]]);
    return begun < 2 || a->steps.list.at[begun - 2].window != a->steps.list.at[begun - 1].window;
}

bool hs_waits_add(hs_waits *w, const hs_analysis *a) {
    const hs_profile *p = a->profile;
    hs_text key = {0};
    bool ok = true;
    for (hs_row row = 0; ok && row < p->gpu_events.rows.len; row++)
        if (p->gpu_events.kind[row] == HS_GPU_EVENT_KERNEL &&
            a->op_classes[p->gpu_events.name[row]] & HS_IS_COLLECTIVE && !is_in_first_step_of_window(a, row))
            ok = add_collective(w, &key, hs_name(p, p->gpu_events.name[row]),
                                hs_name(p, p->gpu_events.group[row]), p->gpu_events.dur_ns[row]);
    for (hs_row row = 0; ok && row < p->events.rows.len; row++)
        if (hs_event_is(a, row, HS_IS_HOST_COLLECTIVE))
            ok = add_collective(w, &key, hs_name(p, p->events.name[row]), "", p->events.dur_ns[row]);
    hs_text_free(&key);
    w->ranks++;
    return ok;
}

/* Whether every rank that has the series has the same number of collectives in it. */
static bool lengths_agree(const hs_waits *w, uint32_t id) {
    for (size_t i = w->series.at[id].latest_total; i != SIZE_MAX; i = w->totals.at[i].earlier)
        if (w->totals.at[i].count != w->series.at[id].list.len)
            return false;
    return true;
}

static void add_series_waits(const hs_waits *w, uint32_t id, hs_wait *out) {
    const struct hs_wait_series *series = &w->series.at[id];
    int64_t transfer_ns = 0; /* What the series would take if no rank had to wait. */
    for (size_t i = 0; i < series->list.len; i++) {
        const collective *c = &series->list.at[i];
        assert(c->last_to_arrive < w->ranks);
        int64_t sum_without_waits_ns = c->min_ns * series->ranks;
        transfer_ns += c->min_ns;
        if (c->sum_ns > sum_without_waits_ns)
            out[c->last_to_arrive].late++;
        out[c->last_to_arrive].caused_ns += c->sum_ns - sum_without_waits_ns;
    }
    for (size_t i = series->latest_total; i != SIZE_MAX; i = w->totals.at[i].earlier) {
        const struct hs_wait_total *total = &w->totals.at[i];
        out[total->rank].collectives += (int64_t)total->count;
        out[total->rank].wait_ns += total->sum_ns - transfer_ns;
    }
}

bool hs_waits_finish(const hs_waits *w, hs_wait *out) {
    bool all_matched = true;
    for (uint32_t id = 0; id < w->series.len; id++) {
        uint32_t ranks = w->series.at[id].ranks;
        if (ranks > 1 && lengths_agree(w, id))
            add_series_waits(w, id, out);
        else if (ranks != 1) /* A series that only one rank has is no mismatch. */
            all_matched = false;
    }
    return all_matched;
}

void hs_waits_free(hs_waits *w) {
    for (size_t i = 0; i < w->series.len; i++)
        hs_vec_free(&w->series.at[i].list);
    hs_vec_free(&w->series);
    hs_vec_free(&w->totals);
    hs_strings_free(&w->names);
    w->ranks = 0;
}
