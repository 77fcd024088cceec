/* op_sequence.h: the profiled steps as one flat list of events, which is the classifier's raw input. An event
 * is an outermost operator, or the end of a phase, with the gap since the event before it. */
#pragma once

#include "analyze/analysis.h"

/* An operator's part in the autograd graph. Stored examples hold these numbers. */
typedef enum {
    HS_NO_GRAD,     /* It is no forward operator with a sequence number. */
    HS_NO_NODE,     /* It has a sequence number, but made no node. */
    HS_NODE_USED,   /* It made a node that backward ran, or may have run after the profiler stopped. */
    HS_NODE_WASTED, /* It made a node that backward never ran. */
    HS_GRAPH_STATES,
} hs_graph_state;

/* Events of one kind count as repeats of each other. Stored examples hold this struct. */
typedef struct {
    uint8_t word;          /* See vocabulary.h. A backward node has the word of the operator that made it. */
    uint8_t previous_word; /* Of the event before; HS_WORD_EDGE in backward and in the optimizer. */
    uint8_t phase;         /* An hs_phase. */
    uint8_t graph;         /* An hs_graph_state. */
    uint8_t series;        /* An hs_series_id. */
    uint8_t is_double;     /* Its first input is float64. */
} hs_op_kind;

typedef struct {
    int64_t start_ns, dur_ns;
    int64_t gap_ns; /* Ends at `start_ns`. */
    hs_row op;      /* HS_NONE for the end of a phase. */
    uint32_t step;  /* An index into the analysis's steps. */
    hs_op_kind kind;
} hs_op_event;

typedef HS_VEC(hs_op_event) hs_op_sequence;

/* The kinds of event that the classifier attends to for one finding. */
typedef struct {
    uint8_t len;
    hs_op_kind at[8];
} hs_attended;

/* Appends the events of the step `only` in time order. If that is NULL, takes the first few profiled steps of
 * each series, which bounds the cost. False if out of memory. */
HS_MUST_USE bool hs_op_sequence_build(const hs_analysis *a, const hs_step *only, hs_op_sequence *out);
/* Returns the operator's scope; or, if the gap is longer than a forward operator, the scope in the middle of
 * the gap. HS_NONE if there is none. */
hs_scope_id hs_op_event_scope(const hs_analysis *a, const hs_op_event *event);

/* Packs a kind into an integer, for comparing and hashing. */
static inline uint64_t hs_op_kind_key(hs_op_kind kind) {
    uint64_t key = 0;
    memcpy(&key, &kind, sizeof kind);
    return key;
}
