/* header.h: the members of a trace's top-level object other than its events. They come before the events,
 * after them, or both, and damage in one of them costs only that one. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

typedef struct {
    int64_t base_ns;
    int64_t damaged;  /* How many members were skipped. */
    size_t events_at; /* Just inside the array of events; 0 if the text has none. */
    bool bare_array;  /* The legacy form, with no object around the events. */
} hs_header;

/* Reads the start of a file, which is padded, up to its events. If `events_at` stays 0 and `last` is false,
 * call again with a longer text. Device names and the rank go to `profile`. */
hs_status hs_header_read(hs_slice text, bool last, hs_header *header, hs_profile *profile, hs_error *err);
/* Reads what follows the events. `events_at` is set if another trace follows. */
hs_status hs_trailer_read(hs_slice text, hs_header *header, hs_profile *profile, hs_error *err);
