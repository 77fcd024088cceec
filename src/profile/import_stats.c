/* import_stats.c: the sentence for each counter, in the form "<verb> <count> <noun>s <rest>". */
#include "profile/import_stats.h"

#include "base/units.h"

static const struct {
    const char *verb, *noun, *rest;
} wording[HS_STAT_KINDS] = {
    [HS_STAT_INVALID_JSON] = {"repaired", "event", "with a missing value, a bare word or a stray comma"},
    [HS_STAT_STRAY_QUOTES] = {"repaired", "event", "with unescaped quotes, by guessing where the text ends"},
    [HS_STAT_BACKSLASHES] = {"kept the backslashes in", "text", "as typed, since they are no JSON escapes"},
    [HS_STAT_NOT_UTF8] = {"repaired", "text", "with bytes that are not UTF-8; U+FFFD stands for them"},
    [HS_STAT_QUOTED_TIME] = {"read the times of", "event", "from strings"},
    [HS_STAT_LOST_ARGS] = {"kept", "event", "with unreadable arguments, without those"},
    [HS_STAT_BROKEN_EVENT] = {"skipped", "event", "that could not be read"},
    [HS_STAT_BROKEN_HEADER] = {"skipped", "damaged field", "outside the trace's events"},
    [HS_STAT_NO_TIME] = {"skipped", "event", "with a zero, missing or impossible timestamp"},
    [HS_STAT_NEGATIVE_DURATION] = {"gave", "event", "with a negative or missing duration no length"},
    [HS_STAT_ENDLESS] = {"clipped", "event", "of impossible length to the end of the trace"},
    [HS_STAT_UNPAIRED_PHASE] = {"skipped", "begin or end event", "of a kind that torch does not write"},
    [HS_STAT_UNKNOWN_CATEGORY] = {"skipped", "event", "of a category that hotstep does not know"},
    [HS_STAT_LEGACY_DEVICE] = {"skipped", "device range", "of the legacy profiler, which records no kernels"},
    [HS_STAT_LEGACY_LAUNCH] = {"GPU data is missing for", "operator",
                               "that used the GPU: the legacy profiler records no kernels"},
    [HS_STAT_CROSSING] = {"found", "range", "crossing the end of another, and took them for siblings"},
    [HS_STAT_COVERING_KERNEL] =
        {"found", "kernel",
         "reported as running over many later ones on its stream; busy time may be too high"},
    [HS_STAT_ORPHAN_KERNEL] =
        {"found no launch for", "device event",
         "(launched before profiling began, or not recorded); no operator gets that time"},
    [HS_STAT_BROKEN_RECORD] = {"skipped", "damaged record", "in the log"},
};

void hs_import_stat_describe(hs_text *out, hs_import_stat stat, int64_t count) {
    assert(stat < HS_STAT_KINDS);
    hs_text_printf(out, "%s %s %s%s %s", wording[stat].verb, hs_number(count).text, wording[stat].noun,
                   hs_plural(count), wording[stat].rest);
}
