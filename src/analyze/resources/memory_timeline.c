#include "analyze/resources/memory_timeline.h"

#include "analyze/attribution.h"
#include "analyze/resources/allocations.h"

/* Old traces give no totals. A running sum stands in, raised so that it never falls below zero. */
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

/* Returns how many of `rows` it takes to reach the peak. */
static size_t trace_levels(const hs_allocations *all, const hs_row *rows, size_t len, hs_memory *memory) {
    int64_t first_ns = all->time_ns[rows[0]], level = starting_level(all, rows, len);
    size_t until_peak = 0, point = 0;
    memory->span_ns = all->time_ns[rows[len - 1]] - first_ns;
    memory->first_bytes = memory->peak_bytes = memory->timeline[0] = level;
    for (size_t i = 0; i < len; i++) {
        int64_t at_ns = all->time_ns[rows[i]] - first_ns;
        size_t reached = (size_t)hs_min(hs_scale(HS_TIMELINE_POINTS, hs_share(at_ns, memory->span_ns)),
                                        HS_TIMELINE_POINTS - 1);
        while (point < reached)
            memory->timeline[++point] = level;
        level = level_after(all, rows[i], level);
        memory->timeline[point] = hs_max(memory->timeline[point], level);
        if (level > memory->peak_bytes) {
            memory->peak_bytes = level;
            memory->peak_at_ns = at_ns;
            until_peak = i + 1;
        }
    }
    while (point + 1 < HS_TIMELINE_POINTS)
        memory->timeline[++point] = level;
    return until_peak;
}

int64_t hs_memory_curve(const hs_analysis *a, const hs_memory *memory, int64_t *levels, size_t points) {
    const hs_profile *p = a->profile;
    const hs_allocations *all = &p->allocations;
    hs_row row = 0;
    while (all->device[row] != memory->device)
        row++;
    hs_interval range = {all->time_ns[row], all->time_ns[row] + memory->span_ns};
    size_t windows = hs_windows_until(p, range.start_ns + memory->peak_at_ns), point = 0;
    if (windows)
        range = (hs_interval){p->windows.at[windows - 1].start_ns,
                              hs_max(p->windows.at[windows - 1].end_ns, range.start_ns + memory->peak_at_ns)};
    int64_t level = memory->first_bytes, span_ns = range.end_ns - range.start_ns;
    for (levels[0] = level; row < all->rows.len && all->time_ns[row] <= range.end_ns; row++) {
        if (all->device[row] != memory->device)
            continue;
        int64_t at_ns = all->time_ns[row] - range.start_ns;
        while (point + 1 < points && (double)(point + 1) <= (double)points * hs_share(at_ns, span_ns))
            levels[++point] = level;
        level = level_after(all, row, level);
        levels[point] = at_ns < 0 ? level : hs_max(levels[point], level);
    }
    while (++point < points)
        levels[point] = level;
    return span_ns;
}

/* Keeps only the blocks that are alive after the last of `rows`. Returns how many. */
static size_t keep_alive(const hs_allocations *all, const hs_row *ends, hs_row *rows, size_t len) {
    size_t alive = 0;
    for (size_t i = 0; i < len; i++)
        if (all->bytes[rows[i]] > 0 && ends[rows[i]] > rows[len - 1])
            rows[alive++] = rows[i];
    return alive;
}

/* Name 0 is nobody. */
static hs_str holder_of(const hs_analysis *a, hs_row allocation, hs_held_by by, uint32_t *line) {
    const hs_profile *p = a->profile;
    if (by == HS_HELD_BY_OP)
        return hs_block_maker(a, allocation);
    hs_scope_id scope = hs_scope_nearest(p, hs_allocation_scope(a, allocation),
                                         by == HS_HELD_BY_LINE ? HS_SCOPE_LINE : HS_SCOPE_MODULE);
    if (scope == HS_NONE)
        return 0;
    *line = by == HS_HELD_BY_LINE ? p->scopes.at[scope].line : 0;
    return by == HS_HELD_BY_LINE ? p->scopes.at[scope].file : p->scopes.at[scope].name;
}

static int larger_first(const void *left, const void *right) {
    const hs_holder *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->name != b->name ? strcmp(a->name, b->name) : (a->line > b->line) - (a->line < b->line);
}

static bool list_holders(const hs_analysis *a, const hs_row *alive, size_t len, hs_held_by by,
                         hs_holder *out) {
    HS_VEC(hs_holder) holders = {0};
    hs_map index = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < len; i++) {
        uint32_t line = 0;
        hs_str name = holder_of(a, alive[i], by, &line);
        if (!name)
            continue;
        hs_holder *holder = hs_map_item(&index, hs_key(name, line), &holders);
        if ((ok = holder))
            *holder =
                (hs_holder){hs_name(a->profile, name), line,
                            holder->bytes + a->profile->allocations.bytes[alive[i]], holder->blocks + 1};
    }
    if (holders.len) {
        qsort(holders.at, holders.len, sizeof *holders.at, larger_first);
        memcpy(out, holders.at, (size_t)hs_min((int64_t)holders.len, HS_MOST_HOLDERS) * sizeof *out);
    }
    hs_vec_free(&holders);
    hs_map_free(&index);
    return ok;
}

static bool measure_device(hs_analysis *a, int device, const hs_row *ends, hs_row *rows, size_t len) {
    const hs_profile *p = a->profile;
    hs_memory memory = {.device = device};
    size_t until_peak = trace_levels(&p->allocations, rows, len, &memory), first = 0;
    /* Frees between two windows go unseen, so only the peak's own window can be replayed. */
    for (size_t i = 0; until_peak && i < p->windows.len &&
                       p->windows.at[i].start_ns <= p->allocations.time_ns[rows[until_peak - 1]];
         i++)
        while (p->allocations.time_ns[rows[first]] < p->windows.at[i].start_ns)
            first++;
    size_t alive = keep_alive(&p->allocations, ends, rows + first, until_peak - first);
    memory.earlier_bytes = memory.peak_bytes;
    for (size_t i = 0; i < alive; i++)
        memory.earlier_bytes = hs_max(0, memory.earlier_bytes - p->allocations.bytes[rows[first + i]]);
    for (size_t i = 0; i < p->refusals.len; i++)
        if (p->refusals.at[i].device == device)
            memory.refused_bytes = p->refusals.at[i].bytes;
    for (hs_held_by by = 0; by < HS_HELD_BY_COUNT; by++)
        if (!list_holders(a, rows + first, alive, by, memory.holders[by]))
            return false;
    return hs_vec_push(&a->memories, memory);
}

bool hs_memory_measure(hs_analysis *a) {
    const hs_allocations *all = &a->profile->allocations;
    /* A counting sort by device; the host comes first. */
    size_t starts[HS_MAX_DEVICES + 3] = {0};
    hs_row *rows = hs_new(hs_row, all->rows.len);
    if (!rows)
        return false;
    for (hs_row row = 0; row < all->rows.len; row++)
        starts[all->device[row] - HS_HOST + 2]++;
    for (size_t i = 1; i < HS_COUNT(starts); i++)
        starts[i] += starts[i - 1];
    for (hs_row row = 0; row < all->rows.len; row++)
        rows[starts[all->device[row] - HS_HOST + 1]++] = row;
    hs_row *ends = hs_block_ends(a->profile);
    bool ok = ends;
    for (int i = 0; ok && i <= HS_MAX_DEVICES; i++)
        if (starts[i + 1] > starts[i])
            ok = measure_device(a, i + HS_HOST, ends, rows + starts[i], starts[i + 1] - starts[i]);
    free(ends);
    free(rows);
    return ok;
}
