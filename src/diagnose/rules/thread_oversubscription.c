#include "analyze/resources/cpu_contention.h"
#include "diagnose/rule.h"

#include <math.h>

#define MIN_QUEUED_SHARE 0.15

static bool check(hs_rule_context *c) {
    const hs_profile *p = c->profile;
    const hs_observation *obs = hs_profile_observation(c->profile, HS_OBS_THREADS);
    if (!obs || p->cores <= 0)
        return true;
    const hs_loader *loader = hs_context_main_loader(c);
    int64_t ranks = obs->value >= 1 ? (int64_t)fmin(obs->value, HS_MAX_DEVICES)
                                    : hs_max(1, hs_min(p->world_size, p->cores));
    int64_t workers = loader ? loader->workers * ranks : 0, threads = c->on_gpu ? ranks : obs->number * ranks;
    /* Workers sleep while their queue is full, so a core's worth of them does no harm. */
    int64_t spare_workers = hs_max(0, workers - p->cores), demand = threads + spare_workers;
    hs_thread_time time = hs_thread_time_of(c->profile);
    if (demand < 2 * p->cores || demand < p->cores + 2 ||
        hs_cost_exposed_share(c, time.queued) < MIN_QUEUED_SHARE)
        return true;
    bool by_workers = spare_workers > threads, by_trainer = false;
    hs_finding f = {
        .severity = HS_WARNING,
        .at = by_workers
                  ? hs_locate_loader_option(c, loader, "dataloader_num_workers", &by_trainer)
                  : hs_location_or(hs_locate_observation(c, obs), hs_locate_config_site(c, "threads", 0)),
        .relate_constants = true,
        .saving =
            hs_cost_exposed_share(c, by_workers ? time.queued / 2 : fmin(1.4 * time.queued, 1 - time.ran)),
        .evidence = {{"threads", obs->number},
                     {"workers", (double)workers},
                     {"ranks", (double)ranks},
                     {"cores", (double)p->cores},
                     {"queued_share", time.queued}},
    };
    f.fix_request =
        (hs_fix_request){by_workers ? "fewer_workers" : "fewer_threads", .current = workers / ranks,
                         .wanted = hs_max(1, p->cores / ranks), .by_trainer = by_trainer};
    hs_text_printf(&f.message, "%s thread%s", hs_number(obs->number * ranks).text,
                   hs_plural(obs->number * ranks));
    if (workers)
        hs_text_printf(&f.message, " and %s worker%s", hs_number(workers).text, hs_plural(workers));
    if (ranks > 1)
        hs_text_printf(&f.message, " of %s ranks", hs_number(ranks).text);
    hs_text_printf(&f.message, " compete for %s core%s", hs_number(p->cores).text, hs_plural(p->cores));
    hs_text_printf(&f.detail, "the training thread waits for a core %s of the time, and runs for %s",
                   hs_percent(time.queued).text, hs_percent(time.ran).text);
    if (!by_workers && !f.at.file)
        hs_text_add(&f.detail, "; the number comes from OMP_NUM_THREADS, or from the machine's cores where "
                               "the job may use only some");
    hs_text_printf(&f.fix, by_workers ? "try num_workers=%d" : "try torch.set_num_threads(%d)",
                   (int)f.fix_request.wanted);
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_thread_oversubscription = {
    .name = "thread-oversubscription",
    .category = HS_CATEGORY_STALLS,
    .summary = "Threads, workers and ranks together far exceed the usable cores.",
    .why = "Each operator splits its work over all of torch's threads and waits for the last. With more "
           "threads than cores, "
           "that one is always in a queue.",
    .evidence = "torch's threads on all local ranks, with the workers beyond one a core, are at least twice "
                "the usable cores and "
                "at least two more. The kernel's scheduler must confirm it: the training thread waits for a "
                "core 15% of the time or more.\n"
                "The saving is worked out from that wait. Threads that a worker or another library starts "
                "are not counted.",
    .before = "torch.set_num_threads(64)",
    .after = "torch.set_num_threads(len(os.sched_getaffinity(0)) // ranks_on_this_node)",
    .check = check,
};
