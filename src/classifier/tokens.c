/* tokens.c: sums the operator sequence by kind of event, and turns each kind's sums into features. */
#include "classifier/tokens.h"

#include "analyze/shapes.h"
#include "base/stats.h"
#include "classifier/vocabulary.h"

#include <math.h>

/* A timeline's unit of time is this quantile of its operators' durations. */
#define UNIT_QUANTILE 0.1

/* Sums over the events of one kind. */
typedef struct {
    hs_op_kind kind;
    size_t first;      /* The index of its first event. */
    double importance; /* Decides which kinds get a token. */
    int64_t count, dur_ns, gap_ns, inner_ops, reads, nan_checks;
    int64_t device_ns, upload_ns, uploads;
    int64_t allocated_bytes, kept_bytes;
    int64_t previous_bytes, max_bytes; /* The largest allocation in the latest event, and in any. */
    int64_t rises, records;            /* See HS_F_RISES and HS_F_RECORDS. */
    uint32_t first_step;
    int64_t with_shapes; /* Events whose data has a known shape. */
    double position, elements, first_size, last_size, dimensions;
} kind_sum;

typedef struct {
    int64_t steps, events, wall_ns;
    uint32_t step; /* The latest. */
} series_sum;

typedef struct {
    const hs_analysis *a;
    const hs_op_sequence *sequence;
    hs_map index; /* From a kind's key to its position in `sums`. */
    HS_VEC(kind_sum) sums;
    series_sum series[HS_SERIES_COUNT];
    double unit_ns;
    bool has_shapes;
} tokenizer;

static void add_shape(const hs_profile *p, hs_row op, kind_sum *sum) {
    hs_dims dims = hs_data_shape(p, op);
    if (!dims.len)
        return;
    sum->with_shapes++;
    sum->elements += log2(1 + fmin(hs_dims_product(&dims, 0, dims.len), 1e12));
    sum->first_size += log2(1 + dims.at[0]);
    sum->last_size += log2(1 + dims.at[dims.len - 1]);
    sum->dimensions += dims.len;
}

static void add_inner_ops(const hs_analysis *a, hs_row op, kind_sum *sum) {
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

/* Adds the allocations and frees in the event and in the gap before it. */
static void add_memory(const hs_allocations *all, const hs_op_event *event, kind_sum *sum) {
    int64_t largest = 0;
    size_t row =
        hs_count_until(all->time_ns, all->rows.len, sizeof(int64_t), event->start_ns - event->gap_ns - 1);
    for (; row < all->rows.len && all->time_ns[row] < event->start_ns + event->dur_ns; row++) {
        sum->allocated_bytes += hs_max(0, all->bytes[row]);
        sum->kept_bytes += all->bytes[row];
        largest = hs_max(largest, all->bytes[row]);
    }
    if (!largest)
        return;
    if (sum->previous_bytes)
        sum->rises += (largest > sum->previous_bytes) - (largest < sum->previous_bytes);
    sum->records += largest > sum->max_bytes && event->step != sum->first_step;
    sum->previous_bytes = largest;
    sum->max_bytes = hs_max(sum->max_bytes, largest);
}

/* Adds the events from `first` up to `end`, which are one step's. */
static bool add_step(tokenizer *t, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        const hs_op_event *event = &t->sequence->at[i];
        kind_sum *sum = hs_map_item(&t->index, hs_op_kind_key(event->kind), &t->sums);
        if (!sum)
            return false;
        if (!sum->count)
            *sum = (kind_sum){event->kind, i, .first_step = event->step};
        series_sum *series = &t->series[event->kind.series];
        if (!series->events || series->step != event->step)
            series->steps++;
        series->events++;
        series->step = event->step;
        series->wall_ns += event->dur_ns + event->gap_ns;
        sum->count++;
        sum->dur_ns += event->dur_ns;
        sum->gap_ns += event->gap_ns;
        sum->position += (double)(i - first) / (double)(end - first);
        add_memory(&t->a->profile->allocations, event, sum);
        if (event->op == HS_NONE)
            continue;
        add_shape(t->a->profile, event->op, sum);
        add_inner_ops(t->a, event->op, sum);
        t->has_shapes |= sum->with_shapes;
    }
    return true;
}

/* Adds each kernel and copy to the kind of the operator that launched it. */
static void add_gpu_events(tokenizer *t) {
    const hs_analysis *a = t->a;
    const hs_gpu_events *work = &a->profile->gpu_events;
    const hs_op_event *last = hs_vec_last(t->sequence);
    for (hs_row row = 0; row < work->rows.len; row++) {
        if (a->launch[row] == HS_NONE || work->kind[row] == HS_GPU_EVENT_ANNOTATION)
            continue;
        int64_t ns = a->profile->events.start_ns[a->launch[row]];
        if (ns > last->start_ns + last->dur_ns)
            continue;
        size_t begun = hs_count_until(t->sequence->at, t->sequence->len, sizeof *last, ns);
        const hs_op_event *event = begun ? &t->sequence->at[begun - 1] : NULL;
        if (!event || ns > event->start_ns + event->dur_ns)
            continue;
        uint32_t index = hs_map_get(&t->index, hs_op_kind_key(event->kind));
        assert(index != HS_NONE);
        kind_sum *sum = &t->sums.at[index];
        if (hs_gpu_event_is(a, row, HS_KERNEL_H2D)) {
            sum->upload_ns += work->dur_ns[row];
            sum->uploads++;
        } else {
            sum->device_ns += work->dur_ns[row];
        }
    }
}

static bool find_unit(tokenizer *t) {
    int64_t *durations = hs_new(int64_t, t->sequence->len);
    if (!durations)
        return false;
    size_t len = 0;
    for (size_t i = 0; i < t->sequence->len; i++)
        if (t->sequence->at[i].dur_ns > 0)
            durations[len++] = t->sequence->at[i].dur_ns;
    t->unit_ns = (double)hs_max(1, hs_quantile(durations, len, UNIT_QUANTILE));
    free(durations);
    return true;
}

static float sqrt_share(int64_t part, int64_t whole) {
    return (float)sqrt(fmax(0, fmin(1, hs_share(part, whole))));
}

/* A logarithm that keeps the sign, and is about 1 for a value of 2 to the power `doublings`. */
static float log_scale(double value, double doublings) {
    return (float)copysign(log2(1 + fabs(value)) / doublings, value);
}

static hs_token token_of(const tokenizer *t, const kind_sum *sum) {
    const hs_profile *p = t->a->profile;
    const series_sum *seen = &t->series[sum->kind.series];
    const hs_step_stats *series = &t->a->steps.series[sum->kind.series];
    double count = (double)sum->count, with_shapes = (double)hs_max(1, sum->with_shapes);
    return (hs_token){sum->kind,
                      .features = {
                          [HS_F_TIME_SHARE] = sqrt_share(sum->dur_ns, seen->wall_ns),
                          [HS_F_GAP_SHARE] = sqrt_share(sum->gap_ns, seen->wall_ns),
                          [HS_F_COUNT_SHARE] = sqrt_share(sum->count, seen->events),
                          [HS_F_RUN_SHARE] = (float)sqrt(fmax(0, fmin(1, series->run_share))),
                          [HS_F_COUNT] = log_scale(hs_share(sum->count, seen->steps), 8),
                          [HS_F_POSITION] = (float)(sum->position / count),
                          [HS_F_DURATION] = log_scale((double)sum->dur_ns / count / t->unit_ns, 10),
                          [HS_F_GAP] = log_scale((double)sum->gap_ns / count / t->unit_ns, 10),
                          [HS_F_STEP] = log_scale(hs_share(seen->wall_ns, seen->steps) / t->unit_ns, 16),
                          [HS_F_IS_EVALUATION] = (float)(sum->kind.series == HS_SERIES_EVALUATION),
                          [HS_F_HAS_SAMPLES] = (float)(series->samples > 0),
                          [HS_F_SAMPLES] = log_scale(series->samples, 8),
                          [HS_F_HAS_SHAPES] = t->has_shapes,
                          [HS_F_ELEMENTS] = (float)(sum->elements / with_shapes / 20),
                          [HS_F_FIRST_SIZE] = (float)(sum->first_size / with_shapes / 10),
                          [HS_F_LAST_SIZE] = (float)(sum->last_size / with_shapes / 10),
                          [HS_F_DIMENSIONS] = (float)(sum->dimensions / with_shapes / 4),
                          [HS_F_IS_DOUBLE] = sum->kind.is_double,
                          [HS_F_HAS_MEMORY] = (float)(p->allocations.rows.len > 0),
                          [HS_F_ALLOCATED] = log_scale((double)sum->allocated_bytes / count, 24),
                          [HS_F_KEPT] = log_scale((double)sum->kept_bytes / count, 24),
                          [HS_F_RISES] = (float)hs_share(sum->rises, sum->count - 1),
                          [HS_F_RECORDS] = sqrt_share(sum->records, seen->steps - 1),
                          [HS_F_INNER_OPS] = log_scale((double)sum->inner_ops / count, 8),
                          [HS_F_READS] = sqrt_share(sum->reads, sum->count),
                          [HS_F_NAN_CHECKS] = sqrt_share(sum->nan_checks, sum->count),
                          [HS_F_HAS_DEVICE] = (float)(t->a->devices.len > 0),
                          [HS_F_DEVICE_SHARE] = sqrt_share(sum->device_ns, seen->wall_ns),
                          [HS_F_UPLOAD_SHARE] = sqrt_share(sum->upload_ns, seen->wall_ns),
                          [HS_F_UPLOADS] = log_scale(hs_share(sum->uploads, seen->steps), 8),
                      }};
}

static int earlier_first(const void *left, const void *right) {
    const kind_sum *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static int more_important_first(const void *left, const void *right) {
    const kind_sum *a = left, *b = right;
    if (a->importance != b->importance)
        return (a->importance < b->importance) - (a->importance > b->importance);
    return earlier_first(a, b);
}

static void select_tokens(tokenizer *t, hs_tokens *out) {
    for (kind_sum *sum = t->sums.at; sum != hs_vec_end(&t->sums); sum++) {
        const series_sum *seen = &t->series[sum->kind.series];
        sum->importance =
            hs_share(sum->dur_ns + sum->gap_ns + sum->device_ns + sum->upload_ns, seen->wall_ns) +
            hs_share(sum->count, seen->events);
    }
    out->len = (uint32_t)hs_min((int64_t)t->sums.len, HS_MAX_TOKENS);
    qsort(t->sums.at, t->sums.len, sizeof(kind_sum), more_important_first);
    qsort(t->sums.at, out->len, sizeof(kind_sum), earlier_first);
    for (uint32_t i = 0; i < out->len; i++)
        out->at[i] = token_of(t, &t->sums.at[i]);
}

bool hs_tokens_fold(const hs_analysis *a, const hs_op_sequence *sequence, hs_tokens *out) {
    tokenizer t = {a, sequence};
    bool ok = find_unit(&t);
    for (size_t first = 0, end = 0; ok && first < sequence->len; first = end) {
        while (end < sequence->len && sequence->at[end].step == sequence->at[first].step)
            end++;
        ok = add_step(&t, first, end);
    }
    out->len = 0;
    if (ok && t.sums.len) {
        add_gpu_events(&t);
        select_tokens(&t, out);
    }
    hs_map_free(&t.index);
    hs_vec_free(&t.sums);
    return ok;
}

bool hs_tokens_are_valid(const hs_tokens *tokens) {
    bool valid = tokens->len > 0 && tokens->len <= HS_MAX_TOKENS;
    for (const hs_token *token = tokens->at; valid && token < tokens->at + tokens->len; token++) {
        hs_op_kind kind = token->kind;
        valid = kind.word < HS_WORDS && kind.previous_word < HS_WORDS && kind.phase < HS_PHASES &&
                kind.graph < HS_GRAPH_STATES;
        for (int i = 0; i < HS_FEATURES; i++)
            valid &= fabsf(token->features[i]) < 100;
    }
    return valid;
}
