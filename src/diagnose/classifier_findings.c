#include "diagnose/classifier_findings.h"

#include "analyze/attribution.h"
#include "diagnose/context.h"

#include <math.h>

#define AGREES 0.5f
#define SURE 0.9f
/* Tokens with this part of the most attention that any has are what the model looks at. */
#define ATTENDED 0.25f
/* They must take this share of the run, to be worth a question. */
#define LEAST_SHARE 0.1

static const struct {
    const hs_rule *rule;
    const char *question;
} questions[] = {
    {&hs_rule_anomaly_mode, "was anomaly detection left on?"},
    {&hs_rule_data_loading, "do the steps wait for their data?"},
    {&hs_rule_float64, "does this work need double precision?"},
    {&hs_rule_growing_cat, "is a tensor joined onto again and again?"},
    {&hs_rule_missing_no_grad, "does this forward pass need its graph?"},
    {&hs_rule_python_loop, "could one operator on the whole tensor replace a loop?"},
    {&hs_rule_repeated_transfer, "could these tensors stay on the GPU?"},
    {&hs_rule_scalar_sync, "are a tensor's values read one at a time?"},
    {&hs_rule_slow_optimizer, "does the optimizer take longer than it needs to?"},
    {&hs_rule_tensor_from_list, "are tensors built from Python lists?"},
    {&hs_rule_tiny_batch, "could the batch be larger?"},
    {&hs_rule_unfused_attention, "is attention written out by hand?"},
};

typedef struct {
    hs_attended kinds;
    hs_line_costs lines;
    double share;
    const hs_token *token; /* The one with the most attention. */
    const char *op;        /* One of that token's; NULL for time between operators. */
} focus;

static focus focus_of(const hs_rule_context *c, const hs_view *view, size_t class) {
    const hs_sight *sight = &view->sight;
    float attention[HS_MOST_TOKENS], most = 0;
    double token_ns[HS_MOST_TOKENS] = {0};
    focus f = {.token = sight->tokens.at};
    hs_sight_attention(sight, &view->head, class, attention);
    for (size_t t = 0; t < sight->tokens.len; t++) {
        f.token = attention[t] > most ? &sight->tokens.at[t] : f.token;
        most = fmaxf(most, attention[t]);
    }
    for (size_t t = 0; t < sight->tokens.len; t++) {
        if (attention[t] < ATTENDED * most)
            continue;
        const float *features = sight->tokens.at[t].features;
        f.share += fmax(hs_token_share(&sight->tokens.at[t]), pow(features[HS_F_DEVICE_SHARE], 2));
        if (f.kinds.len < HS_COUNT(f.kinds.at))
            f.kinds.at[f.kinds.len++] = sight->tokens.at[t].kind;
    }
    /* A token's attention is shared among its beats by their time, which the first pass sums. */
    for (int pass = 0; pass < 2; pass++) {
        for (const hs_beat *m = sight->beats.at; m != hs_vec_end(&sight->beats); m++) {
            uint32_t t = hs_sight_token(sight, m);
            int64_t ns = m->dur_ns + m->gap_ns + 1;
            if (t == HS_NONE || attention[t] < ATTENDED * most)
                continue;
            if (pass)
                hs_line_costs_add(&f.lines, c, hs_beat_scope(c->a, m), ns,
                                  attention[t] * (double)ns / token_ns[t]);
            else
                token_ns[t] += (double)ns;
            if (&sight->tokens.at[t] == f.token && m->op != HS_NONE)
                f.op = hs_name(c->profile, c->profile->events.name[m->op]);
        }
    }
    return f;
}

static void word_question(const hs_rule_context *c, const focus *seen, bool is_taught, hs_finding *f) {
    for (size_t i = 0; i < HS_COUNT(questions); i++)
        if (questions[i].rule == c->rule)
            hs_text_add(&f->message, questions[i].question);
    if (!f->message.len)
        hs_text_printf(&f->message, "is this another case of %s?", c->rule->name);
    hs_text_printf(&f->detail, "no rule measured this, but to the learned model the steps look like %s (%s)",
                   is_taught ? "those that it was taught here" : "those of jobs with this fault",
                   hs_percent(f->probability).text);
    hs_text_printf(&f->detail, "; its attention rests on %s%s%s",
                   seen->op ? seen->op : "the time between operators",
                   seen->token->kind.phase == HS_PHASE_OTHER ? " and " : " in ",
                   hs_phase_phrases[seen->token->kind.phase]);
    hs_text_printf(&f->fix, "`hotstep explain %s` shows the fix; if it is wrong, say so with `hotstep learn`",
                   c->rule->name);
}

/* One cause gives one finding, and the model cannot tell a rule's fault from its symptoms. Without lines, all
 * that parts two causes is whether they lie in the fetch. */
static bool is_explained(const hs_rule_context *c, focus *seen) {
    hs_scope_id scope = hs_line_costs_top(&seen->lines).scope;
    hs_place place = hs_location_of(c->profile, scope);
    bool in_fetch = seen->token->kind.phase == HS_PHASE_FETCH;
    for (const hs_finding *f = c->findings->at; f != hs_vec_end(c->findings); f++)
        if (hs_location_equal(f->at, place) &&
            (place.file || (f->saving > 0 && (in_fetch || f->rule != &hs_rule_data_loading))))
            return true;
    return scope != HS_NONE && c->claimed[scope];
}

static bool is_plausible(const hs_rule_context *c, const focus *seen) {
    /* Any large allocation may look like a tensor that grows, but only a join can be one. */
    if (c->rule == &hs_rule_growing_cat && !(seen->op && hs_name_matches(seen->op, "cat|stack")))
        return false;
    /* Sparse updates are what this rule would advise. */
    if (c->rule == &hs_rule_slow_optimizer && seen->op && strstr(seen->op, "sparse"))
        return false;
    /* Graphs that go unused while an optimizer waits for gradients are another fault. */
    if (c->rule == &hs_rule_missing_no_grad && hs_profile_clue(c->profile, HS_CLUE_IDLE_OPTIMIZER))
        return false;
    return seen->share >= LEAST_SHARE;
}

static bool weigh_class(hs_rule_context *c, const hs_view *view, size_t class, float probability) {
    const hs_finding *found = hs_findings_by(c->findings, c->rule);
    const hs_class *built_in = view->head.weights->classes;
    float untaught = class < HS_CLASSES ? hs_probability(&built_in[class], &view->sight.reading.summary) : 0;
    bool is_taught = untaught < (probability < SURE ? AGREES : SURE);
    if (probability < (found || is_taught ? AGREES : SURE))
        return true;
    focus seen = focus_of(c, view, class);
    for (hs_finding *f = c->findings->at; found && f != hs_vec_end(c->findings); f++) {
        if (f->rule == c->rule) {
            f->confidence = HS_CORROBORATED;
            f->probability = probability;
            f->attended = seen.kinds;
        }
    }
    if (found || (!is_taught && (!is_plausible(c, &seen) || is_explained(c, &seen))))
        return true;
    hs_finding f = {
        .severity = HS_NOTE,
        .confidence = HS_SUSPECTED,
        .probability = probability,
        .attended = seen.kinds,
        .evidence = {{"probability", probability}, {"attended_share", fmin(1, seen.share)}},
    };
    hs_line_costs_locate(&seen.lines, c, &f);
    word_question(c, &seen, is_taught, &f);
    return hs_rule_add_finding(c, &f);
}

bool hs_classifier_findings_add(hs_rule_context *c, hs_view *view) {
    if (!hs_sight_take(c->a, &view->head, &view->sight))
        return false;
    if (view->sight.abstention)
        return true;
    for (size_t i = 0; i < view->head.len; i++) {
        const hs_class *class = &view->head.classes[i];
        float probability = hs_probability(class, &view->sight.reading.summary);
        if (!view->len || (probability < view->odds[i].probability) == (strcmp(class->name, HS_HEALTHY) == 0))
            view->odds[i] = (hs_class_probability){class->name, probability};
        if ((c->rule = hs_rule_named(class->name)) && !weigh_class(c, view, i, probability))
            return false;
    }
    view->len = view->head.len;
    return true;
}

static int likelier_first(const void *left, const void *right) {
    const hs_class_probability *a = left, *b = right;
    return a->probability != b->probability ? (a->probability < b->probability ? 1 : -1)
                                            : strcmp(a->name, b->name);
}

void hs_predictions_sort(hs_view *view) {
    qsort(view->odds, view->len, sizeof *view->odds, likelier_first);
}

void hs_predictions_free(hs_view *view) {
    if (!view)
        return;
    hs_head_free(&view->head);
    hs_sight_free(&view->sight);
    free(view);
}
