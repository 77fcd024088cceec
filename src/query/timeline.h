/* timeline.h: a profile as a timeline: its steps, phases and source lines, its threads and its devices'
 * streams. The bars of one track nest strictly. One that would cross another goes to a further lane of that
 * track. */
#pragma once

#include "query/flame.h"

/* In the order in which they are shown. */
typedef enum {
    HS_TRACK_STEPS,
    HS_TRACK_PHASES,
    HS_TRACK_SOURCE,
    HS_TRACK_FRAMES,
    HS_TRACK_THREAD,
    HS_TRACK_DEVICE_NOTES,
    HS_TRACK_STREAM,
} hs_track_kind;

typedef struct {
    hs_track_kind kind;
    int device; /* HS_HOST, or the one that has the stream. */
    char name[64];
    HS_VEC(int64_t) open_until_ns; /* The ends of the bars around the next. */
} hs_track;

/* Its texts last for the call. */
typedef struct {
    int64_t start_ns, end_ns;
    hs_frame frame;
    hs_row row; /* The event, the work or the phase, by the track's kind. */
    uint32_t track, depth;
} hs_bar;

/* Set the first three, and zero the rest. */
typedef struct {
    void (*see)(void *context, const hs_track *track, const hs_bar *bar);
    void *context;
    bool with_frames; /* All of a trace's Python frames, in place of the user's alone. */
    HS_VEC(hs_track) list;
    hs_map index;
} hs_tracks;

/* Shows each bar that touches `range`; on each track, in the order of their starts. Needs all stages. */
HS_MUST_USE bool hs_tracks_walk(hs_tracks *tracks, const hs_analysis *a, hs_interval range);
void hs_tracks_free(hs_tracks *tracks);

/* The time that its events, kernels, windows and steps cover. */
hs_interval hs_profile_extent(const hs_analysis *a);
