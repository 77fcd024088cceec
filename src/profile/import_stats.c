/* import_stats.c: the sentence for each counter, in the form "<verb> <count> <noun>s <rest>". */
#include "profile/import_stats.h"

#include "base/units.h"

static const struct {
    const char *verb, *noun, *rest;
} wording[HS_NOTICE_KINDS] = {
    [HS_NOTICE_INVALID_JSON] = {"repaired", "event", "with a missing value, a bare word or a stray comma"},
    [HS_NOTICE_STRAY_QUOTES] = {"repaired", "event",
                                "with unescaped quotes, by guessing where the text ends"},
    [HS_NOTICE_BACKSLASHES] = {"kept the backslashes in", "text", "as typed, since they are no JSON escapes"},
    [HS_NOTICE_NOT_UTF8] = {"repaired", "text", "with bytes that are not UTF-8; U+FFFD stands for them"},
    [HS_NOTICE_QUOTED_TIME] = {"read the times of", "event", "from strings"},
    [HS_NOTICE_LOST_ARGS] = {"kept", "event", "with unreadable arguments, without those"},
    [HS_NOTICE_BROKEN_EVENT] = {"skipped", "event", "that could not be read"},
    [HS_NOTICE_BROKEN_HEADER] = {"skipped", "damaged field", "outside the trace's events"},
    [HS_NOTICE_NO_TIME] = {"skipped", "event", "with a zero, missing or impossible timestamp"},
    [HS_NOTICE_NEGATIVE_DURATION] = {"gave", "event", "with a negative or missing duration no length"},
    [HS_NOTICE_ENDLESS] = {"clipped", "event", "of impossible length to the end of the trace"},
    [HS_NOTICE_UNPAIRED_PHASE] = {"skipped", "begin or end event", "of a kind that torch does not write"},
    [HS_NOTICE_UNKNOWN_CATEGORY] = {"skipped", "event", "of a category that hotstep does not know"},
    [HS_NOTICE_LEGACY_DEVICE] = {"skipped", "device range",
                                 "of the legacy profiler, which records no kernels"},
    [HS_NOTICE_LEGACY_LAUNCH] = {"GPU data is missing for", "operator",
                                 "that used the GPU: the legacy profiler records no kernels"},
    [HS_NOTICE_CROSSING] = {"found", "range", "crossing the end of another, and took them for siblings"},
    [HS_NOTICE_COVERING_KERNEL] =
        {"found", "kernel",
         "reported as running over many later ones on its stream; busy time may be too high"},
    [HS_NOTICE_ORPHAN_KERNEL] =
        {"found no launch for", "device event",
         "(launched before profiling began, or not recorded); no operator gets that time"},
    [HS_NOTICE_BROKEN_RECORD] = {"skipped", "damaged record", "in the log"},
};

void hs_notice_describe(hs_text *out, hs_notice stat, int64_t count) {
    assert(stat < HS_NOTICE_KINDS);
    hs_text_printf(out, "%s %s %s%s %s", wording[stat].verb, hs_number(count).text, wording[stat].noun,
                   hs_plural(count), wording[stat].rest);
}
