/* hash.h: fast hashes for tables in memory. SARIF's fingerprints use hs_hash_bytes too, so its results must
 * not change. */
#pragma once

#include "base/base.h"

/* Mixes two words by folding their 128-bit product. */
static inline uint64_t hs_hash_pair(uint64_t a, uint64_t b) {
    __extension__ unsigned __int128 product =
        (unsigned __int128)(a ^ UINT64_C(0x9e3779b97f4a7c15)) * (b ^ UINT64_C(0xd6e8feb86659fd93));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Loads eight bytes of any alignment. */
HS_INLINE uint64_t hs_load64(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* Hashes 16 bytes at a time, and never reads outside the slice. */
static inline uint64_t hs_hash_bytes(hs_slice bytes) {
    const char *at = bytes.at;
    size_t len = bytes.len;
    uint64_t hash = len;
    if (len < 8) {
        for (size_t i = 0; i < len; i++)
            hash = hash << 8 | (unsigned char)at[i];
        return hs_hash_pair(hash, 0);
    }
    for (; len > 16; at += 16, len -= 16)
        hash = hs_hash_pair(hs_load64(at) ^ hash, hs_load64(at + 8));
    /* The last two words may overlap each other, or bytes that are already hashed. */
    const char *last = bytes.at + bytes.len - 8;
    return hs_hash_pair(hs_load64(at < last ? at : last) ^ hash, hs_load64(last));
}
