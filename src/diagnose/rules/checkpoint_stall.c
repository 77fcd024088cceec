#include "analyze/attribution.h"
#include "analyze/steps/gpu_clock.h"
#include "diagnose/rule.h"

#include <math.h>

#define MIN_SHARE 0.15
/* Saving seldom is all that can be asked, and a short run must not be blamed for it. */
enum { MIN_SAVES = 3 };
#define FAIR_SHARE 0.02

typedef struct {
    int64_t steps;    /* That save. */
    int64_t extra_ns; /* How much longer than the others they take, together; 0 if there are no others. */
    int64_t between;  /* Training steps from the first of them to the last. */
} saving_steps;

static saving_steps find_saving_steps(const hs_rule_context *c) {
    const hs_steps *steps = &c->a->steps;
    const hs_intervals *saves = &c->profile->stall_intervals[HS_STALL_CHECKPOINT];
    int64_t count[2] = {0}, total_ns[2] = {0}, all = 0, since_first = 0, between = 0;
    for (const hs_step *step = steps->list.at; saves->len && step != hs_vec_end(&steps->list); step++) {
        bool has_save = step->end_ns > c->first_step_end_ns && step->whole &&
                        hs_intervals_overlap(saves, step->start_ns, step->end_ns) > 0;
        since_first += all && step->series == HS_SERIES_MAIN;
        between = has_save ? since_first : between;
        all += has_save;
        count[has_save] += step->timed && step->series == HS_SERIES_MAIN;
        total_ns[has_save] += step->timed && step->series == HS_SERIES_MAIN ? hs_step_dur_ns(step) : 0;
    }
    return (saving_steps){
        all, count[0] && count[1] ? all * (total_ns[1] / count[1] - total_ns[0] / count[0]) : 0, between};
}

/* pickle saves tensor by tensor, and compresses and writes in between. */
static int64_t between_tensors_ns(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    int64_t ns = 0;
    for (size_t i = 1, span = 0; i < p->stall_events.len; i++) {
        const hs_stall_event *before = &p->stall_events.at[i - 1], *stall = before + 1;
        int64_t end_ns = before->start_ns + before->dur_ns;
        while (span < p->spans.len && p->spans.at[span].start_ns < before->start_ns)
            span++;
        if (span < p->spans.len && p->spans.at[span].start_ns > stall->start_ns &&
            before->start_ns >= c->first_step_end_ns && stall->kind == HS_STALL_CHECKPOINT &&
            before->kind == stall->kind && before->scope == stall->scope)
            ns += hs_gpu_clock_exposed_ns(p, end_ns, hs_max(0, stall->start_ns - end_ns));
    }
    return ns;
}

static bool check(hs_rule_context *c) {
    hs_claim saves = hs_claim_stalls(c, HS_STALL_CHECKPOINT);
    saving_steps stalls = find_saving_steps(c);
    /* Opening and closing the file lie outside the hooked call, but show in the step. */
    int64_t seen_ns = saves.ns + between_tensors_ns(c),
            ns = hs_max(seen_ns, hs_min(stalls.extra_ns, 3 * seen_ns));
    double share = fmin(hs_share(ns, c->run_ns), 0.99);
    if (stalls.steps < MIN_SAVES || share < MIN_SHARE)
        return true;
    int64_t every = hs_max(1, stalls.between / (stalls.steps - 1));
    hs_finding f = {
        .severity = HS_WARNING,
        .relate_constants = true,
        .saving = share - FAIR_SHARE,
        .evidence = {{"saves", (double)stalls.steps},
                     {"save_us", (double)ns / (double)stalls.steps / HS_US},
                     {"run_share", share}},
    };
    hs_scope_id scope = hs_claim_locate(&saves, c, &f);
    f.claim = saves;
    /* The line also opens, compresses and closes. A trainer's line does much else. */
    const hs_scope *line = scope == HS_NONE ? NULL : &c->profile->scopes.at[scope];
    if (line && !hs_scope_within(c->profile, hs_context_model_call(c, INT64_MAX), scope))
        hs_claim_lines(&f.claim, c, (hs_cell_filter){0}, line->file, line->line, line->line);
    f.at = hs_location_or(hs_locate_config_site(c, "save_steps", 0), f.at);
    hs_finding_relate(&f, hs_locate_caller(c, scope), "it is called from here");
    hs_format_function(&f.message, c->profile, scope, "the loop");
    hs_text_printf(&f.message, " spends %s of step time saving checkpoints", hs_percent(share).text);
    hs_text_printf(&f.detail, "it saved %s times, %s each, ", hs_number(stalls.steps).text,
                   hs_duration(ns / stalls.steps).text);
    hs_text_printf(&f.detail, every > 1 ? "once in %s steps" : "on most steps", hs_number(every).text);
    hs_text_printf(&f.fix, "save once in %s steps or so, or hand a copy to a background thread",
                   hs_number(hs_scale(every, share / (1 - share) / FAIR_SHARE)).text);
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_checkpoint_stall = {
    .name = "checkpoint-stall",
    .category = HS_CATEGORY_STALLS,
    .summary = "Saving takes a large share of step time.",
    .why = "Training stands still while the weights and the optimizer's state are copied and written.",
    .evidence = "At least 3 steps save, and that takes 15% of step time. The recorder times `torch.save`, "
                "pickled tensors, `numpy.savez`, "
                "safetensors, distributed checkpoints and the trainers' own saves. A save after the last "
                "step does not count.\n"
                "The suggested interval brings the cost down to 2%.",
    .before = "torch.save(model.state_dict(), \"last.pt\")",
    .after = "if step % 1000 == 0:\n    torch.save(model.state_dict(), \"last.pt\")",
    .check = check,
};
