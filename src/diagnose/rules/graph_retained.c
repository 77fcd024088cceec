#include "diagnose/memory_leaks.h"
#include "diagnose/rule.h"

#include <math.h>

/* Holding a few graphs on purpose, as truncated backpropagation may, is no leak. */
enum { MIN_AGE = 8, MIN_BOUNDED_AGE = 256 };
#define MIN_BYTES ((int64_t)HS_MIB)

/* Whether the graphs in that variable reached ever further back, at several looks. */
static bool lengthens(const hs_profile *p, const hs_observation *retainer) {
    double min_nodes = retainer->value;
    for (const hs_observation *obs = p->observations.at; obs != retainer; obs++)
        if (obs->kind == HS_OBS_GRAPH_RETAINER && obs->name == retainer->name)
            min_nodes = fmin(min_nodes, obs->value);
    return retainer->value > 1.2 * min_nodes;
}

static bool check(hs_rule_context *c) {
    const hs_profile *p = c->profile;
    const hs_observation *retainer = hs_profile_observation(c->profile, HS_OBS_GRAPH_RETAINER),
                         *growing_retainer = hs_leak_retainer(c);
    /* Growth that another variable's data accounts for is memory-growth's to tell. */
    bool is_others = growing_retainer && !(growing_retainer->flags & (HS_OBS_WITH_GRAPH | HS_OBS_SCALARS)) &&
                     growing_retainer->value * 3 >= (double)c->memory_trend.bytes;
    int64_t bytes = is_others ? 0 : c->memory_trend.bytes;
    bool grows = bytes > 0 && !c->memory_trend.levels_off;
    /* The graph of an inner layer's output has no probe, but its tensors pile up, or it grows into
     * a chain. */
    const hs_observation *graph_retainer =
        growing_retainer && growing_retainer->flags & HS_OBS_WITH_GRAPH ? growing_retainer : NULL;
    if (!c->memory_trend.graph_age || !retainer)
        retainer = graph_retainer ? graph_retainer : retainer && lengthens(p, retainer) ? retainer : NULL;
    if (!c->memory_trend.graph_age && !(retainer && grows && c->memory_trend.bytes >= MIN_BYTES))
        return true;
    bool is_bounded = retainer && retainer->flags & HS_OBS_BOUNDED;
    bool matters = (grows && c->memory_trend.bytes >= MIN_BYTES && !is_bounded) ||
                   (retainer && c->memory_trend.graph_age >= (is_bounded ? MIN_BOUNDED_AGE : MIN_AGE));
    if (!retainer && !matters)
        return true;
    hs_location call = hs_location_of(p, hs_context_model_call(c, INT64_MAX));
    hs_finding f = {
        .severity = !matters                           ? HS_NOTE
                    : grows && hs_leak_ended_in_oom(c) ? HS_ERROR
                                                       : HS_WARNING,
        .at = hs_location_or(hs_locate_observation(c, retainer), call),
        .relate_constants = true,
        .saving = matters ? c->slowdown.saving : 0,
        .evidence = {{"graph_age_steps", (double)c->memory_trend.graph_age}},
    };
    if (retainer)
        hs_text_printf(&f.message, "`%s` keeps the autograd graphs of past steps alive",
                       hs_name(p, retainer->name));
    else
        hs_text_add(&f.message, "something keeps the autograd graphs of this call alive, step after step");
    if (c->memory_trend.graph_age)
        hs_text_printf(&f.detail, "graphs were still there %s steps after they were made%s",
                       hs_number(c->memory_trend.graph_age).text, bytes ? "; " : "");
    if (bytes)
        hs_leak_describe(c, &f, &f.evidence[1]);
    if (c->slowdown.last_ns)
        hs_text_printf(&f.detail, "; steps slowed from %s to %s", hs_duration(c->slowdown.first_ns).text,
                       hs_duration(c->slowdown.last_ns).text);
    hs_text_add(
        &f.fix,
        !retainer
            ? "where do you keep a loss or an output from step to step? Call .detach() or .item() on it there"
        : retainer->flags & HS_OBS_SCALARS ? "keep only the number, by .item() or .detach()"
                                           : "call .detach() on what goes into it");
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_graph_retained = {
    .name = "graph-retained",
    .category = HS_CATEGORY_MEMORY,
    .summary = "Autograd graphs outlive their step.",
    .why = "A tensor that requires a gradient holds the graph that made it. A running total, a list of "
           "losses or a carried state thus holds every "
           "step's graph, and with it any activations that backward has not freed.",
    .evidence = "The recorder ties a probe to the life of a step's graph: each of the first 500 steps, and "
                "then one in 13. When the graphs of six steps "
                "are overdue at once, it searches the user's variables for the one that holds them, and the "
                "source for the line that adds to it. It searches as memory rises too, which finds a graph "
                "that hangs on weights or on an inner layer, such as a running average's.\n"
                "It is a warning once they are 8 steps old, or 256 in a buffer of limited length, or once "
                "memory has grown by 1 MiB.",
    .before = "total += loss",
    .after = "total += loss.detach()",
    .check = check,
};
