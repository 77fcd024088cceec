/* simd_scan.h: tests on 32 bytes at once. Each returns a mask with one bit for each byte; the lowest bit is
 * the first byte's.
 *
 *   hs_scan_equal     the bytes that equal a given byte
 *   hs_scan_differ    the bytes in which two chunks differ
 *   hs_scan_nonblank  the bytes above the space; between tokens, every control byte counts as a blank
 *
 * Each has an AVX2 and a portable implementation. The tokenizer is compiled once with each and has no other
 * vector code, so its two versions can differ only here. */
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

HS_INLINE uint32_t hs_scan_nonblank(hs_chunk chunk) {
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

/* The bytes of `chunk` that are above `limit` after an XOR with `flip`. */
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

HS_INLINE uint32_t hs_scan_nonblank(hs_chunk chunk) {
    return hs_scan_above(chunk, 0, ' ');
}

#endif

/* The index of the lowest set bit; `bits` must not be 0. */
HS_INLINE unsigned hs_first_bit(uint32_t bits) {
    return (unsigned)__builtin_ctz(bits);
}

/* A mask of the bits below the lowest set bit; all bits if none is set. */
HS_INLINE uint32_t hs_below_first(uint32_t bits) {
    return ~bits & (bits - 1);
}

/* Turns a mask of quotes into a mask of the bytes inside strings, by a prefix XOR. It includes each opening
 * quote, but not the closing quote. */
HS_INLINE uint32_t hs_between_pairs(uint32_t bits) {
    for (unsigned shift = 1; shift < HS_SCAN_WIDTH; shift *= 2)
        bits ^= bits << shift;
    return bits;
}
