#include "sample/stack_log.h"

/* Beyond this, a new stack counts as the part of it that is known. */
enum { MAX_FRAMES = 1 << 17 };

typedef struct {
    hs_stack_log *log;
    hs_code_cache *codes;
    const hs_python_stack *stack;
    uint32_t frame; /* The innermost so far. */
} frame_path;

static const hs_python_code *code_at(const frame_path *path, size_t depth) {
    return &path->codes->codes.at[path->stack->frames[depth].code];
}

static const char *text_of(const frame_path *path, hs_str id) {
    return hs_string(&path->codes->strings, id);
}

static uint32_t log_text(const frame_path *path, hs_str id) {
    return hs_log_text(&path->log->log, hs_slice_of(text_of(path, id)));
}

static uint32_t add_frame(frame_path *path, hs_logged_frame frame, uint8_t flags) {
    hs_stack_log *log = path->log;
    if (!hs_vec_push(&log->frames, frame))
        return HS_NONE;
    const hs_python_code *code = &path->codes->codes.at[frame.code];
    hs_record record = {.type = HS_RECORD_FRAME, .kind = code->owner, .flags = flags};
    record.scope.parent = frame.parent;
    record.scope.file = log_text(path, code->shown_path);
    record.scope.function = log_text(path, code->name);
    record.scope.first_line = (uint32_t)code->identity.first_line;
    record.scope.line = frame.line;
    hs_log_append(&log->log, &record);
    return (uint32_t)log->frames.len - 1;
}

/* Extends the path by the stack's frame at `depth`. */
static void keep(frame_path *path, size_t depth, uint8_t flags) {
    hs_stack_log *log = path->log;
    hs_python_frame seen = path->stack->frames[depth];
    uint32_t line = hs_code_cache_line(path->codes, seen.code, seen.instruction);
    uint32_t place = hs_map_get(&log->places, hs_key(seen.code, line));
    uint32_t child = place == HS_NONE ? HS_NONE : hs_map_get(&log->children, hs_key(path->frame, place));
    if (child == HS_NONE && log->frames.len < MAX_FRAMES) {
        if (place == HS_NONE)
            place = (uint32_t)log->places.len;
        child = add_frame(path, (hs_logged_frame){path->frame, seen.code, line}, flags);
        if (child == HS_NONE || !hs_map_put(&log->places, hs_key(seen.code, line), place) ||
            !hs_map_put(&log->children, hs_key(path->frame, place), child))
            hs_log_out_of_memory(&log->log);
    }
    if (child != HS_NONE)
        path->frame = child;
}

/* hotstep's frames around the import of torch stay on the stack for as long as that takes. */
static bool is_recorder(const frame_path *path, size_t depth) {
    const hs_python_code *code = code_at(path, depth);
    const char *file = text_of(path, code->shown_path);
    return code->owner == HS_OWNER_HOTSTEP && strstr(file, "/_recorder/");
}

/* Every call of a module passes through these, and through runpy every script that is run with -m. */
static bool is_plumbing(const frame_path *path, size_t depth) {
    const hs_python_code *code = code_at(path, depth);
    if (code->owner == HS_OWNER_TORCH)
        return hs_ends_with(text_of(path, code->name), "_call_impl");
    return code->owner == HS_OWNER_HOTSTEP ||
           (code->owner == HS_OWNER_PYTHON && strstr(text_of(path, code->shown_path), "runpy"));
}

/* Keeps the library's frames from `end` - 1 down to `first`. */
static void keep_calls(frame_path *path, size_t first, size_t end) {
    size_t last_package = end;
    for (size_t depth = end; depth-- > first;)
        if (code_at(path, depth)->owner == HS_OWNER_PACKAGE)
            last_package = depth;
    for (size_t depth = end; depth-- > first;)
        if (code_at(path, depth)->owner == HS_OWNER_PACKAGE ||
            (depth < last_package && !is_plumbing(path, depth)))
            keep(path, depth, 0);
}

/* Keeps the first module of each package among the frames below `importer`, or else the importer itself. */
static void keep_imports(frame_path *path, size_t importer) {
    hs_slice package = {0};
    for (size_t depth = importer; depth-- > 0;) {
        const hs_python_code *code = code_at(path, depth);
        const char *file = text_of(path, code->shown_path);
        size_t len = strcspn(file, "/");
        bool is_package = code->owner == HS_OWNER_PACKAGE || code->owner == HS_OWNER_TORCH;
        bool is_same = package.at && len == package.len && memcmp(file, package.at, len) == 0;
        if (code->is_module && !is_same && (is_package || (!package.at && code->owner == HS_OWNER_PYTHON))) {
            keep(path, depth, HS_FRAME_IMPORTS);
            package = (hs_slice){file, len};
        }
    }
    if (!package.at)
        keep(path, importer, HS_FRAME_IMPORTS);
}

uint32_t hs_stack_log_frame(hs_stack_log *log, hs_code_cache *codes, const hs_python_stack *stack) {
    frame_path path = {log, codes, stack, HS_NONE};
    /* The library's frames below the user's last are those before this. */
    size_t end = stack->len > log->skipped_frames ? stack->len - log->skipped_frames : 0;
    for (size_t depth = end; depth-- > 0;) {
        if (code_at(&path, depth)->owner == HS_OWNER_USER) {
            keep(&path, depth, 0);
            end = depth;
        }
    }
    size_t importer = end;
    for (size_t depth = end; depth-- > 0;) {
        if (is_recorder(&path, depth)) {
            keep(&path, depth, 0);
            return path.frame;
        }
        if (importer == end && code_at(&path, depth)->is_importlib)
            importer = depth;
    }
    keep_calls(&path, importer == end ? 0 : importer + 1, end);
    if (importer != end)
        keep_imports(&path, importer);
    return path.frame;
}

void hs_stack_log_add(hs_stack_log *log, int64_t time_ns, uint32_t frame, hs_run_state state) {
    hs_record *record = &log->pending;
    uint32_t word = (frame + 1) << HS_SAMPLE_STATE_BITS | state;
    if (record->kind && time_ns - record->stack_samples.first_ns > UINT32_MAX)
        hs_stack_log_flush(log);
    if (record->kind) {
        record->stack_samples.later[record->kind - 1].after_ns =
            (uint32_t)(time_ns - record->stack_samples.first_ns);
        record->stack_samples.later[record->kind - 1].word = word;
    } else {
        *record = (hs_record){.type = HS_RECORD_STACK_SAMPLES, .id = word, .stack_samples = {time_ns}};
    }
    record->kind++;
    if (record->kind == HS_SAMPLES_PER_RECORD)
        hs_stack_log_flush(log);
}

void hs_stack_log_flush(hs_stack_log *log) {
    if (log->pending.kind)
        hs_log_append(&log->log, &log->pending);
    log->pending.kind = 0;
}

void hs_stack_log_free(hs_stack_log *log) {
    hs_vec_free(&log->frames);
    hs_map_free(&log->places);
    hs_map_free(&log->children);
}
