/* timeline.h: lays a profile out as bars on tracks: its steps, phases and source lines, its threads, and its
 * GPUs' streams. The bars of one track nest strictly. A bar that would cross another goes to a further lane,
 * which is a track of its own. Bars are passed to a callback, not stored. */
#pragma once

#include "query/flame.h"

/* In the order in which tracks are shown. */
typedef enum {
    HS_TRACK_STEPS,
    HS_TRACK_PHASES,
    HS_TRACK_SOURCE,             /* The user's lines and modules. */
    HS_TRACK_FRAMES,             /* One thread's Python frames. */
    HS_TRACK_THREAD,             /* One thread's operators, annotations and runtime calls. */
    HS_TRACK_DEVICE_ANNOTATIONS, /* One stream's annotations. */
    HS_TRACK_STREAM,             /* One stream's kernels, copies and memsets. */
} hs_track_kind;

typedef struct {
    hs_track_kind kind;
    int device; /* HS_HOST, or the GPU that has the stream. */
    char name[64];
    /* During a walk, the ends of the bars that are open, the outermost first. */
    HS_VEC(int64_t) open_until_ns;
} hs_track;

/* The texts of its frame are valid only during the callback. */
typedef struct {
    int64_t start_ns, end_ns;
    hs_frame frame;
    hs_row row;     /* Depending on the track's kind: the host event, the GPU event, or the hs_phase. */
    uint32_t track; /* Index into the list of tracks. */
    uint32_t depth; /* The number of bars around it. */
} hs_bar;

/* Set the first three fields, and zero the rest. Tracks keep their indexes from one walk to the next. */
typedef struct {
    void (*on_bar)(void *context, const hs_track *track, const hs_bar *bar); /* Called for each bar. */
    void *context;
    bool with_frames; /* For a bare trace, show all Python frames in place of only the user's. */
    HS_VEC(hs_track) tracks;
    hs_map index;
} hs_timeline;

/* Calls the callback for each bar that overlaps `range`. Each track's bars come in the order of their starts.
 * Needs HS_STAGE_ALL. False if out of memory. */
HS_MUST_USE bool hs_timeline_walk(hs_timeline *timeline, const hs_analysis *a, hs_interval range);
void hs_timeline_free(hs_timeline *timeline);

/* The interval that covers all host events, GPU events, windows and steps; all zero if there are none. */
hs_interval hs_profile_extent(const hs_analysis *a);
