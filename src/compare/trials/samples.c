#include "compare/trials/samples.h"

#include "base/stats.h"

#include <math.h>

/* Two rows are one sample if they differ by no more than this share of its norm. A projection is about as
 * large as the norm. */
#define SAME_SAMPLE 2e-5
/* The rows with a matching input that are looked at, for one row. */
enum { MAX_CANDIDATES = 1024 };
/* Outputs with fewer elements are too often equal by chance to identify a sample. */
enum { MIN_DISTINCTIVE_WIDTH = 8 };

static bool is_close(float a, float b, float norm) {
    return a == b || fabsf(a - b) <= SAME_SAMPLE * norm || (isnan(a) && isnan(b));
}

static bool is_same(hs_input_row a, hs_input_row b) {
    return is_close(a.projection, b.projection, a.norm) && is_close(a.norm, b.norm, a.norm);
}

/* A total order, with NaN last. */
static int compare_floats(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    if (isnan(a) || isnan(b))
        return (isnan(a) != 0) - (isnan(b) != 0);
    return (a > b) - (a < b);
}

/* Returns a copy of the rows, which the caller frees, in the order of the float that each begins with. */
static void *sorted_copy(const void *rows, size_t len, size_t row_bytes) {
    void *copy = calloc(len + 1, row_bytes);
    if (copy && len) {
        memcpy(copy, rows, len * row_bytes);
        qsort(copy, len, row_bytes, compare_floats);
    }
    return copy;
}

size_t hs_inputs_common_rows(const hs_input_rows *a, const hs_input_rows *b) {
    size_t rows = 0;
    while (rows < a->len && rows < b->len && is_same(a->at[rows], b->at[rows]))
        rows++;
    return rows;
}

double hs_inputs_differing_share(const hs_input_rows *a, const hs_input_rows *b) {
    int64_t len = hs_min((int64_t)a->len, (int64_t)b->len), differing = 0;
    for (int64_t i = 0; i < len; i++)
        differing += !is_same(a->at[i], b->at[i]);
    return hs_share(differing, len);
}

double hs_inputs_distance(const hs_input_rows *a, const hs_input_rows *b, size_t rows) {
    double gaps = 0, norms = 0;
    for (size_t i = 0; i < rows && i < a->len && i < b->len; i++) {
        gaps += fabsf(a->at[i].projection - b->at[i].projection);
        norms += a->at[i].norm;
    }
    return norms > 0 ? gaps / norms : 0;
}

bool hs_inputs_count_distinct(const hs_input_rows *rows, int64_t *count) {
    hs_input_row *sorted = sorted_copy(rows->at, rows->len, sizeof *sorted);
    if (!sorted)
        return false;
    *count = 0;
    for (size_t i = 0; i < rows->len; i++)
        *count += i == 0 || !is_same(sorted[i - 1], sorted[i]);
    free(sorted);
    return true;
}

/* Returns the rows' projections or norms in ascending order, or NULL if out of memory. */
static float *sorted_column(const hs_input_rows *rows, bool of_norms) {
    float *values = hs_new(float, rows->len);
    for (size_t i = 0; values && i < rows->len; i++)
        values[i] = of_norms ? rows->at[i].norm : rows->at[i].projection;
    if (values)
        qsort(values, rows->len, sizeof *values, compare_floats);
    return values;
}

/* The most by which the share of `a` up to some value exceeds the share of `b`. Values within rounding count
 * as equal, since normalised samples all have one norm. */
static double largest_lead(const float *a, size_t a_len, const float *b, size_t b_len) {
    double lead = 0;
    for (size_t i = 0, j = 0; i < a_len; i++) {
        while (j < b_len && (compare_floats(&b[j], &a[i]) <= 0 || is_close(a[i], b[j], fabsf(a[i]))))
            j++;
        lead = fmax(lead, (double)(i + 1) / (double)a_len - (double)j / (double)b_len);
    }
    return lead;
}

bool hs_inputs_distribution_gap(const hs_input_rows *a, const hs_input_rows *b, double *gap) {
    assert(a->len && b->len);
    bool ok = true;
    *gap = 0;
    for (int of_norms = 0; ok && of_norms <= 1; of_norms++) {
        float *left = sorted_column(a, of_norms), *right = sorted_column(b, of_norms);
        ok = left && right;
        if (ok) {
            *gap = fmax(*gap, largest_lead(left, a->len, right, b->len));
            *gap = fmax(*gap, largest_lead(right, b->len, left, a->len));
        }
        free(left);
        free(right);
    }
    return ok;
}

static int compare_outputs(const void *left, const void *right) {
    const hs_output_row *a = left, *b = right;
    int order = compare_floats(&a->input.projection, &b->input.projection);
    return order ? order : compare_floats(&a->output.projection, &b->output.projection);
}

bool hs_outputs_count_distinct(const hs_output_rows *rows, int64_t *count) {
    hs_output_row *sorted = sorted_copy(rows->at, rows->len, sizeof *sorted);
    if (!sorted)
        return false;
    qsort(sorted, rows->len, sizeof *sorted, compare_outputs);
    *count = 0;
    for (size_t i = 0; i < rows->len; i++)
        *count += i == 0 || !is_same(sorted[i - 1].input, sorted[i].input) ||
                  !is_same(sorted[i - 1].output, sorted[i].output);
    free(sorted);
    return true;
}

static double value_gap(float a, float b) {
    if (isfinite(a) && isfinite(b))
        return fabs((double)a - b);
    return isfinite(a) || isfinite(b) ? INFINITY : 0;
}

/* Sequences of different lengths, as with less padding or a key-value cache, need agree at one end only. */
static double row_gap(const hs_output_row *a, const hs_output_row *b) {
    if (a->width != b->width)
        return fmin(value_gap(a->first, b->first), value_gap(a->last, b->last));
    return fmax(value_gap(a->output.projection, b->output.projection),
                value_gap(a->output.norm, b->output.norm));
}

static int compare_by_output(const void *left, const void *right) {
    return compare_floats(&((const hs_output_row *)left)->output, &((const hs_output_row *)right)->output);
}

static hs_input_row key_of(const hs_output_row *row, bool by_output) {
    return by_output ? row->output : row->input;
}

/* The smallest gap to a row with the same input, or the same output, by which `sorted` is in order. Infinite
 * if there is none. */
static double gap_by_key(const hs_output_row *row, const hs_output_row *sorted, size_t len, bool by_output) {
    hs_input_row key = key_of(row, by_output);
    float lowest = key.projection - (float)SAME_SAMPLE * key.norm;
    size_t first = 0;
    for (size_t end = len; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (key_of(&sorted[middle], by_output).projection < lowest)
            first = middle + 1;
        else
            end = middle;
    }
    double gap = INFINITY;
    for (size_t i = first; i < len && i < first + MAX_CANDIDATES && gap > 0; i++) {
        hs_input_row other = key_of(&sorted[i], by_output);
        if (!is_close(key.projection, other.projection, key.norm))
            break;
        if (is_same(key, other))
            gap = fmin(gap, row_gap(row, &sorted[i]));
    }
    return gap;
}

/* How much the outputs vary between samples, but at least a tenth of their size. */
static double spread_of(const hs_output_rows *rows) {
    hs_running_stats projections = {0}, norms = {0};
    for (const hs_output_row *row = rows->at; row != hs_vec_end(rows); row++) {
        if (isfinite(row->output.projection) && isfinite(row->output.norm)) {
            hs_running_stats_add(&projections, row->output.projection);
            hs_running_stats_add(&norms, row->output.norm);
        }
    }
    return fmax(sqrt(projections.squares / (double)hs_max(1, projections.count)), norms.mean / 10);
}

static void measure_gaps(const hs_output_rows *a, const hs_output_rows *b, const hs_output_row *by_input,
                         const hs_output_row *by_output, hs_output_gaps *gaps) {
    double spread = spread_of(a), squares = 0;
    for (size_t i = 0; i < a->len; i++) {
        const hs_output_row *row = &a->at[i];
        double gap = i < b->len ? row_gap(row, &b->at[i]) : INFINITY;
        if (a->len - i <= b->len)
            gap = fmin(gap, row_gap(row, &b->at[b->len - (a->len - i)]));
        if (gap > 0)
            gap = fmin(gap, gap_by_key(row, by_input, b->len, false));
        if (gap > 0 && row->width >= MIN_DISTINCTIVE_WIDTH)
            gap = fmin(gap, gap_by_key(row, by_output, b->len, true));
        /* A row with no counterpart is as far off as that of another sample. */
        double relative = gap > 0 ? fmin(gap / spread, 2) : 0;
        if (i == 0)
            gaps->first = relative;
        squares += relative * relative;
    }
    gaps->all = sqrt(squares / (double)a->len);
}

bool hs_outputs_gaps(const hs_output_rows *a, const hs_output_rows *b, hs_output_gaps *gaps) {
    assert(a->len && b->len);
    hs_output_row *by_input = sorted_copy(b->at, b->len, sizeof *by_input);
    hs_output_row *by_output = sorted_copy(b->at, b->len, sizeof *by_output);
    bool ok = by_input && by_output;
    if (ok) {
        qsort(by_output, b->len, sizeof *by_output, compare_by_output);
        measure_gaps(a, b, by_input, by_output, gaps);
    }
    free(by_input);
    free(by_output);
    return ok;
}
