#include "diagnose/h2d_copies.h"
#include "diagnose/rule.h"

#include <math.h>

#define MIN_SHARE 0.08
enum { MIN_SMALL_COPIES = 16 };

static bool report(hs_rule_context *c, hs_claim *copies, bool small, double share) {
    int64_t steps = hs_cost_profiled_steps(c) - (!c->profile->recorded && c->steps->count > 1);
    hs_finding f = {
        .severity = HS_WARNING,
        .saving = share,
        .evidence = {{"copies_per_step", hs_share(copies->count, steps)},
                     {"copy_us", hs_share(copies->ns, copies->count) / HS_US},
                     {"run_share", share}},
    };
    hs_format_function(&f.message, c->profile, hs_claim_locate(copies, c, &f), "the loop");
    if (small)
        hs_text_printf(&f.message, " sends %s small tensors to the GPU in each step",
                       hs_number(copies->count / steps).text);
    else
        hs_text_add(&f.message, " copies a tensor that is not the batch to the GPU in each step");
    hs_text_printf(&f.detail, "each copy costs %s, and together they take %s of step time",
                   hs_duration(copies->ns / copies->count).text, hs_percent(share).text);
    hs_text_add(&f.fix, small ? "stack them and send them at once, or make them there with device="
                              : "is it the same every time? Then make it a buffer, by register_buffer(); if "
                                "not, make it on the GPU with device=");
    f.claim = *copies;
    hs_claim_whole_cells(&f.claim, c);
    return hs_rule_add_finding(c, &f);
}

static bool check(hs_rule_context *c) {
    if (!c->device || c->steps->count < 2)
        return true;
    hs_claim small = hs_h2d_copies(c, HS_H2D_SMALL), constant = hs_h2d_copies(c, HS_H2D_CONSTANT);
    /* While the GPU computes, neither the host's time nor a copy on another stream costs anything. */
    double not_computing = 1 - hs_share(c->device->compute_ns, c->device->span_ns);
    double small_share = fmin(small.share, not_computing),
           constant_share = fmin(constant.share, not_computing);
    if (small.count >= MIN_SMALL_COPIES * (hs_cost_profiled_steps(c) - 1) && small_share >= MIN_SHARE &&
        !report(c, &small, true, small_share))
        return false;
    return constant.count < 2 || constant_share < MIN_SHARE || report(c, &constant, false, constant_share);
}

const hs_rule hs_rule_repeated_transfer = {
    .name = "repeated-transfer",
    .category = HS_CATEGORY_INPUT,
    .summary = "The same tensor, or many small ones, cross to the device in each step.",
    .why = "Every copy to the GPU has a fixed cost, and waits for the kernels before it. A mask or a table "
           "that never changes needs to cross only "
           "once.",
    .evidence =
        "Either 16 or more copies a step take under 20 us each on the GPU, or each step copies "
        "a large tensor that lacks the batch's "
        "size. They take 8% of step time. A trace does not show whether two copies are of one tensor, "
        "so the finding asks.",
    .before = "def forward(self, x):\n    return self.attend(x, self.mask.to(x.device))",
    .after = "self.register_buffer(\"mask\", mask)\n...\ndef forward(self, x):\n    return self.attend(x, "
             "self.mask)",
    .check = check,
};
