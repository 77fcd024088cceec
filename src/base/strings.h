/* strings.h: a pool that stores each distinct string once, so that names compare as integers. Ids count up
 * from 1, and 0 is the empty string. A stored string never moves. Zero-initialise a pool before use. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

/* The id of a string in a pool. */
typedef uint32_t hs_str;

typedef struct {
    hs_arena arena;
    HS_VEC(hs_slice) texts;        /* Id 1 is at index 0. */
    struct hs_strings_slot *slots; /* A hash table from text to id. */
    size_t slot_count;             /* 0 or a power of two. */
} hs_strings;

/* Returns the id of `text`, which is copied into the pool if it is new. HS_NONE if out of memory. */
hs_str hs_intern(hs_strings *pool, hs_slice text);
/* Like hs_intern, for a caller that has already computed hs_hash_bytes(text). */
hs_str hs_intern_hashed(hs_strings *pool, hs_slice text, uint32_t hash);
/* Returns a copy of `text` that lasts as long as the pool, or NULL if `text` is NULL. If out of memory, sets
 * `*failed` and returns "". */
const char *hs_strings_keep(hs_strings *pool, const char *text, bool *failed);
/* Leaves the pool empty and usable. */
void hs_strings_free(hs_strings *pool);

/* Returns the NUL-terminated text of `id`, which the pool owns. */
static inline const char *hs_string(const hs_strings *pool, hs_str id) {
    assert(id <= pool->texts.len);
    return id ? pool->texts.at[id - 1].at : "";
}

/* One more than the highest id: the length of an array that is indexed by id. */
static inline size_t hs_strings_count(const hs_strings *pool) {
    return pool->texts.len + 1;
}
