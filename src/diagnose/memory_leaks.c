/* memory_leaks.c: names the variable behind growing memory, and describes the growth. */
#include "diagnose/memory_leaks.h"

#include "base/units.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>

/* By how many bytes the variable of `observations[index]` grew since its oldest recent observation. */
static double retained_growth(const hs_observation *observations, size_t index) {
    enum { LOOK_BACK = 64 };
    const hs_observation *latest = &observations[index];
    /* A variable that was seen only once may have just been made, so its size counts for much less. */
    double growth = latest->value / 16;
    for (size_t back = 1; back <= index && back < LOOK_BACK; back++) {
        const hs_observation *earlier = latest - back;
        if (earlier->kind == HS_OBS_TENSOR_RETAINER && earlier->name == latest->name)
            growth = latest->value - earlier->value;
    }
    return growth;
}

const hs_observation *hs_leak_retainer(const hs_rule_context *c) {
    const hs_observation *observations = c->profile->observations.at, *best = NULL;
    double max_growth = 0;
    for (size_t i = 0; i < c->profile->observations.len; i++) {
        if (observations[i].kind != HS_OBS_TENSOR_RETAINER || observations[i].flags & HS_OBS_REPLACED)
            continue;
        double growth = retained_growth(observations, i);
        if (growth > max_growth) {
            max_growth = growth;
            best = &observations[i];
        }
    }
    /* A scalar tensor takes far more memory than its data, which is all that a heap walk counts. */
    bool holds_scalars = best && best->flags & HS_OBS_SCALARS;
    return holds_scalars || max_growth * 100 >= (double)c->memory_trend.bytes ? best : NULL;
}

bool hs_leak_ended_in_oom(const hs_rule_context *c) {
    const hs_job *job = c->launcher_log ? &c->launcher_log->job : NULL;
    bool was_killed = job && job->oom_kills > 0 && (job->signal == SIGKILL || job->exit_status > 0);
    return was_killed || hs_profile_observation(c->profile, HS_OBS_OOM);
}

/* Uses the largest unit of which there are at least two. */
static hs_short_string format_time_left(double ns) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"days", 86400}, {"hours", 3600}, {"minutes", 60}};
    double seconds = ns / HS_SECOND;
    for (size_t i = 0; i < HS_COUNT(units); i++) {
        if (seconds >= 2 * units[i].seconds) {
            hs_short_string out;
            snprintf(out.text, sizeof out.text, "%.0f %s", seconds / units[i].seconds, units[i].name);
            return out;
        }
    }
    return hs_duration((int64_t)ns);
}

void hs_leak_describe(const hs_rule_context *c, hs_finding *finding, hs_evidence *evidence) {
    const hs_memory_trend *trend = &c->memory_trend;
    assert(trend->steps != 0);
    int64_t headroom_bytes = hs_context_headroom_bytes(c, trend->on_device);
    hs_text_printf(&finding->detail, "%s grew by %s a step, %s in all",
                   trend->on_device ? "the GPU's memory" : "memory",
                   hs_size(trend->bytes / trend->steps).text, hs_size(trend->bytes).text);
    bool began_late = trend->first_step * 5 > c->steps->count && trend->first_step > 12;
    if (began_late)
        hs_text_printf(&finding->detail, ", from about step %s on", hs_number(trend->first_step).text);
    evidence[0] = (hs_evidence){"bytes_per_step", hs_share(trend->bytes, trend->steps)};
    evidence[1] = (hs_evidence){"bytes", (double)trend->bytes};
    if (hs_leak_ended_in_oom(c)) {
        hs_text_add(&finding->detail, ", until the job died of it");
    } else if (headroom_bytes != HS_UNKNOWN && !trend->levels_off) {
        double headroom_ratio = hs_share(headroom_bytes, trend->bytes);
        double left_ns = fmin(headroom_ratio * (double)trend->ns, 1e18);
        int64_t left_steps = hs_scale(trend->steps, fmin(headroom_ratio, 1e9));
        hs_text_printf(&finding->detail, "; at that rate the %s that is left lasts about %s, or %s steps",
                       hs_size(headroom_bytes).text, format_time_left(left_ns).text,
                       hs_number(left_steps).text);
        evidence[2] = (hs_evidence){"time_left_us", left_ns / HS_US};
    }
}
