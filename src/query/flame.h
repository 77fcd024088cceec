/* flame.h: costs by call stack: the user's lines, modules, operators and kernels, nested. Every cost belongs
 * to one stack, so a node is as wide as its own cost and its children together. A flame owns its text, and
 * several ranks can be added to one. */
#pragma once

#include "analyze/analysis.h"

/* What lies deeper counts for the frame at this depth. */
enum { HS_DEEPEST_STACK = 256 };

typedef enum {
    HS_FRAME_GROUP, /* Such as a thread. */
    HS_FRAME_LINE,
    HS_FRAME_MODULE,
    HS_FRAME_PHASE,
    HS_FRAME_BACKWARD, /* Holds the backward work that the frames above it caused. */
    HS_FRAME_ANNOTATION,
    HS_FRAME_OP,
    HS_FRAME_CALL,
    HS_FRAME_KERNEL,
    HS_FRAME_KINDS,
} hs_frame_kind;

/* Texts that do not apply are NULL; in a flame, empty. */
typedef struct {
    hs_frame_kind kind;
    const char *name;
    const char *file; /* Or a module's class. */
    const char *source;
    uint32_t line;
} hs_frame;

/* Nanoseconds, nanoseconds, allocated bytes and a count. */
typedef enum { HS_WEIGHT_CPU, HS_WEIGHT_DEVICE, HS_WEIGHT_MEMORY, HS_WEIGHT_CALLS, HS_WEIGHTS } hs_weight;

/* Node 0 is the root, and has no frame. A parent comes before its children. */
typedef struct {
    uint32_t parent, frame, depth;
    int64_t self[HS_WEIGHTS], total[HS_WEIGHTS];
} hs_flame_node;

/* Where some work ran. */
typedef struct {
    const char *thread, *device; /* The second is empty for the host. */
    int64_t tid, rank;           /* HS_UNKNOWN where there is none. */
} hs_origin;

typedef struct {
    uint32_t node, origin;
    int64_t weight[HS_WEIGHTS];
} hs_sample;

/* Zero-initialise it; the first two may then be set. A lack of memory sets `failed`, and the functions that
 * give an index then give HS_NONE, which all of them accept. */
typedef struct {
    bool by_origin;     /* Else origins only tell the host from the devices. */
    bool training_only; /* Leaves out loaders' workers, and the windows on evaluation. */
    bool failed;
    HS_VEC(hs_frame) frames;
    HS_VEC(hs_flame_node) nodes;
    HS_VEC(hs_origin) origins;
    HS_VEC(hs_sample) samples;
    hs_strings strings, frame_keys, origin_keys; /* Key n is that of item n - 1. */
    hs_map children, sample_index;
} hs_flame;

/* Needs HS_STAGE_SCOPES; with `training_only`, all stages. */
HS_MUST_USE bool hs_flame_add(hs_flame *f, const hs_analysis *a, int64_t rank);
/* Fills in the nodes' weights, once all ranks are added. */
HS_MUST_USE bool hs_flame_finish(hs_flame *f);
/* Each makes a finished `part` of a finished flame: its operators and kernels, under a frame for the kind of
 * device; or its modules, each with its backward work. */
HS_MUST_USE bool hs_flame_operators(const hs_flame *f, hs_flame *part);
HS_MUST_USE bool hs_flame_modules(const hs_flame *f, hs_flame *part);
/* The frames that lead to a node, the outermost first. Returns how many. */
size_t hs_flame_stack(const hs_flame *f, uint32_t node, uint32_t frames[HS_DEEPEST_STACK]);
void hs_flame_free(hs_flame *f);

/* For building one. A frame directly inside itself is one node. */
uint32_t hs_flame_child(hs_flame *f, uint32_t parent, hs_frame frame);
uint32_t hs_flame_origin(hs_flame *f, hs_origin origin);
uint32_t hs_flame_sample(hs_flame *f, uint32_t node, uint32_t origin);

static inline void hs_flame_charge(hs_flame *f, uint32_t sample, hs_weight weight, int64_t amount) {
    if (sample != HS_NONE)
        f->samples.at[sample].weight[weight] += amount;
}

/* These borrow the profile's text. An activity's frame has no name if it is never shown. */
hs_frame hs_frame_of_scope(const hs_profile *p, hs_scope_id id);
hs_frame hs_frame_of_event(const hs_analysis *a, hs_row row);
