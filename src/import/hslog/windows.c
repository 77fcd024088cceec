/* windows.c: reads the scope tree and the profiling windows: each window's times for lines and modules, and
 * its torch.profiler trace, which is a separate file. */
#include "import/hslog/internal.h"

#include "import/kineto/reader.h"

#include <fcntl.h>
#include <unistd.h>

static hs_hslog_result read_scope(hs_hslog_reader *r, const hs_record *record) {
    hs_scope scope = {
        .parent = hs_hslog_scope(r, record->scope.parent),
        .kind = record->kind <= HS_SCOPE_SPAN ? record->kind : HS_SCOPE_SPAN,
        .name = hs_hslog_text(r, record->scope.function),
        .file = hs_hslog_text(r, record->scope.file),
        .line = record->scope.line,
        .first_line = record->scope.first_line,
        .window = HS_NONE,
        .worker_of = r->worker_of,
    };
    return hs_hslog_stored(hs_profile_add_scope(r->profile, scope));
}

/* Adds one scope's totals for the latest window. */
static hs_hslog_result read_tally(hs_hslog_reader *r, const hs_record *record) {
    if (!r->in_window)
        return HS_HSLOG_OK;
    hs_scope_id id = hs_hslog_scope(r, record->id);
    if (id == HS_NONE || record->tally.self_ns < 0 || record->tally.self_ns > HS_HSLOG_MAX_DUR_NS)
        return HS_HSLOG_DAMAGED;
    hs_scope *scope = &r->profile->scopes.at[id];
    if (record->tally.self_ns >= scope->self_ns && !r->worker_of)
        scope->window = hs_vec_last(&r->profile->windows)->group;
    scope->self_ns += record->tally.self_ns;
    scope->hits += record->tally.hits;
    scope->calls += record->tally.calls;
    scope->repeats += record->tally.repeats;
    return HS_HSLOG_OK;
}

static hs_hslog_result add_segment(hs_hslog_reader *r, int64_t end_ns, hs_scope_id scope) {
    hs_profile *profile = r->profile;
    if (!hs_hslog_is_time(end_ns))
        return HS_HSLOG_DAMAGED;
    hs_segment segment = {hs_hslog_wall_ns(r, end_ns), scope};
    if (profile->segments.len && segment.end_ns < hs_vec_last(&profile->segments)->end_ns)
        return HS_HSLOG_DAMAGED;
    return hs_hslog_stored(hs_vec_push(&profile->segments, segment));
}

/* Ends the events from row `first` on no later than the latest window. A range that was still open when the
 * window closed, such as the optimizer's, is written as lasting until torch's profiler had stopped. */
static void clip_to_window(hs_profile *profile, hs_row first) {
    assert(profile->windows.len > 0);
    hs_events *events = &profile->events;
    int64_t end_ns = hs_vec_last(&profile->windows)->end_ns;
    for (hs_row row = first; row < events->rows.len; row++)
        events->dur_ns[row] = hs_max(0, hs_min(events->dur_ns[row], end_ns - events->start_ns[row]));
}

static hs_status read_trace_file(const char *path, const hs_read_options *options, hs_profile *profile,
                                 hs_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return hs_fail_os(err, "cannot open it");
    hs_status status = hs_kineto_read(fd, options, profile, err);
    close(fd);
    return status;
}

/* A trace that is missing or unreadable gives a warning, not an error: the window still has its
 * line times. */
static hs_hslog_result read_window_trace(hs_hslog_reader *r, const hs_record *record) {
    int stem_len = (int)(strlen(r->path) - strlen(HS_LOG_SUFFIX));
    hs_text path = {0};
    hs_text_printf(&path, "%.*s.window%u.json", stem_len, r->path, record->id);
    if (path.failed)
        return HS_HSLOG_NO_MEMORY;
    /* The trace uses the wall clock, which may have been adjusted since the log's header was written. */
    hs_read_options options = *r->options;
    options.shift_ns = r->header.epoch_ns - record->window.epoch_ns;
    hs_row first = r->profile->events.rows.len;
    hs_error err;
    hs_status status = read_trace_file(path.at, &options, r->profile, &err);
    bool ok = status != HS_ERR_MEMORY;
    if (ok && status != HS_OK)
        ok = hs_profile_warn(r->profile, "the operators in %s are missing: %s", basename(path.at),
                             err.message);
    if (record->kind != HS_WINDOW_USER_PROFILER)
        clip_to_window(r->profile, first);
    hs_text_free(&path);
    return hs_hslog_stored(ok);
}

static hs_hslog_result read_window(hs_hslog_reader *r, const hs_record *record) {
    int64_t start_ns = record->window.start_ns, end_ns = record->window.end_ns;
    bool replaced = record->used;
    if (r->worker_of) { /* Its tallies count, but its windows are not added to the rank's. */
        r->in_window = !replaced && start_ns >= r->since_ns;
        return HS_HSLOG_OK;
    }
    r->in_window = false;
    if (start_ns < r->since_ns)
        return HS_HSLOG_OK;
    if (!hs_hslog_is_time(end_ns) || end_ns < start_ns || !hs_hslog_is_time(record->window.epoch_ns))
        return HS_HSLOG_DAMAGED;
    hs_hslog_result gap =
        add_segment(r, start_ns, HS_NONE); /* The time since the previous window has no scope. */
    if (gap != HS_HSLOG_OK)
        return gap;

    uint32_t index = (uint32_t)r->profile->windows.len;
    bool is_main = record->kind >= HS_WINDOW_MAIN && !replaced;
    if (is_main && !r->main_window)
        r->main_window = index + 1;
    hs_window window = {
        .start_ns = hs_hslog_wall_ns(r, start_ns),
        .end_ns = hs_hslog_wall_ns(r, end_ns),
        .group = is_main ? r->main_window - 1 : index,
        .cut = record->flags & HS_WINDOW_CUT,
        .is_main = is_main,
        .replaced = replaced,
    };
    if (!hs_vec_push(&r->profile->windows, window))
        return HS_HSLOG_NO_MEMORY;
    if (replaced) /* It is kept only to show which steps the profiler slowed. */
        return HS_HSLOG_OK;
    r->in_window = true;
    return record->flags & HS_WINDOW_NO_TRACE ? HS_HSLOG_OK : read_window_trace(r, record);
}

static hs_hslog_result read_segment(hs_hslog_reader *r, const hs_record *record) {
    if (!r->in_window || r->worker_of)
        return HS_HSLOG_OK;
    return add_segment(r, record->segment.end_ns, hs_hslog_scope(r, record->id));
}

static hs_hslog_result read_module(hs_hslog_reader *r, const hs_record *record) {
    return hs_hslog_stored(hs_map_put(&r->module_paths, record->id, hs_hslog_text(r, record->module.path)) &&
                           hs_map_put(&r->module_types, record->id, hs_hslog_text(r, record->module.type)));
}

static hs_hslog_result read_source_note(hs_hslog_reader *r, const hs_record *record) {
    hs_source_note note = {
        .kind = record->kind,
        .file = hs_hslog_text(r, record->source_note.file),
        .text = hs_hslog_text(r, record->source_note.text),
        .first = record->source_note.first,
        .last = record->source_note.last,
    };
    return hs_hslog_stored(hs_vec_push(&r->profile->source_notes, note));
}

hs_hslog_result hs_hslog_read_window_record(hs_hslog_reader *r, const hs_record *record) {
    switch (record->type) {
    case HS_RECORD_SCOPE: return read_scope(r, record);
    case HS_RECORD_TALLY: return read_tally(r, record);
    case HS_RECORD_WINDOW: return read_window(r, record);
    case HS_RECORD_SEGMENT: return read_segment(r, record);
    case HS_RECORD_MODULE: return read_module(r, record);
    case HS_RECORD_SOURCE_NOTE: return read_source_note(r, record);
    default: return HS_HSLOG_OK;
    }
}

/* Python names these frames <listcomp>, <setcomp>, <dictcomp> and <genexpr>. */
static bool is_comprehension(const char *function) {
    return hs_ends_with(function, "comp>") || hs_ends_with(function, "<genexpr>");
}

void hs_hslog_name_scopes(hs_hslog_reader *r) {
    hs_profile *profile = r->profile;
    for (size_t i = r->first_scope; i < profile->scopes.len; i++) {
        hs_scope *scope = &profile->scopes.at[i];
        const hs_scope *parent = scope->parent == HS_NONE ? NULL : &profile->scopes.at[scope->parent];
        const char *name = hs_name(profile, scope->name);
        if (scope->kind == HS_SCOPE_MODULE) {
            hs_str path = hs_map_get(&r->module_paths, scope->line);
            scope->name = path == HS_NONE ? 0 : path;
            scope->file = path == HS_NONE ? 0 : hs_map_get(&r->module_types, scope->line);
        } else if (parent && parent->file == scope->file && is_comprehension(name)) {
            scope->name = parent->name;
            scope->first_line = parent->first_line;
            scope->calls = 0;
        }
    }
}
