/* map.h: a hash map from 64-bit keys to 32-bit ids. Keys cannot be removed. Zero-initialise a map
 * before use. */
#pragma once

#include "base/base.h"

typedef struct {
    struct hs_map_entry *entries;
    size_t len, cap; /* `cap` is 0 or a power of two. */
} hs_map;

/* Returns the id stored under `key`, or HS_NONE. */
uint32_t hs_map_get(const hs_map *map, uint64_t key);
/* Returns a pointer to the id stored under `key`, first adding the key with HS_NONE if it is new. NULL if out
 * of memory. The next call that may add a key invalidates the pointer. */
uint32_t *hs_map_slot(hs_map *map, uint64_t key);
/* Stores `id` under `key`, replacing any earlier id. */
HS_MUST_USE bool hs_map_put(hs_map *map, uint64_t key, uint32_t id);
/* Leaves the map empty and usable. */
void hs_map_free(hs_map *map);

/* For a map whose ids are indexes into `vec`: returns the item under `key`, first appending a zeroed item if
 * the key is new. NULL if out of memory. */
#define hs_map_item(map, key, vec) \
    hs_map_item_of(map, key, (void *)&(vec)->at, &(vec)->len, &(vec)->cap, sizeof *(vec)->at)
/* Implements hs_map_item. `items` is the address of the vector's pointer. */
void *hs_map_item_of(hs_map *map, uint64_t key, void *items, size_t *len, size_t *cap, size_t item_size);

/* Packs two ids into one key. */
static inline uint64_t hs_key(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}
