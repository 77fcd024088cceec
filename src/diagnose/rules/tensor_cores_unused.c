#include "analyze/call_tree.h"
#include "diagnose/rule.h"

#define MIN_SHARE 0.50
#define MIN_NOTE_SHARE 0.25
#define MIN_MISALIGNED_SHARE 0.25
enum { HALF_CAPABILITY = 7, TF32_CAPABILITY = 8 };

/* A trace may lack the device's properties, but libraries name their kernels for the generation. */
static int64_t capability_of(const hs_rule_context *c, const char *kernel) {
    if (c->profile->capability)
        return strstr(c->device->name, "GTX") || strstr(c->device->name, "AMD") ? 0 : c->profile->capability;
    if (hs_name_matches(kernel, "^ampere_|sm8|sm9|sm100|cutlass_80") ||
        hs_name_matches(c->device->name, "A100|H100|H200|B200|RTX 30|RTX 40|L4"))
        return TF32_CAPABILITY;
    return hs_name_matches(kernel, "^volta_|^turing_|sm7") ? HALF_CAPABILITY : 0;
}

/* Goes by the kernel's name, or else by the innermost operator: under autocast, an outer one still has the
 * inputs from before the cast. */
static bool is_float32(const hs_rule_context *c, hs_row kernel) {
    const hs_profile *p = c->profile;
    if (hs_gpu_event_is(c->a, kernel, HS_KERNEL_FLOAT32))
        return true;
    hs_row op = hs_gpu_event_owner(c->a, kernel);
    return op != HS_NONE && p->op_args.at[p->events.op_args[op]].precision == HS_FLOAT32;
}

static bool check(hs_rule_context *c) {
    hs_claim plain = {0}, misaligned = {0};
    const char *longest = "";
    int64_t longest_ns = 0;
    for (hs_compute_event event = {0}; c->device && hs_cost_next_compute_event(c, &event);) {
        if (!hs_gpu_event_is(c->a, event.kernel, HS_KERNEL_MATMUL) ||
            hs_gpu_event_is(c->a, event.kernel, HS_KERNEL_FLOAT64))
            continue;
        bool on_cores = hs_gpu_event_is(c->a, event.kernel, HS_KERNEL_TENSOR_CORES);
        bool is_slow =
            on_cores ? hs_gpu_event_is(c->a, event.kernel, HS_KERNEL_UNALIGNED) : is_float32(c, event.kernel);
        if (!is_slow)
            continue;
        hs_claim_compute_event(on_cores ? &misaligned : &plain, c, &event);
        if (event.ns > longest_ns) {
            longest_ns = event.ns;
            longest = hs_name(c->profile, c->profile->gpu_events.name[event.kernel]);
        }
    }
    bool by_size = misaligned.share >= MIN_MISALIGNED_SHARE && misaligned.share > plain.share;
    int64_t capability = longest_ns ? capability_of(c, longest) : 0;
    if (capability < HALF_CAPABILITY || (!by_size && plain.share < MIN_NOTE_SHARE))
        return true;
    hs_claim *costs = by_size ? &misaligned : &plain;
    hs_finding f = {
        .severity = by_size || plain.share >= MIN_SHARE ? HS_WARNING : HS_NOTE,
        .fix_request = {by_size ? NULL : "tensor_cores", .wanted = capability >= TF32_CAPABILITY},
        .claim = *costs,
        .saving = costs->share * (by_size ? 0.4 : 0.6),
        .evidence = {{"kernels", (double)costs->count}, {"run_share", costs->share}},
    };
    hs_claim_locate(costs, c, &f);
    hs_finding_relate(&f, by_size ? (hs_location){0} : hs_locate_config_site(c, "tf32", 0),
                      "the precision is set here");
    hs_text_printf(&f.message,
                   by_size ? "matrix kernels for odd sizes take %s of step time"
                           : "matrix kernels in plain float32 take %s of step time",
                   hs_percent(costs->share).text);
    hs_text_printf(
        &f.detail,
        by_size ? "the tensor cores of the %s are at full speed only where each size is a multiple of 8"
                : "the %s has tensor cores, which these kernels do not use",
        *c->device->name ? c->device->name : "GPU");
    hs_text_add(
        &f.fix,
        by_size ? "pad the widths of those layers, such as the vocabulary, to a multiple of 8 or 64"
        : capability >= TF32_CAPABILITY
            ? "can the model bear less precision? Then call torch.set_float32_matmul_precision(\"high\"), or "
              "use torch.autocast with bfloat16"
            : "can the model bear less precision? Then use torch.autocast with float16, and a GradScaler");
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_tensor_cores_unused = {
    .name = "tensor-cores-unused",
    .category = HS_CATEGORY_COMPUTE,
    .summary = "Matrix kernels rule in float32, or with misaligned sizes, on hardware that can do better.",
    .why = "Since Volta, NVIDIA's GPUs multiply 16-bit matrices several times faster on their tensor cores, "
           "and since Ampere float32 ones too, as "
           "TF32. torch leaves TF32 off for matrix products.",
    .evidence = "A kernel counts as float32 only if its name or its operator's input type says so. "
                "Such products and convolutions, off the tensor cores, take half of step "
                "time; from a quarter it is a note. Kernels for "
                "unaligned sizes take a quarter. The savings, 60% and 40% of that time, are rules of thumb. "
                "Other makers' GPUs are not judged.",
    .before = "loss = model(x)",
    .after = "with torch.autocast(\"cuda\", torch.bfloat16):\n    loss = model(x)",
    .check = check,
};
