/* The text output of `hotstep prove`. */
#include "base/units.h"
#include "render/proof/proof.h"
#include "render/report/report.h"

#include <math.h>

enum { GUTTER = 2 };

void hs_put_verdict(const hs_terminal *t, const hs_trial *trial) {
    static const hs_style styles[HS_VERDICTS] = {HS_GREEN, HS_BOLD, HS_RED, HS_YELLOW, HS_RED, HS_YELLOW};
    const hs_trial_result *result = &trial->result;
    hs_put_style(t, HS_BOLD);
    hs_text_printf(t->out, "%s: ", hs_trial_name(trial));
    hs_put_style(t, styles[result->verdict]);
    hs_text_add(t->out, hs_verdict_names[result->verdict]);
    hs_put_style(t, HS_PLAIN);
    if (result->verdict != HS_FAILED)
        hs_text_printf(t->out, ", %.2fx (%.2f to %.2f)", result->speedup.value, result->speedup.low,
                       result->speedup.high);
    hs_text_add(t->out, "\n");
}

static hs_style diff_line_style(const char *line) {
    if (*line == '@' || hs_starts_with(line, "--- a/") || hs_starts_with(line, "+++ b/"))
        return HS_DIM;
    if (*line == '+')
        return HS_GREEN;
    return *line == '-' ? HS_RED : HS_PLAIN;
}

/* Prints a unified diff in colour. Drops the CR of a CRLF, and the tab that may end a file header. */
static void put_diff(const hs_terminal *t, const char *diff) {
    hs_text line = {0};
    while (*diff) {
        size_t len = strcspn(diff, "\n");
        bool drops_last = len > 0 && strchr("\r\t", diff[len - 1]);
        hs_text_clear(&line);
        hs_text_append(&line, (hs_slice){diff, drops_last ? len - 1 : len});
        hs_put_style(t, diff_line_style(diff));
        hs_text_add(t->out, "  ");
        hs_put_safe(t, hs_text_string(&line), 0);
        hs_put_style(t, HS_PLAIN);
        hs_text_add(t->out, "\n");
        diff += len;
        if (*diff == '\n')
            diff++;
    }
    t->out->failed |= line.failed;
    hs_text_free(&line);
}

static void format_measurements(hs_text *out, const hs_trial *trial) {
    const hs_side_stats *before = &trial->result.sides[HS_BEFORE], *after = &trial->result.sides[HS_AFTER];
    if (before->samples_per_s > 0 && after->samples_per_s > 0)
        hs_text_printf(out, "%s → %s samples/s", hs_rate(before->samples_per_s).text,
                       hs_rate(after->samples_per_s).text);
    else
        hs_text_printf(out, "%s → %s a step", hs_duration(llround(before->step_ns)).text,
                       hs_duration(llround(after->step_ns)).text);
    hs_text_printf(out, " in %zu pairs of runs of %s steps; peak memory %s → %s", trial->result.pairs,
                   hs_number(trial->steps).text, hs_size(before->peak_bytes).text,
                   hs_size(after->peak_bytes).text);
    if (before->device_bytes || after->device_bytes)
        hs_text_printf(out, ", and %s → %s on the GPU", hs_size(before->device_bytes).text,
                       hs_size(after->device_bytes).text);
}

/* Appends how the losses with the patch compare to the losses without it. */
static void format_losses(hs_text *out, const hs_trial *trial) {
    static const char *const fixed_texts[HS_AGREEMENTS] = {
        "no loss was seen, so the results were not compared", "the losses are identical",
        "the losses match, but for rounding"};
    const hs_trial_result *result = &trial->result;
    if (trial->chosen.effect == HS_EFFECT_ALTERS && result->agreement == HS_LOSSES_IDENTICAL)
        hs_text_add(out, "the training's losses are identical, but a score that is summed batch by batch may "
                         "change, so that is for you to judge");
    else if (trial->chosen.effect == HS_EFFECT_ALTERS)
        hs_text_add(out, "it alters the training, so that is for you to judge");
    else if (result->verdict == HS_UNDECIDED && trial->finding)
        hs_text_printf(out,
                       "no loss was seen, so the results could not be checked, and --apply alone does not "
                       "write this patch; --apply=%s does",
                       hs_trial_name(trial));
    else if (fixed_texts[result->agreement])
        hs_text_add(out, fixed_texts[result->agreement]);
    else if (!isfinite(result->loss_distance))
        hs_text_add(out, "the loss is finite on one side only");
    else if (result->agreement == HS_LOSSES_DIFFERENT && trial->chosen.effect == HS_EFFECT_NONE)
        hs_text_add(out, "the losses differ, and this patch is right only if they stay the same");
    else if (result->agreement == HS_LOSSES_WITHIN_REPEATS)
        hs_text_printf(
            out,
            "the losses differ by %.2g%%, which is in line with the spread between runs of one seed (%.2g%%)",
            fmin(result->loss_distance, 0.99) * 100, fmin(result->repeat_distance, 0.99) * 100);
    else
        hs_text_printf(out, "the losses differ by %.2g%%, which is %s the spread between seeds (%.2g%%)",
                       fmin(result->loss_distance, 0.99) * 100,
                       result->agreement == HS_LOSSES_DIFFERENT ? "beyond" : "in line with",
                       fmin(result->seed_distance, 0.99) * 100);
}

/* Prints the loss without and with the patch, as two sparklines on one scale. */
static void put_curves(const hs_terminal *t, const hs_side_stats *sides) {
    enum { HEIGHT = 1000 };
    double min = INFINITY, max = -INFINITY;
    for (hs_side side = 0; side < HS_SIDES; side++)
        for (size_t i = 0; i < sides[side].loss_len; i++)
            if (isfinite(sides[side].losses[i])) {
                min = fmin(min, sides[side].losses[i]);
                max = fmax(max, sides[side].losses[i]);
            }
    for (hs_side side = 0; side < HS_SIDES && sides[side].loss_len; side++) {
        const hs_side_stats *stats = &sides[side];
        int64_t heights[HS_LOSS_PARTS];
        for (size_t i = 0; i < HS_LOSS_PARTS; i++) {
            double loss = stats->losses[i * stats->loss_len / HS_LOSS_PARTS];
            double share = fmax(0, fmin(1, (loss - min) / (max - min))); /* fmin turns NaN into 1. */
            heights[i] = llround(HEIGHT * share);
        }
        hs_text_printf(t->out, "     loss %-7s ", side == HS_BEFORE ? "without" : "with");
        hs_put_sparkline(t, heights, HS_LOSS_PARTS, 1, HEIGHT);
        hs_text_printf(t->out, "  %.4g → %.4g\n", stats->losses[0], stats->losses[stats->loss_len - 1]);
    }
}

/* Appends the patch's title, what it was combined with, and the other candidates that were tried. */
static void format_patch_summary(hs_text *out, const hs_trial *trial) {
    hs_text_add(out, trial->chosen.title);
    const char *separator = ": ";
    for (size_t i = 0; !trial->finding && i < hs_rule_count; i++) {
        if (trial->rules >> i & 1) {
            hs_text_printf(out, "%s%s", separator, hs_rules[i]->name);
            separator = ", ";
        }
    }
    if (trial->base)
        hs_text_add(out, ", on top of the faster patches above");
    if (trial->is_beaten)
        hs_text_add(out, "; the other patch for this finding did better");
    for (size_t i = 0; i < HS_COUNT(trial->others) && trial->others[i].title; i++)
        hs_text_printf(out, "%s%s%s", i ? "; " : "; also tried: ", trial->others[i].title,
                       trial->others[i].speedup > 0 ? "" : " (failed)");
}

static void put_trial(const hs_terminal *t, const hs_trial *trial) {
    hs_text remarks[3] = {0};
    hs_put_verdict(t, trial);
    if (trial->finding)
        put_diff(t, trial->patch);
    format_patch_summary(&remarks[0], trial);
    if (trial->reason) {
        hs_text_add(&remarks[1], trial->reason);
    } else {
        format_measurements(&remarks[1], trial);
        format_losses(&remarks[2], trial);
    }
    for (size_t i = 0; i < HS_COUNT(remarks); i++) {
        if (remarks[i].len)
            hs_report_put_remark(t, hs_text_string(&remarks[i]), GUTTER);
        t->out->failed |= remarks[i].failed;
        hs_text_free(&remarks[i]);
    }
    if (trial->result.verdict == HS_CHANGES_RESULTS)
        put_curves(t, trial->result.sides);
    hs_text_add(t->out, "\n");
}

static const char *why_nothing_was_kept(const hs_proof *proof) {
    for (size_t i = 0; i < proof->trials.len; i++)
        if (proof->trials.at[i].result.verdict == HS_UNDECIDED)
            return "A patch made it faster, but its results could not be checked.";
    if (proof->trials.len)
        return "No patch made it faster with the same results.";
    return proof->unpatched.len ? "No patch was tried." : "Nothing was found to patch.";
}

static void put_summary(const hs_terminal *t, const hs_proof *proof) {
    const hs_trial *overall = NULL; /* The trial of exactly the kept patches against the original script. */
    for (const hs_trial *trial = proof->trials.at; trial != hs_vec_end(&proof->trials); trial++)
        if (!trial->base && trial->chosen.patches == proof->kept)
            overall = trial;
    hs_text text = {0};
    if (overall)
        hs_text_printf(&text, "With the faster patch%s, training is %.2fx as fast.",
                       overall->finding ? "" : "es", overall->result.speedup.value);
    else if (!proof->kept)
        hs_text_add(&text, why_nothing_was_kept(proof));
    hs_text_printf(&text, "%sThat took %s run%s and %s.", text.len ? " " : "", hs_number(proof->runs).text,
                   hs_plural(proof->runs), hs_duration(proof->wall_ns).text);
    hs_put_style(t, HS_BOLD);
    hs_put_wrapped(t, hs_text_string(&text), 0, 0);
    hs_put_style(t, HS_PLAIN);
    t->out->failed |= text.failed;
    hs_text_free(&text);
}

void hs_proof_text(const hs_proof *proof, const hs_terminal *t) {
    for (size_t i = 0; i < proof->trials.len; i++)
        put_trial(t, &proof->trials.at[i]);
    for (size_t i = 0; i < proof->unpatched.len; i++) {
        const hs_unpatched *unpatched = &proof->unpatched.at[i];
        if (unpatched->why) {
            hs_text_add(t->out, "Not tried, since ");
            hs_put_safe(t, unpatched->why, 0);
            hs_text_add(t->out, ":\n");
        } else {
            hs_text_add(t->out, "No patch for this one; fix it by hand:\n");
        }
        hs_report_put_finding(t, unpatched->finding);
    }
    hs_put_notes(t, proof->warnings.at, proof->warnings.len);
    put_summary(t, proof);
}
