#include "diagnose/rule.h"

#include <math.h>

#define MIN_SHARE 0.05
/* A library that launches kernels takes this long to get one under way; a launch that waits takes longer. */
#define LAUNCH_NS (5 * HS_US)

/* The recorder timed a stack at the model's call. Each module on the way to an operator makes it deeper. */
static int64_t stack_ns(const hs_rule_context *c, const hs_observation *obs, hs_scope_id origin) {
    enum { FRAMES_PER_MODULE = 3 };
    double frames = fmax(1, obs->number), deeper = 0;
    for (; origin != HS_NONE; origin = c->profile->scopes.at[origin].parent)
        deeper += c->profile->scopes.at[origin].kind == HS_SCOPE_MODULE ? FRAMES_PER_MODULE : 0;
    return (int64_t)fmin(obs->value * (1 + deeper / frames), HS_SECOND);
}

/* Autograd checks each node's results between two nodes, so such a check hangs directly under the engine's
 * range. */
static bool check_autograd(hs_rule_context *c) {
    const hs_events *events = &c->profile->events;
    const hs_observation *obs = hs_profile_observation(c->profile, HS_OBS_ANOMALY);
    double checks = 0, stacks = 0;
    int64_t nodes = 0, checked = 0;
    for (hs_row row = 0, last = HS_NONE; row < events->rows.len; row++) {
        hs_row outer = c->a->outer_op[row];
        if (outer == HS_NONE || !hs_event_is_backward(c->a, outer))
            continue;
        if (outer == row) {
            nodes++;
            stacks += hs_cost_share(c, events->start_ns[row],
                                    obs ? stack_ns(c, obs, hs_event_scope(c->a, row)) : 0);
        } else if (c->a->parent[row] == outer && hs_event_is(c->a, row, HS_IS_NAN_CHECK | HS_IS_READ)) {
            checks += hs_cost_share(c, events->start_ns[row], events->dur_ns[row]);
            checked += outer != last && hs_event_is(c->a, row, HS_IS_NAN_CHECK);
            last = hs_event_is(c->a, row, HS_IS_NAN_CHECK) ? outer : last;
        }
    }
    if (!obs && (checked < 4 || checked * 4 < nodes))
        return true;
    /* Stacks are taken in forward, and cannot be all of it. */
    stacks =
        fmin(stacks, 0.85 * c->steps->run_share *
                         hs_share(c->steps->phase_ns[HS_PHASE_FORWARD] + c->steps->phase_ns[HS_PHASE_LOSS],
                                  c->steps->mean_ns));
    double share = hs_cost_exposed_share(c, checks + stacks);
    double model_share =
        c->steps->run_share * (1 - hs_share(c->steps->phase_ns[HS_PHASE_FETCH], c->steps->mean_ns));
    hs_finding f = {
        .severity = share >= MIN_SHARE * c->active_share ? HS_WARNING : HS_NOTE,
        .at = hs_location_or(hs_locate_config_site(c, "detect_anomaly", 0), hs_locate_observation(c, obs)),
        .relate_constants = true,
        .fix_request = {"no_anomaly_mode"},
        .saving = fmin(share, 0.9),
        .evidence = {{"nodes_per_step", hs_share(nodes, hs_cost_profiled_steps(c))},
                     {"check_share", checks},
                     {"stack_share", stacks}},
    };
    hs_claim_cells(&f.claim, c, (hs_cell_filter){HS_BIT(HS_SERIES_MAIN), .phases = HS_MODEL_PHASES},
                   share > 0 ? share / fmax(model_share, share) : 0);
    hs_text_add(&f.message, "autograd's anomaly detection is on");
    if (nodes)
        hs_text_printf(&f.detail,
                       "it records a Python traceback for each of a step's %s nodes and searches their "
                       "gradients for NaN: %s %s of step time",
                       hs_number(nodes / hs_cost_profiled_steps(c)).text, obs ? "about" : "at least",
                       hs_percent(f.saving).text);
    else
        hs_text_add(&f.detail, "no window saw a backward pass, so its cost was not measured");
    hs_text_add(&f.fix, "are you still hunting a NaN? If not, turn it off");
    return hs_rule_add_finding(c, &f);
}

/* A launch normally returns before its kernel has even begun. */
static bool check_launches(hs_rule_context *c) {
    const hs_events *events = &c->profile->events;
    const hs_gpu_events *gpu_events = &c->profile->gpu_events;
    const hs_observation *gpus = hs_profile_observation(c->profile, HS_OBS_GPUS);
    int64_t kernels = 0, awaited = 0, long_ones = 0, long_awaited = 0;
    for (hs_compute_event event = {0}; c->device && hs_cost_next_compute_event(c, &event);) {
        hs_row launch = c->a->launch[event.kernel];
        if (launch == HS_NONE || gpu_events->kind[event.kernel] != HS_GPU_EVENT_KERNEL)
            continue;
        bool waits = hs_event_end(events, launch) >= gpu_events->start_ns[event.kernel] + event.ns &&
                     events->start_ns[launch] <= gpu_events->start_ns[event.kernel];
        kernels++;
        awaited += waits;
        long_ones += event.ns > 4 * LAUNCH_NS;
        long_awaited += event.ns > 4 * LAUNCH_NS && waits;
    }
    bool is_configured = gpus && gpus->flags & HS_OBS_BLOCKING;
    if (kernels < 20 || !(is_configured || (awaited * 10 >= kernels * 9 && long_ones >= 5 &&
                                            long_awaited * 10 >= long_ones * 9)))
        return true;
    int64_t idle_ns = c->device->idle_by_ns[HS_IDLE_LAUNCHING] + c->device->idle_by_ns[HS_IDLE_PYTHON];
    double saving = hs_share(hs_min(idle_ns, c->device->busy_ns), c->device->span_ns);
    hs_finding f = {
        .severity = saving >= MIN_SHARE ? HS_WARNING : HS_NOTE,
        .at = hs_locate_config_site(c, "blocking", 0),
        .saving = saving,
        .fix_request = {"no_blocking"},
        .evidence = {{"kernels", (double)kernels}, {"awaited", (double)awaited}},
    };
    hs_claim_idle_gpu(&f.claim, c, saving);
    hs_text_add(&f.message, "each launch waits for its kernel, so the host and the GPU take turns");
    hs_text_printf(
        &f.detail,
        "%s of %s launches returned only after their kernel had ended, and the GPU idles %s of the time",
        hs_number(awaited).text, hs_number(kernels).text,
        hs_percent(hs_share(idle_ns, c->device->span_ns)).text);
    hs_text_add(&f.fix, is_configured ? "CUDA_LAUNCH_BLOCKING=1 is for debugging; unset it"
                                      : "is CUDA_LAUNCH_BLOCKING=1 left over from debugging? Unset it");
    return hs_rule_add_finding(c, &f);
}

static bool check(hs_rule_context *c) {
    return check_autograd(c) && check_launches(c);
}

const hs_rule hs_rule_anomaly_mode = {
    .name = "anomaly-mode",
    .category = HS_CATEGORY_COMPUTE,
    .summary = "Anomaly detection or blocking launches were left on.",
    .why =
        "Anomaly detection records a Python traceback for every operator and searches every gradient for "
        "NaN. `CUDA_LAUNCH_BLOCKING=1` makes the host wait for every kernel. Both are for one debugging run.",
    .evidence = "The recorder notes who turned anomaly detection on. Its cost is the time of the checks in "
                "backward, plus the timed cost of one stack for each node. A trace shows the checks alone.\n"
                "Launches are blocking if the variable is set, or if nine in ten return only after their "
                "kernel has ended.\n"
                "Under 5% of step time, either is a note.",
    .before = "torch.autograd.set_detect_anomaly(True)",
    .after = "torch.autograd.set_detect_anomaly(args.debug)",
    .check = check,
};
