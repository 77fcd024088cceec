/* classifier_findings.c: turns the classifier's probabilities and attention into findings. */
#include "diagnose/classifier_findings.h"

#include "analyze/attribution.h"
#include "diagnose/resolver.h"
#include "diagnose/rule.h"

#include <math.h>

/* The probability that corroborates a rule's finding, or reports a pattern that the user taught. */
#define LIKELY 0.5f
/* The probability at which it reports a class that was taught, where the built-in model would say the same.
 */
#define VERY_LIKELY 0.9f
/* A token counts as attended to if it has this fraction of the highest attention. */
#define MIN_RELATIVE_ATTENTION 0.25f
/* The attended tokens must take this share of the run, to be worth a finding. */
#define MIN_ATTENDED_SHARE 0.1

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

/* The part of the timeline that the classifier attends to for one class. */
typedef struct {
    hs_attended kinds;
    hs_claim lines;            /* Their shares are of the attention, not of the run. */
    double run_share;          /* Of the attended tokens. */
    const hs_token *top_token; /* The token with the most attention. */
    const char *top_op;        /* An operator of that token; NULL if it is the time between operators. */
} focus;

/* Never 0, so that a token's attention can be divided by its time. */
static int64_t event_ns(const hs_op_event *event) {
    return event->dur_ns + event->gap_ns + 1;
}

/* Shares each attended token's attention among its events by their time, and sums that by line. */
static void find_attended_lines(const hs_rule_context *c, const hs_inference *inference,
                                const float *attention, float threshold, focus *out) {
    const hs_op_event *first = inference->sequence.at, *end = hs_vec_end(&inference->sequence);
    double token_ns[HS_MAX_TOKENS] = {0};
    for (const hs_op_event *event = first; event != end; event++) {
        uint32_t t = hs_inference_token(inference, event);
        if (t != HS_NONE)
            token_ns[t] += (double)event_ns(event);
    }
    for (const hs_op_event *event = first; event != end; event++) {
        uint32_t t = hs_inference_token(inference, event);
        if (t == HS_NONE || attention[t] < threshold)
            continue;
        int64_t ns = event_ns(event);
        if (event->op != HS_NONE)
            hs_claim_event(&out->lines, c, hs_event_probe_ns(&c->profile->events, event->op), ns,
                           attention[t] * (double)ns / token_ns[t]);
        if (&inference->tokens.at[t] == out->top_token && event->op != HS_NONE)
            out->top_op = hs_name(c->profile, c->profile->events.name[event->op]);
    }
}

static focus focus_of(const hs_rule_context *c, const hs_predictions *predictions, size_t class) {
    const hs_inference *inference = &predictions->inference;
    const hs_tokens *tokens = &inference->tokens;
    float attention[HS_MAX_TOKENS], max_attention = 0;
    focus f = {.top_token = tokens->at};
    hs_inference_attention(inference, &predictions->head, class, attention);
    for (size_t t = 0; t < tokens->len; t++) {
        if (attention[t] > max_attention) {
            max_attention = attention[t];
            f.top_token = &tokens->at[t];
        }
    }
    float threshold = MIN_RELATIVE_ATTENTION * max_attention;
    for (size_t t = 0; t < tokens->len; t++) {
        if (attention[t] < threshold)
            continue;
        const hs_token *token = &tokens->at[t];
        f.run_share += fmax(hs_token_share(token), pow(token->features[HS_F_DEVICE_SHARE], 2));
        if (f.kinds.len < HS_COUNT(f.kinds.at))
            f.kinds.at[f.kinds.len++] = token->kind;
    }
    find_attended_lines(c, inference, attention, threshold, &f);
    return f;
}

static void format_question(const hs_rule_context *c, const focus *attended, bool is_taught, hs_finding *f) {
    for (size_t i = 0; i < HS_COUNT(questions); i++)
        if (questions[i].rule == c->rule)
            hs_text_add(&f->message, questions[i].question);
    if (!f->message.len)
        hs_text_printf(&f->message, "is this another case of %s?", c->rule->name);
    hs_text_printf(&f->detail, "no rule measured this, but to the learned model the steps look like %s (%s)",
                   is_taught ? "those that it was taught here" : "those of jobs with this fault",
                   hs_percent(f->probability).text);
    hs_phase phase = attended->top_token->kind.phase;
    hs_text_printf(&f->detail, "; its attention rests on %s%s%s",
                   attended->top_op ? attended->top_op : "the time between operators",
                   phase == HS_PHASE_OTHER ? " and " : " in ", hs_phase_phrases[phase]);
    hs_text_printf(&f->fix, "`hotstep explain %s` shows the fix; if it is wrong, say so with `hotstep learn`",
                   c->rule->name);
}

/* Whether an earlier finding covers the attended line. The classifier cannot tell a fault from the symptoms
 * of another, and one cause must give one finding. Where there are no lines, any finding with a saving
 * counts, except that data-loading covers only the fetch phase. */
static bool is_covered(const hs_rule_context *c, focus *attended) {
    hs_scope_id scope = hs_claim_top_lines(&attended->lines, c).at[0];
    hs_location location = hs_location_of(c->profile, scope);
    bool in_fetch = attended->top_token->kind.phase == HS_PHASE_FETCH;
    for (const hs_finding *f = c->findings->at; f != hs_vec_end(c->findings); f++) {
        bool may_be_cause = f->saving > 0 && (in_fetch || f->rule != &hs_rule_data_loading);
        if (hs_location_equal(f->at, location) && (location.file || may_be_cause))
            return true;
    }
    double explained = 0;
    for (size_t i = 0; attended->lines.cells && i < c->a->table.cells.len; i++)
        explained += attended->lines.cells[i] * hs_explained_part(c, c->findings, i);
    return explained * 2 > attended->lines.share;
}

/* The classifier goes by the host's time in a window, and without kernels a job on a GPU looks like one on a
 * CPU. */
static bool is_costly(const hs_rule_context *c, const focus *attended) {
    bool costs_kernels = c->rule == &hs_rule_float64 || c->rule == &hs_rule_unfused_attention ||
                         c->rule == &hs_rule_missing_no_grad;
    double share = costs_kernels ? attended->run_share : hs_cost_exposed_share(c, attended->run_share);
    return (!c->on_gpu || c->device) && share >= MIN_ATTENDED_SHARE;
}

/* no_grad() around a pass that is trained on would break the training. */
static bool would_do_harm(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    if (c->rule != &hs_rule_missing_no_grad || !p->recorded)
        return false;
    for (const hs_span *span = p->spans.at; span != hs_vec_end(&p->spans); span++)
        if (hs_span_completes(span, HS_SPAN_FORWARD) && span->flags & HS_SPAN_GRAPH && !span->used)
            return false;
    return true;
}

/* The batch's size and the loader are set far from the operators that show them. */
static void locate(const hs_rule_context *c, const focus *attended, hs_finding *f) {
    hs_location model_call = hs_location_of(c->profile, hs_context_model_call(c, INT64_MAX));
    if (c->rule == &hs_rule_tiny_batch) {
        f->at = hs_location_or(hs_locate_batch_size(c), model_call);
        return;
    }
    if (attended->top_token->kind.phase != HS_PHASE_BACKWARD)
        hs_claim_locate(&attended->lines, c, f);
    const hs_loader *loader = c->rule == &hs_rule_data_loading ? hs_context_main_loader(c) : NULL;
    f->at = hs_location_or(hs_location_of(c->profile, loader ? loader->created_at : HS_NONE),
                           hs_location_or(f->at, model_call));
}

/* Whether the class owes its probability to the user's examples: the built-in head alone would not reach the
 * same threshold. */
static bool was_taught(const hs_predictions *predictions, size_t class, float probability) {
    if (class >= HS_CLASSES)
        return true;
    const hs_class *built_in = &predictions->head.weights->classes[class];
    float threshold = probability < VERY_LIKELY ? LIKELY : VERY_LIKELY;
    return hs_probability(built_in, &predictions->inference.output.embedding) < threshold;
}

static void corroborate(hs_rule_context *c, float probability, hs_attended kinds) {
    for (hs_finding *f = c->findings->at; f != hs_vec_end(c->findings); f++) {
        if (f->rule == c->rule) {
            f->confidence = HS_CORROBORATED;
            f->probability = probability;
            f->attended = kinds;
        }
    }
}

/* Corroborates the findings of `c->rule`, which `class` stands for, or else adds a suspected finding.
 * Untaught, no class is right often enough on real jobs for that; docs/model.md has the counts. */
static bool check_class(hs_rule_context *c, const hs_predictions *predictions, size_t class,
                        float probability) {
    bool rule_fired = hs_findings_by(c->findings, c->rule) != NULL;
    bool is_taught = was_taught(predictions, class, probability);
    bool may_ask = hs_head_was_taught(&predictions->head, class) && !would_do_harm(c);
    if (probability < (rule_fired || is_taught ? LIKELY : VERY_LIKELY) || (!rule_fired && !may_ask))
        return true;
    focus attended = focus_of(c, predictions, class);
    if (rule_fired) {
        corroborate(c, probability, attended.kinds);
        return true;
    }
    if (!is_taught && (!is_costly(c, &attended) || is_covered(c, &attended)))
        return true;
    hs_finding f = {
        .severity = HS_NOTE,
        .confidence = HS_SUSPECTED,
        .probability = probability,
        .attended = attended.kinds,
        .evidence = {{"probability", probability}, {"attended_share", fmin(1, attended.run_share)}},
    };
    locate(c, &attended, &f);
    if (!f.at.file && c->profile->recorded)
        return true;
    format_question(c, &attended, is_taught, &f);
    return hs_rule_add_finding(c, &f);
}

bool hs_classifier_findings_add(hs_rule_context *c, hs_predictions *predictions) {
    if (!hs_inference_run(c->a, &predictions->head, &predictions->inference))
        return false;
    if (predictions->inference.abstention)
        return true;
    bool is_first_rank = !predictions->len;
    for (size_t i = 0; i < predictions->head.len; i++) {
        const hs_class *class = &predictions->head.classes[i];
        float probability = hs_probability(class, &predictions->inference.output.embedding);
        bool is_lower = probability < predictions->classes[i].probability;
        bool is_worse = strcmp(class->name, HS_HEALTHY) == 0 ? is_lower : !is_lower;
        if (is_first_rank || is_worse)
            predictions->classes[i] = (hs_class_probability){class->name, probability};
        c->rule = hs_rule_named(class->name);
        if (c->rule && !check_class(c, predictions, i, probability))
            return false;
    }
    predictions->len = predictions->head.len;
    return true;
}

static int likelier_first(const void *left, const void *right) {
    const hs_class_probability *a = left, *b = right;
    if (a->probability != b->probability)
        return a->probability < b->probability ? 1 : -1;
    return strcmp(a->name, b->name);
}

void hs_predictions_sort(hs_predictions *predictions) {
    qsort(predictions->classes, predictions->len, sizeof *predictions->classes, likelier_first);
}

void hs_predictions_free(hs_predictions *predictions) {
    if (!predictions)
        return;
    hs_head_free(&predictions->head);
    hs_inference_free(&predictions->inference);
    free(predictions);
}
