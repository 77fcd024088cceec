#include "analyze/attribution.h"
#include "diagnose/rule.h"

/* A loss scaler skips a bad step, so it takes a row of them to show that the job is stuck. */
enum { MIN_SKIPPED_STEPS = 5 };

/* The likeliest first. What makes a loss infinite differs from what makes only its gradient so. */
typedef struct {
    const char *operators, *what, *advice;
    const char *source; /* What the line must say, if anything. */
} suspect;

static const suspect in_loss[] = {
    {"^aten::log$|^aten::log2$|^aten::log10$|^aten::log1p$", "logarithm meet zero",
     "Use a function that works on logits, such as log_softmax(), or clamp its input"},
    {"^aten::sqrt$|^aten::rsqrt$|^aten::acos$|^aten::arccos$|^aten::asin$|^aten::atanh$",
     "root or inverse function be given a value outside its domain", "Clamp its input"},
    {"^aten::div$|^aten::div_$|^aten::reciprocal$", "division meet zero",
     "Clamp the divisor, or add a small number to it"},
    {"^aten::exp$", "exponential overflow", "Subtract the largest value first, or use logsumexp()"},
    {"^aten::masked_fill", "mask hide a whole row, whose softmax is then NaN",
     "Leave one position open in each row, or fill with the least finite number", "inf"},
    {0},
};
static const suspect in_gradient[] = {
    {"^aten::sqrt$|^aten::rsqrt$", "root meet zero, where its derivative is infinite",
     "Add a small number under it"},
    {"^aten::acos$|^aten::arccos$|^aten::asin$|^aten::atanh$",
     "inverse function meet 1 or -1, where its derivative is infinite",
     "Clamp its input a little inside them"},
    {"^aten::log$|^aten::log2$|^aten::log10$|^aten::div$|^aten::reciprocal$", "operator meet zero",
     "Clamp its input; where() hides the value, but not the gradient"},
    {"^aten::std$|^aten::pow$|^aten::atan2$", "operator meet zero, where its derivative may be infinite",
     "Add a small number to its input"},
    {0},
};

/* Dividing by a plain number is safe. */
static bool is_by_constant(const hs_profile *p, hs_row row) {
    return strstr(hs_name(p, p->events.name[row]), "div") &&
           hs_ends_with(hs_name(p, p->op_args.at[p->events.op_args[row]].shapes), ", []]");
}

/* The scope of the likeliest such operator in the user's own code, below that line if there is one. A line
 * that seems to guard against it comes after all others. */
static hs_scope_id find_suspect(const hs_rule_context *c, const hs_observation *below, const suspect *table,
                                const suspect **which) {
    const hs_profile *p = c->profile;
    hs_scope_id found = HS_NONE;
    int64_t best = INT64_MAX;
    for (hs_row row = 0; c->a->scope && row < p->events.rows.len; row++) {
        hs_scope_id scope = c->a->scope[row];
        if (c->a->outer_op[row] != row || scope == HS_NONE || p->scopes.at[scope].kind != HS_SCOPE_LINE ||
            hs_event_is_backward(c->a, row) ||
            (below && !hs_scope_under_lines(p, scope, below->file, below->line, below->line)))
            continue;
        const char *source = hs_location_of(p, scope).source;
        for (const suspect *each = table; each->operators; each++) {
            if (!hs_name_matches(hs_name(p, p->events.name[row]), each->operators) ||
                (each->source && !hs_name_matches(source, each->source)))
                continue;
            int64_t rank = each - table +
                           8 * (int64_t)(hs_name_matches(source, "eps|clamp|clip|1e-|tril|triu|causal") +
                                         2 * is_by_constant(p, row));
            if (rank < best && !hs_context_in_span(c, row, HS_SPAN_OPTIMIZER)) {
                best = rank;
                found = scope;
                *which = each;
            }
        }
    }
    return found;
}

/* A term of the loss that is switched on late is in no window, but other lines of its file are. */
static hs_location unguarded_root(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    for (hs_row row = 0; c->a->scope && row < p->events.rows.len; row++) {
        hs_scope_id scope = c->a->scope[row];
        if (c->a->outer_op[row] != row || scope == HS_NONE || p->scopes.at[scope].kind != HS_SCOPE_LINE)
            continue;
        hs_location root;
        for (int i = 0; (root = hs_locate_config_site(c, "root", i)).file; i++)
            if (root.file == hs_location_of(p, scope).file)
                return root;
    }
    return (hs_location){0};
}

/* Once an update has put NaN in the weights, every later variable has it too. */
static const hs_observation *first_nonfinite_variable(const hs_rule_context *c, const hs_first_nonfinite *s) {
    for (const hs_observation *obs = c->profile->observations.at;
         s->in == HS_IN_LOSS && obs != hs_vec_end(&c->profile->observations); obs++)
        if (obs->kind == HS_OBS_FIRST_NONFINITE && llabs(obs->number - s->step) <= 1)
            return obs;
    return NULL;
}

static void locate(const hs_rule_context *c, const hs_first_nonfinite *s, hs_finding *f) {
    const hs_observation *variable = first_nonfinite_variable(c, s);
    const suspect *which = NULL;
    bool in_data = variable && !(variable->flags & HS_OBS_WITH_GRAPH);
    hs_location call = hs_location_of(c->profile, hs_context_model_call(c, s->time_ns)),
                first = hs_locate_observation(c, variable);
    hs_location suspected = hs_location_of(
        c->profile, find_suspect(c, variable, s->in == HS_IN_LOSS ? in_loss : in_gradient, &which));
    bool is_weak = !suspected.file || !which || !which[1].operators;
    hs_location root = s->in != HS_IN_LOSS && s->clean_step && is_weak ? unguarded_root(c) : (hs_location){0};
    if (root.file) {
        suspected = root;
        which = in_gradient;
    }
    f->at = hs_location_or(suspected, hs_location_or(first, call));
    hs_finding_relate(f, first, "it first shows here");
    hs_finding_relate(f, call, "the model's call");
    if (variable)
        hs_text_printf(&f->detail, "; the first of your variables to hold it was `%s`",
                       hs_name(c->profile, variable->name));
    if (suspected.file && which)
        hs_text_printf(&f->fix, "can this %s? %s", which->what, which->advice);
    else if (in_data)
        hs_text_printf(&f->fix,
                       "`%s` does not come of the model, so look for NaN in the data, or in what prepares it",
                       hs_name(c->profile, variable->name));
    else if (s->in == HS_IN_LOSS)
        hs_text_add(&f->fix,
                    "look in that step's batch for NaN, and in the model and the loss for a log, a root or a "
                    "division that can meet zero; if the loss was rising before, lower the learning rate");
    else
        hs_text_printf(&f->fix,
                       "look at what follows %s for a root, a norm, a power or a where() whose derivative "
                       "can be infinite; torch.autograd.detect_anomaly() on that step names the operator",
                       hs_name(c->profile, s->layer));
}

static void describe(const hs_profile *p, const hs_first_nonfinite *s, hs_finding *f) {
    const char *layer = hs_name(p, s->layer);
    if (s->in == HS_IN_LOSS) {
        hs_text_printf(&f->message, "the loss became NaN or infinite at step %s", hs_number(s->step).text);
        hs_text_add(&f->detail, s->recovered ? "it was finite again later" : "it has not been finite since");
    } else {
        hs_text_printf(&f->message,
                       s->in == HS_IN_GRADIENTS ? "the gradient of %s became NaN or infinite at step %s"
                                                : "the update of %s made it NaN or infinite at step %s",
                       layer, hs_number(s->step).text);
        hs_text_add(&f->detail, "the loss was still finite");
    }
    if (s->layers > 1)
        hs_text_printf(&f->detail, "; it spread to %s parameters, of which %s is nearest to the loss",
                       hs_number(s->layers).text, layer);
    else if (s->layers && s->in == HS_IN_LOSS)
        hs_text_printf(&f->detail, "; it reached %s", layer);
    if (s->clean_step && s->clean_step + 1 < s->step && s->in != HS_IN_LOSS)
        hs_text_printf(&f->detail, "; the gradients were last sampled, and sound, at step %s",
                       hs_number(s->clean_step).text);
}

static bool check(hs_rule_context *c) {
    const hs_first_nonfinite *s = &c->a->health.first_nonfinite;
    if (!s->step || (s->scaled && !s->layers &&
                     (s->recovered || c->a->steps.series->count - s->step + 1 < MIN_SKIPPED_STEPS)))
        return true;
    hs_finding f = {
        .severity = s->recovered ? HS_NOTE : HS_ERROR,
        .evidence = {{"step", (double)s->step}, {"parameters", (double)s->layers}},
    };
    describe(c->profile, s, &f);
    locate(c, s, &f);
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_nonfinite_gradient = {
    .name = "nonfinite-gradient",
    .category = HS_CATEGORY_HEALTH,
    .summary = "NaN or Inf got into the loss, the gradients or the weights.",
    .why = "One update with such a gradient spoils the weights for good. It usually comes of a logarithm or "
           "a division that meets zero, of a root whose derivative does, or of the data.",
    .evidence =
        "The finding names the first such step, and of the parameters that it reached, the one nearest to "
        "the loss. As the loss turns, the recorder looks for the first of the user's variables that holds "
        "NaN or Inf. The finding points at the likeliest operator behind that variable, or else behind the "
        "loss, or else at an unguarded sqrt() in a file that computes; that is a guess, and is put as a "
        "question.\n"
        "It is an error, unless the loss became finite again and no gradient that was sampled, or weight, "
        "was spoiled; then it is a note. Under a loss scaler, skipped steps do not count, unless the last "
        "five or more all had such a loss. NaN that follows an explosion is told by `exploding-gradient`.",
    .before = "loss = -(y * p.log()).sum()",
    .after = "loss = -(y * p.clamp(min=1e-8).log()).sum()",
    .check = check,
};
