#include "analyze/resources/collective_waits.h"

typedef struct {
    int64_t shortest_ns, sum_ns;
    uint32_t latest_rank;
} collective;

struct hs_wait_series {
    HS_VEC(collective) list;
    uint32_t ranks; /* How many have it. */
    size_t total;   /* The newest rank's entry in `totals`. */
};

/* One rank's part in one series. */
struct hs_wait_total {
    uint32_t rank, series;
    size_t count;
    int64_t sum_ns;
};

static bool add_collective(hs_waits *w, hs_text *key, const char *name, const char *group, int64_t dur_ns) {
    hs_text_clear(key);
    hs_text_printf(key, "%s\n%s", name, group);
    hs_str id = key->failed ? HS_NONE : hs_intern(&w->names, hs_text_slice(key));
    if (id == HS_NONE || (id > w->series.len && !hs_vec_push(&w->series, (struct hs_wait_series){0})))
        return false;
    struct hs_wait_series *series = &w->series.at[id - 1];
    if (!series->ranks || w->totals.at[series->total].rank != w->ranks) {
        if (!hs_vec_push(&w->totals, (struct hs_wait_total){.rank = w->ranks, .series = id - 1}))
            return false;
        series->ranks++;
        series->total = w->totals.len - 1;
    }
    struct hs_wait_total *total = &w->totals.at[series->total];
    if (total->count == series->list.len &&
        !hs_vec_push(&series->list, (collective){.shortest_ns = INT64_MAX}))
        return false;
    collective *c = &series->list.at[total->count++];
    if (dur_ns < c->shortest_ns)
        *c = (collective){dur_ns, c->sum_ns, w->ranks};
    c->sum_ns += dur_ns;
    total->sum_ns += dur_ns;
    return true;
}

bool hs_waits_add(hs_waits *w, const hs_analysis *a) {
    const hs_profile *p = a->profile;
    hs_text key = {0};
    bool ok = true;
    for (hs_row row = 0; ok && row < p->work.rows.len; row++)
        if (p->work.kind[row] == HS_WORK_KERNEL && a->traits[p->work.name[row]] & HS_IS_COLLECTIVE)
            ok = add_collective(w, &key, hs_name(p, p->work.name[row]), hs_name(p, p->work.group[row]),
                                p->work.dur_ns[row]);
    for (hs_row row = 0; ok && row < p->events.rows.len; row++)
        if (hs_event_is(a, row, HS_IS_HOST_COLLECTIVE))
            ok = add_collective(w, &key, hs_name(p, p->events.name[row]), "", p->events.dur_ns[row]);
    hs_text_free(&key);
    w->ranks++;
    return ok;
}

static bool is_matched(const hs_waits *w, uint32_t id) {
    for (size_t i = 0; i < w->totals.len; i++)
        if (w->totals.at[i].series == id && w->totals.at[i].count != w->series.at[id].list.len)
            return false;
    return true;
}

bool hs_waits_settle(const hs_waits *w, hs_wait *out) {
    bool all_matched = true;
    for (uint32_t id = 0; id < w->series.len; id++) {
        const struct hs_wait_series *series = &w->series.at[id];
        bool matched = series->ranks > 1 && is_matched(w, id);
        all_matched &= matched || series->ranks == 1;
        if (!matched)
            continue;
        int64_t needed_ns = 0;
        for (size_t i = 0; i < series->list.len; i++) {
            const collective *c = &series->list.at[i];
            needed_ns += c->shortest_ns;
            out[c->latest_rank].late += c->sum_ns > c->shortest_ns * series->ranks;
            out[c->latest_rank].caused_ns += c->sum_ns - c->shortest_ns * series->ranks;
        }
        for (size_t i = 0; i < w->totals.len; i++) {
            const struct hs_wait_total *total = &w->totals.at[i];
            if (total->series == id) {
                out[total->rank].collectives += (int64_t)total->count;
                out[total->rank].wait_ns += total->sum_ns - needed_ns;
            }
        }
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
