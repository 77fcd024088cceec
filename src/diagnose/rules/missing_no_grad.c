#include "analyze/attribution.h"
#include "analyze/steps/boundaries.h"
#include "analyze/steps/gpu_clock.h"
#include "diagnose/rule.h"

/* What building the graph adds to a forward pass on a CPU. A rule of thumb. */
#define GRAPH_SHARE 0.15
/* Activations that pass the caches, and that malloc takes afresh from the kernel each time, cost more. */
#define LARGE_GRAPH_SHARE 0.35
#define LARGE_GRAPH_BYTES (16 * (int64_t)HS_MIB)
/* Shares of step time that such passes must take to be a warning. Inside a training step the bar is higher,
 * since a detached generator or target network is common and cheap. */
#define MIN_SHARE 0.005
#define MIN_SHARE_IN_STEP 0.25
#define MIN_SHARE_OF_ONE_CALL 0.05

/* The unused passes made by one function. */
typedef struct {
    hs_scope_id scope, other_scope;
    int64_t calls;
    double share; /* Of the run. */
    bool in_step, eval_mode, after_training;
    int64_t first_ns;
} waste;

typedef HS_VEC(waste) wastes;

static bool is_unused(const hs_rule_context *c, const hs_span *span, bool in_step) {
    if (!hs_span_completes(span, HS_SPAN_FORWARD) || !(span->flags & HS_SPAN_GRAPH) || span->used)
        return false;
    /* A hook may have carried an inner result into the loss, though the output went unused. */
    return !in_step || (span->scope != HS_NONE && !c->inclusive_costs[span->scope].backward_ns);
}

static bool add_pass(const hs_rule_context *c, wastes *found, hs_map *index, const hs_span *span,
                     waste seen) {
    const hs_scope *scope = span->scope == HS_NONE ? &(hs_scope){0} : &c->profile->scopes.at[span->scope];
    waste *sum = hs_map_item(index, hs_key(scope->file, scope->first_line * 2 + seen.in_step), found);
    if (!sum)
        return false;
    if (!sum->calls) {
        *sum = seen;
        return true;
    }
    sum->calls++;
    sum->share += seen.share;
    sum->after_training |= seen.after_training;
    if (sum->scope != HS_NONE && scope->line != c->profile->scopes.at[sum->scope].line)
        sum->other_scope = span->scope;
    return true;
}

static bool find_waste(const hs_rule_context *c, wastes *found, bool *trains) {
    const hs_profile *p = c->profile;
    for (size_t i = 0; i < p->spans.len; i++)
        *trains |= p->spans.at[i].kind == HS_SPAN_BACKWARD || p->spans.at[i].kind == HS_SPAN_OPTIMIZER;
    hs_map index = {0};
    bool ok = true, trained = false;
    for (size_t i = 0; ok && i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        const hs_step *step = hs_step_of(&c->a->steps, i);
        trained |= span->kind == HS_SPAN_BACKWARD;
        bool in_step = step && *trains && step->series == HS_SERIES_MAIN;
        if (!step || !is_unused(c, span, in_step))
            continue;
        const hs_step_stats *series = &c->a->steps.series[step->series];
        int64_t dur_ns = hs_gpu_clock_dur_ns(p, span->start_ns, span->dur_ns);
        double share =
            step->timed ? hs_share(dur_ns, series->mean_ns * series->timed) * series->run_share : 0;
        ok = add_pass(c, found, &index, span,
                      (waste){span->scope, HS_NONE, 1, share, in_step, span->flags & HS_SPAN_EVAL_MODE,
                              trained, span->start_ns});
    }
    hs_map_free(&index);
    return ok;
}

/* Whether a pass that is trained on comes through that line too; or through any line of its function. */
static bool is_shared(const hs_profile *p, const bool *trained, hs_scope_id id, bool by_function) {
    const hs_scope *scope = &p->scopes.at[id];
    for (hs_scope_id other = 0; other < p->scopes.len; other++) {
        const hs_scope *each = &p->scopes.at[other];
        if (trained[other] && each->kind == HS_SCOPE_LINE && each->file == scope->file &&
            (by_function ? each->first_line == scope->first_line : each->line == scope->line))
            return true;
    }
    return false;
}

/* One helper may serve both training and validation; then it is its caller that must change. */
static bool find_fix_request(const hs_profile *p, const waste *w, hs_fix_request *request) {
    bool *trained = hs_new(bool, p->scopes.len);
    for (size_t i = 0; trained && i < p->spans.len; i++)
        if (p->spans.at[i].kind == HS_SPAN_FORWARD && p->spans.at[i].used)
            for (hs_scope_id id = p->spans.at[i].scope; id != HS_NONE && !trained[id];
                 id = p->scopes.at[id].parent)
                trained[id] = true;
    hs_scope_id id = trained ? hs_scope_nearest(p, w->scope, HS_SCOPE_LINE) : HS_NONE;
    while (id != HS_NONE && is_shared(p, trained, id, false))
        id = hs_scope_nearest(p, p->scopes.at[id].parent, HS_SCOPE_LINE);
    if (id != HS_NONE) {
        bool is_own = id == w->scope, also_other = is_own && w->other_scope != HS_NONE &&
                                                   !is_shared(p, trained, w->other_scope, false);
        *request = (hs_fix_request){
            w->in_step || is_shared(p, trained, id, true) ? "no_grad_call" : "no_grad_function",
            {hs_location_of(p, id), hs_location_of(p, also_other ? w->other_scope : HS_NONE)},
            .until_ns = w->first_ns};
    }
    free(trained);
    return trained != NULL;
}

static bool report(hs_rule_context *c, const waste *w, hs_severity severity) {
    const hs_profile *p = c->profile;
    bool is_large = w->scope != HS_NONE && c->inclusive_costs[w->scope].host_bytes >=
                                               LARGE_GRAPH_BYTES * hs_max(1, p->scopes.at[w->scope].hits);
    hs_finding f = {
        .severity = severity,
        .at = hs_location_of(p, w->scope),
        .saving = c->on_gpu || c->a->launches ? 0 : w->share * (is_large ? LARGE_GRAPH_SHARE : GRAPH_SHARE),
        .evidence = {{"calls", (double)w->calls}, {"run_share", w->share}},
    };
    if (p->recorded && !find_fix_request(p, w, &f.fix_request))
        return false;
    hs_location call = f.at;
    f.at = hs_location_or(f.fix_request.lines[0], call);
    hs_finding_relate(&f, call, "the model's call, which training uses too");
    hs_finding_relate(&f, hs_location_of(p, w->other_scope), "this call too");
    hs_format_function(&f.message, p, w->scope, p->recorded ? "this line" : "the model");
    hs_text_add(&f.message, " builds autograd graphs that no backward pass uses");
    hs_text_printf(&f.detail,
                   "%s forward pass%s, %s of step time, kept every layer's activations for nothing",
                   hs_number(w->calls).text, w->calls == 1 ? "" : "es", hs_percent(w->share).text);
    if (w->eval_mode)
        hs_text_add(&f.detail, "; eval() does not turn autograd off");
    hs_text_add(&f.fix, p->recorded ? "run this call" : "if these passes are only inference, run them");
    hs_text_add(&f.fix, " under `with torch.no_grad():`, which also frees that memory");
    return hs_rule_add_finding(c, &f);
}

static bool check(hs_rule_context *c) {
    wastes found = {0};
    bool trains = false, ok = find_waste(c, &found, &trains);
    for (size_t i = 0; ok && i < found.len; i++) {
        const waste *w = &found.at[i];
        /* One call is usually a check of shapes, or a step that was never finished. */
        if (w->calls == 1 &&
            !(w->share >= MIN_SHARE_OF_ONE_CALL &&
              (w->eval_mode || (w->after_training && c->profile->recorded))) &&
            (trains || c->profile->recorded))
            continue;
        /* A trace of a pass or two may have been meant to leave backward out. */
        bool costly = w->share / c->active_share >= (w->in_step ? MIN_SHARE_IN_STEP : MIN_SHARE) &&
                      (w->calls > 2 || c->profile->recorded);
        ok = c->profile->cut_off || report(c, w, costly ? HS_WARNING : HS_NOTE);
    }
    hs_vec_free(&found);
    return ok;
}

const hs_rule hs_rule_missing_no_grad = {
    .name = "missing-no-grad",
    .category = HS_CATEGORY_COMPUTE,
    .summary = "Forward passes build graphs that no backward pass uses.",
    .why = "With autograd on, a forward pass keeps the activations of every layer until its output is "
           "dropped. `eval()` does not turn autograd off.",
    .evidence = "The recorder asks autograd to report when it reaches an output, until a line's calls have "
                "all proved to be used. Unused passes take at least 0.5% of step time; below that it is a "
                "note. A single call counts only from 5%. Inside a training step, as with a detached "
                "generator, it is a note below 25%.\n"
                "On a CPU the saving is put at 15% of those passes, or 35% if each takes 16 MiB: rules of "
                "thumb. It is null with a GPU. The memory that is freed often matters more. The outputs of "
                "compiled functions cannot be watched, so the rule says nothing of them.",
    .before = "model.eval()\n"
              "scores = model(x)",
    .after = "model.eval()\n"
             "with torch.no_grad():\n"
             "    scores = model(x)",
    .check = check,
};
