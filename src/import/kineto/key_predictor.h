/* key_predictor.h: a faster hs_json_member, which relies on a trace's events nearly all having the same keys
 * in the same order.
 *
 * A key prefix is the bytes from the end of one value to the start of the next: a comma, blanks, a key and a
 * colon. Each cached prefix remembers the few prefixes that have followed it, so one vector comparison
 * usually both skips and identifies the next key. The cursor then advances by a cached length, not by the
 * result of a scan, which lets the processor run ahead. */
#pragma once

#include "import/kineto/json_cursor.h"

/* A list of these ends with a NULL key, whose id is given to all other keys. */
typedef struct {
    const char *key;
    int id;
} hs_known_key;

enum {
    HS_KEY_SUCCESSORS = 4,
    HS_MAX_KEY_PREFIXES = 96,
    HS_KEY_CLOSING_BRACE = -1, /* The id of a prefix that ends the object. */
};

typedef struct hs_key_prefix {
    char bytes[HS_SCAN_WIDTH];
    uint32_t mask; /* One bit for each of the `len` bytes. */
    uint8_t len;
    uint8_t next_slot; /* Modulo HS_KEY_SUCCESSORS, the entry of `next` that is replaced next. */
    int16_t id;        /* From the list of known keys. */
    struct hs_key_prefix *next[HS_KEY_SUCCESSORS]; /* Prefixes that have followed this one; NULL if unused. */
} hs_key_prefix;

/* The cache for one kind of object. Zero-initialise it. It points into itself, so do not copy it. */
typedef struct {
    hs_key_prefix opening;  /* Stands for the opening brace, as the predecessor of the first key. */
    hs_key_prefix uncached; /* Stands for any prefix that could not be cached. */
    hs_key_prefix prefixes[HS_MAX_KEY_PREFIXES];
    size_t len;
} hs_key_predictor;

/* The slow path: parses the next key, and caches it as a successor of `*prefix`. Sets `*prefix` to the result
 * of hs_key_predictor_next, and returns the advanced cursor. */
hs_json hs_key_predictor_learn(hs_key_predictor *predictor, const hs_known_key *keys, hs_json json,
                               hs_key_prefix **prefix);

/* Moves to the next member's value, and returns the prefix before it; NULL where hs_json_member returns
 * false. `previous` is what the last call returned, or NULL just inside the opening brace. */
HS_INLINE hs_key_prefix *hs_key_predictor_next(hs_key_predictor *predictor, const hs_known_key *keys,
                                               hs_json *json, hs_key_prefix *previous) {
    const char *at = json->at;
    if (!previous)
        previous = &predictor->opening;
    if (HS_LIKELY(at < json->end && json->state == HS_JSON_OK)) {
        hs_chunk chunk = hs_scan_load(at);
        for (int i = 0; i < HS_KEY_SUCCESSORS && previous->next[i]; i++) {
            hs_key_prefix *prefix = previous->next[i];
            if (hs_scan_differ(chunk, hs_scan_load(prefix->bytes)) & prefix->mask)
                continue;
            if (prefix->id == HS_KEY_CLOSING_BRACE) {
                json->at = at + prefix->len;
                return NULL;
            }
            /* With more blanks before the value than the cached prefix has, it is a different prefix. */
            if (HS_LIKELY((unsigned char)at[prefix->len] > ' ')) {
                json->at = at + prefix->len;
                return prefix;
            }
        }
    }
    hs_key_prefix *found = previous;
    *json = hs_key_predictor_learn(predictor, keys, *json, &found);
    return found;
}
