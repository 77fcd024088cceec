/* moments_kernel.c: plain loops that the compiler vectorizes, since each lane keeps its own sums. They work
 * in double precision and do not check each value. If their sums show NaN, Inf, overflow, underflow or
 * cancellation, the block is measured again by the scalar measure_exactly. */
#include "tensor/moments_kernel.h"

#include "base/cpu_features.h"

#include <math.h>

enum { MAX_LANES = 16, PREFETCH_BYTES = 2048 };

HS_INLINE float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

HS_INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Converts float16 to float with masks in place of branches. No intermediate value is a subnormal float,
 * because the job may have told the processor to flush those to zero. */
HS_INLINE float widen_half(uint16_t half) {
    uint32_t magnitude = half & 0x7fffU;
    uint32_t subnormal_mask = -(uint32_t)(magnitude < 0x400);
    uint32_t nonfinite_mask = -(uint32_t)(magnitude >= 0x7c00);
    uint32_t normal = ((magnitude << 13) + ((127 - 15) << 23)) | (nonfinite_mask & 0x7f800000);
    uint32_t subnormal = bits_of((float)(int32_t)magnitude * 0x1p-24F);
    return float_of((subnormal & subnormal_mask) | (normal & ~subnormal_mask) |
                    (uint32_t)(half & 0x8000) << 16);
}

HS_INLINE float widen_bfloat(uint16_t bfloat) {
    return float_of((uint32_t)bfloat << 16);
}

HS_INLINE double value_at(const void *values, hs_dtype dtype, size_t i) {
    switch (dtype) {
    case HS_DTYPE_FLOAT64: return ((const double *)values)[i];
    case HS_DTYPE_FLOAT16: return widen_half(((const uint16_t *)values)[i]);
    case HS_DTYPE_BFLOAT16: return widen_bfloat(((const uint16_t *)values)[i]);
    default: return ((const float *)values)[i];
    }
}

double hs_value_at(const void *data, hs_dtype dtype) {
    return value_at(data, dtype, 0);
}

/* The scalar reference, in two passes. A long double holds the square of any double. */
static hs_moments measure_exactly(const void *values, hs_dtype dtype, size_t len) {
    hs_moments m = {.min = INFINITY, .max = -INFINITY};
    for (size_t i = 0; i < len; i++) {
        double x = value_at(values, dtype, i);
        if (!isfinite(x)) {
            if (isnan(x))
                m.nans++;
            else
                m.infinities++;
            continue;
        }
        m.finite++;
        m.zeros += x == 0;
        m.min = x < m.min ? x : m.min;
        m.max = x > m.max ? x : m.max;
        m.sum += x;
        m.abs_sum += fabs(x);
        m.square_sum += (long double)x * x;
    }
    long double mean = m.finite ? m.sum / m.finite : 0;
    for (size_t i = 0; m.finite && i < len; i++) {
        double x = value_at(values, dtype, i);
        if (isfinite(x))
            m.m2 += (x - mean) * (x - mean);
    }
    return m;
}

/* Defines a vectorized pass over `len` values, a multiple of `lanes`, that leaves `m2` unset. `widen`
 * converts a `stored` value to `type`. Comparisons are made in `type`, since a vector holds twice as many
 * floats as doubles. */
#define SWEEP(name, stored, widen, type, count_type)                                          \
    HS_INLINE hs_moments name(const stored *restrict values, size_t len, int lanes) {         \
        double sum[MAX_LANES] = {0}, abs_sum[MAX_LANES] = {0}, square_sum[MAX_LANES] = {0};   \
        type min[MAX_LANES], max[MAX_LANES];                                                  \
        count_type zeros[MAX_LANES] = {0};                                                    \
        for (int lane = 0; lane < lanes; lane++)                                              \
            min[lane] = max[lane] = widen(values[0]);                                         \
        for (size_t i = 0; i < len; i += (size_t)lanes) {                                     \
            __builtin_prefetch((const char *)(values + i) + PREFETCH_BYTES);                  \
            _Pragma("omp simd") for (int lane = 0; lane < lanes; lane++) {                    \
                type narrow = widen(values[i + lane]);                                        \
                double x = narrow;                                                            \
                sum[lane] += x;                                                               \
                abs_sum[lane] += fabs(x);                                                     \
                square_sum[lane] += x * x;                                                    \
                min[lane] = min[lane] < narrow ? min[lane] : narrow;                          \
                max[lane] = max[lane] > narrow ? max[lane] : narrow;                          \
                zeros[lane] += narrow == 0;                                                   \
            }                                                                                 \
        }                                                                                     \
        for (int lane = 1; lane < lanes; lane++) {                                            \
            sum[0] += sum[lane];                                                              \
            abs_sum[0] += abs_sum[lane];                                                      \
            square_sum[0] += square_sum[lane];                                                \
            min[0] = min[0] < min[lane] ? min[0] : min[lane];                                 \
            max[0] = max[0] > max[lane] ? max[0] : max[lane];                                 \
            zeros[0] += zeros[lane];                                                          \
        }                                                                                     \
        return (hs_moments){                                                                  \
            (int64_t)len, zeros[0], 0, 0, min[0], max[0], sum[0], abs_sum[0], square_sum[0]}; \
    }

SWEEP(sweep_floats, float, , float, int32_t)
SWEEP(sweep_doubles, double, , double, int64_t)
SWEEP(sweep_halves, uint16_t, widen_half, float, int32_t)
SWEEP(sweep_bfloats, uint16_t, widen_bfloat, float, int32_t)

HS_INLINE hs_moments sweep(const void *values, hs_dtype dtype, size_t len, int lanes) {
    switch (dtype) {
    case HS_DTYPE_FLOAT64: return sweep_doubles(values, len, lanes);
    case HS_DTYPE_FLOAT16: return sweep_halves(values, len, lanes);
    case HS_DTYPE_BFLOAT16: return sweep_bfloats(values, len, lanes);
    default: return sweep_floats(values, len, lanes);
    }
}

HS_INLINE hs_moments measure(const void *values, hs_dtype dtype, size_t len, int lanes) {
    assert(len >= 1 && len <= HS_MAX_BLOCK_VALUES && lanes <= MAX_LANES);
    size_t swept = len - len % (size_t)lanes;
    if (!swept)
        return measure_exactly(values, dtype, len);
    hs_moments m = sweep(values, dtype, swept, lanes);
    double square_sum = (double)m.square_sum;
    bool underflowed = square_sum < 0x1p-900 && m.abs_sum > 0;
    if (!isfinite(square_sum) || underflowed)
        return measure_exactly(values, dtype, len);
    m.m2 = m.min == m.max ? 0 : m.square_sum - m.sum * m.sum / swept;
    /* When the mean is large beside the deviation, that subtraction cancels and leaves mostly
     * rounding error. */
    if (m.min != m.max && m.m2 < m.square_sum * 1e-4)
        return measure_exactly(values, dtype, len);
    if (swept < len) {
        hs_moments rest =
            measure_exactly((const char *)values + swept * hs_dtype_bytes(dtype), dtype, len - swept);
        hs_moments_add(&m, &rest);
    }
    return m;
}

static hs_moments measure_portably(const void *values, hs_dtype dtype, size_t len) {
    return measure(values, dtype, len, 8);
}

#ifdef HS_HAVE_AVX2
__attribute__((target("avx2,fma"))) static hs_moments measure_with_avx2(const void *values, hs_dtype dtype,
                                                                        size_t len) {
    return measure(values, dtype, len, 8);
}

__attribute__((target("avx512f,avx512bw,avx512dq"))) static hs_moments
measure_with_avx512(const void *values, hs_dtype dtype, size_t len) {
    return measure(values, dtype, len, 16);
}
#endif

hs_moments_kernel *hs_moments_best_kernel(void) {
#ifdef HS_HAVE_AVX2
    if (hs_cpu_use_avx512())
        return measure_with_avx512;
    if (hs_cpu_use_avx2())
        return measure_with_avx2;
#endif
    return measure_portably;
}
