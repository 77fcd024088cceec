/* event_boundaries.c: searches for a brace that looks like the start of an event. */
#include "import/kineto/event_boundaries.h"

/* An event's brace follows a comma or a line break, and its first key is one that events have. */
static bool starts_event(const char *brace, hs_slice text) {
    static const char *const keys[] = {"\"ph\"",  "\"name\"", "\"cat\"", "\"args\"", "\"pid\"",
                                       "\"tid\"", "\"ts\"",   "\"dur\"", "\"id\"",   "\"bp\""};
    assert(brace > text.at);
    const char *before = brace - 1;
    while (before > text.at && (*before == ' ' || *before == '\t'))
        before--;
    if (*before != ',' && *before != '\n')
        return false;
    const char *key = brace + 1, *end = text.at + text.len;
    while (key < end && (unsigned char)*key <= ' ')
        key++;
    for (size_t i = 0; i < HS_COUNT(keys); i++)
        if ((size_t)(end - key) >= strlen(keys[i]) && memcmp(key, keys[i], strlen(keys[i])) == 0)
            return true;
    return false;
}

const char *hs_first_event_start(hs_slice text) {
    const char *end = text.at + text.len;
    for (const char *at = text.at + 1; at < end; at++) {
        at = memchr(at, '{', (size_t)(end - at));
        if (!at || starts_event(at, text))
            return at;
    }
    return NULL;
}

const char *hs_last_event_start(hs_slice text) {
    const char *first = text.at + 1;
    for (const char *at = text.at + text.len; at > first;) {
        at = memrchr(first, '{', (size_t)(at - first));
        if (!at || starts_event(at, text))
            return at;
    }
    return NULL;
}
