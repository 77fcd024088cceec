/* profile.c: creates, seals, searches and frees a profile. */
#include "profile/profile.h"

const hs_column hs_event_layout[] = {
    HS_COLUMN(hs_events, start_ns), HS_COLUMN(hs_events, dur_ns),
    HS_COLUMN(hs_events, name),     HS_COLUMN(hs_events, detail),
    HS_COLUMN(hs_events, link),     HS_COLUMN(hs_events, thread),
    HS_COLUMN(hs_events, kind),     {0},
};

const hs_column hs_work_layout[] = {
    HS_COLUMN(hs_work, start_ns),      HS_COLUMN(hs_work, dur_ns),      HS_COLUMN(hs_work, name),
    HS_COLUMN(hs_work, group),         HS_COLUMN(hs_work, correlation), HS_COLUMN(hs_work, stream),
    HS_COLUMN(hs_work, geometry),      HS_COLUMN(hs_work, device),      HS_COLUMN(hs_work, kind),
    HS_COLUMN(hs_work, blocks_per_sm), HS_COLUMN(hs_work, occupancy),   {0},
};

const hs_column hs_allocation_layout[] = {
    HS_COLUMN(hs_allocations, time_ns),
    HS_COLUMN(hs_allocations, bytes),
    HS_COLUMN(hs_allocations, total_bytes),
    HS_COLUMN(hs_allocations, address),
    HS_COLUMN(hs_allocations, thread),
    HS_COLUMN(hs_allocations, device),
    {0},
};

hs_profile *hs_profile_new(void) {
    hs_profile *profile = calloc(1, sizeof *profile);
    if (!profile || !hs_vec_push(&profile->details, (hs_detail){0})) {
        free(profile);
        return NULL;
    }
    profile->rank = HS_UNKNOWN;
    profile->world_size = HS_UNKNOWN;
    profile->cores = HS_UNKNOWN;
    profile->peak_rss_bytes = HS_UNKNOWN;
    profile->pid = HS_UNKNOWN;
    profile->started_ns = HS_UNKNOWN;
    profile->alive_ns = HS_UNKNOWN;
    for (int kind = 0; kind < HS_META_COUNT; kind++)
        profile->facts[kind] = HS_UNKNOWN;
    return profile;
}

bool hs_profile_seal(hs_profile *p) {
    return hs_rows_sort(&p->events.rows, hs_event_layout, p->events.start_ns, p->events.dur_ns) &&
           hs_rows_sort(&p->work.rows, hs_work_layout, p->work.start_ns, p->work.dur_ns) &&
           hs_rows_sort(&p->allocations.rows, hs_allocation_layout, p->allocations.time_ns, NULL);
}

hs_str hs_profile_intern(hs_profile *profile, hs_slice bytes) {
    hs_text valid = {0};
    hs_text_utf8(&valid, bytes);
    hs_str id = valid.failed ? HS_NONE : hs_intern(&profile->strings, hs_text_slice(&valid));
    hs_text_free(&valid);
    return id;
}

bool hs_profile_warn(hs_profile *profile, const char *format, ...) {
    hs_text text = {0};
    va_list args;
    va_start(args, format);
    hs_text_vprintf(&text, format, args);
    va_end(args);
    hs_str id = text.failed ? HS_NONE : hs_profile_intern(profile, hs_text_slice(&text));
    hs_text_free(&text);
    return id != HS_NONE && hs_vec_push(&profile->warnings, id);
}

const hs_lines *hs_profile_lines(const hs_profile *profile, hs_source_note_kind kind, hs_str file,
                                 uint32_t line) {
    for (size_t i = profile->lines.len; i-- > 0;) {
        const hs_lines *note = &profile->lines.at[i];
        if (note->kind == kind && note->file == file && note->first == line)
            return note;
    }
    return NULL;
}

const hs_clue *hs_profile_clue(const hs_profile *profile, hs_observation_kind kind) {
    for (size_t i = profile->clues.len; i-- > 0;)
        if (profile->clues.at[i].kind == kind)
            return &profile->clues.at[i];
    return NULL;
}

bool hs_profile_sources(const hs_profile *profile, hs_map *sources) {
    for (size_t i = 0; i < profile->lines.len; i++) {
        const hs_lines *note = &profile->lines.at[i];
        if (note->kind == HS_SOURCE_TEXT && !hs_map_put(sources, hs_key(note->file, note->first), note->text))
            return false;
    }
    return true;
}

int64_t hs_most_workers(const hs_profile *profile) {
    int64_t max_workers = 0;
    for (size_t i = 0; i < profile->loaders.len; i++)
        max_workers = hs_max(max_workers, profile->loaders.at[i].workers);
    return max_workers;
}

void hs_profile_free(hs_profile *profile) {
    if (!profile)
        return;
    hs_strings_free(&profile->strings);
    hs_rows_free(&profile->events.rows, hs_event_layout);
    hs_rows_free(&profile->work.rows, hs_work_layout);
    hs_rows_free(&profile->allocations.rows, hs_allocation_layout);
    hs_map_free(&profile->device_names);
    hs_vec_free(&profile->threads);
    hs_vec_free(&profile->details);
    hs_vec_free(&profile->geometries);
    hs_vec_free(&profile->refusals);
    hs_vec_free(&profile->scopes);
    hs_vec_free(&profile->segments);
    hs_vec_free(&profile->spans);
    hs_vec_free(&profile->windows);
    hs_vec_free(&profile->lines);
    hs_vec_free(&profile->loaders);
    for (int kind = 0; kind < HS_STALL_KINDS; kind++)
        hs_vec_free(&profile->episodes[kind]);
    hs_vec_free(&profile->pauses);
    hs_vec_free(&profile->clues);
    hs_vec_free(&profile->heap);
    hs_vec_free(&profile->device_heap);
    hs_vec_free(&profile->yardsticks);
    hs_vec_free(&profile->lags);
    hs_vec_free(&profile->training.models);
    hs_vec_free(&profile->training.settings);
    hs_vec_free(&profile->training.losses);
    hs_vec_free(&profile->training.layers);
    hs_gauges_free(&profile->gauges);
    hs_vec_free(&profile->warnings);
    free(profile);
}
