#include "analyze/call_tree.h"
#include "diagnose/rule.h"

#include <math.h>

#define MIN_SHARE 0.40
#define TINY_KERNEL_NS (50 * HS_US)
/* A longer gap has another cause than the making of one kernel, such as a cold start. */
#define MAX_GAP_NS HS_MS
enum { MIN_KERNELS = 50 };

static bool check(hs_rule_context *c) {
    const hs_profile *p = c->profile;
    if (!c->device || c->device->idle_ns == HS_UNKNOWN || !c->a->launches)
        return true;
    int64_t kernels = 0, tiny = 0, gaps_ns = 0, until_ns = INT64_MIN;
    hs_row last = HS_NONE; /* The kernel that ends at `until_ns`. */
    for (hs_compute_event event = {0}; hs_cost_next_compute_event(c, &event);) {
        int64_t start_ns = p->gpu_events.start_ns[event.kernel];
        bool is_new_launch = last != HS_NONE && !hs_gpu_events_share_launch(c->a, last, event.kernel);
        if (is_new_launch && start_ns > until_ns && start_ns - until_ns < MAX_GAP_NS)
            gaps_ns += start_ns - until_ns;
        if (start_ns + event.ns >= until_ns) {
            until_ns = start_ns + event.ns;
            last = event.kernel;
        }
        kernels++;
        tiny += event.ns < TINY_KERNEL_NS;
    }
    double share = fmin(hs_cost_host_bound_share(c), hs_share(gaps_ns, c->device->span_ns));
    if (kernels < MIN_KERNELS || tiny * 2 < kernels || share < MIN_SHARE * c->active_share)
        return true;
    bool is_compiled = false, replays_graph = false, has_stacks = false;
    for (hs_row row = 0; row < p->events.rows.len; row++) {
        is_compiled |= hs_event_is(c->a, row, HS_IS_COMPILED);
        replays_graph |= hs_event_is(c->a, row, HS_IS_GRAPH_LAUNCH);
        has_stacks |= p->events.kind[row] == HS_EVENT_FRAME;
    }
    hs_finding f = {
        .severity = HS_WARNING,
        .at = hs_location_of(p, hs_context_model_call(c, INT64_MAX)),
        /* A trace's host is slowed by the profiler, and no fix takes all its work away. */
        .saving = share * (p->recorded  ? 0.75
                           : has_stacks ? 0.5
                                        : 0.65),
        .evidence = {{"kernels_per_step", hs_share(kernels, hs_cost_profiled_steps(c))},
                     {"kernel_us", hs_share(c->device->busy_ns, kernels) / HS_US},
                     {"idle_share", share}},
    };
    hs_claim_idle_gpu(&f.claim, c, share);
    hs_finding_relate(&f, hs_locate_batch_size(c), "the batch size");
    hs_location model = hs_locate_observation(c, hs_profile_observation(c->profile, HS_OBS_MODEL)),
                compiler = hs_locate_observation(c, hs_profile_observation(c->profile, HS_OBS_COMPILER));
    if (!replays_graph && (is_compiled ? compiler.file : model.file))
        f.fix_request = (hs_fix_request){is_compiled ? "cuda_graphs" : "compiled_model",
                                         {is_compiled ? compiler : model}};
    hs_text_printf(&f.message, "the GPU waits for the host to launch its next kernel %s of the time",
                   hs_percent(share).text);
    hs_text_printf(&f.detail, "a step has %s kernels, and %s of them take under 50 us",
                   hs_number(kernels / hs_cost_profiled_steps(c)).text,
                   hs_percent(hs_share(tiny, kernels)).text);
    if (!p->recorded)
        hs_text_add(&f.detail,
                    has_stacks
                        ? "; with_stack slows the host a good deal, so a trace without it would tell better"
                        : "; the profiler itself adds to the host's work");
    if (replays_graph)
        hs_text_add(&f.fix, "the job replays a graph already, so cut the host's work between replays: fuse "
                            "or remove the operators that run there, or use a larger batch");
    else if (is_compiled)
        hs_text_add(&f.fix, "replay the launches as a CUDA graph, by "
                            "torch.compile(mode=\"reduce-overhead\"), or use a larger batch");
    else
        hs_text_add(
            &f.fix,
            "fuse the kernels with torch.compile, replay them as a CUDA graph, or use a larger batch");
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_launch_bound = {
    .name = "launch-bound",
    .category = HS_CATEGORY_COMPUTE,
    .summary = "The GPU idles between tiny kernels while the host is busy.",
    .why = "Python and torch take some 10 us to launch a kernel. Where kernels are shorter than that, a "
           "faster GPU changes nothing.",
    .evidence =
        "Of at least 50 kernels, half take under 50 us. The GPU idles for 40% of step time in gaps of under "
        "a "
        "millisecond, while the host runs "
        "operators or Python. Gaps inside the replay of a CUDA graph do not count, and what another finding "
        "explains is taken off.\n"
        "A recording corrects for the profiler's own cost by the steps outside the window; a trace cannot.",
    .before = "model = Net().cuda()",
    .after = "model = torch.compile(Net().cuda(), mode=\"reduce-overhead\")",
    .check = check,
};
