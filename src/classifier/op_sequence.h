/* op_sequence.h: profiled steps as one flat list. A beat is an outermost operator, or an edge of a phase,
 * with the time that passed since the one before. */
#pragma once

#include "analyze/analysis.h"

/* What an operator had to do with autograd. */
typedef enum { HS_NO_GRAD, HS_NO_NODE, HS_NODE_USED, HS_NODE_WASTED, HS_GRAPH_STATES } hs_graph_state;

/* Beats of one kind are repeats of each other. A backward node has the word of the operator that made it.
 */
typedef struct {
    uint8_t word, previous_word, phase, graph, series, is_double;
} hs_kind;

typedef struct {
    int64_t start_ns, dur_ns, gap_ns; /* The gap ends at `start_ns`. */
    hs_row op;                        /* HS_NONE for an edge. */
    uint32_t step;
    hs_kind kind;
} hs_beat;

typedef HS_VEC(hs_beat) hs_beats;

/* The kinds that the model's attention rests on. */
typedef struct {
    uint8_t len;
    hs_kind at[8];
} hs_attended;

/* Ascending. Takes that one step; or with NULL the first few of each series, so the cost has a bound. */
HS_MUST_USE bool hs_beats_find(const hs_analysis *a, const hs_step *only, hs_beats *out);
/* The line or module that most of its time belongs to, or HS_NONE. */
hs_scope_id hs_beat_scope(const hs_analysis *a, const hs_beat *beat);

static inline uint64_t hs_kind_key(hs_kind kind) {
    uint64_t key = 0;
    memcpy(&key, &kind, sizeof kind);
    return key;
}
