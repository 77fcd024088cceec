/* timestamps.c: finds impossible starts and ends by comparing them with the rest of the trace. */
#include "import/kineto/timestamps.h"

#define HOUR_NS (3600 * HS_SECOND)
/* An event that ends this long after the last start in the trace never had its end set. */
#define MAX_OVERHANG_NS (6 * HOUR_NS)
#define MAX_TIME_NS (INT64_C(1) << 62)

/* The time columns of one table, and the first row of this trace in it. */
typedef struct {
    hs_rows *rows;
    const hs_column *layout;
    hs_row first;
    int64_t *start_ns, *dur_ns; /* `dur_ns` is NULL for a table of instants. */
} time_table;

typedef struct {
    int64_t first_positive_ns, last_start_ns, last_end_ns;
    bool has_zero; /* Some start is zero or negative. */
} time_bounds;

static void extend_bounds(const time_table *table, time_bounds *bounds) {
    for (hs_row row = table->first; row < table->rows->len; row++) {
        int64_t start_ns = table->start_ns[row];
        int64_t dur_ns = table->dur_ns ? table->dur_ns[row] : 0;
        bounds->has_zero |= start_ns <= 0;
        bounds->first_positive_ns = hs_min(bounds->first_positive_ns, start_ns > 0 ? start_ns : INT64_MAX);
        bounds->last_start_ns = hs_max(bounds->last_start_ns, start_ns);
        bounds->last_end_ns = hs_max(bounds->last_end_ns, start_ns + dur_ns);
    }
}

/* Removes the rows whose start is not positive, and returns how many there were. */
static int64_t drop_zeros(const time_table *table) {
    hs_row kept = table->first, len = table->rows->len;
    for (hs_row row = table->first; row < len; row++) {
        if (table->start_ns[row] > 0) {
            hs_rows_copy(table->rows, table->layout, kept, row);
            kept++;
        }
    }
    table->rows->len = kept;
    return len - kept;
}

/* Returns the latest end that is not after `limit_ns`, or `end_ns` if that is later. */
static int64_t last_end_within(const time_table *table, int64_t limit_ns, int64_t end_ns) {
    for (hs_row row = table->first; table->dur_ns && row < table->rows->len; row++)
        if (table->start_ns[row] + table->dur_ns[row] <= limit_ns)
            end_ns = hs_max(end_ns, table->start_ns[row] + table->dur_ns[row]);
    return end_ns;
}

/* Shortens the rows that end after `end_ns`, and returns how many there were. */
static int64_t clip(const time_table *table, int64_t end_ns) {
    int64_t clipped = 0;
    for (hs_row row = table->first; table->dur_ns && row < table->rows->len; row++) {
        if (table->start_ns[row] + table->dur_ns[row] > end_ns) {
            table->dur_ns[row] = end_ns - table->start_ns[row];
            clipped++;
        }
    }
    return clipped;
}

hs_row_counts hs_row_counts_of(const hs_profile *p) {
    return (hs_row_counts){p->events.rows.len, p->gpu_events.rows.len, p->allocations.rows.len, p->ooms.len};
}

void hs_timestamps_finish(hs_profile *p, hs_row_counts first, int64_t base_ns) {
    const time_table tables[] = {
        {&p->events.rows, hs_event_layout, first.events, p->events.start_ns, p->events.dur_ns},
        {&p->gpu_events.rows, hs_gpu_event_layout, first.gpu_events, p->gpu_events.start_ns,
         p->gpu_events.dur_ns},
        {&p->allocations.rows, hs_allocation_layout, first.allocations, p->allocations.time_ns, NULL},
    };
    time_bounds bounds = {.first_positive_ns = INT64_MAX};
    for (size_t i = 0; i < HS_COUNT(tables); i++)
        extend_bounds(&tables[i], &bounds);

    /* A start of zero is a lost timestamp, unless the other events are near zero too. */
    if (bounds.has_zero && bounds.first_positive_ns > HOUR_NS && bounds.first_positive_ns < INT64_MAX)
        for (size_t i = 0; i < HS_COUNT(tables); i++)
            p->import_stats[HS_STAT_NO_TIME] += drop_zeros(&tables[i]);

    /* An end that was never set comes out days or years late. Clip it to the last plausible end. */
    int64_t limit_ns = bounds.last_start_ns + MAX_OVERHANG_NS;
    if (bounds.last_end_ns > limit_ns) {
        int64_t end_ns = bounds.last_start_ns;
        for (size_t i = 0; i < HS_COUNT(tables); i++)
            end_ns = last_end_within(&tables[i], limit_ns, end_ns);
        for (size_t i = 0; i < HS_COUNT(tables); i++)
            p->import_stats[HS_STAT_ENDLESS] += clip(&tables[i], end_ns);
    }

    if (!base_ns || limit_ns > MAX_TIME_NS - hs_max(base_ns, 0))
        return;
    for (size_t i = 0; i < HS_COUNT(tables); i++)
        for (hs_row row = tables[i].first; row < tables[i].rows->len; row++)
            tables[i].start_ns[row] += base_ns;
    for (size_t i = first.ooms; i < p->ooms.len; i++)
        p->ooms.at[i].time_ns += base_ns;
}
