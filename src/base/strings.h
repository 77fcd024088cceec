/* strings.h: a pool that stores each distinct string once, so that names compare as integers.
 * Zero-initialise one to start. Ids count up from 1; 0 is the empty string. Texts never move. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

typedef uint32_t hs_str;

typedef struct {
    hs_arena arena;
    HS_VEC(hs_slice) texts; /* Id 1 is at index 0. */
    struct hs_strings_slot *slots;
    size_t slot_count;
} hs_strings;

/* The id of `text`, which is copied if it is new. HS_NONE for lack of memory. */
hs_str hs_intern(hs_strings *pool, hs_slice text);
/* Likewise, for a caller that already has hs_hash_bytes(text). */
hs_str hs_intern_hashed(hs_strings *pool, hs_slice text, uint32_t hash);
/* A copy that lasts as long as the pool; NULL for NULL. For lack of memory it is empty, and sets `*failed`.
 */
const char *hs_keep(hs_strings *pool, const char *text, bool *failed);
void hs_strings_free(hs_strings *pool);

static inline const char *hs_string(const hs_strings *pool, hs_str id) {
    return id ? pool->texts.at[id - 1].at : "";
}

/* One more than the highest id. */
static inline size_t hs_strings_count(const hs_strings *pool) {
    return pool->texts.len + 1;
}
