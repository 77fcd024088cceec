#include "diagnose/rule.h"

#include <math.h>

#define MIN_TRANSPOSE_SHARE 0.05
#define MIN_FALLBACK_SHARE 0.20
#define MIN_TUNING_SHARE 0.10
#define MIN_UNTUNED_SHARE 0.40

typedef struct {
    hs_claim convolutions, transposes, fallbacks, tuning;
} measurements;

/* To time its algorithms, cuDNN must wait for each. That is expected of a first step only. */
static void find_tuning(const hs_rule_context *c, measurements *s) {
    const hs_events *events = &c->profile->events;
    int64_t since_ns = c->profile->recorded ? INT64_MIN : c->first_step_end_ns;
    for (hs_row row = 0, latest = HS_NONE; row < events->rows.len; row++) {
        hs_row op = c->a->outer_op[row];
        if (events->kind[row] != HS_EVENT_CALL || op == HS_NONE || op == latest ||
            events->start_ns[op] < since_ns || !hs_event_is(c->a, op, HS_IS_CONVOLUTION) ||
            !strstr(hs_name(c->profile, events->name[row]), "EventSynchronize"))
            continue;
        latest = op;
        hs_claim_host_event(&s->tuning, c, op);
    }
}

static bool is_fallback(const hs_rule_context *c, const hs_compute_event *event) {
    for (hs_row row = c->a->launch[event->kernel]; row != HS_NONE && row != event->op;
         row = c->a->parent[row])
        if (hs_event_is(c->a, row, HS_IS_SLOW_CONVOLUTION))
            return true;
    return hs_gpu_event_is(c->a, event->kernel, HS_KERNEL_IM2COL);
}

static void take_measurements(const hs_rule_context *c, measurements *s) {
    for (hs_compute_event event = {0}; hs_cost_next_compute_event(c, &event);) {
        if (hs_gpu_event_is(c->a, event.kernel, HS_KERNEL_TRANSPOSE))
            hs_claim_compute_event(&s->transposes, c, &event);
        if (event.op == HS_NONE || !hs_event_is(c->a, event.op, HS_IS_CONVOLUTION))
            continue;
        hs_claim_compute_event(is_fallback(c, &event) ? &s->fallbacks : &s->convolutions, c, &event);
    }
    find_tuning(c, s);
}

static hs_finding begin(const hs_rule_context *c, hs_claim *costs, hs_location setting, double saving) {
    hs_location costliest = hs_location_of(c->profile, hs_claim_top_lines(costs, c).at[0]);
    hs_finding f = {.severity = HS_WARNING,
                    .at = hs_location_or(setting, costliest),
                    .saving = saving,
                    .claim = *costs,
                    .evidence = {{"run_share", costs->share}}};
    hs_finding_relate(&f, costliest, "the costliest convolution");
    return f;
}

static bool check(hs_rule_context *c) {
    if (!c->device)
        return true;
    measurements s = {0};
    take_measurements(c, &s);
    const hs_observation *gpus = hs_profile_observation(c->profile, HS_OBS_GPUS);
    hs_location setting = hs_locate_config_site(c, "cudnn", 0),
                model = hs_locate_observation(c, hs_profile_observation(c->profile, HS_OBS_MODEL));
    hs_finding f;
    if (s.fallbacks.share >= MIN_FALLBACK_SHARE) {
        f = begin(c, &s.fallbacks, setting, s.fallbacks.share / 2);
        f.fix_request.name = "cudnn_on";
        hs_text_add(&f.message, "the convolutions run without cuDNN");
        hs_text_printf(&f.detail,
                       "torch's own fallback unfolds each image into a matrix, and takes %s of step time",
                       hs_percent(s.fallbacks.share).text);
        hs_text_add(&f.fix, "was torch.backends.cudnn.enabled set to False? Leave it on");
    } else if (s.tuning.count >= 2 && s.tuning.share >= MIN_TUNING_SHARE) {
        f = begin(c, &s.tuning, setting, fmin(s.tuning.share, 1) * 0.8);
        f.fix_request = (hs_fix_request){"cudnn_tuning", .wanted = false};
        hs_text_add(&f.message, "cuDNN keeps trying out algorithms after the first step");
        hs_text_printf(&f.detail,
                       "%s convolutions did so, in %s of step time; it does that for every new shape",
                       hs_number(s.tuning.count).text, hs_percent(fmin(s.tuning.share, 1)).text);
        hs_text_add(&f.fix,
                    "pad the inputs to a few fixed sizes, or set torch.backends.cudnn.benchmark = False");
    } else if (s.transposes.share >= MIN_TRANSPOSE_SHARE) {
        f = begin(c, &s.transposes, model, s.transposes.share);
        f.fix_request.name = model.file ? "channels_last" : NULL;
        hs_text_add(&f.message, "the GPU changes the layout of its tensors around each convolution");
        hs_text_printf(&f.detail, "%s such kernels take %s of step time", hs_number(s.transposes.count).text,
                       hs_percent(s.transposes.share).text);
        hs_text_add(&f.fix, "move the model and its inputs with .to(memory_format=torch.channels_last)");
    } else if (gpus && gpus->flags & HS_OBS_UNTUNED && s.convolutions.share >= MIN_UNTUNED_SHARE) {
        f = begin(c, &s.convolutions, hs_location_or(setting, model), 0);
        f.severity = HS_NOTE;
        f.fix_request = (hs_fix_request){"cudnn_tuning", .wanted = true};
        hs_text_add(&f.message, "cuDNN guesses at the best algorithm for each convolution");
        hs_text_printf(&f.detail, "convolutions take %s of step time", hs_percent(s.convolutions.share).text);
        hs_text_add(&f.fix, "are the inputs always of one size? Then torch.backends.cudnn.benchmark = True "
                            "lets it measure instead");
    } else {
        return true;
    }
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_conv_config = {
    .name = "conv-config",
    .category = HS_CATEGORY_COMPUTE,
    .summary = "cuDNN is off, untuned or retuning, or layout transposes surround the convolutions.",
    .why = "cuDNN has many algorithms for a convolution, and the fastest want their channels last. It can "
           "time them once for each shape, which "
           "pays only if shapes repeat.",
    .evidence = "The first of these that holds is reported: torch's fallback kernels take 20% of step time; "
                "convolutions that wait for cuDNN's trials "
                "after the first step take 10%; layout kernels take 5%.\n"
                "Otherwise, if convolutions take 40% and `cudnn.benchmark` is off, that is a note, since the "
                "gain cannot be measured.",
    .before = "model = Net().cuda()",
    .after =
        "torch.backends.cudnn.benchmark = True\nmodel = Net().cuda().to(memory_format=torch.channels_last)",
    .check = check,
};
