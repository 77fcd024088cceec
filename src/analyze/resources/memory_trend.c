#include "analyze/resources/memory_trend.h"

/* The first steps make the optimizer's state and the libraries' caches. */
enum { SETTLING_STEPS = 4 };
/* The whole growth is cut into this many stages; a leak goes through several of them, one at a time. */
enum { STAGES = 24, LEAST_RISES = 3 };

typedef struct {
    const hs_profile *profile;
    const hs_steps *steps;
    const hs_levels *levels;
    size_t next;
    int64_t low_bytes, high_bytes;
} climb;

static int64_t position(const climb *c, size_t level) {
    return (int64_t)hs_steps_until(c->steps, c->levels->at[level].time_ns - 1);
}

/* How far the next level passes all before it. What a window leaves behind is not the job's. */
static int64_t rise(climb *c) {
    const hs_level *level = &c->levels->at[c->next];
    bool has_settled = c->next && position(c, c->next) > SETTLING_STEPS,
         is_fair = has_settled && hs_windows_until(c->profile, level->time_ns) ==
                                      hs_windows_until(c->profile, level[-1].time_ns);
    int64_t before = c->high_bytes;
    /* A fall far below where the climb began freed something else, such as the garbage of imports. */
    bool starts = !has_settled || c->low_bytes - level->bytes > before - c->low_bytes;
    c->low_bytes = starts ? level->bytes : c->low_bytes;
    c->high_bytes = starts ? level->bytes : hs_max(before, level->bytes);
    c->next++;
    return is_fair && !starts ? c->high_bytes - before : 0;
}

static hs_growth_trend follow(const hs_profile *p, const hs_steps *steps, const hs_levels *levels) {
    climb start = {p, steps, levels}, c = start;
    int64_t total = 0, largest = 0;
    while (c.next < levels->len) {
        int64_t bytes = rise(&c);
        total += bytes;
        largest = hs_max(largest, bytes);
    }
    /* One jump, such as the first validation's, is no trend. */
    int64_t stage = (total - largest) / STAGES, gathered = 0, rises = 0, at[2 * STAGES], longest_gap = 0;
    int64_t risen = 0, middle = 0; /* The second is where half of it was reached. */
    size_t first = 0;
    for (c = start; stage > 0 && c.next < levels->len && rises < (int64_t)HS_COUNT(at);) {
        if ((gathered += rise(&c)) < stage)
            continue;
        first = rises ? first : c.next - 1;
        at[rises++] = position(&c, c.next - 1);
        middle = risen * 2 < total ? at[rises - 1] : middle;
        risen += gathered;
        gathered = 0;
    }
    if (rises < LEAST_RISES)
        return (hs_growth_trend){0};
    for (int64_t i = hs_max(2, rises / 2); i < rises; i++)
        longest_gap = hs_max(longest_gap, at[i] - at[i - 1]);
    int64_t end = position(&c, levels->len - 1), len = hs_max(1, (int64_t)steps->list.len);
    int64_t count = steps->series[HS_SERIES_MAIN].count, span = hs_max(1, (end - at[0]) * count / len);
    return (hs_growth_trend){
        .bytes = total - largest + (total - largest) / (rises - 1),
        .levels_off = end - at[rises - 1] > hs_max(longest_gap * 3 / 2, end / 12) ||
                      (rises > 2 * LEAST_RISES && middle > at[0] && end - middle > 4 * (middle - at[0])),
        .first_step = hs_max(1, position(&c, first) * count / len),
        .steps = span,
        .ns = hs_scale(span * steps->series[HS_SERIES_MAIN].mean_ns,
                       steps->series->run_share > 0 ? 1 / steps->series->run_share : 1),
    };
}

hs_growth_trend hs_growth_of(const hs_profile *p, const hs_steps *steps) {
    hs_growth_trend host = follow(p, steps, &p->heap), device = follow(p, steps, &p->device_heap);
    device.on_device = true;
    hs_growth_trend worse =
        (device.levels_off ? 0 : device.bytes) > (host.levels_off ? 0 : host.bytes) ? device : host;
    for (size_t i = 0; i < p->heap.len; i++)
        worse.graph_age = hs_max(worse.graph_age, p->heap.at[i].graph_age);
    return worse;
}
