/* boundaries.c: steps end at the first of these that the run has at all: marks, cycles of optimizer updates,
 * backward passes, forward passes. In a run that trains, the spans are then cut into passes, each of which
 * takes one batch through the models. A pass that no backward pass reaches is an evaluation step. */
#include "analyze/steps/boundaries.h"

#include "analyze/steps/rollouts.h"
#include "log/step_cycle.h"

/* The forward calls from one call site whose output no backward pass used. */
typedef struct {
    uint32_t steps;     /* How many steps have such a call. */
    uint32_t last_step; /* The latest of those steps, counted from 1. */
} site_usage;

typedef struct {
    hs_profile *profile;
    hs_span *spans;
    size_t len;
    uint8_t *roles; /* For each span. */
    uint32_t step_count;
    site_usage *sites;      /* For each scope. */
    hs_map trained_modules; /* The set of modules that a backward pass has reached. */
    hs_map last_pass;       /* Module to the first span of the latest pass that called it. */
} span_classifier;

/* The recorder puts no probe on the output of a compiled function, or of a call site that is always used.
 * Such a forward pass counts as used if a backward pass follows, with two exceptions. If it has a graph, it
 * is unused when a probed pass from the same site went unused before that backward pass. If it has none, it
 * is unused when a fetch comes in between. */
static void infer_use_without_probe(span_classifier *s) {
    bool backward_follows = false, fetch_between = false;
    hs_scope_id unused_site = HS_NONE;
    for (size_t i = s->len; i-- > 0;) {
        hs_span *span = &s->spans[i];
        if (span->kind == HS_SPAN_BACKWARD) {
            backward_follows = true;
            fetch_between = false;
            unused_site = HS_NONE;
        } else if (span->kind == HS_SPAN_FETCH) {
            fetch_between = true;
        } else if (span->kind == HS_SPAN_FORWARD && span->flags & HS_SPAN_NO_PROBE) {
            bool is_unused_site = unused_site != HS_NONE && span->scope == unused_site;
            bool is_doubtful = span->flags & HS_SPAN_GRAPH ? is_unused_site : fetch_between;
            span->used = backward_follows && !is_doubtful;
        } else if (span->kind == HS_SPAN_FORWARD && span->flags & HS_SPAN_GRAPH && !span->used) {
            unused_site = span->scope;
        }
    }
}

static void end_steps_at_each(span_classifier *s, hs_span_kind kind) {
    for (size_t i = 0; i < s->len; i++)
        if (hs_span_completes(&s->spans[i], kind))
            s->roles[i] |= HS_ROLE_ENDS_STEP;
}

/* A step ends with the last update of each cycle of optimizers. */
static void end_steps_at_cycles(span_classifier *s) {
    hs_step_cycle cycle = {0};
    size_t previous_update = 0;
    for (size_t i = 0; i < s->len; i++) {
        hs_step_cycle_see_span(&cycle, s->spans[i].kind);
        if (!hs_span_completes(&s->spans[i], HS_SPAN_OPTIMIZER))
            continue;
        cycle.has_new_optimizer = s->spans[i].flags & HS_SPAN_NEW_OPTIMIZER;
        bool begins_cycle = hs_step_cycle_update(&cycle, s->spans[i].object_id);
        if (!begins_cycle)
            s->roles[previous_update] = 0;
        s->roles[i] = HS_ROLE_ENDS_STEP;
        previous_update = i;
    }
}

/* Fills `step_count`, `sites` and `trained_modules`. */
static bool count_site_usage(span_classifier *s) {
    for (size_t i = 0; i < s->len; i++) {
        const hs_span *span = &s->spans[i];
        if (s->roles[i] & HS_ROLE_ENDS_STEP)
            s->step_count++;
        if (span->kind != HS_SPAN_FORWARD)
            continue;
        if (span->used) {
            if (!hs_map_put(&s->trained_modules, span->object_id, 0))
                return false;
        } else if (span->scope != HS_NONE) {
            site_usage *site = &s->sites[span->scope];
            uint32_t current_step = s->step_count + 1;
            if (site->last_step != current_step)
                site->steps++;
            site->last_step = current_step;
        }
    }
    return true;
}

/* Whether an unused forward pass belongs to training because most steps make it, as with a teacher, a target
 * network, or acting in an environment. Validation is rarer than that, or else runs a trained model in eval
 * mode. */
static bool runs_most_steps(const span_classifier *s, const hs_span *forward) {
    if (forward->flags & HS_SPAN_EVAL_MODE && hs_map_get(&s->trained_modules, forward->object_id) != HS_NONE)
        return false;
    return forward->scope != HS_NONE && s->step_count > 1 &&
           s->sites[forward->scope].steps > s->step_count / 2;
}

/* The index of the first piece of the call that ends with span `last`, with any overhead spans before it.
 * Some earlier span must be neither partial nor overhead, or the loop would run off the start. */
static size_t call_start(const span_classifier *s, size_t last) {
    size_t first = last;
    while (s->spans[first - 1].flags & HS_SPAN_PARTIAL || s->spans[first - 1].kind == HS_SPAN_OVERHEAD)
        first--;
    return first;
}

/* Sets `*end` to one past the last span of the pass that begins at `first`. A pass ends with a backward pass,
 * an update or a mark. Once it has called a model, it also ends before a fetch, before a second call of the
 * same module, and before the first call after an optimizer was made. False if out of memory. */
static bool find_pass_end(span_classifier *s, size_t first, size_t *end) {
    assert(first < s->len);
    bool has_called = false, had_new_optimizer = false;
    for (size_t i = first; i < s->len; i++) {
        const hs_span *span = &s->spans[i];
        if (span->kind == HS_SPAN_BACKWARD || span->kind == HS_SPAN_OPTIMIZER || span->kind == HS_SPAN_MARK) {
            *end = i + 1;
            return true;
        }
        if (span->kind == HS_SPAN_FETCH && has_called) {
            *end = i;
            return true;
        }
        if (!hs_span_completes(span, HS_SPAN_FORWARD))
            continue;
        bool has_new_optimizer = span->flags & HS_SPAN_NEW_OPTIMIZER;
        bool follows_setup = has_called && has_new_optimizer && !had_new_optimizer;
        had_new_optimizer = has_new_optimizer;
        has_called = true;
        /* A bare trace does not say which module a forward span calls. */
        uint32_t *last_pass = NULL;
        if (s->profile->recorded) {
            last_pass = hs_map_slot(&s->last_pass, span->object_id);
            if (!last_pass)
                return false;
        }
        bool repeats_module = last_pass && *last_pass == (uint32_t)first;
        if (repeats_module || follows_setup) {
            *end = call_start(s, i);
            assert(*end > first);
            return true;
        }
        if (last_pass)
            *last_pass = (uint32_t)first;
    }
    *end = s->len;
    return true;
}

/* If the pass [first, end) is evaluation, the index of its last evaluating forward span; otherwise `end`. */
static size_t last_evaluation_span(const span_classifier *s, size_t first, size_t end) {
    size_t last = end;
    for (size_t i = first; i < end; i++) {
        const hs_span *span = &s->spans[i];
        if (span->kind == HS_SPAN_BACKWARD || (span->kind == HS_SPAN_FORWARD && span->used) ||
            s->roles[i] & HS_ROLE_ROLLOUT)
            return end;
        if (hs_span_completes(span, HS_SPAN_FORWARD) && !runs_most_steps(s, span))
            last = i;
    }
    return last;
}

/* Whether an unused forward span may be training whose backward pass had yet to come: it built a graph,
 * outside eval mode, and the recorder was not watching its call site. */
static bool looks_like_training(const hs_span *forward) {
    return (forward->flags & (HS_SPAN_GRAPH | HS_SPAN_EVAL_MODE)) == HS_SPAN_GRAPH &&
           (forward->scope == HS_NONE || forward->flags & HS_SPAN_NO_PROBE);
}

static bool mark_evaluation(span_classifier *s) {
    bool evaluating = false; /* The latest pass was evaluation. */
    for (size_t first = 0, end; first < s->len; first = end) {
        if (!find_pass_end(s, first, &end))
            return false;
        /* A loader's last fetch, which raises StopIteration, belongs with the batches before it. */
        if (s->spans[first].kind == HS_SPAN_FETCH && s->spans[first].flags & HS_SPAN_RAISED) {
            if (evaluating)
                s->roles[first] |= HS_ROLE_EVALUATION;
            first++;
        }
        size_t last = last_evaluation_span(s, first, end);
        bool is_cut_off_training =
            end == s->len && !evaluating && last < end && looks_like_training(&s->spans[last]);
        evaluating = last < end && !is_cut_off_training;
        if (!evaluating)
            continue;
        for (size_t i = first; i < last; i++)
            if (s->spans[i].kind != HS_SPAN_ZERO_GRAD)
                s->roles[i] = HS_ROLE_EVALUATION;
        s->roles[last] = HS_ROLE_EVALUATION | HS_ROLE_ENDS_STEP;
    }
    return true;
}

/* When a script calls a model's forward() directly, each layer is a forward span of its own. This joins those
 * spans into one step, by letting only the last of them end it. */
static bool join_inner_passes(span_classifier *s) {
    for (size_t first = 0, end; first < s->len; first = end) {
        if (!find_pass_end(s, first, &end))
            return false;
        size_t previous = end; /* The pass's previous forward span; `end` for none. */
        for (size_t i = first; i < end; i++) {
            if (!hs_span_completes(&s->spans[i], HS_SPAN_FORWARD))
                continue;
            if (previous < end && s->spans[previous].flags & s->spans[i].flags & HS_SPAN_INNER)
                s->roles[previous] = 0;
            previous = i;
        }
    }
    return true;
}

static bool classify_spans(span_classifier *s) {
    bool has[HS_SPAN_KINDS] = {0};
    for (size_t i = 0; i < s->len; i++) {
        assert(s->spans[i].kind < HS_SPAN_KINDS);
        has[s->spans[i].kind] |= hs_span_completes(&s->spans[i], s->spans[i].kind);
    }
    infer_use_without_probe(s);
    if (has[HS_SPAN_MARK])
        end_steps_at_each(s, HS_SPAN_MARK);
    else if (has[HS_SPAN_OPTIMIZER])
        end_steps_at_cycles(s);
    else if (has[HS_SPAN_BACKWARD])
        end_steps_at_each(s, HS_SPAN_BACKWARD);
    else
        end_steps_at_each(s, HS_SPAN_FORWARD);
    if (has[HS_SPAN_OPTIMIZER] || has[HS_SPAN_BACKWARD])
        return count_site_usage(s) && hs_rollouts_mark(s->profile, s->roles) && mark_evaluation(s);
    return join_inner_passes(s);
}

uint8_t *hs_boundaries_find_roles(hs_profile *profile) {
    span_classifier s = {.profile = profile, .spans = profile->spans.at, .len = profile->spans.len};
    s.roles = hs_new(uint8_t, s.len);
    s.sites = hs_new(site_usage, profile->scopes.len);
    bool ok = s.roles && s.sites && classify_spans(&s);
    free(s.sites);
    hs_map_free(&s.trained_modules);
    hs_map_free(&s.last_pass);
    if (ok)
        return s.roles;
    free(s.roles);
    return NULL;
}
