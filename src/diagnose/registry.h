/* registry.h: a rule looks for one kind of fault. It fires on measured cost, never on configuration alone,
 * and abstains when its signal is missing. Its texts feed `hotstep explain`, SARIF and docs/rules.md. */
#pragma once

#include "base/base.h"

struct hs_rule_context;
struct hs_report;

typedef enum {
    HS_CATEGORY_INPUT,
    HS_CATEGORY_COMPUTE,
    HS_CATEGORY_STALLS,
    HS_CATEGORY_MEMORY,
    HS_CATEGORY_HEALTH,
    HS_OF_RANKS,
    HS_SUBJECTS
} hs_subject;

typedef struct hs_rule {
    const char *name;
    hs_subject subject;
    const char *summary;
    const char *why;
    const char *evidence; /* What it measures, its thresholds and its limits: a paragraph to a line. */
    const char *before, *after;
    /* A rule has one of these two. The first sees one rank's analysis; the second, the summaries of all
     * ranks. Both add their findings, and are false for lack of memory. */
    bool (*check)(struct hs_rule_context *c);
    bool (*check_job)(struct hs_report *report);
} hs_rule;

/* Causes come before the symptoms that they explain. */
#define HS_RULES(RULE)            \
    RULE(anomaly_mode)            \
    RULE(thread_oversubscription) \
    RULE(throttled)               \
    RULE(recompiles)              \
    RULE(checkpoint_stall)        \
    RULE(gc_stall)                \
    RULE(worker_restart)          \
    RULE(tensor_from_list)        \
    RULE(growing_cat)             \
    RULE(scalar_sync)             \
    RULE(repeated_transfer)       \
    RULE(unpinned_memory)         \
    RULE(python_loop)             \
    RULE(data_loading)            \
    RULE(tiny_batch)              \
    RULE(missing_no_grad)         \
    RULE(slow_optimizer)          \
    RULE(float64)                 \
    RULE(unfused_attention)       \
    RULE(gpu_unused)              \
    RULE(conv_config)             \
    RULE(tensor_cores_unused)     \
    RULE(launch_bound)            \
    RULE(graph_retained)          \
    RULE(memory_growth)           \
    RULE(memory_pressure)         \
    RULE(step_drift)              \
    RULE(missing_zero_grad)       \
    RULE(unused_parameters)       \
    RULE(exploding_gradient)      \
    RULE(nonfinite_gradient)      \
    RULE(vanishing_gradient)      \
    RULE(straggler)               \
    RULE(exposed_communication)

#define HS_DECLARE_RULE(name) extern const hs_rule hs_rule_##name;
HS_RULES(HS_DECLARE_RULE)

extern const hs_rule *const hs_rules[];
extern const size_t hs_rule_count;
extern const char *const hs_subject_names[HS_SUBJECTS];

/* One bit for each of hs_rules. */
typedef uint64_t hs_rule_set;

/* NULL if there is none. */
const hs_rule *hs_rule_named(const char *name);
size_t hs_rule_index(const hs_rule *rule);
