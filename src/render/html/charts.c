/* The page's charts: series over a whole run, each reduced to as many points as a chart can show. */
#include "analyze/resources/memory_timeline.h"
#include "render/html/parts.h"

#include <math.h>

enum {
    MAX_STEP_COLUMNS = 240,
    MEMORY_POINTS = 480,
    MAX_MEMORY_CHARTS = 9,
    MAX_GRADIENT_COLUMNS = 60,
    MAX_GRADIENT_ROWS = 96
};

typedef struct {
    int64_t count, longest_ns, phase_ns[HS_PHASES];
} step_sum;

/* Writes [first step, step count, perturbation, longest step, mean of each phase...]. `sums` is indexed by
 * perturbation, and the least perturbed steps in the column represent all of them. */
static void write_column(hs_json_writer *w, const step_sum sums[HS_PERTURBATIONS], int64_t first,
                         int64_t count) {
    static const char *const labels[HS_PERTURBATIONS] = {"", "", "profiled", "compiling", "warm-up"};
    hs_perturbation perturbation = 0;
    while (perturbation + 1 < HS_PERTURBATIONS && !sums[perturbation].count)
        perturbation++;
    const step_sum *sum = &sums[perturbation];
    hs_json_write_open(w, NULL, '[', true);
    hs_json_write_integer(w, NULL, first + 1);
    hs_json_write_integer(w, NULL, count);
    hs_json_write_string(w, NULL, labels[perturbation]);
    hs_json_write_microseconds(w, NULL, sum->longest_ns);
    for (int phase = 0; phase < HS_PHASES; phase++)
        hs_json_write_microseconds(w, NULL, sum->phase_ns[phase] / hs_max(1, sum->count));
    hs_json_write_close(w, ']');
}

void hs_html_write_step_chart(hs_json_writer *w, const char *key, const hs_steps *steps, hs_series_id id) {
    int64_t total = steps->series[id].count;
    int64_t steps_per_column = (total + MAX_STEP_COLUMNS - 1) / MAX_STEP_COLUMNS;
    int64_t seen = 0, first = 0;
    step_sum sums[HS_PERTURBATIONS] = {0};
    hs_json_write_open(w, key, '[', true);
    for (const hs_step *step = steps->list.at; step != hs_vec_end(&steps->list); step++) {
        if (!step->whole || step->series != id)
            continue;
        step_sum *sum = &sums[step->timed ? HS_PERTURBATION_NONE : step->perturbation];
        sum->count++;
        sum->longest_ns = hs_max(sum->longest_ns, hs_step_dur_ns(step));
        for (int phase = 0; phase < HS_PHASES; phase++)
            sum->phase_ns[phase] += step->phase_ns[phase];
        seen++;
        if (seen - first == steps_per_column || seen == total) {
            write_column(w, sums, first, seen - first);
            memset(sums, 0, sizeof sums);
            first = seen;
        }
    }
    hs_json_write_close(w, ']');
}

/* Writes points of [training steps finished, bytes]. Each is the maximum of a group of
 * consecutive samples. */
static void write_heap_curve(hs_json_writer *w, const char *key, const hs_resource_samples *samples,
                             const hs_steps *steps) {
    size_t samples_per_point = samples->len / MEMORY_POINTS + 1;
    int64_t steps_finished = 0, max_bytes = 0;
    const hs_step *step = steps->list.at;
    hs_json_write_open(w, key, '[', true);
    for (size_t i = 0; i < samples->len; i++) {
        max_bytes = hs_max(max_bytes, samples->at[i].bytes);
        bool ends_group = (i + 1) % samples_per_point == 0 || i + 1 == samples->len;
        if (!ends_group)
            continue;
        for (; step != hs_vec_end(&steps->list) && step->end_ns <= samples->at[i].time_ns; step++)
            steps_finished += step->whole && step->series == HS_SERIES_MAIN;
        hs_json_write_open(w, NULL, '[', true);
        hs_json_write_integer(w, NULL, steps_finished);
        hs_json_write_integer(w, NULL, max_bytes);
        hs_json_write_close(w, ']');
        max_bytes = 0;
    }
    hs_json_write_close(w, ']');
}

void hs_html_write_memory_charts(hs_json_writer *w, const hs_analysis *a) {
    write_heap_curve(w, "heap", &a->profile->heap, &a->steps);
    write_heap_curve(w, "device_heap", &a->profile->device_heap, &a->steps);
    hs_json_write_open(w, "tensors", '[', true);
    for (size_t i = 0; i < a->memories.len && i < MAX_MEMORY_CHARTS; i++) {
        int64_t bytes[MEMORY_POINTS];
        int64_t span_ns = hs_memory_curve(a, &a->memories.at[i], bytes, MEMORY_POINTS);
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_microseconds(w, "span_us", span_ns);
        hs_json_write_open(w, "bytes", '[', true);
        for (size_t point = 0; point < MEMORY_POINTS; point++)
            hs_json_write_integer(w, NULL, bytes[point]);
        hs_json_write_close(w, ']');
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
}

/* Several layers may share a row, and several steps a column. A cell holds the largest of their gradient
 * norms, or -1 if any gradient had a NaN or Inf, or NaN if nothing was sampled. */
typedef struct {
    float cells[MAX_GRADIENT_ROWS][MAX_GRADIENT_COLUMNS];
    int64_t steps[MAX_GRADIENT_COLUMNS]; /* The number of the last step in each column. */
    size_t rows, columns;
} heat_map;

/* Puts each gradient sample into its cell. `row_of` maps a layer's name to its row, and `sampled_steps` is
 * the number of steps that have samples. Returns that number, so a call with an empty `row_of` just counts
 * it. */
static size_t fill_map(heat_map *map, const hs_analysis *a, const hs_map *row_of, size_t sampled_steps) {
    const hs_training *training = &a->profile->training;
    const hs_step *next = a->steps.list.at;
    int64_t step = 0, previous_step = -1;
    size_t seen = 0;
    for (const hs_layer_sample *s = training->layers.at; s != hs_vec_end(&training->layers); s++) {
        for (; next != hs_vec_end(&a->steps.list) && next->start_ns <= s->time_ns; next++)
            step += next->whole && next->series == HS_SERIES_MAIN;
        seen += step != previous_step;
        previous_step = step;
        uint32_t row = hs_map_get(row_of, s->name);
        if (row == HS_NONE || s->flags & HS_LAYER_WEIGHTS)
            continue;
        size_t column = (seen - 1) * map->columns / sampled_steps;
        assert(row < map->rows && column < map->columns);
        float *cell = &map->cells[row][column];
        if (hs_is_nonfinite(s) || *cell < 0)
            *cell = -1;
        else
            *cell = fmaxf(*cell, s->norm);
        map->steps[column] = step;
    }
    return seen;
}

static void write_map(hs_json_writer *w, const heat_map *map, const hs_analysis *a) {
    size_t layers = a->health.layers.len;
    hs_json_write_integer(w, "layers", (int64_t)layers);
    hs_json_write_open(w, "steps", '[', true);
    for (size_t column = 0; column < map->columns; column++)
        hs_json_write_integer(w, NULL, map->steps[column]);
    hs_json_write_close(w, ']');
    hs_json_write_open(w, "rows", '[', true);
    for (size_t row = 0; row < map->rows; row++) {
        hs_json_write_open(w, NULL, '[', true);
        size_t first_layer = (row * layers + map->rows - 1) / map->rows;
        hs_html_write_name(w, NULL, hs_name(a->profile, a->health.layers.at[first_layer].last.name));
        for (size_t column = 0; column < map->columns; column++)
            hs_json_write_significant(w, NULL, map->cells[row][column]);
        hs_json_write_close(w, ']');
    }
    hs_json_write_close(w, ']');
}

void hs_html_write_gradient_chart(hs_json_writer *w, const hs_analysis *a) {
    size_t layers = a->health.layers.len;
    if (!hs_json_write_open_if(w, "gradients", layers))
        return;
    hs_map row_of = {0};
    heat_map map = {.rows = layers < MAX_GRADIENT_ROWS ? layers : MAX_GRADIENT_ROWS};
    size_t sampled_steps = fill_map(&map, a, &row_of, 1);
    map.columns = sampled_steps < MAX_GRADIENT_COLUMNS ? sampled_steps : MAX_GRADIENT_COLUMNS;
    for (size_t row = 0; row < MAX_GRADIENT_ROWS; row++)
        for (size_t column = 0; column < MAX_GRADIENT_COLUMNS; column++)
            map.cells[row][column] = NAN;
    for (size_t i = 0; i < layers; i++) {
        uint32_t row = (uint32_t)(i * map.rows / layers);
        if (!hs_map_put(&row_of, a->health.layers.at[i].last.name, row))
            w->out->failed = true;
    }
    fill_map(&map, a, &row_of, sampled_steps);
    write_map(w, &map, a);
    hs_json_write_close(w, '}');
    hs_map_free(&row_of);
}

void hs_html_write_gauges(hs_json_writer *w, const hs_launcher_log *launcher) {
    static const char *const keys[HS_GAUGE_KINDS] = {
        [HS_GAUGE_JOB_CPU] = "job_cpu_ns",        [HS_GAUGE_JOB_RSS] = "job_bytes",
        [HS_GAUGE_CPU_BUSY] = "busy_ticks",       [HS_GAUGE_CPU_TOTAL] = "ticks",
        [HS_GAUGE_AVAILABLE] = "available_bytes", [HS_GAUGE_SWAPPED] = "swapped_bytes",
        [HS_GAUGE_DISK_READ] = "read_bytes",      [HS_GAUGE_DISK_WRITTEN] = "written_bytes",
        [HS_GAUGE_RECEIVED] = "received_bytes",   [HS_GAUGE_SENT] = "sent_bytes",
        [HS_GAUGE_GPU_LOAD] = "gpu_percent",      [HS_GAUGE_GPU_USED] = "gpu_bytes",
        [HS_GAUGE_GPU_POWER] = "gpu_milliwatts",
    };
    const hs_gauges *gauges = &launcher->logs->gauges;
    hs_json_write_open(w, NULL, '[', true);
    for (const hs_gauge *g = gauges->list.at; g != hs_vec_end(&gauges->list); g++) {
        if (g->kind >= HS_GAUGE_KINDS || !keys[g->kind])
            continue;
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_string(w, "key", keys[g->kind]);
        hs_json_write_integer(w, "device", g->device);
        hs_json_write_microseconds(w, "stretch_us", g->bucket_ns);
        hs_json_write_open(w, "peaks", '[', true);
        for (size_t i = 0; i < g->trend_len; i++)
            hs_json_write_integer(w, NULL, g->trend[i]);
        hs_json_write_close(w, ']');
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
}
