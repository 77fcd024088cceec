#include "analyze/steps/boundaries.h"
#include "analyze/steps/gpu_clock.h"
#include "diagnose/rule.h"

#define MIN_SHARE 0.10
/* A second shape makes torch compile once more, for any shape; and evaluation is compiled apart. */
enum { WARM_UP_STEPS = 2, MIN_RECOMPILES = 3 };

typedef struct {
    hs_claim costs;
    hs_scope_id call;         /* That compiled last. */
    int64_t steps, last_step; /* In which it compiled. */
} recompiles;

static recompiles find_recorded(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    const hs_steps *steps = &c->a->steps;
    recompiles found = {.call = HS_NONE};
    int64_t latest = 0, first_evaluation = 0;
    for (size_t i = 0; i < p->stall_events.len; i++) {
        const hs_stall_event *stall = &p->stall_events.at[i];
        int64_t step = (int64_t)hs_steps_until(steps, stall->start_ns);
        if (stall->kind != HS_STALL_COMPILE || step <= 1)
            continue;
        if (!first_evaluation && steps->list.at[step - 1].series == HS_SERIES_EVALUATION)
            first_evaluation = step;
        if (step == first_evaluation)
            continue;
        found.costs.ns += hs_gpu_clock_exposed_ns(p, stall->start_ns, stall->dur_ns);
        found.call = stall->scope;
        found.steps += step != latest;
        found.last_step = latest = step;
    }
    return found;
}

static recompiles find_traced(const hs_rule_context *c) {
    const hs_events *events = &c->profile->events;
    const hs_steps *steps = &c->a->steps;
    recompiles found = {.call = HS_NONE};
    int64_t until_ns = c->first_step_end_ns;
    for (hs_row row = 0; row < events->rows.len; row++) {
        if (events->start_ns[row] < until_ns || !hs_event_is(c->a, row, HS_IS_COMPILING))
            continue;
        until_ns = hs_event_end(events, row);
        int64_t step = (int64_t)hs_steps_until(steps, events->start_ns[row]);
        hs_claim_host_event(&found.costs, c, row);
        found.steps += step != found.last_step;
        found.last_step = step;
    }
    return found;
}

static bool check(hs_rule_context *c) {
    recompiles found = c->profile->recorded ? find_recorded(c) : find_traced(c);
    /* A recording leaves all compiling out of its timings. */
    double share = hs_share(found.costs.ns,
                            c->run_ns + hs_intervals_total(&c->profile->stall_intervals[HS_STALL_COMPILE]));
    if (found.steps < MIN_RECOMPILES || found.last_step <= WARM_UP_STEPS || share < MIN_SHARE)
        return true;
    const hs_observation *guard = hs_profile_observation(c->profile, HS_OBS_GUARD),
                         *compiler = hs_profile_observation(c->profile, HS_OBS_COMPILER);
    const char *reason = guard ? hs_name(c->profile, guard->text) : "";
    bool by_shape = strstr(reason, "size mismatch"), is_static = by_shape && compiler && compiler->text;
    bool is_named = guard && guard->name;
    hs_location call = hs_location_of(c->profile, found.call), guarded = hs_locate_observation(c, guard);
    hs_finding f = {
        .severity = HS_WARNING,
        .at = hs_location_or(is_static  ? hs_locate_observation(c, compiler)
                             : by_shape ? call
                                        : guarded,
                             call),
        .saving = share,
        .evidence = {{"recompiles", (double)found.steps},
                     {"compile_us", (double)found.costs.ns / HS_US},
                     {"last_step", (double)found.last_step}},
    };
    f.claim = found.costs;
    f.cost_ns = c->profile->recorded ? found.costs.ns : 0; /* A recording's claim has no cells. */
    hs_finding_relate(&f, call, "the compiled call");
    hs_finding_relate(&f, hs_locate_observation(c, compiler), "it is compiled here");
    hs_text_printf(&f.message, "torch.compile compiled %s%s anew in %s different steps",
                   is_named ? hs_name(c->profile, guard->name) : "the model", is_named ? "()" : "",
                   hs_number(found.steps).text);
    hs_text_printf(&f.detail, "that takes %s, %s of step time", hs_duration(found.costs.ns).text,
                   hs_percent(share).text);
    if (guard)
        hs_text_printf(&f.detail, "; the last time, this no longer held: %s", reason);
    hs_text_add(
        &f.fix,
        is_static  ? "drop dynamic=False, or pad the inputs to a few fixed sizes"
        : by_shape ? "pad the inputs to a few fixed sizes, or pass dynamic=True"
        : guard
            ? "keep that value in a tensor and change it in place, or work it out outside the compiled code"
            : "do the inputs' shapes change? TORCH_LOGS=recompiles gives torch's reasons");
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_recompiles = {
    .name = "recompiles",
    .category = HS_CATEGORY_COMPUTE,
    .summary = "`torch.compile` compiles again after warm-up.",
    .why = "Compiled code holds only for the shapes and Python values that it was made for. Each new one "
           "costs a compilation, and after eight torch gives up and runs the function as it is.",
    .evidence = "Compilation comes in at least 3 steps after the first, not counting the first of "
                "evaluation, and takes 10% of step time. The finding quotes the guard that failed last, and "
                "points at the line that it stands for.",
    .before = "model = torch.compile(model, dynamic=False)\nloss = model(tokens[:, :length])",
    .after = "model = torch.compile(model, dynamic=True)\nloss = model(tokens[:, :length])",
    .check = check,
};
