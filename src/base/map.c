/* map.c: open addressing with linear probing. The table doubles when it is two thirds full. */
#include "base/map.h"

#include "base/hash.h"
#include "base/vec.h"

struct hs_map_entry {
    uint64_t key;
    uint32_t id;
    bool taken;
};

/* Returns the entry that holds `key`, or the free entry where the key belongs. */
static struct hs_map_entry *find(const hs_map *map, uint64_t key) {
    assert(map->len < map->cap);
    size_t at = hs_hash_pair(key, 0) & (map->cap - 1);
    while (map->entries[at].taken && map->entries[at].key != key)
        at = (at + 1) & (map->cap - 1);
    return &map->entries[at];
}

static bool grow(hs_map *map) {
    hs_map larger = {.len = map->len, .cap = map->cap ? map->cap * 2 : 32};
    larger.entries = calloc(larger.cap, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < map->cap; i++)
        if (map->entries[i].taken)
            *find(&larger, map->entries[i].key) = map->entries[i];
    free(map->entries);
    *map = larger;
    return true;
}

uint32_t hs_map_get(const hs_map *map, uint64_t key) {
    if (!map->cap)
        return HS_NONE;
    const struct hs_map_entry *entry = find(map, key);
    return entry->taken ? entry->id : HS_NONE;
}

uint32_t *hs_map_slot(hs_map *map, uint64_t key) {
    if (map->len * 3 >= map->cap * 2 && !grow(map))
        return NULL;
    struct hs_map_entry *entry = find(map, key);
    if (!entry->taken) {
        *entry = (struct hs_map_entry){key, HS_NONE, true};
        map->len++;
    }
    return &entry->id;
}

bool hs_map_put(hs_map *map, uint64_t key, uint32_t id) {
    uint32_t *slot = hs_map_slot(map, key);
    if (slot)
        *slot = id;
    return slot != NULL;
}

void *hs_map_item_of(hs_map *map, uint64_t key, void *items, size_t *len, size_t *cap, size_t item_size) {
    uint32_t *slot = hs_map_slot(map, key);
    if (!slot)
        return NULL;
    bool is_new = *slot == HS_NONE;
    if (is_new && *len == *cap && !hs_grow(items, cap, *len + 1, item_size))
        return NULL;
    char *at;
    memcpy((void *)&at, items, sizeof at);
    if (is_new) {
        *slot = (uint32_t)*len;
        *len += 1;
        memset(at + *slot * item_size, 0, item_size);
    }
    return at + *slot * item_size;
}

void hs_map_free(hs_map *map) {
    free(map->entries);
    *map = (hs_map){0};
}
