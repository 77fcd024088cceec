/* strings.c: the pool's hash table, which probes linearly and doubles when it is half full. */
#include "base/strings.h"

#include "base/hash.h"

struct hs_strings_slot {
    uint32_t hash;
    hs_str id; /* 0 while the slot is free. */
};

static bool grow(hs_strings *pool) {
    size_t count = pool->slot_count ? pool->slot_count * 2 : 64;
    struct hs_strings_slot *slots = calloc(count, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < pool->slot_count; i++) {
        if (!pool->slots[i].id)
            continue;
        size_t at = pool->slots[i].hash & (count - 1);
        while (slots[at].id)
            at = (at + 1) & (count - 1);
        slots[at] = pool->slots[i];
    }
    free(pool->slots);
    pool->slots = slots;
    pool->slot_count = count;
    return true;
}

hs_str hs_intern_hashed(hs_strings *pool, hs_slice text, uint32_t hash) {
    if (!text.len)
        return 0;
    if (pool->texts.len * 2 >= pool->slot_count && !grow(pool))
        return HS_NONE;
    size_t at = hash & (pool->slot_count - 1);
    for (; pool->slots[at].id; at = (at + 1) & (pool->slot_count - 1)) {
        if (pool->slots[at].hash != hash)
            continue;
        hs_slice known = pool->texts.at[pool->slots[at].id - 1];
        if (known.len == text.len && memcmp(known.at, text.at, text.len) == 0)
            return pool->slots[at].id;
    }
    const char *copy = hs_arena_copy(&pool->arena, text);
    if (!copy || !hs_vec_push(&pool->texts, (hs_slice){copy, text.len}))
        return HS_NONE;
    pool->slots[at] = (struct hs_strings_slot){hash, (hs_str)pool->texts.len};
    return pool->slots[at].id;
}

hs_str hs_intern(hs_strings *pool, hs_slice text) {
    return hs_intern_hashed(pool, text, (uint32_t)hs_hash_bytes(text));
}

const char *hs_strings_keep(hs_strings *pool, const char *text, bool *failed) {
    if (!text)
        return NULL;
    hs_str id = hs_intern(pool, hs_slice_of(text));
    if (id == HS_NONE) {
        *failed = true;
        return "";
    }
    return hs_string(pool, id);
}

void hs_strings_free(hs_strings *pool) {
    hs_arena_free(&pool->arena);
    hs_vec_free(&pool->texts);
    free(pool->slots);
    *pool = (hs_strings){0};
}
