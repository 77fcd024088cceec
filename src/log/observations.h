/* observations.h: what the recorder finds out for the rules, from live objects and from the source. A clue
 * has a line, two texts, a number, a value and flags; each kind says what they stand for. Released numbers
 * keep their meaning. */
#pragma once

#include "base/base.h"

/* CLUE(kind) for each, so that Python gets the same numbers. */
#define HS_CLUES(CLUE)                                                                                       \
    /* A line that speaks of the topic `name`; _source/config_sites.py lists those. */                       \
    CLUE(MENTION)                                                                                            \
    /* A line that has to do with line `number` of the file `text`; `name` says how. */                      \
    CLUE(RELATED)                                                                                            \
    /* Where the model `name` was made, whose weights are on a device of the type `text`. */                 \
    CLUE(MODEL)                                                                                              \
    /* Where `number` modules of the class `name` were made; `text` is the first one's path. */              \
    CLUE(MODULE)                                                                                             \
    /* Where an optimizer of the class `name` was made, for `number` tensors. */                             \
    CLUE(OPTIMIZER)                                                                                          \
    /* Where backward is called, and where an optimizer of the class `name` steps. */                        \
    CLUE(BACKWARD)                                                                                           \
    CLUE(UPDATE)                                                                                             \
    /* Who set torch's `number` threads; `value` ranks share the machine. */                                 \
    CLUE(THREADS)                                                                                            \
    /* Who turned anomaly detection on. Taking down `number` frames costs it `value` nanoseconds. */         \
    CLUE(ANOMALY)                                                                                            \
    /* torch sees `number` GPUs. The flags say how it is set up for them. */                                 \
    CLUE(GPUS)                                                                                               \
    /* Where torch.compile was called; `text` is "static" if it was told dynamic=False. */                   \
    CLUE(COMPILER)                                                                                           \
    /* The guard `text` made torch compile the function `name` again; the line is the one it stands for. */  \
    CLUE(GUARD)                                                                                              \
    /* At step `number`, the optimizer `name` used a gradient of `text` that it had used before; */          \
    /* it did so in the share `value` of the updates that were audited. */                                   \
    CLUE(STALE)                                                                                              \
    /* `number` tensors, of `value` elements, that have had no gradient; `name` is the first, and `text` */  \
    /* its module. A later clue of the kind replaces this one. */                                            \
    CLUE(UNUSED)                                                                                             \
    /* Likewise, of those that have gradients but no optimizer. */                                           \
    CLUE(ORPHANS)                                                                                            \
    /* At step `number` the variable `name` held `value` bytes of tensors, more than it ever had. */         \
    CLUE(KEEPER)                                                                                             \
    /* At step `number` the variable `name` held autograd graphs, made over `value` nodes. */                \
    CLUE(GRAPH_KEEPER)                                                                                       \
    /* As the loss of step `number` turned, the variable `name` was the first with NaN or Inf in it. */      \
    CLUE(SPOILED)                                                                                            \
    /* The process ended with an error, since it was refused the memory `text`. */                           \
    CLUE(REFUSED)                                                                                            \
    /* Where the training thread was as the process first held `value` bytes, which is near its limit. */    \
    CLUE(FILLING)                                                                                            \
    /* At step `number` the variable `name` held `value` bytes of Python's numbers and texts, and had grown. \
     */                                                                                                      \
    CLUE(VALUE_KEEPER)                                                                                       \
    /* Where an optimizer of the class `name` was made, that left its `value` weights as they began. */      \
    CLUE(IDLE_OPTIMIZER)                                                                                     \
    /* Where a forward() makes a layer of the class `name` in every call. */                                 \
    CLUE(REMADE)

#define HS_CLUE_FLAGS(FLAG)                                                                   \
    /* Of a keeper: something limits its length. */                                           \
    FLAG(BOUNDED, 0)                                                                          \
    /* Of a keeper, or a spoiled variable: its tensors carry graphs. */                       \
    FLAG(WITH_GRAPH, 1)                                                                       \
    /* Of a keeper: each tensor is a single number. */                                        \
    FLAG(SCALARS, 2)                                                                          \
    /* Of a keeper: larger tensors took the place of its earlier ones. */                     \
    FLAG(REPLACED, 3)                                                                         \
    /* Of parameters or an optimizer: a library made them. */                                 \
    FLAG(BY_LIBRARY, 0)                                                                       \
    /* Of parameters: a module made them, and keeps them where parameters() does not look. */ \
    FLAG(UNREGISTERED, 1)                                                                     \
    /* Of an idle optimizer: backward passes reach its weights. */                            \
    FLAG(REACHED, 0)                                                                          \
    /* Of a refusal. */                                                                       \
    FLAG(ON_DEVICE, 0)                                                                        \
    /* Of GPUs. */                                                                            \
    FLAG(HIDDEN, 0)                                                                           \
    FLAG(CPU_BUILD, 1)                                                                        \
    FLAG(BLOCKING, 2)                                                                         \
    FLAG(UNTUNED, 3)

#define HS_CLUE_KIND(name) HS_CLUE_##name,
#define HS_CLUE_FLAG(name, bit) HS_CLUE_##name = 1 << (bit),
typedef enum { HS_CLUES(HS_CLUE_KIND) HS_CLUE_KINDS } hs_clue_kind;
enum { HS_CLUE_FLAGS(HS_CLUE_FLAG) };
