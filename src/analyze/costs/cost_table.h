/* cost_table.h: what every second of a process's life went on. All views and findings draw from it.
 *
 * Spans say exactly how long each part of the run took, such as training's forward passes from one call site.
 * Stack samples divide that among lines. Windows then divide a line's native code among operators, but never
 * change its total. Where there are no samples, as in a trace, the windows' own times divide the parts.
 *
 * With a GPU, the parts are timed on its clock. A kernel costs the line that launched it, and the host's work
 * costs only the time for which the GPU idled. table_builder.h fills the table. */
#pragma once

#include "analyze/steps/steps.h"

typedef enum {
    HS_ACTIVITY_STARTUP, /* Until the first training pass. */
    HS_ACTIVITY_COMPILATION,
    HS_ACTIVITY_ROLLOUT,
    HS_ACTIVITY_TRAINING, /* In a job that never trains, its forward passes. */
    HS_ACTIVITY_EVALUATION,
    HS_ACTIVITY_CHECKPOINT,
    HS_ACTIVITY_HOTSTEP, /* Opening and closing windows, and sampling gradients. It has no lines. */
    HS_ACTIVITY_OTHER,   /* Steps that were never finished, and the time after the last step. */
    HS_ACTIVITIES,
} hs_activity;

typedef enum {
    HS_WORK_PRODUCT, /* Matrix products and convolutions. */
    HS_WORK_OPERATOR,
    HS_WORK_NATIVE, /* Native code that no window has shown to be an operator. */
    HS_WORK_PYTHON,
    HS_WORK_IO,
    HS_WORK_WAITING,
    HS_WORK_WAITING_FOR_GIL,
    HS_WORK_TAKEN,     /* Other jobs had the core. It has no lines. */
    HS_WORK_UNSAMPLED, /* Anything but operators, where there are no samples to say what. */
    HS_WORKS,
} hs_work;

/* A kind of time in the run. */
typedef struct {
    uint8_t activity; /* An hs_activity. */
    uint8_t phase;    /* An hs_phase. Outside steps it is HS_PHASE_OTHER. */
    uint8_t stall;    /* An hs_stall_kind, or HS_STALL_KINDS. */
    uint8_t series;   /* An hs_series_id, or HS_SERIES_COUNT outside complete steps. */
} hs_run_part;

/* What the windows saw of a cell, at the profiler's pace. */
typedef struct {
    int64_t ns, events;
    int64_t op_ns, ops;                   /* Of outermost operators. */
    int64_t product_ns, rearranging_ns;   /* Parts of `op_ns`. */
    int64_t small_op_ns;                  /* Likewise: operators that cost more to call than to run. */
    int64_t idle_ns;                      /* The part of `ns` in which the GPU idled. */
    int64_t kernel_ns, kernel_product_ns; /* Launched by the cell, where no earlier kernel still ran. */
    int64_t kernel_wait_ns;               /* The part of `kernel_ns` that is collectives. */
} hs_profiled;

/* One line, reached in one way, in one part of the run. Several cells may be alike in both. */
typedef struct {
    hs_scope_id line; /* A scope that is its own `path`; HS_NONE for time without any line of the user's. */
    hs_run_part part;
    int64_t ns;
    int64_t work_ns[HS_WORKS]; /* These add up to `ns`. */
    int64_t kernel_ns;         /* The part of `ns` that is kernels. */
    /* What it would take over all steps, if none were a warm-up or profiled, and no other job took the cores.
     */
    int64_t steady_ns;
    hs_profiled profiled;
    double steady_repeats; /* How many times those steps go through what the windows saw of its part. */
} hs_cost_cell;

/* The part of a cell's host time that has one innermost library frame. */
typedef struct {
    uint32_t cell, frame; /* `frame` is HS_NONE for the line's own code. */
    int64_t state_ns[HS_STATES];
} hs_library_cost;

/* From `start_ns` until the next piece, a window saw the training thread in one scope and cell. */
typedef struct {
    int64_t start_ns;
    hs_scope_id scope;
    uint32_t cell; /* HS_NONE between windows. */
} hs_profiled_piece;

typedef struct {
    int64_t total_ns; /* The process's life, or a trace's length. The cells add up to it. */
    int64_t activity_ns[HS_ACTIVITIES];
    int64_t work_ns[HS_WORKS];
    int64_t steady_ns; /* The sum over the cells. In a run with no steps it covers everything. */
    bool trains;       /* The run has a backward pass or an update. */
} hs_cost_totals;

typedef struct {
    hs_interval life; /* See hs_life_of. */
    hs_cost_totals totals;
    HS_VEC(hs_cost_cell) cells;
    HS_VEC(hs_library_cost) library;
    HS_VEC(hs_profiled_piece) pieces; /* Ascending. */
    uint32_t *sample_cells;           /* For each of the profile's stack samples, its cell; or HS_NONE. */
    /* For each scope, with its modules, the part of the run that the windows give it. Backward work is moved
     * to the scope whose forward operator caused it. */
    int64_t *scope_ns;
    int64_t *backward_ns; /* For each scope, the part of `scope_ns` that was so moved. */
} hs_cost_table;

/* An activity's name in JSON. The forward passes of a job that never trains are "evaluation". */
const char *hs_activity_key(const hs_cost_totals *totals, hs_activity activity);
/* Its name in a sentence. */
const char *hs_activity_label(const hs_cost_totals *totals, hs_activity activity);
extern const char *const hs_work_keys[HS_WORKS];
/* As in "60% of it is ...". */
extern const char *const hs_work_labels[HS_WORKS];
extern const hs_work hs_work_of_state[HS_STATES];

/* The cell that a window saw at `time_ns`, or NULL. A binary search. */
const hs_cost_cell *hs_cost_cell_at(const hs_cost_table *table, int64_t time_ns);
/* What turns a window's time into the run's: for an operator on the CPU, for a kernel, and for any other time
 * of the host. Each is 0 for a NULL cell. */
double hs_cost_op_scale(const hs_cost_cell *cell);
double hs_cost_kernel_scale(const hs_cost_cell *cell);
double hs_cost_rest_scale(const hs_cost_cell *cell);
void hs_cost_table_free(hs_cost_table *table);

static inline bool hs_phase_runs_model(hs_phase phase) {
    return phase >= HS_PHASE_FORWARD && phase <= HS_PHASE_OPTIMIZER;
}

static inline int64_t hs_library_cost_ns(const hs_library_cost *cost) {
    int64_t ns = 0;
    for (int state = 0; state < HS_STATES; state++)
        ns += cost->state_ns[state];
    return ns;
}

/* The time of a cell that is the host's, and that its library costs divide. */
static inline int64_t hs_cell_host_ns(const hs_cost_cell *cell) {
    return cell->ns - cell->kernel_ns - cell->work_ns[HS_WORK_TAKEN];
}

/* The time of a cell that is operators on the CPU. */
static inline int64_t hs_cell_op_ns(const hs_cost_cell *cell) {
    return cell->kernel_ns ? 0 : cell->work_ns[HS_WORK_PRODUCT] + cell->work_ns[HS_WORK_OPERATOR];
}

/* The index of the largest of `len` times. */
static inline size_t hs_largest_of(const int64_t *ns, size_t len) {
    size_t largest = 0;
    for (size_t i = 1; i < len; i++)
        if (ns[i] > ns[largest])
            largest = i;
    return largest;
}
