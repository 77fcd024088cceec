#include "diagnose/rule.h"

/* Below this a GPU's launches would cost as much as the work. */
#define MIN_MODEL_NS (HS_MS / 2)
#define MIN_SHARE 0.30

static const char *gpu_name(const hs_rule_context *c) {
    for (uint32_t index = 0; c->launcher_log && index < HS_MAX_DEVICES; index++) {
        hs_str name = hs_map_get(&c->launcher_log->logs->device_names, index);
        if (name != HS_NONE)
            return hs_name(c->launcher_log->logs, name);
    }
    return NULL;
}

static bool check(hs_rule_context *c) {
    const hs_profile *p = c->profile;
    const hs_observation *gpus = hs_profile_observation(c->profile, HS_OBS_GPUS), *model = NULL;
    const char *name = gpu_name(c);
    if (!gpus || gpus->flags & HS_OBS_HIDDEN || !(name || gpus->number) || c->on_gpu || c->steps->count < 2)
        return true;
    for (const hs_observation *obs = p->observations.at; obs != hs_vec_end(&p->observations); obs++) {
        if (obs->kind == HS_OBS_MODEL && strcmp(hs_name(p, obs->text), "cpu") != 0)
            return true;
        model = !model && obs->kind == HS_OBS_MODEL ? obs : model;
    }
    const int64_t *phases = c->steps->phase_ns;
    int64_t model_ns = phases[HS_PHASE_FORWARD] + phases[HS_PHASE_LOSS] + phases[HS_PHASE_BACKWARD] +
                       phases[HS_PHASE_OPTIMIZER];
    double share = hs_share(model_ns, c->steps->mean_ns);
    hs_location made = hs_location_or(hs_locate_observation(c, model),
                                      hs_location_of(p, hs_context_model_call(c, INT64_MAX)));
    hs_finding f = {
        .severity = model_ns >= MIN_MODEL_NS && share >= MIN_SHARE * c->active_share ? HS_WARNING : HS_NOTE,
        .at = hs_location_or(hs_locate_config_site(c, "device", 0), made),
        .evidence = {{"model_us", (double)model_ns / HS_US}, {"step_share", share}},
    };
    hs_finding_relate(&f, made, "the model is made here");
    hs_text_printf(&f.message, "%s never left the CPU, though this machine has a GPU",
                   model ? hs_name(p, model->name) : "the model");
    hs_text_printf(&f.detail, "it computes for %s of each %s step, and %s%s has no part in that",
                   hs_duration(model_ns).text, hs_duration(c->steps->mean_ns).text, name ? "the " : "the GPU",
                   name ? name : "");
    if (gpus->flags & HS_OBS_CPU_BUILD)
        hs_text_printf(&f.fix, "torch %s is built without CUDA, so install a build with it; then ",
                       hs_name(p, p->torch_version));
    hs_text_add(&f.fix, "move the model and each batch with .to(\"cuda\")");
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_gpu_unused = {
    .name = "gpu-unused",
    .category = HS_CATEGORY_COMPUTE,
    .summary = "A GPU is visible, but the model runs on the CPU.",
    .why = "torch computes wherever the tensors are. A missing `.to()`, or a build of torch without CUDA, "
           "leaves the GPU idle without any error.",
    .evidence =
        "NVML lists a GPU that `CUDA_VISIBLE_DEVICES` does not hide, and no model's weights are on it. If "
        "the model computes for less than half a "
        "millisecond a step, or 30% of it, that is a note. No saving is given, since none can be measured.\n"
        "A trace may simply have left the GPU out, so the rule needs a recording.",
    .before = "model = Net()\nloss = model(x)",
    .after = "model = Net().to(\"cuda\")\nloss = model(x.to(\"cuda\"))",
    .check = check,
};
