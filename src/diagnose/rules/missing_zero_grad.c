#include "diagnose/rule.h"

static bool check(hs_rule_context *c) {
    const hs_profile *p = c->profile;
    const hs_observation *stale = hs_profile_observation(c->profile, HS_OBS_STALE_GRADIENT);
    if (!stale)
        return true;
    hs_finding f = {
        .severity = HS_ERROR,
        .at = hs_locate_observation(c, stale),
        .fix_request = {"cleared_gradients"},
        .evidence = {{"first_step", stale->number}, {"update_share", stale->value}},
    };
    hs_location clearing = hs_locate_config_site(c, "zero_grad", 0);
    hs_finding_relate(&f, hs_locate_observation(c, hs_profile_observation(c->profile, HS_OBS_BACKWARD)),
                      "backward adds to them");
    hs_finding_relate(&f, clearing, "this does not clear them in time");
    hs_text_printf(&f.message, "%s steps on gradients that it has used before", hs_name(p, stale->name));
    hs_text_printf(&f.detail,
                   "by step %s, and in %s of the updates checked since, the gradient of %s still held the "
                   "previous one, so old batches keep pushing the weights",
                   hs_number(stale->number).text, hs_percent(stale->value).text, hs_name(p, stale->text));
    hs_text_add(&f.fix, "call this optimizer's zero_grad() right after its step()");
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_missing_zero_grad = {
    .name = "missing-zero-grad",
    .category = HS_CATEGORY_HEALTH,
    .summary = "An optimizer steps on gradients that it has already used.",
    .why = "Backward adds to `.grad`. Unless that is cleared after an update, each step follows the sum of "
           "all gradients so far. The loss often falls all the same, so it goes unnoticed.",
    .evidence = "For 12 steps at a time, ever more rarely, the recorder follows up to four gradients of each "
                "optimizer from one update to the next. It is an error if, twice, one was neither dropped "
                "nor zero before any backward pass, and backward added to it.\n"
                "It goes by the values, so any way of clearing counts, and accumulation stays quiet. A step "
                "that is compiled whole is not seen.",
    .before = "loss.backward()\noptimizer.step()",
    .after = "loss.backward()\noptimizer.step()\noptimizer.zero_grad()",
    .check = check,
};
