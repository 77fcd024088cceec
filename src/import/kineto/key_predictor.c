/* key_predictor.c: fills the cache of key prefixes after a miss. */
#include "import/kineto/key_predictor.h"

static int id_of(const hs_known_key *keys, hs_slice key) {
    while (keys->key && !hs_slice_is(key, keys->key))
        keys++;
    return keys->id;
}

/* Returns the cache's entry for `bytes`, adding it if it is new. NULL if it is too long, or the cache is
 * full. */
static hs_key_prefix *cache(hs_key_predictor *predictor, hs_slice bytes, int id) {
    for (size_t i = 0; i < predictor->len; i++) {
        hs_key_prefix *known = &predictor->prefixes[i];
        if (known->len == bytes.len && memcmp(known->bytes, bytes.at, bytes.len) == 0)
            return known;
    }
    if (predictor->len == HS_MAX_KEY_PREFIXES || bytes.len > HS_SCAN_WIDTH)
        return NULL;
    hs_key_prefix *prefix = &predictor->prefixes[predictor->len];
    predictor->len++;
    *prefix = (hs_key_prefix){
        .mask = (uint32_t)((UINT64_C(1) << bytes.len) - 1), .len = (uint8_t)bytes.len, .id = (int16_t)id};
    memcpy(prefix->bytes, bytes.at, bytes.len);
    return prefix;
}

hs_json hs_key_predictor_learn(hs_key_predictor *predictor, const hs_known_key *keys, hs_json json,
                               hs_key_prefix **prefix) {
    hs_key_prefix *previous = *prefix;
    assert(previous);
    const char *start = json.at;
    uint32_t earlier_repairs = json.repairs;
    json.repairs = 0;
    hs_slice key;
    bool has_member = hs_json_member(&json, previous == &predictor->opening, &key);
    int id = has_member ? id_of(keys, key) : HS_KEY_CLOSING_BRACE;

    /* A prefix that needed a repair is not cached, because the repair must be counted each time. */
    hs_key_prefix *found = NULL;
    if (json.state == HS_JSON_OK && !json.repairs)
        found = cache(predictor, hs_slice_between(start, json.at), id);
    if (found) {
        previous->next[previous->next_slot % HS_KEY_SUCCESSORS] = found;
        previous->next_slot++;
    } else {
        found = &predictor->uncached;
        found->id = (int16_t)id;
    }
    *prefix = has_member ? found : NULL;
    json.repairs |= earlier_repairs;
    return json;
}
