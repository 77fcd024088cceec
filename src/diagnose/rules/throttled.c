#include "diagnose/rule.h"
#include "system/nvml.h"

#include <math.h>

#define MIN_SHARE 0.15
#define MIN_SWAPPED_BYTES (256 * (int64_t)HS_MIB)
#define MIN_SWAP_RATE (16.0 * HS_MIB / HS_SECOND)
/* A busy GPU sits at its power cap by design. */
enum { ROUTINE_THROTTLES = 1 << 1 | 1 << 2 };

static size_t interval_at(const hs_gauge *gauge, int64_t ns) {
    return (size_t)hs_max(0,
                          hs_min((ns - gauge->first_ns) / gauge->bucket_ns, (int64_t)gauge->trend_len - 1));
}

/* How fast a counter grew during the steps, for each nanosecond. */
static double rate(const hs_rule_context *c, hs_gauge_kind kind) {
    const hs_gauge *gauge = hs_gauge_of(&c->launcher_log->logs->gauges, kind, 0);
    if (!gauge->trend_len)
        return 0;
    size_t first = interval_at(gauge, c->a->steps.list.at->start_ns),
           last = interval_at(gauge, hs_vec_last(&c->a->steps.list)->end_ns);
    return last > first ? hs_share(gauge->trend[last] - gauge->trend[first],
                                   (int64_t)(last - first) * gauge->bucket_ns)
                        : 0;
}

static bool check_quota(hs_rule_context *c) {
    double held = rate(c, HS_GAUGE_THROTTLED);
    int64_t quota = hs_gauge_of(&c->launcher_log->logs->gauges, HS_GAUGE_QUOTA, 0)->last;
    if (hs_cost_exposed_share(c, held) < MIN_SHARE || quota <= 0)
        return true;
    /* The kernel adds up the time that each core is held. */
    double cores = (double)quota / 1000, share = fmin(held / (held + cores), held);
    hs_finding f = {.severity = HS_WARNING,
                    .saving = hs_cost_exposed_share(c, share),
                    .traits = HS_TRAIT_CPU_QUOTA,
                    .evidence = {{"quota_cores", cores}, {"throttled_share", share}}};
    hs_text_printf(&f.message, "the job's control group allows it only %.3g core%s, and it wants more", cores,
                   quota == 1000 ? "" : "s");
    hs_text_printf(&f.detail, "the kernel holds it back for about %s of the time; it would use %.1f cores",
                   hs_percent(share).text, cores + held);
    hs_text_add(&f.fix, "raise the CPU limit of the container, pod or batch job");
    return hs_rule_add_finding(c, &f);
}

static bool check_swap(hs_rule_context *c) {
    double speed = rate(c, HS_GAUGE_SWAPPED);
    int64_t bytes = hs_scale(c->run_ns, speed);
    if (speed < MIN_SWAP_RATE || bytes < MIN_SWAPPED_BYTES)
        return true;
    hs_finding f = {.severity = HS_WARNING, .evidence = {{"swapped_bytes", (double)bytes}}};
    hs_text_add(&f.message, "the machine is swapping while the job trains");
    hs_text_printf(&f.detail, "it moved %s between memory and disk, %s a second", hs_size(bytes).text,
                   hs_size(hs_scale(HS_SECOND, speed)).text);
    hs_text_add(&f.fix, "is it this job that fills the memory? Then use fewer workers or keep less data in "
                        "it; if not, move it to a quieter machine");
    return hs_rule_add_finding(c, &f);
}

static bool check_gpu(hs_rule_context *c, const hs_gauge *throttles) {
    const hs_gauges *gauges = &c->launcher_log->logs->gauges;
    size_t first = interval_at(throttles, c->a->steps.list.at->start_ns), held = 0;
    int64_t reasons = 0, celsius = hs_gauge_of(gauges, HS_GAUGE_GPU_CELSIUS, throttles->device)->peak;
    for (size_t i = first; i < throttles->trend_len; i++) {
        held += throttles->trend[i] != 0;
        reasons |= throttles->trend[i];
    }
    double share = hs_share((int64_t)held, (int64_t)(throttles->trend_len - first));
    if (share < 2 * MIN_SHARE || !hs_launcher_log_is_gpu_of(c->launcher_log, throttles->device, c->profile))
        return true;
    hs_finding f = {.severity = reasons & ~ROUTINE_THROTTLES ? HS_WARNING : HS_NOTE,
                    .evidence = {{"gpu", throttles->device}, {"throttled_share", share}}};
    hs_text_printf(&f.message, "GPU %u runs below its full clock", throttles->device);
    for (int bit = 0, said = 0; bit < HS_THROTTLES; bit++)
        if (reasons >> bit & 1 && hs_throttle_names[bit])
            hs_text_printf(&f.detail, "%s%s", said++ ? " and " : "its driver reports ",
                           hs_throttle_names[bit]);
    hs_text_printf(&f.detail, " for %s of the training", hs_percent(share).text);
    if (celsius > 0)
        hs_text_printf(&f.detail, "; it reached %d °C", (int)celsius);
    hs_text_add(
        &f.fix,
        f.severity == HS_WARNING
            ? "check its cooling and its power supply; `nvidia-smi -q -d PERFORMANCE` shows the present state"
            : "that is usual for a busy GPU; `nvidia-smi -q -d POWER,CLOCK` shows whether its limits were "
              "lowered");
    return hs_rule_add_finding(c, &f);
}

static bool check(hs_rule_context *c) {
    if (!c->launcher_log || !c->steps->count)
        return true;
    bool ok = check_quota(c) && check_swap(c);
    const hs_gauges *gauges = &c->launcher_log->logs->gauges;
    for (size_t i = 0; ok && i < gauges->list.len; i++)
        ok = gauges->list.at[i].kind != HS_GAUGE_GPU_THROTTLES || check_gpu(c, &gauges->list.at[i]);
    return ok;
}

const hs_rule hs_rule_throttled = {
    .name = "throttled",
    .category = HS_CATEGORY_STALLS,
    .summary = "A CPU quota, swapping, heat or power holds the job back.",
    .why = "No change to the script helps while the machine withholds what it needs. The finding names the "
           "limit.",
    .evidence =
        "`hotstep run` samples the control group, the machine and NVML from outside; only the time "
        "in steps counts.\n"
        "A quota must hold the job back for 15% of that time. Swapping must reach 16 MiB a second "
        "and 256 MiB in all. "
        "The clocks of the job's own GPU must be held down for 30% of it; a power cap alone is a note.",
    .before = "docker run --cpus 1 ...",
    .after = "docker run --cpus 8 ...",
    .check = check,
};
