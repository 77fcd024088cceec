#include "import/hslog/internal.h"

#include <fcntl.h>
#include <unistd.h>

static hs_outcome read_scope(hs_log_reader *r, const hs_record *record) {
    hs_scope scope = {
        .parent = hs_scope_of(r, record->scope.parent),
        .kind = record->kind <= HS_SCOPE_ACTIVITY ? record->kind : HS_SCOPE_ACTIVITY,
        .name = hs_text_of(r, record->scope.function),
        .file = hs_text_of(r, record->scope.file),
        .line = record->scope.line,
        .first_line = record->scope.first_line,
        .window = HS_NONE,
    };
    return hs_kept_if(hs_vec_push(&r->profile->scopes, scope));
}

static hs_outcome read_tally(hs_log_reader *r, const hs_record *record) {
    if (!r->in_window)
        return HS_KEPT;
    if (hs_scope_of(r, record->id) == HS_NONE || record->tally.self_ns < 0 ||
        record->tally.self_ns > HS_LONGEST_NS)
        return HS_DAMAGED;
    hs_scope *scope = &r->profile->scopes.at[hs_scope_of(r, record->id)];
    if (record->tally.self_ns >= scope->self_ns && !r->of_worker)
        scope->window = hs_vec_last(&r->profile->windows)->leader;
    scope->self_ns += record->tally.self_ns;
    scope->hits += record->tally.hits;
    scope->calls += record->tally.calls;
    scope->repeats += record->tally.repeats;
    return HS_KEPT;
}

static hs_outcome add_segment(hs_log_reader *r, int64_t end_ns, hs_scope_id scope) {
    hs_profile *profile = r->profile;
    if (!hs_is_time(end_ns))
        return HS_DAMAGED;
    hs_segment segment = {end_ns + r->header.epoch_ns, scope};
    if (profile->segments.len && segment.end_ns < hs_vec_last(&profile->segments)->end_ns)
        return HS_DAMAGED;
    return hs_kept_if(hs_vec_push(&profile->segments, segment));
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
static hs_outcome read_window_trace(hs_log_reader *r, const hs_record *record) {
    hs_text path = {0};
    hs_text_printf(&path, "%.*s.window%u.json", (int)(strlen(r->path) - strlen(HS_LOG_SUFFIX)), r->path,
                   record->id);
    if (path.failed)
        return HS_NO_MEMORY;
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
    if (record->kind != HS_WINDOW_ADOPTED)
        clip_to_window(r->profile, first);
    if (fd >= 0)
        close(fd);
    hs_text_free(&path);
    return hs_kept_if(ok);
}

static hs_outcome read_window(hs_log_reader *r, const hs_record *record) {
    int64_t start_ns = record->window.start_ns, end_ns = record->window.end_ns, epoch_ns = r->header.epoch_ns;
    r->in_window = r->of_worker && !record->used && start_ns >= r->since_ns;
    if (start_ns < r->since_ns || r->of_worker)
        return HS_KEPT;
    if (!hs_is_time(end_ns) || end_ns < start_ns || !hs_is_time(record->window.epoch_ns))
        return HS_DAMAGED;
    hs_outcome opened = add_segment(r, start_ns, HS_NONE);
    if (opened != HS_KEPT)
        return opened;
    uint32_t index = (uint32_t)r->profile->windows.len;
    bool is_main = record->kind >= HS_WINDOW_MAIN && !record->used;
    r->main_window = is_main && !r->main_window ? index + 1 : r->main_window;
    hs_window window = {
        start_ns + epoch_ns,           end_ns + epoch_ns, is_main ? r->main_window - 1 : index,
        record->flags & HS_WINDOW_CUT, is_main,           record->used};
    if (!hs_vec_push(&r->profile->windows, window))
        return HS_NO_MEMORY;
    r->in_window = !record->used; /* One that was replaced only says which steps were slowed. */
    return r->in_window && !(record->flags & HS_WINDOW_NO_TRACE) ? read_window_trace(r, record) : HS_KEPT;
}

hs_outcome hs_read_window_record(hs_log_reader *r, const hs_record *record) {
    switch (record->type) {
    case HS_RECORD_SCOPE: return read_scope(r, record);
    case HS_RECORD_TALLY: return read_tally(r, record);
    case HS_RECORD_WINDOW: return read_window(r, record);
    case HS_RECORD_SEGMENT:
        return r->in_window && !r->of_worker
                   ? add_segment(r, record->segment.end_ns, hs_scope_of(r, record->id))
                   : HS_KEPT;
    case HS_RECORD_MODULE:
        return hs_kept_if(hs_map_put(&r->module_paths, record->id, hs_text_of(r, record->module.path)) &&
                          hs_map_put(&r->module_types, record->id, hs_text_of(r, record->module.type)));
    case HS_RECORD_LINES:
        return hs_kept_if(
            hs_vec_push(&r->profile->lines, (hs_lines){record->kind, hs_text_of(r, record->lines.file),
                                                       hs_text_of(r, record->lines.text), record->lines.first,
                                                       record->lines.last}));
    default: return HS_KEPT;
    }
}

/* A comprehension is part of the function that holds it. */
void hs_name_scopes(hs_log_reader *r) {
    hs_profile *profile = r->profile;
    for (size_t i = r->first_scope; i < profile->scopes.len; i++) {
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
