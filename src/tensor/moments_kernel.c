/* The loops here are plain, and written so that the compiler makes vectors of them: each lane's sum is a
 * chain of its own. What they cannot get right, they notice, and leave to `carefully`. */
#include "tensor/moments_kernel.h"

#include "base/cpu_features.h"

#include <math.h>

enum { MOST_LANES = 16, AHEAD_BYTES = 2048 };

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

/* With no branch, and no subnormal float on the way, which a job may have told the processor to flush. */
HS_INLINE float widen_half(uint16_t half) {
    uint32_t size = half & 0x7fffU, is_subnormal = -(uint32_t)(size < 0x400),
             is_special = -(uint32_t)(size >= 0x7c00);
    uint32_t normal = ((size << 13) + ((127 - 15) << 23)) | (is_special & 0x7f800000);
    uint32_t subnormal = bits_of((float)(int32_t)size * 0x1p-24F);
    return float_of((subnormal & is_subnormal) | (normal & ~is_subnormal) | (uint32_t)(half & 0x8000) << 16);
}

HS_INLINE float widen_bfloat(uint16_t bfloat) {
    return float_of((uint32_t)bfloat << 16);
}

HS_INLINE double value_at(const void *values, hs_dtype dtype, size_t i) {
    switch (dtype) {
    case HS_FLOAT64: return ((const double *)values)[i];
    case HS_FLOAT16: return widen_half(((const uint16_t *)values)[i]);
    case HS_BFLOAT16: return widen_bfloat(((const uint16_t *)values)[i]);
    default: return ((const float *)values)[i];
    }
}

double hs_value_at(const void *data, hs_dtype dtype) {
    return value_at(data, dtype, 0);
}

/* The reference. A long double holds the square of any double. */
static hs_moments carefully(const void *values, hs_dtype dtype, size_t len) {
    hs_moments m = {.least = INFINITY, .most = -INFINITY};
    for (size_t i = 0; i < len; i++) {
        double x = value_at(values, dtype, i);
        if (!isfinite(x)) {
            ++*(isnan(x) ? &m.nans : &m.infinities);
            continue;
        }
        m.finite++;
        m.zeros += x == 0;
        m.least = x < m.least ? x : m.least;
        m.most = x > m.most ? x : m.most;
        m.sum += x;
        m.magnitudes += fabs(x);
        m.squares += (long double)x * x;
    }
    long double mean = m.finite ? m.sum / m.finite : 0;
    for (size_t i = 0; m.finite && i < len; i++) {
        double x = value_at(values, dtype, i);
        if (isfinite(x))
            m.scatter += (x - mean) * (x - mean);
    }
    return m;
}

/* Comparing in the narrow type does twice as many at once. */
#define SWEEP(name, stored, widen, type, count_type)                                           \
    HS_INLINE hs_moments name(const stored *restrict values, size_t len, int lanes) {          \
        double sum[MOST_LANES] = {0}, magnitudes[MOST_LANES] = {0}, squares[MOST_LANES] = {0}; \
        type least[MOST_LANES], most[MOST_LANES];                                              \
        count_type zeros[MOST_LANES] = {0};                                                    \
        for (int lane = 0; lane < lanes; lane++)                                               \
            least[lane] = most[lane] = widen(values[0]);                                       \
        for (size_t i = 0; i < len; i += (size_t)lanes) {                                      \
            __builtin_prefetch((const char *)(values + i) + AHEAD_BYTES);                      \
            _Pragma("omp simd") for (int lane = 0; lane < lanes; lane++) {                     \
                type narrow = widen(values[i + lane]);                                         \
                double x = narrow;                                                             \
                sum[lane] += x;                                                                \
                magnitudes[lane] += fabs(x);                                                   \
                squares[lane] += x * x;                                                        \
                least[lane] = least[lane] < narrow ? least[lane] : narrow;                     \
                most[lane] = most[lane] > narrow ? most[lane] : narrow;                        \
                zeros[lane] += narrow == 0;                                                    \
            }                                                                                  \
        }                                                                                      \
        for (int lane = 1; lane < lanes; lane++) {                                             \
            sum[0] += sum[lane];                                                               \
            magnitudes[0] += magnitudes[lane];                                                 \
            squares[0] += squares[lane];                                                       \
            least[0] = least[0] < least[lane] ? least[0] : least[lane];                        \
            most[0] = most[0] > most[lane] ? most[0] : most[lane];                             \
            zeros[0] += zeros[lane];                                                           \
        }                                                                                      \
        return (hs_moments){(int64_t)len, zeros[0],      0,         0, least[0], most[0],      \
                            sum[0],       magnitudes[0], squares[0]};                          \
    }

SWEEP(sweep_floats, float, , float, int32_t)
SWEEP(sweep_doubles, double, , double, int64_t)
SWEEP(sweep_halves, uint16_t, widen_half, float, int32_t)
SWEEP(sweep_bfloats, uint16_t, widen_bfloat, float, int32_t)

HS_INLINE hs_moments sweep(const void *values, hs_dtype dtype, size_t len, int lanes) {
    switch (dtype) {
    case HS_FLOAT64: return sweep_doubles(values, len, lanes);
    case HS_FLOAT16: return sweep_halves(values, len, lanes);
    case HS_BFLOAT16: return sweep_bfloats(values, len, lanes);
    default: return sweep_floats(values, len, lanes);
    }
}

HS_INLINE hs_moments measure(const void *values, hs_dtype dtype, size_t len, int lanes) {
    size_t swept = len - len % (size_t)lanes;
    if (!swept)
        return carefully(values, dtype, len);
    hs_moments m = sweep(values, dtype, swept, lanes);
    double squares = (double)m.squares;
    if (!isfinite(squares) || (squares < 0x1p-900 && m.magnitudes > 0))
        return carefully(values, dtype, len);
    /* Far from zero, the squares hardly differ from the mean's, and their difference is mostly rounding. */
    m.scatter = m.least == m.most ? 0 : m.squares - m.sum * m.sum / swept;
    if (m.least != m.most && m.scatter < m.squares * 1e-4)
        return carefully(values, dtype, len);
    if (swept < len) {
        hs_moments rest = carefully((const char *)values + swept * hs_dtype_bytes(dtype), dtype, len - swept);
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

hs_block_kernel *hs_best_block_kernel(void) {
#ifdef HS_HAVE_AVX2
    if (hs_uses_avx512())
        return measure_with_avx512;
    if (hs_uses_avx2())
        return measure_with_avx2;
#endif
    return measure_portably;
}
