#include "record/trend_triggers.h"

#include "base/clock.h"
#include "record/cpu_calibration.h"
#include "system/self.h"

#include <sys/resource.h>

/* Resource samples may cost 0.2% of the run's time and heap walks 0.5%, each plus a fixed allowance. */
enum { RUN_TIME_PER_SAMPLE_COST = 500, RUN_TIME_PER_WALK_COST = 200 };
#define SAMPLE_ALLOWANCE_NS (10 * HS_MS)
#define WALK_ALLOWANCE_NS (40 * HS_MS)
/* The gap between two samples or walks is the number of steps so far, divided by this. */
enum { SAMPLE_GAP_DIVISOR = 48, FORCED_SAMPLE_GAP_DIVISOR = 5, WALK_GAP_DIVISOR = 4 };
/* Memory and step times are not judged before this step. */
enum { FIRST_SETTLED_STEP = 5 };
enum { MIN_GROWTH_BYTES = 128 << 10 };
/* A slowdown is MIN_SLOW_BLOCKS blocks in a row that take SLOWDOWN_FACTOR times the baseline. */
enum { MIN_BLOCK_STEPS = 6, BLOCK_STEPS_DIVISOR = 16, MIN_SLOW_BLOCKS = 3, MAX_SLOWDOWN_WINDOWS = 2 };
#define SLOWDOWN_FACTOR 1.6
/* The gap between two calibrations is the run's time so far divided by this, but at least the minimum. */
enum { CALIBRATION_GAP_DIVISOR = 1000 };
#define MIN_CALIBRATION_GAP_NS (10 * HS_MS)
/* The source of sampled lines is logged whenever the run's time has doubled, in case the job is killed. */
#define MIN_SOURCE_GAP_NS HS_SECOND

/* A job on a GPU is not calibrated, since the core's speed does not set its pace. */
static void calibrate_if_due(hs_trend_triggers *t, int64_t end_ns, int64_t run_ns) {
    if (end_ns < t->calibration_due_ns || t->device_bytes > 0)
        return;
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    int64_t kernel_ns = usage.ru_stime.tv_sec * HS_SECOND + usage.ru_stime.tv_usec * HS_US;
    int64_t dur_ns = hs_cpu_calibration_ns();
    hs_log_append(t->log, &(hs_record){.type = HS_RECORD_CALIBRATION,
                                       .id = (uint32_t)usage.ru_minflt,
                                       .calibration = {end_ns, dur_ns, kernel_ns}});
    t->calibration_due_ns = end_ns + hs_max(MIN_CALIBRATION_GAP_NS, run_ns / CALIBRATION_GAP_DIVISOR);
}

static bool sample_is_due(const hs_trend_triggers *t, int64_t step, int64_t graph_age, int64_t run_ns) {
    /* However long malloc takes to count its bytes, there must be a few samples to show the trend. */
    if (step > t->sample_step + step / FORCED_SAMPLE_GAP_DIVISOR || graph_age > 2 * t->max_sampled_graph_age)
        return true;
    return step > t->sample_step + step / SAMPLE_GAP_DIVISOR &&
           t->sample_cost_ns < SAMPLE_ALLOWANCE_NS + run_ns / RUN_TIME_PER_SAMPLE_COST;
}

/* Logs a sample for the heap, and one for the GPU if the job has one. Returns the bytes in use on both. */
static int64_t sample_resources(hs_trend_triggers *t, int64_t step, int64_t end_ns, int64_t graph_age) {
    int64_t start_ns = hs_now_ns();
    int64_t heap_bytes = hs_heap_bytes();
    hs_thread_times times = hs_thread_times_read();
    hs_record record = {
        .type = HS_RECORD_RESOURCE_SAMPLE,
        .id = (uint32_t)graph_age,
        .resource_sample = {end_ns, heap_bytes, (uint32_t)(times.ran_ns / HS_MS),
                            (uint32_t)(times.queued_ns / HS_MS)},
    };
    hs_log_append(t->log, &record);
    if (t->device_bytes > 0) {
        record.kind = 1;
        record.resource_sample.bytes = t->device_bytes;
        hs_log_append(t->log, &record);
    }
    if (!t->sample_step) /* Logged early too, in case the process is killed. */
        hs_trend_triggers_log_shared_rss(t);
    t->sample_step = step;
    t->max_sampled_graph_age = hs_max(t->max_sampled_graph_age, graph_age);
    t->sample_cost_ns += hs_now_ns() - start_ns;
    return heap_bytes + hs_max(0, t->device_bytes);
}

static bool walk_is_affordable(const hs_trend_triggers *t, int64_t bytes, int64_t run_ns) {
    if (t->walk_cost_ns < WALK_ALLOWANCE_NS + run_ns / RUN_TIME_PER_WALK_COST)
        return true;
    /* Naming a leak takes two heap walks. Allow one over budget whenever growth has quadrupled, which bounds
     * them to O(log growth). */
    int64_t growth_bytes = bytes - t->baseline_bytes;
    int64_t walked_growth_bytes = t->max_walked_bytes - t->baseline_bytes;
    return growth_bytes > 4 * walked_growth_bytes + MIN_GROWTH_BYTES;
}

/* Returns whether to walk the heap now, and if so counts the walk as done. */
static bool claim_heap_walk(hs_trend_triggers *t, int64_t step, int64_t bytes, int64_t graph_age,
                            int64_t run_ns) {
    if (step < FIRST_SETTLED_STEP)
        return false;
    if (!t->baseline_bytes) {
        t->baseline_bytes = bytes;
        t->max_walked_bytes = bytes;
    }
    bool memory_grew =
        bytes > t->max_walked_bytes + MIN_GROWTH_BYTES && step > t->walk_step + step / WALK_GAP_DIVISOR;
    bool graphs_aged = graph_age > 4 * t->max_walked_graph_age;
    bool graphs_newly_retained = graph_age && !t->max_walked_graph_age;
    bool is_due =
        graphs_newly_retained || ((memory_grew || graphs_aged) && walk_is_affordable(t, bytes, run_ns));
    if (!is_due)
        return false;
    t->walk_step = step;
    t->max_walked_bytes = hs_max(t->max_walked_bytes, bytes);
    t->max_walked_graph_age = hs_max(t->max_walked_graph_age, graph_age);
    return true;
}

/* Adds a step to the present block. Returns true if that completes a slowdown that should get a window. */
static bool detect_slowdown(hs_trend_triggers *t, int64_t step, int64_t dur_ns) {
    if (t->block_steps == 0 || dur_ns < t->block_min_ns)
        t->block_min_ns = dur_ns;
    t->block_steps++;
    if (t->block_steps < hs_max(MIN_BLOCK_STEPS, step / BLOCK_STEPS_DIVISOR))
        return false;

    t->block_steps = 0;
    if (!t->baseline_ns || t->block_min_ns < t->baseline_ns)
        t->baseline_ns = t->block_min_ns;
    bool is_slow = t->block_min_ns > hs_scale(t->baseline_ns, SLOWDOWN_FACTOR) + HS_MS / 2;
    t->slow_blocks = is_slow ? t->slow_blocks + 1 : 0;
    if (t->slow_blocks < MIN_SLOW_BLOCKS || t->slowdown_windows == MAX_SLOWDOWN_WINDOWS)
        return false;

    t->slowdown_windows++;
    t->slow_blocks = 0;
    t->baseline_ns = t->block_min_ns;
    return true;
}

unsigned hs_trend_triggers_end_step(hs_trend_triggers *t, int64_t step, int64_t end_ns, int64_t graph_age,
                                    bool in_window) {
    int64_t dur_ns = t->device_step_ns ? t->device_step_ns : end_ns - t->last_step_end_ns;
    int64_t run_ns = end_ns - t->started_ns;
    t->last_step_end_ns = end_ns;
    if (in_window)
        return 0;
    calibrate_if_due(t, end_ns, run_ns);
    unsigned triggers = 0;
    if (run_ns >= t->source_due_ns) {
        triggers |= HS_TRIGGER_SOURCE;
        t->source_due_ns = 2 * run_ns + MIN_SOURCE_GAP_NS;
    }
    if (step >= FIRST_SETTLED_STEP && detect_slowdown(t, step, dur_ns))
        triggers |= HS_TRIGGER_WINDOW;
    if (sample_is_due(t, step, graph_age, run_ns)) {
        int64_t bytes = sample_resources(t, step, end_ns, graph_age);
        if (claim_heap_walk(t, step, bytes, graph_age, run_ns))
            triggers |= HS_TRIGGER_HEAP_WALK;
    }
    return triggers;
}

void hs_trend_triggers_log_shared_rss(hs_trend_triggers *t) {
    hs_log_metadata(t->log, HS_META_SHARED_RSS, hs_shared_bytes(), "");
}
