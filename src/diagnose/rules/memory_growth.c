#include "diagnose/memory_leaks.h"
#include "diagnose/rule.h"

#define MIN_BYTES (512 * INT64_C(1024))
#define MIN_BYTES_PER_STEP 1024
/* Where no variable can be named, or one has a limit, it takes more. */
#define MIN_UNEXPLAINED_BYTES (32 * (int64_t)HS_MIB)
/* A job that only predicts is meant to collect its results. */
#define MIN_INFERENCE_BYTES_PER_STEP (256 * INT64_C(1024))

static bool trains(const hs_rule_context *c) {
    return c->steps->phase_ns[HS_PHASE_BACKWARD] || c->steps->phase_ns[HS_PHASE_OPTIMIZER];
}

/* As with ever longer inputs, or a search over ever larger models. */
static bool is_from_larger_tensors(const hs_rule_context *c) {
    for (const hs_observation *obs = c->profile->observations.at;
         obs != hs_vec_end(&c->profile->observations); obs++)
        if (obs->kind == HS_OBS_TENSOR_RETAINER && obs->flags & HS_OBS_REPLACED &&
            obs->value * 16 >= (double)c->memory_trend.bytes)
            return true;
    return false;
}

static hs_severity severity_of(const hs_rule_context *c, const hs_observation *retainer) {
    int64_t bytes_per_step = c->memory_trend.bytes / c->memory_trend.steps;
    if (hs_leak_ended_in_oom(c))
        return HS_ERROR;
    if (retainer && retainer->flags & (HS_OBS_BOUNDED | HS_OBS_SCALARS))
        return HS_NOTE;
    return bytes_per_step >= (trains(c) ? MIN_BYTES_PER_STEP : MIN_INFERENCE_BYTES_PER_STEP) ? HS_WARNING
                                                                                             : HS_NOTE;
}

/* Where no tensors pile up, lists of numbers or texts may, as those of tolist() do. */
static void describe_without_tensors(const hs_rule_context *c, hs_finding *f) {
    const hs_observation *retainer = hs_profile_observation(c->profile, HS_OBS_VALUE_RETAINER);
    if (retainer && retainer->value * 8 >= (double)c->memory_trend.bytes) {
        f->at = hs_locate_observation(c, retainer);
        f->severity = severity_of(c, retainer);
        hs_text_printf(&f->message, "`%s` holds more Python numbers or text with every step",
                       hs_name(c->profile, retainer->name));
        hs_text_add(
            &f->fix,
            "do you need them all? Keep a running summary or only the latest few, or write them to disk");
    } else {
        hs_text_add(&f->message, "memory grows from step to step, and does not level off");
        hs_text_add(&f->fix, "none of your variables holds ever more tensors, numbers or text; does a "
                             "library keep a cache or a log, or do you keep other objects?");
    }
}

static bool check(hs_rule_context *c) {
    const hs_observation *retainer = hs_leak_retainer(c);
    bool is_plain = retainer && !(retainer->flags & HS_OBS_BOUNDED);
    if (c->memory_trend.levels_off || c->memory_trend.bytes < (is_plain ? MIN_BYTES : MIN_UNEXPLAINED_BYTES))
        return true;
    if (!retainer && is_from_larger_tensors(c))
        return true;
    hs_finding f = {.severity = severity_of(c, retainer),
                    .at = hs_locate_observation(c, retainer),
                    .relate_constants = true};
    hs_leak_describe(c, &f, f.evidence);
    if (retainer && retainer->flags & (HS_OBS_WITH_GRAPH | HS_OBS_SCALARS))
        f.traits = HS_TRAIT_KEEPS_GRAPHS;
    if (!retainer) {
        f.traits = HS_TRAIT_NO_RETAINER;
        describe_without_tensors(c, &f);
        return hs_rule_add_finding(c, &f);
    }
    const char *name = hs_name(c->profile, retainer->name);
    hs_text_printf(&f.message, "`%s` holds more tensors with every step", name);
    if (retainer->flags & HS_OBS_BOUNDED)
        hs_text_printf(&f.fix, "`%s` has a limit, which this run did not reach; will it fit when it is full?",
                       name);
    else if (retainer->flags & HS_OBS_SCALARS)
        hs_text_add(&f.fix, "each is a single number in some hundred bytes; keep .item() instead");
    else
        hs_text_add(&f.fix, "do you need them all? Keep a running summary or only the latest few, or write "
                            "them to disk; .detach() frees the graph, but not the data");
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_memory_growth = {
    .name = "memory-growth",
    .category = HS_CATEGORY_MEMORY,
    .summary = "Tensors pile up without bound, detached ones included.",
    .why = "A list or a cache that gains a tensor in every step ends a long run. A slice keeps the whole of "
           "the tensor that it was cut from.",
    .evidence = "The recorder follows the bytes in use on the heap and on the GPU, which are steadier than "
                "resident memory. As they rise it searches the "
                "user's variables for those that grow, at any point of step time.\n"
                "The highest level so far must still be rising at the end, by 512 KiB in all and 1 KiB a "
                "step; by 32 MiB if no variable's tensors explain it, and then one that holds Python's "
                "numbers or text may be named. So a "
                "buffer that levels off, or is emptied every epoch, stays quiet; and so do inputs or models "
                "that only get larger.\n"
                "It is a note for a buffer with a limit, for single numbers, and for a job that only "
                "predicts and keeps under 256 KiB a step. Memory in "
                "a loader's workers is not followed.",
    .before = "history.append(features.detach())",
    .after = "history.append(features.mean().item())",
    .check = check,
};
