/* header.h: reads the members of a trace's top-level object other than its events: the base time, the rank
 * and the devices. They may come before the events, after them, or both. A damaged member is skipped, and the
 * others are still read. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* Zero-initialise it. */
typedef struct {
    int64_t base_ns;  /* The events' times are relative to this. */
    int64_t damaged;  /* How many members were repaired or skipped. */
    size_t events_at; /* The offset just inside the array of events; 0 if the text has none. */
    bool bare_array;  /* The legacy form, with no object around the events. */
} hs_header;

/* Reads `text`, the padded start of a file, up to its events. `last` says that no text follows. If it returns
 * HS_OK with `events_at` still 0, call it again with a longer text. Device names and the rank go to
 * `profile`. */
hs_status hs_header_read(hs_slice text, bool last, hs_header *header, hs_profile *profile, hs_error *err);
/* Reads the padded text after the events. `events_at` is nonzero afterwards if another trace follows. */
hs_status hs_trailer_read(hs_slice text, hs_header *header, hs_profile *profile, hs_error *err);
