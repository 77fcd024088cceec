/* memory_trend.c: two passes over the memory samples. The first adds up the rises of the high-water mark. The
 * second divides that growth into equal increments, and notes the step at which each is reached. A leak
 * reaches many increments one after another, and a one-time allocation reaches them all at once. */
#include "analyze/resources/memory_trend.h"

/* The first steps allocate the optimizer's state and the libraries' caches. */
enum { WARMUP_STEPS = 4 };
/* The growth is divided into INCREMENTS. A trend must pass at least MIN_RISES of them at separate samples. */
enum { INCREMENTS = 24, MIN_RISES = 3, MAX_RISES = 2 * INCREMENTS };

typedef struct {
    const hs_profile *profile;
    const hs_steps *steps;
    const hs_resource_samples *samples;
} memory_history;

/* The state of one pass over the samples. Zero-initialise one to start. */
typedef struct {
    int64_t base_bytes; /* The level from which the mark has been rising. */
    int64_t high_bytes;
} high_water_mark;

/* The samples at which the growth passed another increment. Positions are those of position_of(). */
typedef struct {
    int64_t count;
    int64_t positions[MAX_RISES];
    int64_t half_position; /* Where half of the whole growth was reached. */
} rise_list;

/* The number of steps, of either series, that began before a sample was taken. */
static int64_t position_of(const memory_history *h, size_t index) {
    return (int64_t)hs_steps_until(h->steps, h->samples->at[index].time_ns - 1);
}

/* Updates the mark with a sample, and returns by how many bytes the job raised it. */
static int64_t advance_mark(const memory_history *h, high_water_mark *mark, size_t index) {
    const hs_resource_sample *sample = &h->samples->at[index];
    bool is_warming_up = index == 0 || position_of(h, index) <= WARMUP_STEPS;
    /* A fall below the base by more than the whole rise so far freed something unrelated, such as the garbage
     * of imports. Start again from there. */
    bool fell_far = mark->base_bytes - sample->bytes > mark->high_bytes - mark->base_bytes;
    if (is_warming_up || fell_far) {
        *mark = (high_water_mark){sample->bytes, sample->bytes};
        return 0;
    }
    int64_t before_bytes = mark->high_bytes;
    mark->high_bytes = hs_max(before_bytes, sample->bytes);
    /* The memory that a profiling window leaves behind is not the job's. */
    bool follows_window = hs_windows_until(h->profile, sample->time_ns) !=
                          hs_windows_until(h->profile, h->samples->at[index - 1].time_ns);
    return follows_window ? 0 : mark->high_bytes - before_bytes;
}

static rise_list find_rises(const memory_history *h, int64_t total_bytes, int64_t increment_bytes) {
    rise_list rises = {0};
    high_water_mark mark = {0};
    int64_t counted_bytes = 0; /* The growth up to the latest rise. */
    int64_t pending_bytes = 0; /* The growth since. */
    for (size_t i = 0; i < h->samples->len && rises.count < MAX_RISES; i++) {
        pending_bytes += advance_mark(h, &mark, i);
        if (pending_bytes < increment_bytes)
            continue;
        int64_t position = position_of(h, i);
        rises.positions[rises.count++] = position;
        if (counted_bytes * 2 < total_bytes)
            rises.half_position = position;
        counted_bytes += pending_bytes;
        pending_bytes = 0;
    }
    return rises;
}

/* Whether the growth has stopped or slowed sharply by position `end`. */
static bool levels_off(const rise_list *rises, int64_t end) {
    assert(rises->count >= MIN_RISES);
    const int64_t *positions = rises->positions;
    int64_t max_late_gap = 0; /* Between two rises in the second half of the list. */
    for (int64_t i = hs_max(2, rises->count / 2); i < rises->count; i++)
        max_late_gap = hs_max(max_late_gap, positions[i] - positions[i - 1]);
    bool has_stopped = end - positions[rises->count - 1] > hs_max(max_late_gap * 3 / 2, end / 12);
    /* The second half of the growth took over four times as long as the first. */
    int64_t half = rises->half_position;
    bool has_slowed =
        rises->count > 2 * MIN_RISES && half > positions[0] && end - half > 4 * (half - positions[0]);
    return has_stopped || has_slowed;
}

/* The fewest bytes in use among the samples from position `first` to `last`, or INT64_MAX. */
static int64_t floor_bytes(const memory_history *h, int64_t first, int64_t last) {
    int64_t bytes = INT64_MAX;
    for (size_t i = 0; i < h->samples->len; i++)
        if (position_of(h, i) >= first && position_of(h, i) <= last)
            bytes = hs_min(bytes, h->samples->at[i].bytes);
    return bytes;
}

/* Batches of varying size raise the high-water mark now and then, but only a leak raises the floor too. This
 * needs exact counts, such as those of the GPU's allocator. */
static bool floor_stays(const memory_history *h, int64_t start, int64_t end, int64_t growth_bytes) {
    int64_t quarter = (end - start) / 4;
    return floor_bytes(h, end - quarter, end) - floor_bytes(h, start, start + quarter) < growth_bytes / 4;
}

static hs_memory_trend measure_trend(const hs_profile *p, const hs_steps *steps,
                                     const hs_resource_samples *samples) {
    memory_history h = {p, steps, samples};
    high_water_mark mark = {0};
    int64_t total_bytes = 0, max_jump_bytes = 0;
    for (size_t i = 0; i < samples->len; i++) {
        int64_t bytes = advance_mark(&h, &mark, i);
        total_bytes += bytes;
        max_jump_bytes = hs_max(max_jump_bytes, bytes);
    }
    /* One jump, such as that of the first validation, is no trend, so the largest is left out. */
    int64_t steady_bytes = total_bytes - max_jump_bytes;
    int64_t increment_bytes = steady_bytes / INCREMENTS;
    if (increment_bytes <= 0)
        return (hs_memory_trend){0};
    rise_list rises = find_rises(&h, total_bytes, increment_bytes);
    if (rises.count < MIN_RISES)
        return (hs_memory_trend){0};

    /* Positions count the steps of both series, so they are scaled to training steps. */
    const hs_step_stats *training = &steps->series[HS_SERIES_MAIN];
    int64_t all_steps = hs_max(1, (int64_t)steps->list.len);
    int64_t start = rises.positions[0], end = position_of(&h, samples->len - 1);
    int64_t rising_steps = hs_max(1, (end - start) * training->count / all_steps);
    double run_per_training_time = training->run_share > 0 ? 1 / training->run_share : 1;
    return (hs_memory_trend){
        .bytes = steady_bytes + steady_bytes / (rises.count - 1), /* An average rise replaces the largest. */
        .levels_off = levels_off(&rises, end) ||
                      (samples == &p->device_heap && floor_stays(&h, start, end, steady_bytes)),
        .first_step = hs_max(1, start * training->count / all_steps),
        .steps = rising_steps,
        .ns = hs_scale(rising_steps * training->mean_ns, run_per_training_time),
    };
}

static int64_t lasting_bytes(const hs_memory_trend *trend) {
    return trend->levels_off ? 0 : trend->bytes;
}

hs_memory_trend hs_memory_trend_of(const hs_profile *p, const hs_steps *steps) {
    hs_memory_trend host = measure_trend(p, steps, &p->heap);
    hs_memory_trend device = measure_trend(p, steps, &p->device_heap);
    device.on_device = true;
    hs_memory_trend worse = lasting_bytes(&device) > lasting_bytes(&host) ? device : host;
    for (size_t i = 0; i < p->heap.len; i++)
        worse.graph_age = hs_max(worse.graph_age, p->heap.at[i].graph_age);
    return worse;
}
