#include "base/units.h"
#include "diagnose/report.h"

#include <math.h>

#define MIN_SHARE 0.15

static int64_t step_ns(const hs_rank_summary *rank) {
    return rank->series[HS_SERIES_MAIN].mean_ns;
}

/* A window's waits on any stream of the GPU, in a step; see hs_waits_add for the step that is left out. The
 * profiler slows the ranks unequally, so no more counts than an unprofiled step has room for. */
static int64_t window_wait_ns(const hs_rank_summary *rank) {
    return hs_min(rank->wait.wait_ns / hs_max(1, rank->costs.profiled_steps - 1),
                  hs_scale(step_ns(rank), rank->costs.not_computing_share));
}

/* In a step. Of a trace there are only the collectives that match. A recording times the waits of its own
 * stream, and needs its windows for those of other streams. */
static int64_t wait_ns(const hs_report *report, const hs_rank_summary *rank) {
    int64_t timed_ns = report->is_run ? rank->series[HS_SERIES_MAIN].wait_ns : 0;
    if (report->is_run && rank->devices.len)
        return hs_max(timed_ns, window_wait_ns(rank));
    return timed_ns ? timed_ns : rank->wait.wait_ns / hs_max(1, rank->costs.profiled_steps);
}

/* The line on which the late rank spends the most beyond what the other does. */
static hs_location late_line(const hs_rank_costs *late, const hs_rank_costs *other, int64_t min_ns) {
    hs_location found = {0};
    for (size_t i = 0; i < HS_COUNT(late->lines); i++) {
        int64_t extra_ns = late->lines[i].ns;
        for (size_t j = 0; j < HS_COUNT(other->lines); j++)
            extra_ns -=
                hs_location_equal(late->lines[i].location, other->lines[j].location) ? other->lines[j].ns : 0;
        if (extra_ns > min_ns) {
            min_ns = extra_ns;
            found = late->lines[i].location;
        }
    }
    return found;
}

/* A fault that only the late rank has is the reason why it is late. */
static void take_over_cause(hs_report *report, const hs_rank_summary *late, hs_finding *f) {
    for (size_t i = 0; i < report->findings.len; i++) {
        const hs_finding *cause = &report->findings.at[i];
        if (cause->rank != late->rank || cause->severity != HS_WARNING || cause->saving * 2 < f->saving)
            continue;
        hs_location line = f->at;
        f->at = hs_location_or(line, cause->at);
        hs_finding_relate(f, cause->at, cause->rule->name);
        hs_text_printf(&f->detail, "; there, %s", hs_text_string(&cause->message));
        hs_findings_drop(&report->findings, i);
        return;
    }
}

static bool report_late(hs_report *report, const hs_rank_summary *late, const hs_rank_summary *prompt,
                        int64_t lost_ns) {
    const hs_step_stats *own = late->series, *other = prompt->series;
    const int64_t *own_ns = late->costs.phase_ns, *other_ns = prompt->costs.phase_ns;
    hs_phase phase = 0;
    for (hs_phase each = 0; each < HS_PHASES; each++)
        phase = own_ns[each] - other_ns[each] > own_ns[phase] - other_ns[phase] ? each : phase;
    bool shows = (own_ns[phase] - other_ns[phase]) * 4 >= lost_ns,
         has_more_samples = own->samples > 1.2 * other->samples && other->samples > 0;
    /* Only more data makes both passes longer. Sharing that out leaves every rank a part of it. */
    bool has_more =
        has_more_samples || (own_ns[HS_PHASE_FORWARD] > hs_scale(other_ns[HS_PHASE_FORWARD], 1.3) &&
                             (own_ns[HS_PHASE_BACKWARD] - other_ns[HS_PHASE_BACKWARD]) * 3 > lost_ns);
    hs_location line = late_line(&late->costs, &prompt->costs, lost_ns / 4);
    hs_finding f = {
        .rule = &hs_rule_straggler,
        .severity = HS_WARNING,
        .rank = late->rank,
        .at = has_more ? hs_location_or(late->costs.batch_at, line) : line,
        .saving = hs_share(lost_ns, step_ns(prompt)) * (has_more ? 1 - 1 / (double)report->ranks.len : 1),
        .evidence = {{"rank", (double)late->rank},
                     {"wait_us", (double)lost_ns / HS_US},
                     {"step_share", hs_share(lost_ns, step_ns(prompt))}},
    };
    hs_finding_relate(&f, line, "it spends the most extra time here");
    hs_text_printf(&f.message, "%s for rank %s",
                   report->ranks.len > 2 ? "the other ranks wait" : "the other rank waits",
                   hs_number(late->rank).text);
    if (shows)
        hs_text_printf(&f.message, ", which is late in %s", hs_phase_phrases[phase]);
    hs_text_printf(&f.detail, "that costs %s of each %s step", hs_duration(lost_ns).text,
                   hs_duration(step_ns(prompt)).text);
    if (shows)
        hs_text_printf(&f.detail, "; the phase lasts %s on this rank, where rank %s needs only %s",
                       hs_duration(own_ns[phase]).text, hs_number(prompt->rank).text,
                       hs_duration(other_ns[phase]).text);
    take_over_cause(report, late, &f);
    if (has_more && !has_more_samples)
        hs_text_add(&f.fix, "are its samples longer or larger, or is its device slower? Share the data out "
                            "so that each rank gets the same mix");
    else if (has_more)
        hs_text_printf(&f.fix, "it has %.0f samples a step, and rank %s has %.0f; share the data out evenly",
                       own->samples, hs_number(prompt->rank).text, other->samples);
    else if (shows || f.at.file)
        hs_text_add(&f.fix, "does only this rank do that work? Share it out, do it less often, or move it "
                            "off the training thread");
    else
        hs_text_printf(
            &f.fix, "none of its phases is longer than the others'%s",
            own->count < 3
                ? ", and so few steps were traced that it may only have started late; trace more of them"
                : "; is its GPU or its link slower?");
    f.saving = shows || f.at.file || own->count >= 3 ? f.saving : 0;
    hs_finding_set_job_cost(&f, &prompt->totals, hs_share(lost_ns, step_ns(prompt)));
    return hs_findings_add(&report->findings, &f);
}

static bool check_job(hs_report *report) {
    const hs_rank_summary *ranks = report->ranks.at, *late = ranks, *prompt = ranks;
    int64_t count = (int64_t)report->ranks.len, total_ns = 0, caused_ns = 0;
    for (const hs_rank_summary *rank = ranks; rank < ranks + count; rank++) {
        if (!rank->series[HS_SERIES_MAIN].count)
            return true;
        late = wait_ns(report, rank) < wait_ns(report, late) ? rank : late;
        prompt = wait_ns(report, rank) > wait_ns(report, prompt) ? rank : prompt;
        total_ns += wait_ns(report, rank);
        caused_ns += rank->wait.caused_ns;
    }
    int64_t lost_ns = count > 1 ? (total_ns - count * wait_ns(report, late)) / (count - 1) : 0;
    /* In a trace, ranks that are late by turns have no straggler among them. */
    if (hs_share(lost_ns, step_ns(prompt)) < MIN_SHARE ||
        (!report->is_run && late->wait.caused_ns * 2 < caused_ns))
        return true;
    return report_late(report, late, prompt, lost_ns);
}

const hs_rule hs_rule_straggler = {
    .name = "straggler",
    .category = HS_CATEGORY_RANKS,
    .summary = "The other ranks wait for one.",
    .why = "A collective ends when the last rank joins it, so a job is as slow as its slowest rank.",
    .evidence = "In the mean, the others wait for 15% of a step longer than the rank that waits least. Of "
                "traces, that rank must also have caused half of all the waiting.\n"
                "The finding names the phase, and the line, in which that rank spends the most beyond the "
                "promptest one. A finding that only this rank has is folded into it.",
    .before = "if rank == 0:\n    log_images(model(x))",
    .after = "if rank == 0 and step % 500 == 0:\n    log_images(model(x))",
    .check_job = check_job,
};
