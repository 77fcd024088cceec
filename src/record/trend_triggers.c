#include "record/trend_triggers.h"

#include "base/clock.h"
#include "record/cpu_calibration.h"
#include "system/self.h"

#include <sys/resource.h>

/* Levels get 0.2% of the time, and censuses 0.5%, after a head start. */
enum { TIME_TO_LEVEL = 500, TIME_TO_CENSUS = 200 };
#define LEVEL_HEAD_START_NS (10 * HS_MS)
#define CENSUS_HEAD_START_NS (40 * HS_MS)
/* The gap to the next one is this part of the steps so far. */
enum { LEVEL_SPACING = 48, LONGEST_LEVEL_SPACING = 5, CENSUS_SPACING = 4 };
enum { SETTLING_STEPS = 5, LEAST_GROWTH_BYTES = 128 << 10 };
enum { LEAST_BLOCK_STEPS = 6, BLOCK_SPACING = 16, SLOW_BLOCKS = 3, MOST_LATE_WINDOWS = 2 };
#define SLOWDOWN 1.6
/* Yardsticks are this far apart, or this part of the run so far. */
#define YARDSTICK_GAP_NS (10 * HS_MS)
enum { YARDSTICK_SPACING = 1000 };

/* A job that has a GPU does not go at the speed of its core. */
static void log_yardstick(hs_trends *t, int64_t end_ns, int64_t run_ns) {
    if (end_ns < t->yardstick_due_ns || t->device_bytes > 0)
        return;
    struct rusage used = {0};
    getrusage(RUSAGE_THREAD, &used);
    int64_t kernel_ns = used.ru_stime.tv_sec * HS_SECOND + used.ru_stime.tv_usec * HS_US;
    hs_log_append(t->log, &(hs_record){.type = HS_RECORD_YARDSTICK,
                                       .id = (uint32_t)used.ru_minflt,
                                       .yardstick = {end_ns, hs_yardstick_ns(), kernel_ns}});
    t->yardstick_due_ns = end_ns + hs_max(YARDSTICK_GAP_NS, run_ns / YARDSTICK_SPACING);
}

/* Returns the bytes in use. */
static int64_t log_levels(hs_trends *t, int64_t step, int64_t end_ns, int64_t graph_age) {
    int64_t start_ns = hs_now_ns(), heap_bytes = hs_heap_bytes();
    hs_thread_times times = hs_thread_times_read();
    hs_record record = {
        .type = HS_RECORD_LEVEL,
        .id = (uint32_t)graph_age,
        .level = {end_ns, heap_bytes, (uint32_t)(times.ran_ns / HS_MS), (uint32_t)(times.queued_ns / HS_MS)},
    };
    hs_log_append(t->log, &record);
    record.kind = 1;
    record.level.bytes = t->device_bytes;
    if (t->device_bytes > 0)
        hs_log_append(t->log, &record);
    if (!t->level_step)
        hs_trends_flush(t);
    t->level_step = step;
    t->logged_age = hs_max(t->logged_age, graph_age);
    t->level_cost_ns += hs_now_ns() - start_ns;
    return heap_bytes + hs_max(0, t->device_bytes);
}

static bool wants_census(hs_trends *t, int64_t step, int64_t bytes, int64_t graph_age, int64_t run_ns) {
    if (step < SETTLING_STEPS)
        return false;
    if (!t->settled_bytes)
        t->settled_bytes = t->counted_bytes = bytes;
    bool grew =
        bytes > t->counted_bytes + LEAST_GROWTH_BYTES && step > t->census_step + step / CENSUS_SPACING;
    bool affordable = t->census_cost_ns < CENSUS_HEAD_START_NS + run_ns / TIME_TO_CENSUS;
    /* It takes two to name what grows, however slow they are. Few runs quadruple their growth often. */
    affordable |= bytes - t->settled_bytes > 4 * (t->counted_bytes - t->settled_bytes) + LEAST_GROWTH_BYTES;
    if (!(affordable && (grew || graph_age > 4 * t->census_age)) && !(graph_age && !t->census_age))
        return false;
    t->counted_bytes = hs_max(t->counted_bytes, bytes);
    t->census_step = step;
    t->census_age = hs_max(t->census_age, graph_age);
    return true;
}

static bool has_slowed(hs_trends *t, int64_t step, int64_t dur_ns) {
    t->block_best_ns = t->block_steps++ ? hs_min(t->block_best_ns, dur_ns) : dur_ns;
    if (t->block_steps < hs_max(LEAST_BLOCK_STEPS, step / BLOCK_SPACING))
        return false;
    t->block_steps = 0;
    t->best_ns = t->best_ns ? hs_min(t->best_ns, t->block_best_ns) : t->block_best_ns;
    t->slow_blocks = t->block_best_ns > hs_scale(t->best_ns, SLOWDOWN) + HS_MS / 2 ? t->slow_blocks + 1 : 0;
    if (t->slow_blocks < SLOW_BLOCKS || t->late_windows == MOST_LATE_WINDOWS)
        return false;
    t->late_windows++;
    t->slow_blocks = 0;
    t->best_ns = t->block_best_ns;
    return true;
}

unsigned hs_trends_end_step(hs_trends *t, int64_t step, int64_t end_ns, int64_t graph_age, bool in_window) {
    int64_t dur_ns = end_ns - t->last_end_ns, run_ns = end_ns - t->began_ns;
    t->last_end_ns = end_ns;
    if (in_window)
        return 0;
    log_yardstick(t, end_ns, run_ns);
    unsigned due = step >= SETTLING_STEPS && has_slowed(t, step, dur_ns) ? HS_TREND_WINDOW : 0;
    bool is_time = step > t->level_step + step / LEVEL_SPACING &&
                   t->level_cost_ns < LEVEL_HEAD_START_NS + run_ns / TIME_TO_LEVEL;
    /* However slow malloc is to count, a few levels must show the trend. */
    if (!is_time && step <= t->level_step + step / LONGEST_LEVEL_SPACING && graph_age <= 2 * t->logged_age)
        return due;
    int64_t bytes = log_levels(t, step, end_ns, graph_age);
    return due | (wants_census(t, step, bytes, graph_age, run_ns) ? HS_TREND_CENSUS : 0);
}

void hs_trends_flush(hs_trends *t) {
    hs_log_fact(t->log, HS_FACT_SHARED_RSS, hs_shared_bytes(), "");
}
