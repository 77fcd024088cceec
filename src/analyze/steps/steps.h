/* steps.h: a run as a list of steps, each split into phases, with statistics for the training steps and for
 * the evaluation steps. assembly.h builds this from spans. docs/recording.md defines steps and phases. */
#pragma once

#include "base/intervals.h"
#include "profile/profile.h"

typedef enum {
    HS_PHASE_FETCH,
    HS_PHASE_PREP,
    HS_PHASE_FORWARD,
    HS_PHASE_LOSS,
    HS_PHASE_BACKWARD,
    HS_PHASE_OPTIMIZER,
    HS_PHASE_OTHER,
    HS_PHASES,
    /* Not a phase: time before a forward pass that follows no fetch. input_phases.c divides
     * it among phases. */
    HS_PHASE_UNATTRIBUTED = HS_PHASES,
} hs_phase;

/* The phases' names in reports. */
extern const char *const hs_phase_labels[HS_PHASES];

/* Every step belongs to one of two series, which are counted and timed apart. */
typedef enum {
    HS_SERIES_MAIN,       /* Training; in a job that never trains, its forward passes. */
    HS_SERIES_EVALUATION, /* Forward passes that are no part of a training step. */
    HS_SERIES_COUNT,
} hs_series_id;

/* What a span is to the steps. A rollout, in which the model acts in an environment, is a part of the
 * training step that follows it. */
enum { HS_ROLE_ENDS_STEP = 1 << 0, HS_ROLE_EVALUATION = 1 << 1, HS_ROLE_ROLLOUT = 1 << 2 };

/* Why a step's time is not typical, from the mildest reason to the worst. A series is timed on those of its
 * steps that have the mildest. */
typedef enum {
    HS_PERTURBATION_NONE,
    HS_PERTURBATION_DOUBTFUL,  /* It may have waited for another rank's window, or it has no GPU timings. */
    HS_PERTURBATION_PROFILED,  /* It ran in a window, or under the script's own profiler. */
    HS_PERTURBATION_COMPILING, /* torch.compile's compiler ran in it, or a CUDA graph was captured. */
    HS_PERTURBATION_WARMUP,    /* It is the first of its series in a recording, or a CUDA graph's warm-up. */
    HS_PERTURBATIONS,
} hs_perturbation;

typedef struct {
    int64_t start_ns, end_ns;    /* On the host's clock. */
    int64_t phase_ns[HS_PHASES]; /* On the GPU's clock, if the recording has one. */
    int64_t wait_ns;             /* The part of the phases that was spent waiting in collectives. */
    int64_t unattributed_ns;     /* Time in HS_PHASE_UNATTRIBUTED. 0 once the analysis is complete. */
    int64_t wrapper_ns; /* The part of the fetch phase that was spent in a generator around the DataLoader. */
    int64_t replay_ns;  /* The part of HS_PHASE_OTHER in which CUDA graphs were replayed. */
    uint32_t samples;   /* The number of examples in its batches; 0 if unknown. */
    uint32_t window;    /* The last window that overlaps a complete step, or HS_NONE. */
    uint8_t series;     /* An hs_series_id. */
    uint8_t perturbation;   /* The worst perturbation that applies. */
    bool whole;             /* The step is complete. The job may have ended in the middle of its last step. */
    bool timed;             /* It counts in its series' statistics. */
    bool has_fetch;         /* A DataLoader yielded a batch in it. */
    bool has_new_optimizer; /* It has the first update since an optimizer was made. */
} hs_step;

/* The statistics of one series. All times, and `samples`, are over the timed steps. */
typedef struct {
    int64_t count; /* The number of complete steps. */
    int64_t timed; /* How many of them are timed. */
    int64_t median_ns, p95_ns, p99_ns, mean_ns;
    int64_t phase_ns[HS_PHASES]; /* This field and the next four are means of the steps' fields. */
    int64_t wrapper_ns;
    int64_t wait_ns;
    int64_t replay_ns;
    int64_t rollout_ns; /* The part of HS_PHASE_OTHER that is a rollout. The cost table sets it. */
    double samples;
    double run_share;   /* This series' share of the time in both, each estimated as count times mean. */
    bool slowed;        /* Timed steps ran under a profiler, because there were no better ones. */
    bool manual_input;  /* Most steps get their batch from the user's own code, not from a DataLoader. */
    bool guessed_fetch; /* No window showed that code, so all unattributed time counts as fetching. */
} hs_step_stats;

/* The time between two spans, in a window, during which the user's own code may have made a batch. */
typedef struct {
    int64_t start_ns, end_ns;
    uint8_t series; /* An hs_series_id. */
    uint8_t phase;  /* HS_PHASE_PREP, HS_PHASE_LOSS or HS_PHASE_UNATTRIBUTED. */
} hs_gap;

/* The steps that a group of windows covers. Only the entry of the group's first window is filled. */
typedef struct {
    hs_series_id series; /* The series of most of those steps. */
    int64_t steps;       /* The number of complete steps of that series. */
    int64_t wall_ns;     /* The windows' total length, without hotstep's own work. */
} hs_window_steps;

typedef struct {
    HS_VEC(hs_step) list;       /* The steps of both series, in order of their starts. */
    hs_window_steps *windows;   /* For each of the profile's windows. */
    uint32_t *of_span;          /* For each span, the index of its step in `list`, or HS_NONE. */
    uint8_t *roles;             /* For each span, its HS_ROLE_* bits. */
    uint8_t *phase_before_span; /* For each span of a step, the hs_phase of the gap before it. */
    hs_step_stats series[HS_SERIES_COUNT];
    HS_VEC(hs_gap) gaps;
    hs_intervals manual_fetches; /* When, in the windows, the user's own code was making a batch. */
} hs_steps;

void hs_steps_free(hs_steps *steps);
/* The sum of a step's phases. Unlike `end_ns - start_ns`, this leaves out hotstep's own work and any steps of
 * the other series in between. */
int64_t hs_step_dur_ns(const hs_step *step);
/* The phase that the time inside a span belongs to. */
hs_phase hs_phase_of(const hs_span *span);

/* Likewise, for a span with those roles. Acting is no forward pass of the step, unless it is trained on. */
static inline hs_phase hs_phase_in_role(const hs_span *span, uint8_t roles) {
    return roles & HS_ROLE_ROLLOUT && !span->used ? HS_PHASE_OTHER : hs_phase_of(span);
}

/* Whether the span is of `kind`, and is the last piece of a call that returned normally. A span that only
 * opens an iterator or a step does not count. */
static inline bool hs_span_completes(const hs_span *span, hs_span_kind kind) {
    return span->kind == kind && !(span->flags & (HS_SPAN_PARTIAL | HS_SPAN_RAISED | HS_SPAN_OPENING));
}

/* How many steps, of either series, have begun at or before `ns`. A binary search. */
static inline size_t hs_steps_until(const hs_steps *steps, int64_t ns) {
    return hs_count_until(steps->list.at, steps->list.len, sizeof *steps->list.at, ns);
}

/* The complete step that the span with this index is part of, or NULL. */
static inline const hs_step *hs_step_of(const hs_steps *steps, size_t span) {
    uint32_t index = steps->of_span[span];
    return index != HS_NONE && steps->list.at[index].whole ? &steps->list.at[index] : NULL;
}

/* Whether a step counts in the statistics of the main series. */
static inline bool hs_step_is_timed_main(const hs_step *step) {
    return step->timed && step->series == HS_SERIES_MAIN;
}
