/* key_predictor.h: hs_json_member, made quick by the sameness of a trace's events.
 *
 * A joint is the bytes from one value to the next: a comma, some blanks, a key and a colon. Each joint
 * remembers the few that have followed it, so one comparison usually both finds and identifies the next key.
 * Where the cursor goes then does not depend on the text, and the processor can run ahead. */
#pragma once

#include "import/kineto/json_cursor.h"

/* A list of these ends with a NULL key, whose meaning is that of all other keys. */
typedef struct {
    const char *key;
    int meaning;
} hs_known_key;

enum { HS_FOLLOWERS = 4, HS_MOST_JOINTS = 96, HS_CLOSING_BRACE = -1 };

typedef struct hs_joint {
    char bytes[HS_SCAN_WIDTH];
    uint32_t mask; /* One bit for each of the bytes. */
    uint8_t len, next_follower;
    int16_t meaning;
    struct hs_joint *followers[HS_FOLLOWERS];
} hs_joint;

/* What has been learned of one kind of object. Zero-initialise it. */
typedef struct {
    hs_joint opening, stranger; /* Stand for the opening brace, and for a joint that could not be kept. */
    hs_joint joints[HS_MOST_JOINTS];
    size_t len;
} hs_layout;

/* The slow way, in layout.c. */
hs_json hs_layout_learn(hs_layout *layout, const hs_known_key *keys, hs_json json, hs_joint **joint);

/* Moves to the next member's value, and returns the joint before it; NULL where hs_json_member is false.
 * `previous` is what the last call returned, or NULL just inside the opening brace. */
HS_INLINE hs_joint *hs_layout_next(hs_layout *layout, const hs_known_key *keys, hs_json *json,
                                   hs_joint *previous) {
    const char *at = json->at;
    if (!previous)
        previous = &layout->opening;
    if (HS_LIKELY(at < json->end && json->state == HS_JSON_OK)) {
        hs_chunk chunk = hs_scan_load(at);
        for (int i = 0; i < HS_FOLLOWERS && previous->followers[i]; i++) {
            hs_joint *joint = previous->followers[i];
            if (hs_scan_differ(chunk, hs_scan_load(joint->bytes)) & joint->mask)
                continue;
            if (joint->meaning == HS_CLOSING_BRACE) {
                json->at = at + joint->len;
                return NULL;
            }
            if (HS_LIKELY((unsigned char)at[joint->len] > ' ')) {
                json->at = at + joint->len;
                return joint;
            }
        }
    }
    hs_joint *found = previous;
    *json = hs_layout_learn(layout, keys, *json, &found);
    return found;
}
