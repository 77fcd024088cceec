#include "diagnose/memory_leaks.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>

const hs_clue *hs_leak_retainer(const hs_rule_context *c) {
    enum { LOOK_BACK = 64 };
    const hs_clue *clues = c->profile->clues.at, *best = NULL;
    double most = 0;
    for (size_t i = 0; i < c->profile->clues.len; i++) {
        if (clues[i].kind != HS_CLUE_KEEPER || clues[i].flags & HS_CLUE_REPLACED)
            continue;
        /* One that grew once may have just been made, so it counts for much less. */
        double growth = clues[i].value / 16;
        for (size_t back = 1; back <= i && back < LOOK_BACK; back++)
            if (clues[i - back].kind == HS_CLUE_KEEPER && clues[i - back].name == clues[i].name)
                growth = clues[i].value - clues[i - back].value;
        if (growth > most) {
            most = growth;
            best = &clues[i];
        }
    }
    return most * 100 >= (double)c->memory_trend.bytes || (best && best->flags & HS_CLUE_SCALARS) ? best
                                                                                                  : NULL;
}

bool hs_leak_ended_in_oom(const hs_rule_context *c) {
    const hs_job *job = c->launcher_log ? &c->launcher_log->job : &(hs_job){0};
    return (job->oom_kills > 0 && (job->signal == SIGKILL || job->exit_status > 0)) ||
           hs_profile_clue(c->profile, HS_CLUE_REFUSED);
}

static hs_words time_left(double ns) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"days", 86400}, {"hours", 3600}, {"minutes", 60}};
    hs_words words = hs_duration((int64_t)ns);
    for (size_t i = HS_COUNT(units); i-- > 0;)
        if (ns / HS_SECOND >= 2 * units[i].seconds)
            snprintf(words.text, sizeof words.text, "%.0f %s", ns / HS_SECOND / units[i].seconds,
                     units[i].name);
    return words;
}

void hs_leak_describe(const hs_rule_context *c, hs_finding *finding, hs_evidence *evidence) {
    const hs_growth_trend *growth = &c->memory_trend;
    int64_t room = hs_context_headroom_bytes(c, growth->on_device);
    hs_text_printf(&finding->detail, "%s grew by %s a step, %s in all",
                   growth->on_device ? "the GPU's memory" : "memory",
                   hs_size(growth->bytes / growth->steps).text, hs_size(growth->bytes).text);
    if (growth->first_step * 5 > c->steps->count && growth->first_step > 12)
        hs_text_printf(&finding->detail, ", from about step %s on", hs_number(growth->first_step).text);
    evidence[0] = (hs_evidence){"bytes_per_step", hs_share(growth->bytes, growth->steps)};
    evidence[1] = (hs_evidence){"bytes", (double)growth->bytes};
    if (hs_leak_ended_in_oom(c)) {
        hs_text_add(&finding->detail, ", until the job died of it");
    } else if (room != HS_UNKNOWN && !growth->levels_off) {
        double left_ns = fmin(hs_share(room, growth->bytes) * (double)growth->ns, 1e18);
        hs_text_printf(&finding->detail, "; at that rate the %s that is left lasts about %s, or %s steps",
                       hs_size(room).text, time_left(left_ns).text,
                       hs_number(hs_scale(growth->steps, fmin(hs_share(room, growth->bytes), 1e9))).text);
        evidence[2] = (hs_evidence){"time_left_us", left_ns / HS_US};
    }
}
