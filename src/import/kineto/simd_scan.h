/* simd_scan.h: looks at 32 bytes at once and answers with one bit for each, the first byte's lowest.
 * The tokenizer is written on these three questions alone and compiled once for each answer here,
 * so the vector path and the portable one cannot differ in anything else. */
#pragma once

#include "base/base.h"

enum { HS_SCAN_WIDTH = 32 };

#ifdef HS_SCAN_AVX2

#include <immintrin.h>

typedef __m256i hs_chunk;

HS_INLINE hs_chunk hs_scan_load(const char *at) {
    return _mm256_loadu_si256((const __m256i *)at);
}

HS_INLINE uint32_t hs_scan_equal(hs_chunk chunk, char byte) {
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(chunk, _mm256_set1_epi8(byte)));
}

HS_INLINE uint32_t hs_scan_differ(hs_chunk a, hs_chunk b) {
    return ~(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(a, b));
}

/* The bytes above the space. Between tokens, every control byte counts as blank. */
HS_INLINE uint32_t hs_scan_solid(hs_chunk chunk) {
    hs_chunk blank = _mm256_cmpeq_epi8(_mm256_min_epu8(chunk, _mm256_set1_epi8(' ')), chunk);
    return ~(uint32_t)_mm256_movemask_epi8(blank);
}

#else

typedef struct {
    uint64_t words[4];
} hs_chunk;

#define HS_EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (uint8_t)(byte))

HS_INLINE hs_chunk hs_scan_load(const char *at) {
    hs_chunk chunk;
    memcpy(&chunk, at, sizeof chunk);
    return chunk;
}

/* One bit for each byte of `word` that is above `limit`, which must be under 0x80. The addition carries into
 * a byte's top bit, and the multiplication gathers those eight bits in the top byte. */
HS_INLINE uint32_t hs_word_above(uint64_t word, uint8_t limit) {
    uint64_t tops = (((word & HS_EACH_BYTE(0x7f)) + HS_EACH_BYTE(0x7f - limit)) | word) & HS_EACH_BYTE(0x80);
    return (uint32_t)(tops * UINT64_C(0x0002040810204081) >> 56);
}

HS_INLINE uint32_t hs_scan_above(hs_chunk chunk, uint64_t flip, uint8_t limit) {
    return hs_word_above(chunk.words[0] ^ flip, limit) | hs_word_above(chunk.words[1] ^ flip, limit) << 8 |
           hs_word_above(chunk.words[2] ^ flip, limit) << 16 |
           hs_word_above(chunk.words[3] ^ flip, limit) << 24;
}

HS_INLINE uint32_t hs_scan_equal(hs_chunk chunk, char byte) {
    return ~hs_scan_above(chunk, HS_EACH_BYTE(byte), 0);
}

HS_INLINE uint32_t hs_scan_differ(hs_chunk a, hs_chunk b) {
    for (size_t i = 0; i < HS_COUNT(a.words); i++)
        a.words[i] ^= b.words[i];
    return hs_scan_above(a, 0, 0);
}

HS_INLINE uint32_t hs_scan_solid(hs_chunk chunk) {
    return hs_scan_above(chunk, 0, ' ');
}

#endif

/* The index of the lowest set bit; `bits` must not be 0. */
HS_INLINE unsigned hs_first_bit(uint32_t bits) {
    return (unsigned)__builtin_ctz(bits);
}

/* Every bit below the lowest set one. */
HS_INLINE uint32_t hs_below_first(uint32_t bits) {
    return ~bits & (bits - 1);
}

/* From a mask of quotes, the mask of bytes from each opening quote up to its closing one. */
HS_INLINE uint32_t hs_between_pairs(uint32_t bits) {
    for (unsigned shift = 1; shift < HS_SCAN_WIDTH; shift *= 2)
        bits ^= bits << shift;
    return bits;
}
