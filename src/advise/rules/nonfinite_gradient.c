/* nonfinite-gradient: NaN or Inf got into the loss, the gradients or the weights. */
#include "advise/rule.h"
#include "base/units.h"

/* A loss scaler skips a bad step, so it takes a row of them to show that the job is stuck. */
enum { LEAST_SKIPPED_STEPS = 5 };

static hs_scope_id model_call_before(const hs_profile *p, int64_t time_ns) {
    for (size_t i = hs_count_until(p->spans.at, p->spans.len, sizeof *p->spans.at, time_ns); i-- > 0;)
        if (p->spans.at[i].kind == HS_SPAN_FORWARD && p->spans.at[i].used)
            return p->spans.at[i].scope;
    return HS_NONE;
}

static void describe(const hs_profile *p, const hs_spoiling *s, hs_finding *f) {
    const char *layer = hs_name(p, s->layer);
    if (s->in == HS_IN_LOSS) {
        hs_text_printf(&f->message, "the loss became NaN or infinite at step %s", hs_number(s->step).text);
        hs_text_add(&f->detail, s->recovered ? "it was finite again later" : "it has not been finite since");
        hs_text_add(&f->fix, "look in that step's batch for NaN, and in the model and the loss for a log, a "
                             "root or a division that can "
                             "meet zero; if the loss was rising before, lower the learning rate");
    } else {
        hs_text_printf(&f->message,
                       s->in == HS_IN_GRADIENTS ? "the gradient of %s became NaN or infinite at step %s"
                                                : "the update of %s made it NaN or infinite at step %s",
                       layer, hs_number(s->step).text);
        hs_text_add(&f->detail, "the loss was still finite");
        hs_text_printf(&f->fix,
                       "look at what follows %s for a root, a norm, a power or a where() whose derivative "
                       "can be infinite; "
                       "torch.autograd.detect_anomaly() on that step names the operator",
                       layer);
    }
    if (s->layers > 1)
        hs_text_printf(&f->detail, "; it reached %s parameters, from %s back", hs_number(s->layers).text,
                       layer);
    else if (s->layers && s->in == HS_IN_LOSS)
        hs_text_printf(&f->detail, "; it reached %s", layer);
    if (s->clean_step && s->clean_step + 1 < s->step && s->in != HS_IN_LOSS)
        hs_text_printf(&f->detail, "; the gradients were last sampled, and sound, at step %s",
                       hs_number(s->clean_step).text);
}

bool hs_rule_nonfinite_gradient(hs_case *c) {
    const hs_spoiling *s = &c->a->vitals.spoiling;
    if (!s->step || (s->scaled && !s->layers &&
                     (s->recovered || c->a->steps.series->count - s->step + 1 < LEAST_SKIPPED_STEPS)))
        return true;
    hs_finding f = {
        .rule = "nonfinite-gradient",
        .severity = s->recovered ? HS_NOTE : HS_ERROR,
        .at = hs_place_of(c->profile, model_call_before(c->profile, s->time_ns)),
        .evidence = {{"step", (double)s->step}, {"parameters", (double)s->layers}},
    };
    describe(c->profile, s, &f);
    return hs_findings_add(c->out, &f);
}
