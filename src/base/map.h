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

/* For a map of indexes into `vec`: the item under `key`, which is added, zeroed, if the key is new. NULL for
 * lack of memory. */
#define hs_map_item(map, key, vec) \
    hs_map_item_of(map, key, (void *)&(vec)->at, &(vec)->len, &(vec)->cap, sizeof *(vec)->at)
void *hs_map_item_of(hs_map *map, uint64_t key, void *items, size_t *len, size_t *cap, size_t item_size);

static inline uint64_t hs_key(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}
