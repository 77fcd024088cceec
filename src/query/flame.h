/* flame.h: costs by call stack, as in a flame graph: the user's lines, modules, operators and kernels,
 * nested. Every cost belongs to exactly one stack, so a node's total is its own cost plus its children's
 * totals. A flame owns its text, and several ranks can be added to one. */
#pragma once

#include "analyze/analysis.h"

/* The cost of deeper frames is charged to the frame at this depth. */
enum { HS_MAX_STACK_DEPTH = 256 };

typedef enum {
    HS_FRAME_GROUP, /* A heading, such as a thread or "[no operator]". */
    HS_FRAME_LINE,
    HS_FRAME_MODULE,
    HS_FRAME_PHASE,
    HS_FRAME_BACKWARD, /* Holds the backward work that its parent frame caused. */
    HS_FRAME_ANNOTATION,
    HS_FRAME_OP,
    HS_FRAME_CALL, /* A call of the GPU's runtime or driver. */
    HS_FRAME_KERNEL,
    HS_FRAME_LIBRARY, /* A function of a library, or an import. */
    HS_FRAME_KINDS,
} hs_frame_kind;

/* One level of a stack. Texts that do not apply are NULL, except in a flame's `frames`, where
 * they are empty. */
typedef struct {
    hs_frame_kind kind;
    const char *name;
    const char *file;   /* For a module, its class. */
    const char *source; /* The text of the line. */
    uint32_t line;
} hs_frame;

/* The kinds of cost. */
typedef enum {
    HS_WEIGHT_CPU,    /* Nanoseconds. */
    HS_WEIGHT_DEVICE, /* Nanoseconds. */
    HS_WEIGHT_MEMORY, /* Bytes allocated. */
    HS_WEIGHT_RUN,    /* Nanoseconds of a recording's whole run. The others are what the windows saw. */
    HS_WEIGHT_CALLS,
    HS_WEIGHTS
} hs_weight;

/* One stack. Node 0 is the root, and has no frame. A parent comes before its children. */
typedef struct {
    uint32_t parent; /* Index into `nodes`. */
    uint32_t frame;  /* Index into `frames`. */
    uint32_t depth;
    int64_t self[HS_WEIGHTS], total[HS_WEIGHTS]; /* Filled by hs_flame_finish(). */
} hs_flame_node;

/* The rank, thread and device on which some work ran. */
typedef struct {
    const char *thread;
    const char *device; /* Empty for the host. */
    int64_t tid, rank;  /* HS_UNKNOWN where there is none. */
} hs_origin;

/* The own cost of one stack at one origin. */
typedef struct {
    uint32_t node, origin; /* Indexes into `nodes` and `origins`. */
    int64_t weight[HS_WEIGHTS];
} hs_sample;

/* Zero-initialise one to start, and set the two options if wanted. Running out of memory sets `failed`.
 * Functions that return an index then return HS_NONE, and all of them accept it, so a caller checks once, at
 * the end. */
typedef struct {
    bool by_origin;     /* Keep ranks, threads and devices apart. Otherwise there is only host and device. */
    bool training_only; /* Leave out DataLoader workers, and windows on evaluation. */
    bool failed;
    HS_VEC(hs_frame) frames;
    HS_VEC(hs_flame_node) nodes;
    HS_VEC(hs_origin) origins;
    HS_VEC(hs_sample) samples;
    hs_strings strings;
    hs_strings frame_keys, origin_keys; /* Pools used as hash sets: key n belongs to item n - 1. */
    hs_map children;                    /* (parent node, frame) to node. */
    hs_map sample_index;                /* (node, origin) to sample. */
} hs_flame;

/* Adds the costs of one rank. A trace needs HS_STAGE_SCOPES, and a recording HS_STAGE_ALL. This function and
 * the next three return false if out of memory. */
HS_MUST_USE bool hs_flame_add(hs_flame *f, const hs_analysis *a, int64_t rank);
/* Sums the samples into the nodes' weights. Call it once, after all ranks are added. */
HS_MUST_USE bool hs_flame_finish(hs_flame *f);
/* Makes the zeroed `part` a finished flame of only the operators and kernels of the finished flame `f`, under
 * one frame for the CPU and one for the GPU. */
HS_MUST_USE bool hs_flame_operators(const hs_flame *f, hs_flame *part);
/* Likewise, of only the modules, each with its backward work. */
HS_MUST_USE bool hs_flame_modules(const hs_flame *f, hs_flame *part);
/* Writes the indexes of the frames that lead to a node, the outermost first. Returns how many there are. */
size_t hs_flame_stack(const hs_flame *f, uint32_t node, uint32_t frames[HS_MAX_STACK_DEPTH]);
void hs_flame_free(hs_flame *f);

/* For building a flame. Each returns the index of a node, an origin or a sample, which is added if it is new,
 * with copies of its texts. A frame directly inside itself, as in recursion, stays one node. */
uint32_t hs_flame_child(hs_flame *f, uint32_t parent, hs_frame frame);
uint32_t hs_flame_origin(hs_flame *f, hs_origin origin);
uint32_t hs_flame_sample(hs_flame *f, uint32_t node, uint32_t origin);

/* Adds a recording's cost table, as HS_WEIGHT_RUN. */
void hs_flame_add_run(hs_flame *f, const hs_analysis *a, int64_t rank);

/* Adds to a sample's weight, unless `sample` is HS_NONE. `amount` may be negative. */
static inline void hs_flame_charge(hs_flame *f, uint32_t sample, hs_weight weight, int64_t amount) {
    if (sample != HS_NONE)
        f->samples.at[sample].weight[weight] += amount;
}

/* The frame that shows a scope or a host event. It borrows the profile's text. The name is NULL for an
 * activity that is never shown. */
hs_frame hs_frame_of_scope(const hs_profile *p, hs_scope_id id);
hs_frame hs_frame_of_event(const hs_analysis *a, hs_row row);
