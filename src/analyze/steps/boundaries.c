#include "analyze/steps/boundaries.h"

#include "log/step_cycle.h"

/* How the unused forward passes made at one place are spread over the steps. */
typedef struct {
    uint32_t steps, last_step;
} habit;

typedef struct {
    hs_profile *profile;
    hs_span *spans;
    size_t len;
    uint8_t *roles;
    uint32_t steps;
    habit *habits;    /* For each scope. */
    hs_map trained;   /* The modules that a backward pass has reached. */
    hs_map last_pass; /* Module to the first span of the latest pass that called it. */
} sorter;

/* The recorder stops watching a place that is always used, and cannot watch a compiled function. Such a
 * pass counts as used if a backward pass follows, unless a watched one in between shows otherwise. */
static void settle_unwatched(sorter *s) {
    bool backward_follows = false, fetch_between = false;
    hs_scope_id unused_at = HS_NONE;
    for (size_t i = s->len; i-- > 0;) {
        hs_span *span = &s->spans[i];
        if (span->kind == HS_SPAN_BACKWARD) {
            backward_follows = true;
            fetch_between = false;
            unused_at = HS_NONE;
        } else if (span->kind == HS_SPAN_FETCH) {
            fetch_between = true;
        } else if (span->kind == HS_SPAN_FORWARD && span->flags & HS_SPAN_UNWATCHED) {
            bool doubtful = span->flags & HS_SPAN_GRAPH ? span->scope == unused_at && unused_at != HS_NONE
                                                        : fetch_between;
            span->used = backward_follows && !doubtful;
        } else if (span->kind == HS_SPAN_FORWARD && span->flags & HS_SPAN_GRAPH && !span->used) {
            unused_at = span->scope;
        }
    }
}

static void end_at_each(sorter *s, hs_span_kind kind) {
    for (size_t i = 0; i < s->len; i++)
        if (hs_span_completes(&s->spans[i], kind))
            s->roles[i] |= HS_ROLE_ENDS_STEP;
}

static void end_at_cycles(sorter *s) {
    hs_cycle cycle = {0};
    for (size_t i = 0, latest = 0; i < s->len; i++) {
        if (!hs_span_completes(&s->spans[i], HS_SPAN_OPTIMIZER))
            continue;
        cycle.renewed = s->spans[i].flags & HS_SPAN_RENEWED;
        if (!hs_cycle_update(&cycle, s->spans[i].subject))
            s->roles[latest] = 0;
        s->roles[i] = HS_ROLE_ENDS_STEP;
        latest = i;
    }
}

static bool learn_habits(sorter *s) {
    for (size_t i = 0; i < s->len; i++) {
        const hs_span *span = &s->spans[i];
        s->steps += s->roles[i] & HS_ROLE_ENDS_STEP;
        if (span->kind != HS_SPAN_FORWARD)
            continue;
        if (!span->used && span->scope != HS_NONE && s->habits[span->scope].last_step != s->steps + 1)
            s->habits[span->scope] = (habit){s->habits[span->scope].steps + 1, s->steps + 1};
        if (span->used && !hs_map_put(&s->trained, span->subject, 0))
            return false;
    }
    return true;
}

/* Acting in an environment, or a target network: unused by backward, but a part of most steps. Validation
 * is rarer than that, or else puts the trained model in eval mode. */
static bool is_routine(const sorter *s, const hs_span *forward) {
    if (forward->flags & HS_SPAN_EVAL_MODE && hs_map_get(&s->trained, forward->subject) != HS_NONE)
        return false;
    return forward->scope != HS_NONE && s->steps > 1 && s->habits[forward->scope].steps > s->steps / 2;
}

/* A pass is one batch's way through the models. It ends before the next fetch, before a module that it has
 * already called, where an optimizer is made, and with a backward pass or an update. Returns 0 for lack of
 * memory. */
static size_t pass_end(sorter *s, size_t first) {
    bool called = false, was_renewed = false;
    for (size_t i = first; i < s->len; i++) {
        const hs_span *span = &s->spans[i];
        if (span->kind == HS_SPAN_BACKWARD || span->kind == HS_SPAN_OPTIMIZER || span->kind == HS_SPAN_MARK)
            return i + 1;
        if (span->kind == HS_SPAN_FETCH && called)
            return i;
        if (!hs_span_completes(span, HS_SPAN_FORWARD))
            continue;
        bool follows_set_up = called && !was_renewed && span->flags & HS_SPAN_RENEWED;
        was_renewed = span->flags & HS_SPAN_RENEWED;
        called = true;
        uint32_t *seen =
            s->profile->recorded ? hs_map_slot(&s->last_pass, span->subject) : &(uint32_t){HS_NONE};
        if (!seen)
            return 0;
        if (*seen == (uint32_t)first || follows_set_up) {
            while (s->spans[i - 1].flags & HS_SPAN_PARTIAL || s->spans[i - 1].kind == HS_SPAN_OVERHEAD)
                i--;
            return i;
        }
        *seen = (uint32_t)first;
    }
    return s->len;
}

/* The pass's last forward span if it is evaluation, else `end`. */
static size_t evaluation_end(const sorter *s, size_t first, size_t end) {
    size_t last = end;
    for (size_t i = first; i < end; i++) {
        const hs_span *span = &s->spans[i];
        if (span->kind == HS_SPAN_BACKWARD || (span->kind == HS_SPAN_FORWARD && span->used))
            return end;
        if (hs_span_completes(span, HS_SPAN_FORWARD) && !is_routine(s, span))
            last = i;
    }
    return last;
}

static bool mark_evaluation(sorter *s) {
    bool evaluating = false;
    for (size_t first = 0, end; first < s->len; first = end) {
        if (!(end = pass_end(s, first)))
            return false;
        /* A loader's last, empty fetch belongs with the batches before it. */
        if (s->spans[first].kind == HS_SPAN_FETCH && s->spans[first].flags & HS_SPAN_RAISED)
            s->roles[first++] |= evaluating ? HS_ROLE_EVALUATION : 0;
        size_t last = evaluation_end(s, first, end);
        bool interrupted_training =
            end == s->len && !evaluating && last < end &&
            (s->spans[last].flags & (HS_SPAN_GRAPH | HS_SPAN_EVAL_MODE)) == HS_SPAN_GRAPH &&
            (s->spans[last].scope == HS_NONE || s->spans[last].flags & HS_SPAN_UNWATCHED);
        evaluating = last < end && !interrupted_training;
        for (size_t i = first; evaluating && i <= last; i++)
            if (s->spans[i].kind != HS_SPAN_ZERO_GRAD)
                s->roles[i] = HS_ROLE_EVALUATION | (i == last ? HS_ROLE_ENDS_STEP : 0);
    }
    return true;
}

/* The layers of a forward() that was called directly make one step together. */
static bool join_inner_passes(sorter *s) {
    for (size_t first = 0, end; first < s->len; first = end) {
        if (!(end = pass_end(s, first)))
            return false;
        for (size_t i = first, previous = end; i < end; i++) {
            if (!hs_span_completes(&s->spans[i], HS_SPAN_FORWARD))
                continue;
            if (previous < end && s->spans[previous].flags & s->spans[i].flags & HS_SPAN_INNER)
                s->roles[previous] = 0;
            previous = i;
        }
    }
    return true;
}

uint8_t *hs_span_roles(hs_profile *profile) {
    sorter s = {.profile = profile, .spans = profile->spans.at, .len = profile->spans.len};
    s.roles = hs_new(uint8_t, s.len);
    s.habits = hs_new(habit, profile->scopes.len);
    bool ok = s.roles && s.habits;
    if (ok) {
        bool has[HS_SPAN_KINDS] = {0};
        for (size_t i = 0; i < s.len; i++)
            has[s.spans[i].kind] |= hs_span_completes(&s.spans[i], s.spans[i].kind);
        settle_unwatched(&s);
        if (has[HS_SPAN_OPTIMIZER] && !has[HS_SPAN_MARK])
            end_at_cycles(&s);
        else
            end_at_each(&s, has[HS_SPAN_MARK]       ? HS_SPAN_MARK
                            : has[HS_SPAN_BACKWARD] ? HS_SPAN_BACKWARD
                                                    : HS_SPAN_FORWARD);
        if (has[HS_SPAN_OPTIMIZER] || has[HS_SPAN_BACKWARD])
            ok = learn_habits(&s) && mark_evaluation(&s);
        else
            ok = join_inner_passes(&s);
    }
    free(s.habits);
    hs_map_free(&s.trained);
    hs_map_free(&s.last_pass);
    if (!ok)
        free(s.roles);
    return ok ? s.roles : NULL;
}
