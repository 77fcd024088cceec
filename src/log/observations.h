/* observations.h: the kinds of observation, which are what the recorder finds out for the rules from live
 * objects and from the source.
 *
 * An observation has a source line, two texts (`name` and `text`), a `number`, a `value` and flags. Each kind
 * says what they mean. The enumerators are stored in logs: add new ones at the end, and export them to Python
 * in binding/recorder/constants.c. */
#pragma once

#include "base/base.h"

typedef enum {
    /* The line configures something. `name` is one of the kinds listed in _source/config_sites.py. */
    HS_CLUE_MENTION,
    /* The line is related to line `number` of the file `text`, and `name` says how. */
    HS_CLUE_RELATED,
    /* The line created the model `name`, whose weights are on a device of the type `text`. */
    HS_CLUE_MODEL,
    /* The line created `number` modules of the class `name`. `text` is the path of the first. */
    HS_CLUE_MODULE,
    /* The line created an optimizer of the class `name`, for `number` tensors. */
    HS_CLUE_OPTIMIZER,
    /* The line calls backward(). */
    HS_CLUE_BACKWARD,
    /* The line steps an optimizer of the class `name`. */
    HS_CLUE_UPDATE,
    /* torch uses `number` threads, which the line set. `value` ranks share the machine. */
    HS_CLUE_THREADS,
    /* The line turned anomaly detection on. Capturing a stack of `number` frames takes `value` ns. */
    HS_CLUE_ANOMALY,
    /* torch sees `number` GPUs. The flags say how it is configured for them. */
    HS_CLUE_GPUS,
    /* The line called torch.compile. `text` is "static" if it passed dynamic=False. */
    HS_CLUE_COMPILER,
    /* The guard `text`, which comes from the line, made torch recompile the function `name`. */
    HS_CLUE_GUARD,
    /* At step `number`, the optimizer `name` applied a gradient of the parameter `text` that it had applied
     * before. `value` is the share of the checked updates in which it did so. */
    HS_CLUE_STALE,
    /* `number` parameters, with `value` elements in all, have had no gradient. `name` is the first of them
     * and `text` its module. A later observation of this kind replaces this one. */
    HS_CLUE_UNUSED,
    /* The same fields, for parameters that get gradients but are in no optimizer. */
    HS_CLUE_ORPHANS,
    /* At step `number`, the variable `name` retained `value` bytes of tensors, more than ever before. */
    HS_CLUE_KEEPER,
    /* At step `number`, the variable `name` retained autograd graphs that span `value` nodes. */
    HS_CLUE_GRAPH_KEEPER,
    /* When the loss of step `number` became NaN or Inf, `name` was the first variable with such a value. */
    HS_CLUE_SPOILED,
    /* The process ended with an out-of-memory error. `text` is the size that it failed to allocate. */
    HS_CLUE_REFUSED,
    /* The training thread was at the line when the process first held `value` bytes, near its limit. */
    HS_CLUE_FILLING,
    /* At step `number`, the variable `name` had grown to `value` bytes of Python numbers and strings. */
    HS_CLUE_VALUE_KEEPER,
    /* The line created an optimizer of the class `name`, which has left its `value` weights unchanged. */
    HS_CLUE_IDLE_OPTIMIZER,
    /* The line, inside a forward(), creates a layer of the class `name` in every call. */
    HS_CLUE_REMADE,
    HS_CLUE_KINDS
} hs_clue_kind;

/* Flags. Those of different kinds share bits. */
enum {
    /* For the three kinds of retainer. */
    HS_CLUE_BOUNDED = 1 << 0,    /* Something limits the container's length. */
    HS_CLUE_WITH_GRAPH = 1 << 1, /* The tensors carry autograd graphs. Also for the first NaN or Inf. */
    HS_CLUE_SCALARS = 1 << 2,    /* Each tensor is a single number. */
    HS_CLUE_REPLACED = 1 << 3,   /* Larger tensors have replaced the earlier ones. */

    /* For parameters and optimizers. */
    HS_CLUE_BY_LIBRARY = 1 << 0, /* A library created them. */
    HS_CLUE_UNREGISTERED = 1
        << 1, /* A module created them, but keeps them where parameters() does not look. */

    /* For an idle optimizer. */
    HS_CLUE_REACHED = 1 << 0, /* Backward passes do reach its weights. */

    /* For an out-of-memory error. */
    HS_CLUE_ON_DEVICE = 1 << 0, /* The GPU ran out of memory, not the host. */

    /* For GPUs. */
    HS_CLUE_HIDDEN = 1 << 0,    /* CUDA_VISIBLE_DEVICES hides them all. */
    HS_CLUE_CPU_BUILD = 1 << 1, /* This torch was built without CUDA or HIP. */
    HS_CLUE_BLOCKING = 1 << 2,  /* CUDA_LAUNCH_BLOCKING is 1. */
    HS_CLUE_UNTUNED = 1 << 3,   /* cudnn.benchmark is off. */
};
