#include "base/units.h"
#include "diagnose/report.h"

#include <math.h>

#define MIN_DEVICE_SHARE 0.10
/* Ranks on CPUs share their cores with the transport, and can hide little. */
#define MIN_HOST_SHARE 0.30
enum { MANY_COLLECTIVES = 8 };

static double exposed_share(const hs_rank_summary *rank) {
    double share = 0;
    for (const hs_device *device = rank->devices.at; device != hs_vec_end(&rank->devices); device++)
        share = hs_share(device->exposed_ns, device->span_ns) > share
                    ? hs_share(device->exposed_ns, device->span_ns)
                    : share;
    /* In a window the ranks wait longer for each other, since the profiler slows them unequally. */
    share = fmin(share, rank->costs.not_computing_share);
    return rank->devices.len ? share : hs_share(rank->series->wait_ns, rank->series->mean_ns);
}

static void describe_fix(const hs_rank_costs *costs, hs_finding *f) {
    if (costs->backwards > 1.5 && costs->collectives_in_backward &&
        costs->collectives >= costs->backwards * 0.9) {
        hs_text_printf(&f->fix,
                       "the gradients are exchanged after each of a step's %.0f backward passes; run all but "
                       "the last under no_sync()",
                       costs->backwards);
        f->saving *= 1 - 1 / costs->backwards;
    } else if (costs->collectives >= MANY_COLLECTIVES) {
        hs_text_add(&f->fix, costs->collectives_in_backward
                                 ? "send the gradients in fewer and larger messages; for "
                                   "DistributedDataParallel, raise bucket_cap_mb"
                                 : "can they be merged into fewer and larger ones? DistributedDataParallel "
                                   "does that for gradients, and sends them during backward");
        f->saving *= 0.7;
    } else {
        hs_text_add(&f->fix, "can other work go on meanwhile, by async_op=True? If not, send less, in 16 "
                             "bits, or do more work for each exchange");
        f->saving *= 0.5;
    }
}

/* The rank that is exposed least waits for nobody, so what remains there is the transfer. */
static bool check_job(hs_report *report) {
    const hs_rank_summary *least_exposed = report->ranks.at;
    for (const hs_rank_summary *rank = least_exposed; rank != hs_vec_end(&report->ranks); rank++)
        least_exposed = exposed_share(rank) < exposed_share(least_exposed) ? rank : least_exposed;
    double share = exposed_share(least_exposed);
    if (share < (least_exposed->devices.len ? MIN_DEVICE_SHARE : MIN_HOST_SHARE))
        return true;
    hs_finding f = {
        .rule = &hs_rule_exposed_communication,
        .severity = HS_WARNING,
        .rank = HS_UNKNOWN,
        .at = least_exposed->costs.collectives_at,
        .saving = share,
        .evidence = {{"exposed_share", share}, {"collectives_per_step", least_exposed->costs.collectives}},
    };
    hs_text_printf(&f.message,
                   "communication between ranks takes %s of the time, with no computing beside it",
                   hs_percent(share).text);
    if (report->ranks.len > 1)
        hs_text_printf(&f.detail, "that is on rank %s, which waits least",
                       hs_number(least_exposed->rank).text);
    else
        hs_text_add(&f.detail, "only one rank is here, so some of that may be waiting for a slower one");
    if (least_exposed->costs.collectives > 0)
        hs_text_printf(&f.detail, "; a step has %.0f collective%s", least_exposed->costs.collectives,
                       least_exposed->costs.collectives < 1.5 ? "" : "s");
    describe_fix(&least_exposed->costs, &f);
    hs_finding_set_job_cost(&f, &least_exposed->totals, share);
    return hs_findings_add(&report->findings, &f);
}

const hs_rule hs_rule_exposed_communication = {
    .name = "exposed-communication",
    .category = HS_CATEGORY_RANKS,
    .summary = "Collectives are not hidden behind computing.",
    .why = "An exchange costs nothing while backward goes on beside it. Each one also has a fixed cost, so "
           "many small ones take longer than one large "
           "one.",
    .evidence = "On the rank that is exposed least, collective kernels run with no other kernel for 10% of "
                "the time; on CPUs, waits take 30% of a step. "
                "What the other ranks lose beyond that is `straggler`'s.\n"
                "The advice and the saving go by how many collectives and backward passes a step has, and "
                "are rules of thumb.",
    .before = "for part in parts:\n    model(part).backward()",
    .after = "with model.no_sync():\n    for part in parts[:-1]:\n        "
             "model(part).backward()\nmodel(parts[-1]).backward()",
    .check_job = check_job,
};
