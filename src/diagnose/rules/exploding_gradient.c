#include "diagnose/rule.h"

#include <math.h>

/* The first is enough by itself; the second, with a loss that has risen this far above where it began. */
#define MIN_SPIKE 50
#define MIN_SPIKE_WITH_LOSS 10
#define MIN_LOSS_RISE 3
enum { EARLY_STEPS = 30 };

/* The learning rate of the first optimizer's first group: as it began, or as it was last. */
static double rate(const hs_profile *p, const char *key) {
    for (size_t i = 0; i < p->training.settings.len; i++)
        if (strcmp(hs_name(p, p->training.settings.at[i].key), key) == 0)
            return p->training.settings.at[i].numbers[0];
    return NAN;
}

static bool check(hs_rule_context *c) {
    const hs_profile *p = c->profile;
    const hs_training_health *v = &c->a->health;
    const hs_grad_spike *spike = &v->spike;
    bool nonfinite = v->first_nonfinite.step && !v->first_nonfinite.recovered;
    if (!spike->step || (nonfinite && v->first_nonfinite.step < spike->step))
        return true;
    double factor = spike->norm / spike->usual_norm,
           first_loss = v->losses->len ? v->losses->points->value : NAN,
           last_loss = v->losses->len ? v->losses->points[v->losses->len - 1].value : NAN;
    bool loss_spiked = first_loss > 0 && v->peak_loss >= MIN_LOSS_RISE * first_loss;
    if (factor < (loss_spiked ? MIN_SPIKE_WITH_LOSS : MIN_SPIKE))
        return true;
    double first_rate = rate(p, "lr"), last_rate = rate(p, "last_lr");
    hs_location optimizer = hs_locate_observation(c, hs_profile_observation(c->profile, HS_OBS_OPTIMIZER)),
                update = hs_locate_observation(c, hs_profile_observation(c->profile, HS_OBS_UPDATE));
    hs_location schedule = hs_locate_config_site(c, "rate", 0);
    bool rate_rose = last_rate > 2 * first_rate, is_scheduled = rate(p, "initial_lr") > 0,
         diverged = nonfinite || last_loss > first_loss;
    /* A rate that was too high from the first shows soon. One that served for long is not the cause. */
    bool by_first_rate =
        !rate_rose && !is_scheduled && spike->onset_step <= hs_max(EARLY_STEPS, c->steps->count / 4);
    hs_finding f = {
        .severity = diverged                            ? HS_ERROR
                    : spike->samples > 1 || loss_spiked ? HS_WARNING
                                                        : HS_NOTE,
        .at = hs_location_or(rate_rose       ? schedule
                             : by_first_rate ? optimizer
                                             : update,
                             hs_location_or(update, optimizer)),
        .relate_constants = true,
        .evidence = {{"step", (double)spike->onset_step},
                     {"peak_step", (double)spike->step},
                     {"norm", spike->norm},
                     {"usual_norm", spike->usual_norm}},
    };
    hs_finding_relate(&f, schedule, "the learning rate changes here");
    hs_finding_relate(&f, optimizer, "the optimizer");
    hs_location clipping = hs_locate_config_site(c, "clip", 0);
    hs_finding_relate(&f, hs_locate_observation(c, hs_profile_observation(c->profile, HS_OBS_BACKWARD)),
                      "the loss that they come of");
    hs_finding_relate(&f, hs_location_or(clipping, update),
                      clipping.file ? "this lets them through" : "clip before this");
    hs_text_printf(&f.message,
                   diverged ? "the gradients explode from step %s on"
                            : "the gradients leap, first at step %s",
                   hs_number(spike->onset_step).text);
    hs_text_printf(&f.detail,
                   "their norm had been at most %.3g, and reached %.3g at step %s, most of it in %s",
                   spike->usual_norm, spike->norm, hs_number(spike->step).text, hs_name(p, spike->layer));
    if (nonfinite)
        hs_text_printf(&f.detail, "; NaN or Inf followed at step %s",
                       hs_number(v->first_nonfinite.step).text);
    else if (loss_spiked)
        hs_text_printf(&f.detail, "; the loss went from %.3g to %.3g%s", first_loss, v->peak_loss,
                       diverged ? "" : ", and came back");
    if (rate_rose)
        hs_text_printf(&f.fix, "the learning rate rose from %.3g to %.3g; is that meant? Lower it",
                       first_rate, last_rate);
    else if (is_scheduled)
        hs_text_add(&f.fix, "lower the peak of the learning rate's schedule");
    else if (!by_first_rate)
        hs_text_add(&f.fix, "the same rate served until then, so is there an outlier in that step's batch or "
                            "loss? If not, lower the rate");
    else if (first_rate > 0)
        hs_text_printf(&f.fix, "try a learning rate of %.3g instead of %.3g", first_rate / 10, first_rate);
    else
        hs_text_add(&f.fix, "lower the learning rate");
    hs_text_printf(&f.fix,
                   clipping.file ? ", or lower the limit of your clipping to about %.2g"
                                 : ", or call nn.utils.clip_grad_norm_(parameters, %.2g) before the update",
                   spike->usual_norm);
    f.traits = f.severity == HS_ERROR ? HS_TRAIT_ENDS_IN_NAN : 0;
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_exploding_gradient = {
    .name = "exploding-gradient",
    .category = HS_CATEGORY_HEALTH,
    .summary = "The gradients' norm leaps far above its own history.",
    .why = "One huge update throws the weights where the gradients are larger still. The usual causes are a "
           "learning rate that is too high, a long "
           "recurrence, and an outlier in the data.",
    .evidence =
        "A sampled norm is 50 times the highest in the first half of the samples before it; or 10 times, "
        "with a loss three times its first. A leap "
        "of the loss calls for a sample at once. Gradients are sampled at the update, after any clipping. A "
        "leap in a new optimizer's first step is a new stage of training, with a history of its own.\n"
        "It is an error if the loss ends above where it began, or turns NaN; that is then told here. A "
        "single leap that the loss does not "
        "show is a note.",
    .before = "loss.backward()\noptimizer.step()",
    .after = "loss.backward()\nnn.utils.clip_grad_norm_(model.parameters(), 1.0)\noptimizer.step()",
    .check = check,
};
