#include "import/kineto/timestamps.h"

#define HOUR (3600 * HS_SECOND)

/* One table's rows, as far as time goes. */
typedef struct {
    hs_rows *rows;
    const hs_column *layout;
    hs_row first;
    int64_t *start_ns, *dur_ns; /* Instants have no `dur_ns`. */
} timed;

typedef struct {
    int64_t first_positive_ns, last_start_ns, last_end_ns;
    bool has_zero;
} bounds;

static void measure(const timed *table, bounds *b) {
    for (hs_row row = table->first; row < table->rows->len; row++) {
        int64_t start_ns = table->start_ns[row];
        b->has_zero |= start_ns <= 0;
        b->first_positive_ns = hs_min(b->first_positive_ns, start_ns > 0 ? start_ns : INT64_MAX);
        b->last_start_ns = hs_max(b->last_start_ns, start_ns);
        b->last_end_ns = hs_max(b->last_end_ns, start_ns + (table->dur_ns ? table->dur_ns[row] : 0));
    }
}

static int64_t drop_zeros(const timed *table) {
    hs_row kept = table->first, len = table->rows->len;
    for (hs_row row = table->first; row < len; row++)
        if (table->start_ns[row] > 0)
            hs_rows_copy(table->rows, table->layout, kept++, row);
    table->rows->len = kept;
    return len - kept;
}

static int64_t last_end_within(const timed *table, int64_t limit_ns, int64_t end_ns) {
    for (hs_row row = table->first; table->dur_ns && row < table->rows->len; row++)
        if (table->start_ns[row] + table->dur_ns[row] <= limit_ns)
            end_ns = hs_max(end_ns, table->start_ns[row] + table->dur_ns[row]);
    return end_ns;
}

static int64_t clip(const timed *table, int64_t end_ns) {
    int64_t clipped = 0;
    for (hs_row row = table->first; table->dur_ns && row < table->rows->len; row++) {
        if (table->start_ns[row] + table->dur_ns[row] > end_ns) {
            table->dur_ns[row] = end_ns - table->start_ns[row];
            clipped++;
        }
    }
    return clipped;
}

hs_extent hs_extent_of(const hs_profile *p) {
    return (hs_extent){p->events.rows.len, p->work.rows.len, p->allocations.rows.len, p->refusals.len};
}

void hs_times_settle(hs_profile *p, hs_extent from, int64_t base_ns) {
    const timed tables[] = {
        {&p->events.rows, hs_event_layout, from.events, p->events.start_ns, p->events.dur_ns},
        {&p->work.rows, hs_work_layout, from.work, p->work.start_ns, p->work.dur_ns},
        {&p->allocations.rows, hs_allocation_layout, from.allocations, p->allocations.time_ns, NULL},
    };
    bounds b = {.first_positive_ns = INT64_MAX};
    for (size_t i = 0; i < HS_COUNT(tables); i++)
        measure(&tables[i], &b);

    /* Some traces do start at zero, but then the other events are near it. */
    if (b.has_zero && b.first_positive_ns > HOUR && b.first_positive_ns < INT64_MAX)
        for (size_t i = 0; i < HS_COUNT(tables); i++)
            p->notices[HS_NOTICE_NO_TIME] += drop_zeros(&tables[i]);

    /* An end that was never set comes out as days or years after anything else began. */
    int64_t limit_ns = b.last_start_ns + 6 * HOUR, end_ns = b.last_start_ns;
    if (b.last_end_ns > limit_ns) {
        for (size_t i = 0; i < HS_COUNT(tables); i++)
            end_ns = last_end_within(&tables[i], limit_ns, end_ns);
        for (size_t i = 0; i < HS_COUNT(tables); i++)
            p->notices[HS_NOTICE_ENDLESS] += clip(&tables[i], end_ns);
    }

    if (!base_ns || limit_ns > (INT64_C(1) << 62) - hs_max(base_ns, 0))
        return;
    for (size_t i = 0; i < HS_COUNT(tables); i++)
        for (hs_row row = tables[i].first; row < tables[i].rows->len; row++)
            tables[i].start_ns[row] += base_ns;
    for (size_t i = from.refusals; i < p->refusals.len; i++)
        p->refusals.at[i].time_ns += base_ns;
}
