#include "read/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MOST_NS (INT64_C(1) << 61)
#define LONGEST_NS (INT64_C(1) << 50)

typedef struct {
    const char *path;
    int64_t since_ns;
    const hs_read_options *options;
    hs_profile *profile;
    FILE *file;
    hs_log_header header;
    int64_t facts[HS_FACT_COUNT];
    HS_VEC(hs_str) texts; /* Text 1 is at index 0. */
    hs_map module_paths, module_types;
    bool in_window; /* Tallies and segments belong to a window that is being kept. */
    int64_t spans_until_ns;
} reader;

typedef enum { KEPT, DAMAGED, NO_MEMORY } outcome;

static outcome kept_if(bool allocated) {
    return allocated ? KEPT : NO_MEMORY;
}

static hs_str text_of(const reader *r, uint32_t id) {
    return id && id <= r->texts.len ? r->texts.at[id - 1] : 0;
}

static hs_scope_id scope_of(const reader *r, uint32_t id) {
    return id < r->profile->scopes.len ? id : HS_NONE;
}

static bool is_time(int64_t ns) {
    return ns >= 0 && ns < MOST_NS;
}

static outcome read_text(reader *r, const hs_record *record) {
    hs_text text = {0};
    char piece[sizeof(hs_record)];
    for (size_t left = record->text.len; left && fread(piece, sizeof piece, 1, r->file) == 1;) {
        size_t len = left < sizeof piece ? left : sizeof piece;
        hs_text_append(&text, (hs_slice){piece, len});
        left -= len;
    }
    hs_str id = text.failed ? HS_NONE : hs_profile_intern(r->profile, hs_text_slice(&text));
    hs_text_free(&text);
    return kept_if(id != HS_NONE && hs_vec_push(&r->texts, id));
}

static outcome read_fact(reader *r, const hs_record *record) {
    hs_str text = text_of(r, record->fact.text);
    if (record->kind == HS_FACT_WARNING)
        return kept_if(hs_vec_push(&r->profile->warnings, text));
    if (record->kind == HS_FACT_TORCH_VERSION)
        r->profile->torch_version = text;
    else if (record->kind < HS_FACT_COUNT && record->fact.number >= 0)
        r->facts[record->kind] = record->fact.number;
    return KEPT;
}

static outcome read_span(reader *r, const hs_record *record) {
    int64_t start_ns = record->span.start_ns, dur_ns = record->span.dur_ns;
    if (record->kind >= HS_SPAN_KINDS || start_ns < r->since_ns)
        return KEPT;
    if (!is_time(start_ns) || start_ns < r->spans_until_ns || dur_ns < 0 || dur_ns > LONGEST_NS)
        return DAMAGED;
    r->spans_until_ns = start_ns + dur_ns;
    hs_span span = {
        .start_ns = start_ns + r->header.epoch_ns,
        .dur_ns = dur_ns,
        .scope = scope_of(r, record->id),
        .subject = record->span.subject,
        .batch = record->span.batch,
        .kind = record->kind,
        .flags = record->flags,
        .used = record->used != 0,
    };
    return kept_if(hs_vec_push(&r->profile->spans, span));
}

static outcome read_scope(reader *r, const hs_record *record) {
    hs_scope scope = {
        .parent = scope_of(r, record->scope.parent),
        .kind = record->kind <= HS_SCOPE_ACTIVITY ? record->kind : HS_SCOPE_ACTIVITY,
        .name = text_of(r, record->scope.function),
        .file = text_of(r, record->scope.file),
        .line = record->scope.line,
        .first_line = record->scope.first_line,
        .window = HS_NONE,
    };
    return kept_if(hs_vec_push(&r->profile->scopes, scope));
}

static outcome read_tally(reader *r, const hs_record *record) {
    if (!r->in_window)
        return KEPT;
    if (scope_of(r, record->id) == HS_NONE || record->tally.self_ns < 0 || record->tally.self_ns > LONGEST_NS)
        return DAMAGED;
    hs_scope *scope = &r->profile->scopes.at[record->id];
    if (record->tally.self_ns >= scope->self_ns)
        scope->window = (uint32_t)r->profile->windows.len - 1;
    scope->self_ns += record->tally.self_ns;
    scope->hits += record->tally.hits;
    scope->calls += record->tally.calls;
    scope->repeats += record->tally.repeats;
    return KEPT;
}

static outcome add_segment(reader *r, int64_t end_ns, hs_scope_id scope) {
    hs_profile *profile = r->profile;
    if (!is_time(end_ns))
        return DAMAGED;
    hs_segment segment = {end_ns + r->header.epoch_ns, scope};
    if (profile->segments.len && segment.end_ns < hs_vec_last(&profile->segments)->end_ns)
        return DAMAGED;
    return kept_if(hs_vec_push(&profile->segments, segment));
}

/* A range that was open as the window closed, such as the optimizer's, seems to last until torch had wound
 * up. */
static void clip_to_window(hs_profile *profile, hs_row first) {
    int64_t end_ns = hs_vec_last(&profile->windows)->end_ns;
    for (hs_row row = first; row < profile->events.rows.len; row++)
        profile->events.dur_ns[row] =
            hs_max(0, hs_min(profile->events.dur_ns[row], end_ns - profile->events.start_ns[row]));
}

/* A window whose trace is lost still has its lines, and costs the run nothing else. */
static outcome read_window_trace(reader *r, const hs_record *record) {
    hs_text path = {0};
    hs_text_printf(&path, "%.*s.window%u.json", (int)(strlen(r->path) - strlen(HS_LOG_SUFFIX)), r->path,
                   record->id);
    if (path.failed)
        return NO_MEMORY;
    hs_read_options options = *r->options;
    options.shift_ns = r->header.epoch_ns - record->window.epoch_ns;
    hs_row first = r->profile->events.rows.len;
    hs_error err;
    int fd = open(path.at, O_RDONLY | O_CLOEXEC);
    hs_status status =
        fd < 0 ? hs_fail_os(&err, "cannot open it") : hs_trace_read(fd, &options, r->profile, &err);
    bool ok = status == HS_OK ||
              (status != HS_ERR_MEMORY && hs_profile_warn(r->profile, "the operators in %s are missing: %s",
                                                          basename(path.at), err.message));
    clip_to_window(r->profile, first);
    if (fd >= 0)
        close(fd);
    hs_text_free(&path);
    return kept_if(ok);
}

static outcome read_window(reader *r, const hs_record *record) {
    int64_t start_ns = record->window.start_ns, end_ns = record->window.end_ns, epoch_ns = r->header.epoch_ns;
    r->in_window = false;
    if (start_ns < r->since_ns)
        return KEPT;
    if (!is_time(end_ns) || end_ns < start_ns || !is_time(record->window.epoch_ns))
        return DAMAGED;
    outcome opened = add_segment(r, start_ns, HS_NONE);
    if (opened != KEPT)
        return opened;
    hs_window window = {start_ns + epoch_ns, end_ns + epoch_ns, record->flags & HS_WINDOW_CUT};
    if (!hs_vec_push(&r->profile->windows, window))
        return NO_MEMORY;
    r->in_window = !record->used; /* One that was replaced only says which steps were slowed. */
    return r->in_window ? read_window_trace(r, record) : KEPT;
}

static outcome read_record(reader *r, const hs_record *record) {
    hs_profile *profile = r->profile;
    switch (record->type) {
    case HS_RECORD_SPAN: return read_span(r, record);
    case HS_RECORD_TEXT: return read_text(r, record);
    case HS_RECORD_FACT: return read_fact(r, record);
    case HS_RECORD_SCOPE: return read_scope(r, record);
    case HS_RECORD_TALLY: return read_tally(r, record);
    case HS_RECORD_WINDOW: return read_window(r, record);
    case HS_RECORD_SEGMENT:
        return r->in_window ? add_segment(r, record->segment.end_ns, scope_of(r, record->id)) : KEPT;
    case HS_RECORD_MODULE:
        return kept_if(hs_map_put(&r->module_paths, record->id, text_of(r, record->module.path)) &&
                       hs_map_put(&r->module_types, record->id, text_of(r, record->module.type)));
    case HS_RECORD_LINES:
        return kept_if(hs_vec_push(&profile->lines, (hs_lines){record->kind, text_of(r, record->lines.file),
                                                               text_of(r, record->lines.text),
                                                               record->lines.first, record->lines.last}));
    case HS_RECORD_LOADER:
        return kept_if(
            hs_vec_push(&profile->loaders,
                        (hs_loader){record->loader.number, scope_of(r, record->id), record->loader.batch,
                                    record->loader.workers, record->flags & HS_LOADER_STREAM}));
    default: return KEPT;
    }
}

/* Modules get their paths when a window closes. A comprehension is part of the function that holds it. */
static void name_scopes(reader *r) {
    hs_profile *profile = r->profile;
    for (size_t i = 0; i < profile->scopes.len; i++) {
        hs_scope *scope = &profile->scopes.at[i];
        const hs_scope *parent = scope->parent == HS_NONE ? NULL : &profile->scopes.at[scope->parent];
        const char *name = hs_name(profile, scope->name);
        if (scope->kind == HS_SCOPE_MODULE) {
            hs_str path = hs_map_get(&r->module_paths, scope->line);
            scope->name = path == HS_NONE ? 0 : path;
            scope->file = path == HS_NONE ? 0 : hs_map_get(&r->module_types, scope->line);
        } else if (parent && parent->file == scope->file &&
                   (hs_ends_with(name, "comp>") || hs_ends_with(name, "<genexpr>"))) {
            scope->name = parent->name;
            scope->first_line = parent->first_line;
            scope->calls = 0;
        }
    }
}

static hs_status read_records(reader *r, hs_error *err) {
    if (fread(&r->header, sizeof r->header, 1, r->file) != 1 ||
        memcmp(r->header.magic, HS_LOG_MAGIC, sizeof r->header.magic) != 0 || !is_time(r->header.epoch_ns))
        return hs_fail(err, HS_ERR_FORMAT, "%s: not a hotstep log", r->path);
    if (r->header.version > HS_LOG_VERSION)
        return hs_fail(err, HS_ERR_FORMAT,
                       "%s: a newer hotstep wrote this (format %u; this one reads up to %d)", r->path,
                       r->header.version, HS_LOG_VERSION);
    hs_record record;
    while (fread_unlocked(&record, sizeof record, 1, r->file) == 1 && record.type != HS_RECORD_END) {
        outcome result = read_record(r, &record);
        if (result == NO_MEMORY)
            return hs_fail_memory(err);
        r->profile->notices[HS_NOTICE_BROKEN_RECORD] += result == DAMAGED;
    }
    name_scopes(r);
    return ferror(r->file) ? hs_fail_os(err, r->path) : HS_OK;
}

static hs_status read_log(reader *r, hs_error *err) {
    for (int fact = 0; fact < HS_FACT_COUNT; fact++)
        r->facts[fact] = HS_UNKNOWN;
    r->file = fopen(r->path, "rbe");
    if (!r->file)
        return errno == ENOMEM ? hs_fail_memory(err) : hs_fail_os(err, r->path);
    hs_status status = read_records(r, err);
    fclose(r->file);
    hs_vec_free(&r->texts);
    hs_map_free(&r->module_paths);
    hs_map_free(&r->module_types);
    return status;
}

hs_status hs_recording_read(const char *path, int64_t since_ns, const hs_read_options *options,
                            hs_profile *profile, hs_error *err) {
    reader r = {.path = path, .since_ns = since_ns, .options = options, .profile = profile};
    HS_TRY(read_log(&r, err));
    profile->recorded = true;
    profile->cores = r.facts[HS_FACT_CORES];
    profile->peak_rss_bytes = r.facts[HS_FACT_PEAK_RSS];
    if (r.facts[HS_FACT_RANK] != HS_UNKNOWN)
        profile->rank = r.facts[HS_FACT_RANK];
    return HS_OK;
}

hs_status hs_job_read(const char *path, hs_job *job, hs_error *err) {
    reader r = {.path = path, .options = &(hs_read_options){0}, .profile = hs_profile_new()};
    if (!r.profile)
        return hs_fail_memory(err);
    hs_status status = read_log(&r, err);
    *job = (hs_job){r.facts[HS_FACT_EXIT_STATUS], r.facts[HS_FACT_SIGNAL], r.facts[HS_FACT_PEAK_RSS]};
    hs_profile_free(r.profile);
    return status;
}
