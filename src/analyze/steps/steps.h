/* steps.h: the run as a series of steps, each split into phases. docs/recording.md gives the definitions. */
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
    HS_LEAD = HS_PHASES, /* Stands in for a phase until feeding.c has looked at the lines. */
} hs_phase;

extern const char *const hs_phase_labels[HS_PHASES];

typedef enum {
    HS_SERIES_MAIN,       /* Training; in a job that never trains, its forward passes. */
    HS_SERIES_EVALUATION, /* Forward passes between training steps that are no part of them. */
    HS_SERIES_COUNT,
} hs_series_id;

/* What makes a step's time unlike that of the others, from the least to the most. */
typedef enum {
    HS_STEADY,
    HS_DOUBTFUL, /* It waited for another rank's window, or the GPU did not get to time it. */
    HS_PROFILED,
    HS_COMPILING,
    HS_FIRST,
    HS_UPSETS,
} hs_upset;

typedef struct {
    int64_t start_ns, end_ns; /* On the host's clock. Phases go by the GPU's, if there is one. */
    int64_t phase_ns[HS_PHASES];
    int64_t wait_ns; /* As in hs_series. */
    int64_t lead_ns; /* Time before a forward pass that no loader explains, until feeding.c shares it out. */
    int64_t wrapper_ns; /* As in hs_series. */
    uint32_t samples;   /* 0 if unknown. */
    uint32_t window;    /* The window that slowed it, or HS_NONE. */
    uint8_t series, upset;
    bool whole;   /* The job may have ended in the middle of it. */
    bool timed;   /* It counts in the series' timings. */
    bool fed;     /* By a DataLoader. */
    bool renewed; /* It is the first since an optimizer was made. */
} hs_step;

typedef struct {
    int64_t count, timed;
    int64_t median_ns, p95_ns, p99_ns, mean_ns;
    int64_t phase_ns[HS_PHASES]; /* In the mean step. */
    int64_t wrapper_ns; /* The part of its fetch phase that goes on a generator around the DataLoader. */
    int64_t wait_ns;    /* The part of its phases in which it is held up by collectives. */
    double samples;     /* In the mean step; 0 if unknown. */
    double run_share;   /* Of the time in all steps. */
    bool slowed;        /* Every step ran under a profiler, so those had to be timed. */
    bool hand_fed;      /* Its batches come from the user's own code. */
    bool guessed_fetch; /* No window showed which lines make them. */
} hs_series;

/* Time between two spans of a step in a window, during which the user's own code may have made a batch. */
typedef struct {
    int64_t start_ns, end_ns;
    uint8_t series;
    uint8_t phase; /* HS_PHASE_PREP, HS_PHASE_LOSS or HS_LEAD. */
} hs_gap;

/* What one window saw, with those that it leads. */
typedef struct {
    hs_series_id series; /* That of most of its steps. */
    int64_t steps;
    int64_t wall_ns; /* Without hotstep's own work. */
} hs_window_steps;

typedef struct {
    HS_VEC(hs_step) list;
    hs_window_steps *windows; /* For each of the profile's. */
    uint32_t *of_span;        /* For each span its index in `list`, or HS_NONE. */
    uint8_t *before_span;     /* For each span of a step, the phase of the time before it, or HS_LEAD. */
    hs_series series[HS_SERIES_COUNT];
    HS_VEC(hs_gap) gaps;
    hs_intervals hand_fetches; /* When, in the windows, the user's own code was making a batch. */
} hs_steps;

void hs_steps_free(hs_steps *steps);
int64_t hs_step_dur_ns(const hs_step *step);
hs_phase hs_phase_of(const hs_span *span);

/* How many steps, of any series, have begun by then. */
static inline size_t hs_steps_until(const hs_steps *steps, int64_t ns) {
    return hs_count_until(steps->list.at, steps->list.len, sizeof *steps->list.at, ns);
}

/* The whole step that a span is part of, or NULL. */
static inline const hs_step *hs_step_of(const hs_steps *steps, size_t span) {
    const hs_step *step = steps->of_span[span] == HS_NONE ? NULL : &steps->list.at[steps->of_span[span]];
    return step && step->whole ? step : NULL;
}
