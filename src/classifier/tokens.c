#include "classifier/tokens.h"

#include "analyze/shapes.h"
#include "base/stats.h"
#include "classifier/vocabulary.h"

#include <math.h>

/* The share of a timeline's operators that are as cheap as its unit of time. */
#define CHEAP_SHARE 0.1

/* Sums over the beats of one kind. */
typedef struct {
    hs_kind kind;
    size_t first;
    double weight;
    int64_t count, dur_ns, gap_ns, inner_ops, reads, nan_checks;
    int64_t device_ns, upload_ns, uploads;
    int64_t allocated_bytes, kept_bytes, latest_bytes, most_bytes, rises, records;
    uint32_t first_step;
    int64_t shaped;
    double position, elements, first_size, last_size, dimensions;
} pile;

typedef struct {
    int64_t steps, beats, wall_ns;
    uint32_t step; /* The latest. */
} series_sum;

typedef struct {
    const hs_analysis *a;
    const hs_beats *beats;
    hs_map index;
    HS_VEC(pile) piles;
    series_sum series[HS_SERIES_COUNT];
    double unit_ns;
    bool has_shapes;
} folder;

static void add_shape(const hs_profile *p, hs_row op, pile *sum) {
    hs_dims dims = hs_data_shape(p, op);
    if (!dims.len)
        return;
    sum->shaped++;
    sum->elements += log2(1 + fmin(hs_dims_product(&dims, 0, dims.len), 1e12));
    sum->first_size += log2(1 + dims.at[0]);
    sum->last_size += log2(1 + dims.at[dims.len - 1]);
    sum->dimensions += dims.len;
}

static void add_insides(const hs_analysis *a, hs_row op, pile *sum) {
    const hs_events *events = &a->profile->events;
    bool reads = false, checks = false;
    for (hs_row row = op; row < events->rows.len && events->start_ns[row] < hs_event_end(events, op); row++) {
        if (a->outer_op[row] != op || !hs_event_is_op(events, row))
            continue;
        sum->inner_ops += row != op;
        reads |= hs_event_is(a, row, HS_IS_READ);
        checks |= hs_event_is(a, row, HS_IS_NAN_CHECK);
    }
    sum->reads += reads;
    sum->nan_checks += checks;
}

static void add_memory(const hs_allocations *all, const hs_beat *m, pile *sum) {
    int64_t largest = 0;
    size_t row = hs_count_until(all->time_ns, all->rows.len, sizeof(int64_t), m->start_ns - m->gap_ns - 1);
    for (; row < all->rows.len && all->time_ns[row] < m->start_ns + m->dur_ns; row++) {
        sum->allocated_bytes += hs_max(0, all->bytes[row]);
        sum->kept_bytes += all->bytes[row];
        largest = hs_max(largest, all->bytes[row]);
    }
    if (!largest)
        return;
    sum->rises += sum->latest_bytes ? (largest > sum->latest_bytes) - (largest < sum->latest_bytes) : 0;
    sum->records += largest > sum->most_bytes && m->step != sum->first_step;
    sum->latest_bytes = largest;
    sum->most_bytes = hs_max(sum->most_bytes, largest);
}

static bool add_step(folder *f, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        const hs_beat *m = &f->beats->at[i];
        pile *sum = hs_map_item(&f->index, hs_kind_key(m->kind), &f->piles);
        if (!sum)
            return false;
        if (!sum->count)
            *sum = (pile){m->kind, i, .first_step = m->step};
        series_sum *series = &f->series[m->kind.series];
        series->steps += !series->beats++ || series->step != m->step;
        series->step = m->step;
        series->wall_ns += m->dur_ns + m->gap_ns;
        sum->count++;
        sum->dur_ns += m->dur_ns;
        sum->gap_ns += m->gap_ns;
        sum->position += (double)(i - first) / (double)(end - first);
        add_memory(&f->a->profile->allocations, m, sum);
        if (m->op == HS_NONE)
            continue;
        add_shape(f->a->profile, m->op, sum);
        add_insides(f->a, m->op, sum);
        f->has_shapes |= sum->shaped;
    }
    return true;
}

static void add_device_work(folder *f) {
    const hs_analysis *a = f->a;
    const hs_work *work = &a->profile->work;
    const hs_beat *last = hs_vec_last(f->beats);
    for (hs_row row = 0; row < work->rows.len; row++) {
        if (a->launch[row] == HS_NONE || work->kind[row] == HS_WORK_ANNOTATION)
            continue;
        int64_t ns = a->profile->events.start_ns[a->launch[row]];
        size_t begun = ns > last->start_ns + last->dur_ns
                           ? 0
                           : hs_count_until(f->beats->at, f->beats->len, sizeof *last, ns);
        const hs_beat *m = begun ? &f->beats->at[begun - 1] : NULL;
        if (!m || ns > m->start_ns + m->dur_ns)
            continue;
        pile *sum = &f->piles.at[hs_map_get(&f->index, hs_kind_key(m->kind))];
        bool uploads = hs_work_does(a, row, HS_UPLOADS);
        *(uploads ? &sum->upload_ns : &sum->device_ns) += work->dur_ns[row];
        sum->uploads += uploads;
    }
}

static bool find_unit(folder *f) {
    int64_t *durations = hs_new(int64_t, f->beats->len);
    if (!durations)
        return false;
    size_t len = 0;
    for (size_t i = 0; i < f->beats->len; i++)
        if (f->beats->at[i].dur_ns > 0)
            durations[len++] = f->beats->at[i].dur_ns;
    f->unit_ns = (double)hs_max(1, hs_quantile(durations, len, CHEAP_SHARE));
    free(durations);
    return true;
}

static float root(int64_t part, int64_t whole) {
    return (float)sqrt(fmax(0, fmin(1, hs_share(part, whole))));
}

/* Reaches 1 after that many doublings, and keeps the sign. */
static float octaves(double value, double doublings) {
    return (float)copysign(log2(1 + fabs(value)) / doublings, value);
}

static hs_token token_of(const folder *f, const pile *sum) {
    const hs_profile *p = f->a->profile;
    const series_sum *seen = &f->series[sum->kind.series];
    const hs_series *series = &f->a->steps.series[sum->kind.series];
    double count = (double)sum->count, shaped = (double)hs_max(1, sum->shaped);
    return (hs_token){sum->kind,
                      .features = {
                          [HS_F_TIME_SHARE] = root(sum->dur_ns, seen->wall_ns),
                          [HS_F_GAP_SHARE] = root(sum->gap_ns, seen->wall_ns),
                          [HS_F_COUNT_SHARE] = root(sum->count, seen->beats),
                          [HS_F_RUN_SHARE] = (float)sqrt(fmax(0, fmin(1, series->run_share))),
                          [HS_F_COUNT] = octaves(hs_share(sum->count, seen->steps), 8),
                          [HS_F_POSITION] = (float)(sum->position / count),
                          [HS_F_DURATION] = octaves((double)sum->dur_ns / count / f->unit_ns, 10),
                          [HS_F_GAP] = octaves((double)sum->gap_ns / count / f->unit_ns, 10),
                          [HS_F_STEP] = octaves(hs_share(seen->wall_ns, seen->steps) / f->unit_ns, 16),
                          [HS_F_IS_EVALUATION] = (float)(sum->kind.series == HS_SERIES_EVALUATION),
                          [HS_F_HAS_SAMPLES] = (float)(series->samples > 0),
                          [HS_F_SAMPLES] = octaves(series->samples, 8),
                          [HS_F_HAS_SHAPES] = f->has_shapes,
                          [HS_F_ELEMENTS] = (float)(sum->elements / shaped / 20),
                          [HS_F_FIRST_SIZE] = (float)(sum->first_size / shaped / 10),
                          [HS_F_LAST_SIZE] = (float)(sum->last_size / shaped / 10),
                          [HS_F_DIMENSIONS] = (float)(sum->dimensions / shaped / 4),
                          [HS_F_IS_DOUBLE] = sum->kind.is_double,
                          [HS_F_HAS_MEMORY] = (float)(p->allocations.rows.len > 0),
                          [HS_F_ALLOCATED] = octaves((double)sum->allocated_bytes / count, 24),
                          [HS_F_KEPT] = octaves((double)sum->kept_bytes / count, 24),
                          [HS_F_RISES] = (float)hs_share(sum->rises, sum->count - 1),
                          [HS_F_RECORDS] = root(sum->records, seen->steps - 1),
                          [HS_F_INNER_OPS] = octaves((double)sum->inner_ops / count, 8),
                          [HS_F_READS] = root(sum->reads, sum->count),
                          [HS_F_NAN_CHECKS] = root(sum->nan_checks, sum->count),
                          [HS_F_HAS_DEVICE] = (float)(f->a->devices.len > 0),
                          [HS_F_DEVICE_SHARE] = root(sum->device_ns, seen->wall_ns),
                          [HS_F_UPLOAD_SHARE] = root(sum->upload_ns, seen->wall_ns),
                          [HS_F_UPLOADS] = octaves(hs_share(sum->uploads, seen->steps), 8),
                      }};
}

static int earlier_first(const void *left, const void *right) {
    const pile *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static int heavier_first(const void *left, const void *right) {
    const pile *a = left, *b = right;
    return a->weight != b->weight ? (a->weight < b->weight) - (a->weight > b->weight) : earlier_first(a, b);
}

static void choose(folder *f, hs_tokens *out) {
    for (pile *sum = f->piles.at; sum != hs_vec_end(&f->piles); sum++) {
        const series_sum *seen = &f->series[sum->kind.series];
        sum->weight = hs_share(sum->dur_ns + sum->gap_ns + sum->device_ns + sum->upload_ns, seen->wall_ns) +
                      hs_share(sum->count, seen->beats);
    }
    out->len = (uint32_t)hs_min((int64_t)f->piles.len, HS_MOST_TOKENS);
    qsort(f->piles.at, f->piles.len, sizeof(pile), heavier_first);
    qsort(f->piles.at, out->len, sizeof(pile), earlier_first);
    for (uint32_t i = 0; i < out->len; i++)
        out->at[i] = token_of(f, &f->piles.at[i]);
}

bool hs_tokens_fold(const hs_analysis *a, const hs_beats *beats, hs_tokens *out) {
    folder f = {a, beats};
    bool ok = find_unit(&f);
    for (size_t first = 0, end = 0; ok && first < beats->len; first = end) {
        while (end < beats->len && beats->at[end].step == beats->at[first].step)
            end++;
        ok = add_step(&f, first, end);
    }
    out->len = 0;
    if (ok && f.piles.len) {
        add_device_work(&f);
        choose(&f, out);
    }
    hs_map_free(&f.index);
    hs_vec_free(&f.piles);
    return ok;
}

bool hs_tokens_are_sound(const hs_tokens *tokens) {
    bool sound = tokens->len > 0 && tokens->len <= HS_MOST_TOKENS;
    for (const hs_token *token = tokens->at; sound && token < tokens->at + tokens->len; token++) {
        hs_kind kind = token->kind;
        sound = kind.word < HS_WORDS && kind.previous_word < HS_WORDS && kind.phase < HS_PHASES &&
                kind.graph < HS_GRAPH_STATES;
        for (int i = 0; i < HS_FEATURES; i++)
            sound &= fabsf(token->features[i]) < 100;
    }
    return sound;
}
