#include "import/hslog/internal.h"

enum { MOST_CLUES = 1 << 14 };

/* A profile() block that joins a recording keeps what was found of the script, but not of the steps before
 * it. */
static bool is_of_steps(hs_clue_kind kind) {
    return kind == HS_CLUE_STALE || kind == HS_CLUE_KEEPER || kind == HS_CLUE_GRAPH_KEEPER ||
           kind == HS_CLUE_SPOILED;
}

hs_outcome hs_read_clue(hs_log_reader *r, const hs_record *record) {
    hs_profile *profile = r->profile;
    if (record->kind >= HS_CLUE_KINDS || profile->clues.len == MOST_CLUES ||
        (is_of_steps(record->kind) && !profile->spans.len))
        return HS_KEPT;
    if (!(record->clue.value >= 0 && record->clue.value < 0x1p60))
        return HS_DAMAGED;
    hs_clue clue = {
        .kind = record->kind,
        .flags = record->flags,
        .file = hs_text_of(r, record->clue.file),
        .name = hs_text_of(r, record->clue.name),
        .text = hs_text_of(r, record->clue.text),
        .line = record->clue.line,
        .number = record->id,
        .value = record->clue.value,
    };
    return hs_kept_if(hs_vec_push(&profile->clues, clue));
}

hs_outcome hs_read_level(hs_log_reader *r, const hs_record *record) {
    hs_levels *levels = record->kind ? &r->profile->device_heap : &r->profile->heap;
    int64_t time_ns = record->level.time_ns;
    if (record->kind > 1 || time_ns < r->since_ns)
        return HS_KEPT;
    if (!hs_is_time(time_ns) || record->level.bytes < 0 || record->level.bytes > INT64_C(1) << 50 ||
        (levels->len && time_ns + r->header.epoch_ns < hs_vec_last(levels)->time_ns))
        return HS_DAMAGED;
    return hs_kept_if(hs_vec_push(levels, (hs_level){time_ns + r->header.epoch_ns, record->level.bytes,
                                                     record->level.ran_ms * HS_MS,
                                                     record->level.queued_ms * HS_MS, record->id}));
}

hs_outcome hs_read_yardstick(hs_log_reader *r, const hs_record *record) {
    int64_t time_ns = record->yardstick.time_ns, dur_ns = record->yardstick.dur_ns,
            kernel_ns = record->yardstick.kernel_ns;
    if (!hs_is_time(time_ns) || dur_ns < 0 || kernel_ns < 0)
        return HS_DAMAGED;
    if (time_ns < r->since_ns || !dur_ns || dur_ns > HS_SECOND)
        return HS_KEPT;
    return hs_kept_if(hs_vec_push(&r->profile->yardsticks, (hs_yardstick){time_ns + r->header.epoch_ns,
                                                                          dur_ns, kernel_ns, record->id}));
}
