#include "import/kineto/key_predictor.h"

static int meaning_of(const hs_known_key *keys, hs_slice key) {
    while (keys->key && !hs_slice_is(key, keys->key))
        keys++;
    return keys->meaning;
}

/* NULL if there is no room for it. */
static hs_joint *keep(hs_layout *layout, hs_slice bytes, int meaning) {
    for (size_t i = 0; i < layout->len; i++)
        if (layout->joints[i].len == bytes.len && memcmp(layout->joints[i].bytes, bytes.at, bytes.len) == 0)
            return &layout->joints[i];
    if (layout->len == HS_MOST_JOINTS || bytes.len > HS_SCAN_WIDTH)
        return NULL;
    hs_joint *joint = &layout->joints[layout->len++];
    *joint = (hs_joint){.mask = (uint32_t)((UINT64_C(1) << bytes.len) - 1),
                        .len = (uint8_t)bytes.len,
                        .meaning = (int16_t)meaning};
    memcpy(joint->bytes, bytes.at, bytes.len);
    return joint;
}

hs_json hs_layout_learn(hs_layout *layout, const hs_known_key *keys, hs_json json, hs_joint **joint) {
    hs_joint *previous = *joint;
    const char *start = json.at;
    uint32_t earlier_repairs = json.repairs;
    hs_slice key;
    json.repairs = 0;
    bool has_member = hs_json_member(&json, previous == &layout->opening, &key);
    int meaning = has_member ? meaning_of(keys, key) : HS_CLOSING_BRACE;
    /* A joint that needed repair must be counted each time that it comes. */
    hs_joint *kept = json.state == HS_JSON_OK && !json.repairs
                         ? keep(layout, hs_slice_between(start, json.at), meaning)
                         : NULL;
    if (kept)
        previous->followers[previous->next_follower++ % HS_FOLLOWERS] = kept;
    else
        layout->stranger.meaning = (int16_t)meaning;
    *joint = !has_member ? NULL : kept ? kept : &layout->stranger;
    json.repairs |= earlier_repairs;
    return json;
}
