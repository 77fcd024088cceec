/* Series over a whole run, each reduced to as many points as a chart can show. */
#include "analyze/resources/memory_timeline.h"
#include "render/html/parts.h"

#include <math.h>

enum {
    STEP_COLUMNS = 240,
    MEMORY_POINTS = 480,
    MOST_MEMORIES = 9,
    GRADIENT_COLUMNS = 60,
    GRADIENT_ROWS = 96
};

typedef struct {
    int64_t count, longest_ns, phase_ns[HS_PHASES];
} step_sum;

/* As [first step, steps, why they are unlike the rest, the longest, each phase's mean]. The steps that are
 * least upset stand for all. */
static void write_column(hs_writer *w, const step_sum sums[HS_UPSETS], int64_t first, int64_t count) {
    static const char *const upsets[HS_UPSETS] = {"", "", "profiled", "compiling", "warm-up"};
    hs_upset upset = 0;
    while (upset + 1 < HS_UPSETS && !sums[upset].count)
        upset++;
    hs_write_open(w, NULL, '[', true);
    hs_write_integer(w, NULL, first + 1);
    hs_write_integer(w, NULL, count);
    hs_write_string(w, NULL, upsets[upset]);
    hs_write_microseconds(w, NULL, sums[upset].longest_ns);
    for (int phase = 0; phase < HS_PHASES; phase++)
        hs_write_microseconds(w, NULL, sums[upset].phase_ns[phase] / hs_max(1, sums[upset].count));
    hs_write_close(w, ']');
}

void hs_html_write_step_chart(hs_writer *w, const char *key, const hs_steps *steps, hs_series_id id) {
    int64_t all = steps->series[id].count, width = (all + STEP_COLUMNS - 1) / STEP_COLUMNS, seen = 0,
            first = 0;
    step_sum sums[HS_UPSETS] = {0};
    hs_write_open(w, key, '[', true);
    for (const hs_step *step = steps->list.at; step != hs_vec_end(&steps->list); step++) {
        if (!step->whole || step->series != id)
            continue;
        step_sum *sum = &sums[step->timed ? HS_STEADY : step->upset];
        sum->count++;
        sum->longest_ns = hs_max(sum->longest_ns, hs_step_dur_ns(step));
        for (int phase = 0; phase < HS_PHASES; phase++)
            sum->phase_ns[phase] += step->phase_ns[phase];
        seen++;
        if (seen - first == width || seen == all) {
            write_column(w, sums, first, seen - first);
            memset(sums, 0, sizeof sums);
            first = seen;
        }
    }
    hs_write_close(w, ']');
}

static void write_levels(hs_writer *w, const char *key, const hs_levels *levels, const hs_steps *steps) {
    size_t width = levels->len / MEMORY_POINTS + 1;
    int64_t number = 0, most = 0;
    const hs_step *step = steps->list.at;
    hs_write_open(w, key, '[', true);
    for (size_t i = 0; i < levels->len; i++) {
        most = hs_max(most, levels->at[i].bytes);
        if ((i + 1) % width && i + 1 < levels->len)
            continue;
        for (; step != hs_vec_end(&steps->list) && step->end_ns <= levels->at[i].time_ns; step++)
            number += step->whole && step->series == HS_SERIES_MAIN;
        hs_write_open(w, NULL, '[', true);
        hs_write_integer(w, NULL, number);
        hs_write_integer(w, NULL, most);
        hs_write_close(w, ']');
        most = 0;
    }
    hs_write_close(w, ']');
}

void hs_html_write_memory_charts(hs_writer *w, const hs_analysis *a) {
    write_levels(w, "heap", &a->profile->heap, &a->steps);
    write_levels(w, "device_heap", &a->profile->device_heap, &a->steps);
    hs_write_open(w, "tensors", '[', true);
    for (size_t i = 0; i < a->memories.len && i < MOST_MEMORIES; i++) {
        int64_t levels[MEMORY_POINTS],
            span_ns = hs_memory_curve(a, &a->memories.at[i], levels, MEMORY_POINTS);
        hs_write_open(w, NULL, '{', true);
        hs_write_microseconds(w, "span_us", span_ns);
        hs_write_open(w, "bytes", '[', true);
        for (size_t point = 0; point < MEMORY_POINTS; point++)
            hs_write_integer(w, NULL, levels[point]);
        hs_write_close(w, ']');
        hs_write_close(w, '}');
    }
    hs_write_close(w, ']');
}

/* A cell holds the largest norm of its layers and steps; -1 if one was not finite; NaN if there is none. */
typedef struct {
    float cells[GRADIENT_ROWS][GRADIENT_COLUMNS];
    int64_t steps[GRADIENT_COLUMNS]; /* The last of each column. */
    size_t rows, columns;
} heat_map;

/* With no row for a layer, it only counts the steps that have samples. */
static size_t fill_map(heat_map *map, const hs_analysis *a, const hs_map *row_of, size_t sampled) {
    const hs_training *training = &a->profile->training;
    const hs_step *next = a->steps.list.at;
    int64_t step = 0, latest = -1;
    size_t seen = 0;
    for (const hs_layer_sample *s = training->layers.at; s != hs_vec_end(&training->layers); s++) {
        for (; next != hs_vec_end(&a->steps.list) && next->start_ns <= s->time_ns; next++)
            step += next->whole && next->series == HS_SERIES_MAIN;
        seen += step != latest;
        latest = step;
        uint32_t row = hs_map_get(row_of, s->name);
        if (row == HS_NONE || s->flags & HS_LAYER_WEIGHTS)
            continue;
        size_t column = (seen - 1) * map->columns / sampled;
        float *cell = &map->cells[row][column];
        *cell = hs_is_spoiled(s) || *cell < 0 ? -1 : fmaxf(*cell, s->norm);
        map->steps[column] = step;
    }
    return seen;
}

static void write_map(hs_writer *w, const heat_map *map, const hs_analysis *a) {
    size_t layers = a->vitals.layers.len;
    hs_write_integer(w, "layers", (int64_t)layers);
    hs_write_open(w, "steps", '[', true);
    for (size_t column = 0; column < map->columns; column++)
        hs_write_integer(w, NULL, map->steps[column]);
    hs_write_close(w, ']');
    hs_write_open(w, "rows", '[', true);
    for (size_t row = 0; row < map->rows; row++) {
        hs_write_open(w, NULL, '[', true);
        hs_html_write_name(
            w, NULL,
            hs_name(a->profile, a->vitals.layers.at[(row * layers + map->rows - 1) / map->rows].last.name));
        for (size_t column = 0; column < map->columns; column++)
            hs_write_figure(w, NULL, map->cells[row][column]);
        hs_write_close(w, ']');
    }
    hs_write_close(w, ']');
}

void hs_html_write_gradient_chart(hs_writer *w, const hs_analysis *a) {
    size_t layers = a->vitals.layers.len;
    if (!hs_write_open_if(w, "gradients", layers))
        return;
    hs_map row_of = {0};
    heat_map map = {.rows = layers < GRADIENT_ROWS ? layers : GRADIENT_ROWS};
    size_t sampled = fill_map(&map, a, &row_of, 1);
    map.columns = sampled < GRADIENT_COLUMNS ? sampled : GRADIENT_COLUMNS;
    for (size_t i = 0; i < (size_t)GRADIENT_ROWS * GRADIENT_COLUMNS; i++)
        map.cells[i / GRADIENT_COLUMNS][i % GRADIENT_COLUMNS] = NAN;
    for (size_t i = 0; i < layers; i++)
        w->out->failed |=
            !hs_map_put(&row_of, a->vitals.layers.at[i].last.name, (uint32_t)(i * map.rows / layers));
    fill_map(&map, a, &row_of, sampled);
    write_map(w, &map, a);
    hs_write_close(w, '}');
    hs_map_free(&row_of);
}

void hs_html_write_gauges(hs_writer *w, const hs_launch *launch) {
    static const char *const keys[HS_GAUGE_KINDS] = {
        [HS_GAUGE_JOB_CPU] = "job_cpu_ns",        [HS_GAUGE_JOB_RSS] = "job_bytes",
        [HS_GAUGE_CPU_BUSY] = "busy_ticks",       [HS_GAUGE_CPU_TOTAL] = "ticks",
        [HS_GAUGE_AVAILABLE] = "available_bytes", [HS_GAUGE_SWAPPED] = "swapped_bytes",
        [HS_GAUGE_DISK_READ] = "read_bytes",      [HS_GAUGE_DISK_WRITTEN] = "written_bytes",
        [HS_GAUGE_RECEIVED] = "received_bytes",   [HS_GAUGE_SENT] = "sent_bytes",
        [HS_GAUGE_GPU_LOAD] = "gpu_percent",      [HS_GAUGE_GPU_USED] = "gpu_bytes",
        [HS_GAUGE_GPU_POWER] = "gpu_milliwatts",
    };
    const hs_gauges *gauges = &launch->logs->gauges;
    hs_write_open(w, NULL, '[', true);
    for (const hs_gauge *g = gauges->list.at; g != hs_vec_end(&gauges->list); g++) {
        if (g->kind >= HS_GAUGE_KINDS || !keys[g->kind])
            continue;
        hs_write_open(w, NULL, '{', true);
        hs_write_string(w, "key", keys[g->kind]);
        hs_write_integer(w, "device", g->device);
        hs_write_microseconds(w, "stretch_us", g->stretch_ns);
        hs_write_open(w, "peaks", '[', true);
        for (size_t i = 0; i < g->trend_len; i++)
            hs_write_integer(w, NULL, g->trend[i]);
        hs_write_close(w, ']');
        hs_write_close(w, '}');
    }
    hs_write_close(w, ']');
}
