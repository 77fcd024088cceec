/* internal.h: what the files that read an event log share. */
#pragma once

#include "import/hslog/reader.h"

#include <stdio.h>

#define HS_LONGEST_NS (INT64_C(1) << 50)

typedef struct {
    const char *path;
    int64_t since_ns;
    const hs_read_options *options;
    hs_profile *profile;
    bool of_worker; /* Only its lines are wanted, and they join those of the rank. */

    FILE *file;
    hs_log_header header;
    HS_VEC(hs_str) texts; /* Text 1 is at index 0. */
    hs_scope_id first_scope;
    hs_map module_paths, module_types;
    HS_VEC(uint32_t) worker_loaders;
    int64_t spans_until_ns;
    bool in_window;       /* Tallies and segments belong to a window that is being kept. */
    uint32_t main_window; /* The first that looked at ordinary steps, plus 1. */
} hs_log_reader;

typedef enum { HS_KEPT, HS_DAMAGED, HS_NO_MEMORY } hs_outcome;

static inline hs_outcome hs_kept_if(bool allocated) {
    return allocated ? HS_KEPT : HS_NO_MEMORY;
}

static inline hs_str hs_text_of(const hs_log_reader *r, uint32_t id) {
    return id && id <= r->texts.len ? r->texts.at[id - 1] : 0;
}

static inline hs_scope_id hs_scope_of(const hs_log_reader *r, uint32_t id) {
    return id < r->profile->scopes.len - r->first_scope ? r->first_scope + id : HS_NONE;
}

static inline bool hs_is_time(int64_t ns) {
    return ns >= 0 && ns < INT64_C(1) << 61;
}

/* log_training.c: losses, layers, models and settings. */
hs_outcome hs_read_training_record(hs_log_reader *r, const hs_record *record);

/* log_clues.c */
hs_outcome hs_read_clue(hs_log_reader *r, const hs_record *record);
hs_outcome hs_read_level(hs_log_reader *r, const hs_record *record);
hs_outcome hs_read_yardstick(hs_log_reader *r, const hs_record *record);

/* log_windows.c: scopes, and what windows saw of them. */
hs_outcome hs_read_window_record(hs_log_reader *r, const hs_record *record);
/* Modules get their paths when a window closes, so this waits for the end of the log. */
void hs_name_scopes(hs_log_reader *r);
