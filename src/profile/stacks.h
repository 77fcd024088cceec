/* stacks.h: a recording's stack samples. The user's frames are scopes of the profile, so only a library's
 * frames are kept here. */
#pragma once

#include "base/strings.h"
#include "log/format.h"

/* Where a sample found a thread. Either field may be HS_NONE. */
typedef struct {
    uint32_t scope; /* The innermost of the user's lines. It is its own `path`. */
    uint32_t frame; /* The innermost library frame below that line. */
} hs_stack;

/* A parent's index is lower than its children's. */
typedef struct {
    uint32_t parent; /* HS_NONE for the frame that the user's line calls. */
    hs_str file, function;
    uint32_t first_line, line; /* `line` is 0 outside installed packages. */
    hs_code_owner owner;
    bool imports;    /* It stands for an import, and for the frames below that. */
    uint32_t caller; /* The innermost import or frame of a package, from this one outwards; or HS_NONE. */
} hs_library_frame;

/* A sample stands for the time since the sample before. */
typedef struct {
    int64_t time_ns;
    uint32_t stack; /* An index into `stacks`. */
    uint8_t state;  /* An hs_run_state. */
} hs_stack_sample;

/* What the samples of a DataLoader's first worker add up to, for one stack. */
typedef struct {
    uint32_t loader, stack;
    int64_t state_ns[HS_STATES];
} hs_worker_cost;

/* The thread's total wait for a core so far. */
typedef struct {
    int64_t time_ns, queued_ns;
} hs_queue_sample;

typedef struct {
    HS_VEC(hs_library_frame) frames;
    HS_VEC(hs_stack) stacks;
    HS_VEC(hs_stack_sample) samples; /* Ascending, as is `queued`. */
    HS_VEC(hs_queue_sample) queued;
    HS_VEC(hs_worker_cost) workers; /* A stack may repeat. */
} hs_stack_samples;

/* A longer time between two samples is a gap in the sampling, as while the process was stopped. */
#define HS_MAX_SAMPLE_NS (250 * HS_MS)

/* The time that a sample stands for. */
static inline int64_t hs_sample_ns(const hs_stack_samples *all, size_t index) {
    return index
               ? hs_min(all->samples.at[index].time_ns - all->samples.at[index - 1].time_ns, HS_MAX_SAMPLE_NS)
               : HS_MS;
}
