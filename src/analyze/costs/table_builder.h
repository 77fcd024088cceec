/* table_builder.h: fills the cost table, in three passes:
 *
 *   table_builder.c   sums the run's intervals by stratum, and weighs each stratum's cells by its samples
 *   window_split.c    adds what the windows saw of each cell
 *   table_totals.c    scales the weights to the strata's times, and divides each cell by kind of work
 *
 * A stratum is one part of the run at one call site. Its time is known exactly, so sampling errs only within
 * it. */
#pragma once

#include "analyze/costs/activities.h"

/* Fills `a->table`, and the steps' `rollout_ns`. Needs the steps and the devices. False if out of memory. */
HS_MUST_USE bool hs_cost_table_build(hs_analysis *a);

/* The rest is for those three files. */

/* A histogram of durations has this many buckets for each doubling, from 1 us on. */
enum { HS_BUCKETS_PER_DOUBLING = 4, HS_DURATION_BUCKETS = 24 * HS_BUCKETS_PER_DOUBLING };

typedef struct {
    hs_activity_interval kind; /* Its first interval. */
    int64_t ns, timed_ns;      /* On the GPU's clock, if there is one. The second is within timed steps. */
    int64_t count, timed_count;
    double profiled_count;                   /* How many of its intervals the windows saw. */
    uint32_t durations[HS_DURATION_BUCKETS]; /* Of its intervals; only on a busy machine. */
    /* Sums over its cells. */
    double weight, timed_weight;
    int64_t samples;
    hs_profiled profiled;
    /* How `ns` is divided, in table_totals.c. */
    int64_t host_ns, kernel_ns;
} hs_stratum;

/* A cell's samples, before they are scaled. */
typedef struct {
    uint32_t stratum;
    double weight, timed_weight;
    double state_weights[HS_STATES], taken_weight;
} hs_cell_weights;

typedef struct {
    hs_analysis *a;
    const hs_profile *profile;
    hs_cost_table *table;
    hs_interval life;
    const hs_device *device; /* The busiest, or NULL. */
    uint8_t *input_roles;    /* For each scope. */
    HS_VEC(hs_stratum) strata;
    HS_VEC(hs_cell_weights) weights; /* For each cell. */
    hs_map stratum_index, cell_index;
} hs_table_builder;

/* Returns the index of a stratum's cell for the path `line`, which is added if it is new. HS_NONE if out of
 * memory. */
uint32_t hs_table_builder_cell(hs_table_builder *b, uint32_t stratum, hs_scope_id line);
/* Adds the pieces in which windows saw an interval of that stratum. False if out of memory. */
HS_MUST_USE bool hs_window_split_add_pieces(hs_table_builder *b, uint32_t stratum, hs_interval interval);
void hs_window_split_add_events(hs_table_builder *b);
HS_MUST_USE bool hs_table_totals_fill(hs_table_builder *b);
/* Fills the table's `scope_ns` and `backward_ns`, once the cells are complete. */
HS_MUST_USE bool hs_window_split_fill_scopes(hs_table_builder *b);
