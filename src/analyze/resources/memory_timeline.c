/* memory_timeline.c: for each device, one pass finds the levels and the peak, and another groups the blocks
 * that were alive at the peak. Throughout, `rows` lists one device's rows of the allocations table,
 * ascending. */
#include "analyze/resources/memory_timeline.h"

#include "analyze/attribution.h"
#include "analyze/resources/allocations.h"

/* The level before the first row. Old traces do not give the allocator's totals; for them it is the least
 * level from which the running sum never falls below zero. */
static int64_t starting_level(const hs_allocations *all, const hs_row *rows, size_t len) {
    if (all->total_bytes[rows[0]] != HS_UNKNOWN)
        return hs_max(0, all->total_bytes[rows[0]] - all->bytes[rows[0]]);
    int64_t level = 0, lowest = 0;
    for (size_t i = 0; i < len; i++) {
        level += all->bytes[rows[i]];
        lowest = hs_min(lowest, level);
    }
    return -lowest;
}

static int64_t level_after(const hs_allocations *all, hs_row row, int64_t level) {
    return all->total_bytes[row] != HS_UNKNOWN ? all->total_bytes[row] : level + all->bytes[row];
}

/* Fills in the span, the timeline and the peak. Returns how many of `rows` it takes to reach the peak, which
 * is 0 if the starting level is never exceeded. */
static size_t replay_levels(const hs_allocations *all, const hs_row *rows, size_t len, hs_memory *memory) {
    assert(len > 0);
    int64_t first_ns = all->time_ns[rows[0]];
    int64_t level = starting_level(all, rows, len);
    size_t rows_until_peak = 0, point = 0;
    memory->span_ns = all->time_ns[rows[len - 1]] - first_ns;
    memory->first_bytes = level;
    memory->peak_bytes = level;
    memory->timeline[0] = level;
    for (size_t i = 0; i < len; i++) {
        int64_t at_ns = all->time_ns[rows[i]] - first_ns;
        int64_t position = hs_scale(HS_TIMELINE_POINTS, hs_share(at_ns, memory->span_ns));
        size_t row_point = (size_t)hs_min(position, HS_TIMELINE_POINTS - 1);
        for (; point < row_point; point++)
            memory->timeline[point + 1] = level;
        level = level_after(all, rows[i], level);
        memory->timeline[point] = hs_max(memory->timeline[point], level);
        if (level > memory->peak_bytes) {
            memory->peak_bytes = level;
            memory->peak_at_ns = at_ns;
            rows_until_peak = i + 1;
        }
    }
    for (point++; point < HS_TIMELINE_POINTS; point++)
        memory->timeline[point] = level;
    return rows_until_peak;
}

/* The window that has the peak, or the device's whole span if there is none. `first_ns` is the time of the
 * device's first row. */
static hs_interval range_around_peak(const hs_profile *p, const hs_memory *memory, int64_t first_ns) {
    int64_t peak_ns = first_ns + memory->peak_at_ns;
    size_t windows_begun = hs_windows_until(p, peak_ns);
    if (!windows_begun)
        return (hs_interval){first_ns, first_ns + memory->span_ns};
    const hs_window *window = &p->windows.at[windows_begun - 1];
    return (hs_interval){window->start_ns, hs_max(window->end_ns, peak_ns)};
}

int64_t hs_memory_curve(const hs_analysis *a, const hs_memory *memory, int64_t *levels, size_t points) {
    assert(points > 0);
    const hs_allocations *all = &a->profile->allocations;
    hs_row row = 0;
    while (all->device[row] != memory->device)
        row++;
    hs_interval range = range_around_peak(a->profile, memory, all->time_ns[row]);
    int64_t span_ns = range.end_ns - range.start_ns;
    int64_t level = memory->first_bytes;
    size_t point = 0;
    levels[0] = level;
    for (; row < all->rows.len && all->time_ns[row] <= range.end_ns; row++) {
        if (all->device[row] != memory->device)
            continue;
        int64_t at_ns = all->time_ns[row] - range.start_ns;
        double position = (double)points * hs_share(at_ns, span_ns);
        for (; point + 1 < points && (double)(point + 1) <= position; point++)
            levels[point + 1] = level;
        level = level_after(all, row, level);
        /* Rows before the range only set the level at which it starts. */
        levels[point] = at_ns < 0 ? level : hs_max(levels[point], level);
    }
    for (point++; point < points; point++)
        levels[point] = level;
    return span_ns;
}

/* Moves the blocks that are still alive after the last of `rows` to the front. Returns how many there are. */
static size_t keep_live_blocks(const hs_allocations *all, const hs_row *ends, hs_row *rows, size_t len) {
    size_t live = 0;
    /* A block that never ends has HS_NONE, which is greater than any row. */
    for (size_t i = 0; i < len; i++)
        if (all->bytes[rows[i]] > 0 && ends[rows[i]] > rows[len - 1])
            rows[live++] = rows[i];
    return live;
}

typedef struct {
    hs_str name; /* 0 if the block has no owner in this grouping. */
    uint32_t line;
} owner_key;

static owner_key owner_of(const hs_analysis *a, hs_row allocation, hs_peak_grouping by) {
    const hs_profile *p = a->profile;
    if (by == HS_PEAK_BY_OP)
        return (owner_key){.name = hs_allocating_op(a, allocation)};
    hs_scope_kind kind = by == HS_PEAK_BY_LINE ? HS_SCOPE_LINE : HS_SCOPE_MODULE;
    hs_scope_id id = hs_scope_nearest(p, hs_allocation_scope(a, allocation), kind);
    if (id == HS_NONE)
        return (owner_key){0};
    const hs_scope *scope = &p->scopes.at[id];
    if (by == HS_PEAK_BY_LINE)
        return (owner_key){scope->file, scope->line};
    return (owner_key){.name = scope->name};
}

static int larger_owner_first(const void *left, const void *right) {
    const hs_peak_owner *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    if (a->name != b->name) /* Names are interned, so equal texts have equal addresses. */
        return strcmp(a->name, b->name);
    return (a->line > b->line) - (a->line < b->line);
}

/* Groups the `live` blocks, and writes the HS_MAX_PEAK_OWNERS largest groups to `out`. */
static bool list_peak_owners(const hs_analysis *a, const hs_row *live, size_t len, hs_peak_grouping by,
                             hs_peak_owner *out) {
    HS_VEC(hs_peak_owner) owners = {0};
    hs_map index = {0};
    bool ok = true;
    for (size_t i = 0; i < len; i++) {
        owner_key key = owner_of(a, live[i], by);
        if (!key.name)
            continue;
        hs_peak_owner *owner = hs_map_item(&index, hs_key(key.name, key.line), &owners);
        if (!owner) {
            ok = false;
            break;
        }
        owner->name = hs_name(a->profile, key.name);
        owner->line = key.line;
        owner->bytes += a->profile->allocations.bytes[live[i]];
        owner->blocks++;
    }
    if (owners.len) {
        qsort(owners.at, owners.len, sizeof *owners.at, larger_owner_first);
        size_t kept = (size_t)hs_min((int64_t)owners.len, HS_MAX_PEAK_OWNERS);
        memcpy(out, owners.at, kept * sizeof *out);
    }
    hs_vec_free(&owners);
    hs_map_free(&index);
    return ok;
}

/* How many of the first `len` rows come before the window that holds the last of them. */
static size_t rows_before_last_window(const hs_profile *p, const hs_row *rows, size_t len) {
    if (!len)
        return 0;
    const int64_t *time_ns = p->allocations.time_ns;
    size_t before = 0;
    for (size_t i = 0; i < p->windows.len && p->windows.at[i].start_ns <= time_ns[rows[len - 1]]; i++)
        while (time_ns[rows[before]] < p->windows.at[i].start_ns)
            before++;
    assert(before < len);
    return before;
}

/* Overwrites `rows`. */
static bool measure_device(hs_analysis *a, int device, const hs_row *ends, hs_row *rows, size_t len) {
    const hs_profile *p = a->profile;
    hs_memory memory = {.device = device};
    size_t rows_until_peak = replay_levels(&p->allocations, rows, len, &memory);
    /* Frees between two windows are not recorded, so only blocks of the peak's own window are
     * known to live. */
    size_t skipped = rows_before_last_window(p, rows, rows_until_peak);
    hs_row *live = rows + skipped;
    size_t live_count = keep_live_blocks(&p->allocations, ends, live, rows_until_peak - skipped);
    memory.earlier_bytes = memory.peak_bytes;
    for (size_t i = 0; i < live_count; i++)
        memory.earlier_bytes = hs_max(0, memory.earlier_bytes - p->allocations.bytes[live[i]]);
    for (size_t i = 0; i < p->ooms.len; i++)
        if (p->ooms.at[i].device == device)
            memory.oom_bytes = p->ooms.at[i].bytes;
    for (hs_peak_grouping by = 0; by < HS_PEAK_BY_COUNT; by++)
        if (!list_peak_owners(a, live, live_count, by, memory.owners[by]))
            return false;
    return hs_vec_push(&a->memories, memory);
}

/* Bucket 0 is the host, and bucket d + 1 is GPU d. */
enum { BUCKETS = HS_MAX_DEVICES + 1 };

/* A stable counting sort of all rows by device. Afterwards bucket b is rows[starts[b]] up to
 * rows[starts[b + 1]]. `starts` must come zeroed. */
static void sort_by_device(const hs_allocations *all, hs_row *rows, size_t starts[BUCKETS + 2]) {
    /* Counts go two places up. The sums then leave each bucket's start one place up, where it serves as the
     * bucket's cursor and ends as the start of the next bucket. */
    for (hs_row row = 0; row < all->rows.len; row++) {
        assert(all->device[row] >= HS_HOST && all->device[row] < HS_MAX_DEVICES);
        starts[all->device[row] - HS_HOST + 2]++;
    }
    for (size_t i = 1; i < BUCKETS + 2; i++)
        starts[i] += starts[i - 1];
    for (hs_row row = 0; row < all->rows.len; row++) {
        size_t *cursor = &starts[all->device[row] - HS_HOST + 1];
        rows[*cursor] = row;
        *cursor += 1;
    }
}

bool hs_memory_timeline_measure(hs_analysis *a) {
    assert(a->stage >= HS_STAGE_SCOPES && !a->memories.len);
    const hs_allocations *all = &a->profile->allocations;
    size_t starts[BUCKETS + 2] = {0};
    hs_row *rows = hs_new(hs_row, all->rows.len);
    if (!rows)
        return false;
    sort_by_device(all, rows, starts);
    hs_row *ends = hs_allocations_find_ends(a->profile);
    bool ok = ends != NULL;
    for (int bucket = 0; ok && bucket < BUCKETS; bucket++) {
        size_t len = starts[bucket + 1] - starts[bucket];
        if (len)
            ok = measure_device(a, bucket + HS_HOST, ends, rows + starts[bucket], len);
    }
    free(ends);
    free(rows);
    return ok;
}
