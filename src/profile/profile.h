/* profile.h: the one model of one process's run. Readers fill it from a trace or a recording; every analysis
 * and view reads only this. Times are nanoseconds since 1970 where the input says so, and every string is
 * valid UTF-8. It is not locked: one thread builds it, and then any number may read it. */
#pragma once

#include "base/intervals.h"
#include "base/map.h"
#include "base/strings.h"
#include "log/format.h"
#include "profile/columns.h"
#include "profile/gauges.h"
#include "profile/import_stats.h"
#include "profile/training.h"

typedef uint32_t hs_scope_id;

typedef enum {
    HS_EVENT_OP,
    HS_EVENT_BACKWARD_OP, /* An autograd node; it names its forward operator by sequence number. */
    HS_EVENT_ANNOTATION,  /* record_function */
    HS_EVENT_CALL,        /* A call of the device's runtime or driver. */
    HS_EVENT_FRAME,       /* A Python function, in a trace taken with_stack. */
    HS_EVENT_KINDS,
} hs_event_kind;

/* What the host's threads did. Ascending once sealed; on a tie the longer event is first. */
typedef struct {
    hs_rows rows;
    int64_t *start_ns, *dur_ns;
    hs_str *name;
    uint32_t *detail; /* Index into `details`. */
    uint32_t *link;   /* An operator's sequence number, or a call's correlation id; else HS_NONE. */
    uint16_t *thread; /* Index into `threads`. */
    uint8_t *kind;
} hs_events;

/* Of an operator's first input. */
typedef enum { HS_NO_FLOAT, HS_FLOAT16, HS_FLOAT32, HS_FLOAT64 } hs_precision;

/* An operator's arguments. Most operators share theirs with many others. Detail 0 is empty. */
typedef struct {
    hs_str shapes; /* Spelled "[[32, 8], []]". As in torch's tables, a list of tensors is "[]". */
    hs_str values; /* The scalar inputs of a convolution, as the trace spells them. */
    hs_str stack;  /* torch 1.9's frames, innermost first, joined by ';'. */
    hs_precision precision;
} hs_detail;

typedef enum {
    HS_WORK_KERNEL,
    HS_WORK_COPY,
    HS_WORK_MEMSET,
    HS_WORK_ANNOTATION, /* The device's view of a record_function. It is no work. */
} hs_work_kind;

/* How a kernel was launched. */
typedef struct {
    uint32_t grid[3], block[3];      /* 0 if the trace does not say. */
    int64_t registers, shared_bytes; /* For each thread, and for each block. Or HS_UNKNOWN. */
} hs_geometry;

/* What the devices did. Ascending once sealed. */
typedef struct {
    hs_rows rows;
    int64_t *start_ns, *dur_ns;
    hs_str *name;
    hs_str *group; /* A collective's process group. */
    uint32_t *correlation, *stream;
    uint32_t *geometry;   /* Index into `geometries`. */
    float *blocks_per_sm; /* 0 if the trace does not say. */
    uint16_t *device;
    uint8_t *occupancy; /* Its estimate, in percent. */
    uint8_t *kind;
} hs_work;

enum { HS_HOST = -1, HS_MAX_DEVICES = 1024, HS_MAX_THREADS_SEEN = UINT16_MAX };

/* Allocations and frees. Ascending once sealed. */
typedef struct {
    hs_rows rows;
    int64_t *time_ns;
    int64_t *bytes;       /* Negative for a free. */
    int64_t *total_bytes; /* The allocator's own total afterwards, or HS_UNKNOWN. */
    uint64_t *address;    /* 0 if unknown. */
    uint16_t *thread;
    int16_t *device; /* HS_HOST for main memory. */
} hs_allocations;

/* A request that the allocator could not meet. */
typedef struct {
    int64_t time_ns, bytes;
    int device;
} hs_refusal;

typedef struct {
    int64_t pid, tid;
} hs_thread;

/* One node of the tree of user lines, module calls and activities. A parent's id is lower than its child's.
 */
typedef struct {
    hs_scope_id parent;
    hs_scope_kind kind;
    hs_str name;                           /* The function, or the module's path. */
    hs_str file;                           /* Or the module's class. */
    uint32_t line, first_line;             /* For an activity, `line` is its hs_span_kind. */
    uint32_t window;                       /* The window in which it ran longest, or HS_NONE. */
    uint32_t worker_of;                    /* The number of the loader in whose worker it ran, or 0. */
    int64_t self_ns, hits, calls, repeats; /* As in a tally. */
} hs_scope;

/* The training thread was in `scope` from the end of the segment before until `end_ns`. */
typedef struct {
    int64_t end_ns;
    hs_scope_id scope;
} hs_segment;

typedef struct {
    int64_t start_ns, dur_ns;
    hs_scope_id scope;
    uint32_t subject, batch;
    uint8_t kind, flags;
    bool used;
} hs_span;

typedef struct {
    int64_t start_ns, end_ns;
    uint32_t leader; /* Windows on the same steps count as one, under the index of the first. */
    bool cut;
    bool is_main;  /* It looks at ordinary steps. */
    bool replaced; /* By a better one, so only its times are kept. */
} hs_window;

/* From `time_ns` on, the GPU was that far behind the host, give or take a constant. */
typedef struct {
    int64_t time_ns, lag_ns;
} hs_lag;

/* The latest of the log's. A kind that is the count of kinds stands for none. */
typedef struct {
    int64_t time_ns; /* 0 if there is no stall. */
    hs_span_kind span;
    hs_episode_kind episode;
    hs_str file, function, source;
    uint32_t line;
} hs_stall;

typedef struct {
    hs_lines_kind kind;
    hs_str file, text;
    uint32_t first, last;
} hs_lines;

typedef struct {
    uint32_t number;
    hs_scope_id made_at; /* HS_NONE if it was made before recording began. */
    uint32_t batch, workers;
    unsigned flags;
} hs_loader;

/* An episode that may be the user's to mend. */
typedef struct {
    int64_t start_ns, dur_ns;
    hs_scope_id scope;
    hs_episode_kind kind;
} hs_pause;

/* log/observations.h says what the fields mean for each kind. `file` is 0 where there is no line. */
typedef struct {
    hs_clue_kind kind;
    unsigned flags;
    hs_str file, name, text;
    uint32_t line, number;
    double value;
} hs_clue;

/* As in the log. */
typedef struct {
    int64_t time_ns, bytes;
    int64_t ran_ns, queued_ns;
    uint32_t graph_age;
} hs_level;

typedef HS_VEC(hs_level) hs_levels;

/* As in the log. */
typedef struct {
    int64_t time_ns, dur_ns, kernel_ns;
    uint32_t faults;
} hs_yardstick;

typedef struct {
    hs_strings strings;
    HS_VEC(hs_thread) threads;
    HS_VEC(hs_detail) details;
    HS_VEC(hs_geometry) geometries;
    hs_events events;
    hs_work work;
    hs_allocations allocations;
    HS_VEC(hs_refusal) refusals;

    /* A recording brings these. For a trace, analysis derives scopes, segments and spans from the events. */
    HS_VEC(hs_scope) scopes;
    HS_VEC(hs_segment) segments;
    HS_VEC(hs_span) spans;
    HS_VEC(hs_window) windows;
    HS_VEC(hs_lines) lines;
    HS_VEC(hs_loader) loaders;

    /* Only a recording has these. */
    hs_intervals episodes[HS_EPISODE_KINDS];
    HS_VEC(hs_pause) pauses; /* By their ends. */
    HS_VEC(hs_clue) clues;
    hs_levels heap, device_heap;
    HS_VEC(hs_yardstick) yardsticks;
    HS_VEC(hs_lag) lags;
    hs_gauges gauges;
    hs_training training;
    hs_stall stall;
    int64_t facts[HS_FACT_COUNT];      /* The latest number of each, or HS_UNKNOWN. */
    int64_t pid, started_ns, alive_ns; /* Likewise. The last is when it was last known to run. */
    hs_str host;

    bool recorded; /* By hotstep, as opposed to a bare trace. */
    bool cut_off;  /* A trace ends early, or has a hole, so events of any time may be missing. */
    int64_t rank, world_size, cores, peak_rss_bytes; /* HS_UNKNOWN where the input does not say. */
    hs_str torch_version;
    hs_map device_names; /* Device index to hs_str. */
    int64_t capability;  /* The highest major compute capability among the devices, or 0. */
    int64_t notices[HS_NOTICE_KINDS];
    HS_VEC(hs_str) warnings;
} hs_profile;

extern const hs_column hs_event_layout[], hs_work_layout[], hs_allocation_layout[];

/* NULL for lack of memory. */
hs_profile *hs_profile_new(void);
/* Sorts the columns, once everything is read. */
HS_MUST_USE bool hs_profile_seal(hs_profile *profile);
HS_MUST_USE bool hs_profile_warn(hs_profile *profile, const char *format, ...) HS_PRINTF(2, 3);
/* Interns bytes of any origin, as valid UTF-8. HS_NONE for lack of memory. */
hs_str hs_profile_intern(hs_profile *profile, hs_slice bytes);
/* The last note of `kind` that begins at `line`, or NULL. Takes time linear in the number of notes. */
const hs_lines *hs_profile_lines(const hs_profile *profile, hs_lines_kind kind, hs_str file, uint32_t line);
/* The latest of its kind, or NULL. */
const hs_clue *hs_profile_clue(const hs_profile *profile, hs_clue_kind kind);
/* Fills a map from the key of a file and a line to that line's text. */
HS_MUST_USE bool hs_profile_sources(const hs_profile *profile, hs_map *sources);
int64_t hs_most_workers(const hs_profile *p);
/* Accepts NULL. */
void hs_profile_free(hs_profile *profile);

static inline const char *hs_name(const hs_profile *profile, hs_str id) {
    return hs_string(&profile->strings, id);
}

/* How many windows have opened by then. */
static inline size_t hs_windows_until(const hs_profile *profile, int64_t ns) {
    return hs_count_until(profile->windows.at, profile->windows.len, sizeof *profile->windows.at, ns);
}

static inline int64_t hs_event_end(const hs_events *events, hs_row row) {
    return events->start_ns[row] + events->dur_ns[row];
}

static inline bool hs_event_is_op(const hs_events *events, hs_row row) {
    return events->kind[row] <= HS_EVENT_BACKWARD_OP;
}
