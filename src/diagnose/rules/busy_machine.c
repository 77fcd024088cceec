#include "diagnose/rule.h"

#define MIN_SHARE 0.10
#define MIN_NS (200 * HS_MS)

static bool check(hs_rule_context *c) {
    const hs_cost_totals *totals = &c->a->table.totals;
    int64_t taken_ns = totals->work_ns[HS_WORK_TAKEN];
    double share = hs_share(taken_ns, totals->total_ns);
    if (share < MIN_SHARE || taken_ns < MIN_NS)
        return true;
    hs_finding f = {
        .severity = HS_NOTE,
        .cost_ns = taken_ns,
        .evidence = {{"taken_share", share}, {"other_cores", c->profile->other_jobs_cores}},
    };
    hs_text_printf(&f.message, "other processes held the job's cores for about %s of the run",
                   hs_percent(share).text);
    hs_text_printf(
        &f.detail,
        "they kept %.1f cores busy, and the job waited %s for one; that time is charged to no line, "
        "but it is in the step times",
        c->profile->other_jobs_cores, hs_duration(taken_ns).text);
    hs_text_add(&f.fix, "`hotstep system` lists them; give the job cores of its own, or no more threads than "
                        "there are free cores");
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_busy_machine = {
    .name = "busy-machine",
    .category = HS_CATEGORY_STALLS,
    .summary = "Other processes held the cores that the job needed.",
    .why =
        "The job is slower than it would be alone, and its timings vary. An operator waits for the last of "
        "its threads, so one busy core can hold up all of them.",
    .evidence =
        "The kernel counts how long the training thread waits for a core. As much of that as other "
        "processes' use of the machine explains must be 10% of the run, and 0.2 s.\n"
        "It is a note, since nothing is wrong with the job. That time is taken off every line, so the "
        "other findings keep their shares.",
    .before = "python train.py   # beside a build that uses every core",
    .after = "taskset -c 0-7 python train.py   # with the build on the other cores",
    .check = check,
};
