/* map.h: a hash map from 64-bit keys to 32-bit ids. Zero-initialise one to start. */
#pragma once

#include "base/base.h"

typedef struct {
    struct hs_map_entry *entries;
    size_t len, cap;
} hs_map;

/* The id stored under `key`, or HS_NONE. */
uint32_t hs_map_get(const hs_map *map, uint64_t key);
/* Where the id for `key` lives; it holds HS_NONE when the key is new. NULL for lack of memory.
 * The pointer lasts until the next call. */
uint32_t *hs_map_slot(hs_map *map, uint64_t key);
HS_MUST_USE bool hs_map_put(hs_map *map, uint64_t key, uint32_t id);
void hs_map_free(hs_map *map);

static inline uint64_t hs_key(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}
