/* rollouts.c: calls are judged together if they are alike in line, module and batch size. Acting has no
 * DataLoader behind it. Then:
 *
 * - Calls that are trained on are acting if each step has several, and the source leads their output through
 *   other code into their next input.
 * - Other calls need a smaller batch than training's, or that same sign; they must be frequent enough to
 * supply training's data; and they need two signs of three. Their output feeds back, or a library hides
 * whether it does; they begin before the first update; the model is not in eval mode. */
#include "analyze/steps/rollouts.h"

enum { MIN_CALLS = 16, MIN_TRAINED_CALLS_PER_STEP = 4 };
/* Training goes over each sample of a rollout no more often than this, unless most steps act. */
enum { MAX_REUSE = 64 };

typedef struct {
    const hs_span *first;
    int64_t calls, fed_calls;
    int64_t steps, last_step; /* The steps with such a call, and the latest of them, counted from 1. */
    bool precedes_training;
    bool is_acting;
} call_group;

typedef struct {
    const hs_profile *profile;
    hs_map index;
    HS_VEC(call_group) groups;
    hs_map trained_sites;      /* The set of scopes from which a trained call is made. */
    int64_t steps, samples;    /* Of training. */
    int64_t max_trained_batch; /* The batch size of the largest trained call. */
} finder;

static uint64_t key_of(const hs_span *forward) {
    const uint64_t spread = 0x9e3779b97f4a7c15; /* Keys that collide would only be judged together. */
    return hs_key(forward->scope, forward->object_id) * spread + hs_key(forward->used, forward->batch);
}

static bool add_call(finder *f, const hs_span *forward, bool is_fed) {
    call_group *group = hs_map_item(&f->index, key_of(forward), &f->groups);
    if (!group)
        return false;
    if (!group->calls++) {
        group->first = forward;
        group->precedes_training = !f->steps;
        if (forward->used && !hs_map_put(&f->trained_sites, forward->scope, 0))
            return false;
    }
    group->fed_calls += is_fed;
    group->steps += group->last_step != f->steps + 1;
    group->last_step = f->steps + 1;
    return true;
}

static bool group_calls(finder *f, const uint8_t *roles) {
    bool is_fed = false;
    int64_t step_batch = 0;
    for (size_t i = 0; i < f->profile->spans.len; i++) {
        const hs_span *span = &f->profile->spans.at[i];
        if (span->kind == HS_SPAN_FETCH)
            is_fed = hs_span_completes(span, HS_SPAN_FETCH);
        if (hs_span_completes(span, HS_SPAN_FORWARD)) {
            if (!add_call(f, span, is_fed))
                return false;
            step_batch = hs_max(step_batch, span->used ? span->batch : 0);
        }
        if (roles[i] & HS_ROLE_ENDS_STEP) {
            f->steps++;
            f->samples += step_batch;
            f->max_trained_batch = hs_max(f->max_trained_batch, step_batch);
            step_batch = 0;
        }
    }
    return true;
}

static bool output_reaches_environment(const hs_profile *p, hs_scope_id scope) {
    for (; scope != HS_NONE; scope = p->scopes.at[scope].parent) {
        const hs_source_note *note = hs_profile_source_note(p, HS_SOURCE_FEEDS_BACK, p->scopes.at[scope].file,
                                                            p->scopes.at[scope].line);
        if (note)
            return note->text;
    }
    return false;
}

static bool is_acting(const finder *f, const call_group *group) {
    const hs_span *call = group->first;
    if (group->calls < MIN_CALLS || group->fed_calls * 2 > group->calls)
        return false;
    bool feeds_back = output_reaches_environment(f->profile, call->scope);
    if (call->used)
        return feeds_back && group->calls >= MIN_TRAINED_CALLS_PER_STEP * group->steps;
    bool is_small = 2 * (int64_t)call->batch <= f->max_trained_batch;
    bool supplies_training =
        group->steps * 2 > f->steps || group->calls * hs_max(1, call->batch) * MAX_REUSE >= f->samples;
    bool is_hidden = hs_map_get(&f->trained_sites, call->scope) != HS_NONE;
    int signs = (feeds_back || is_hidden) + group->precedes_training + !(call->flags & HS_SPAN_EVAL_MODE);
    bool recurs = group->steps > 1 || feeds_back || is_hidden;
    return (is_small || feeds_back) && supplies_training && recurs && signs >= 2;
}

bool hs_rollouts_mark(const hs_profile *p, uint8_t *roles) {
    finder f = {p};
    bool ok = !p->recorded || group_calls(&f, roles), has_any = false;
    for (call_group *group = f.groups.at; ok && group != hs_vec_end(&f.groups); group++) {
        group->is_acting = is_acting(&f, group);
        has_any |= group->is_acting;
    }
    /* A call that hotstep's own work interrupts is logged in pieces, and only the last says all. */
    bool is_in_rollout = false;
    for (size_t i = p->spans.len; has_any && i-- > 0;) {
        const hs_span *span = &p->spans.at[i];
        if (hs_span_completes(span, HS_SPAN_FORWARD))
            is_in_rollout = f.groups.at[hs_map_get(&f.index, key_of(span))].is_acting;
        if (span->kind == HS_SPAN_FORWARD && is_in_rollout)
            roles[i] |= HS_ROLE_ROLLOUT;
    }
    hs_map_free(&f.index);
    hs_map_free(&f.trained_sites);
    hs_vec_free(&f.groups);
    return ok;
}
