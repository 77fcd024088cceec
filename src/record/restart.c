#include "record/restart.h"

#include "base/clock.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>

typedef struct {
    hs_recorder *recorder;
    FILE *file;
    int64_t exec_ns; /* The time of an announcement that no span has followed, or 0. */
} replay;

void hs_restart_announce(hs_recorder *r) {
    hs_log_metadata(&r->log, HS_META_EXEC, hs_now_ns(), "");
}

static bool read_record(replay *p, hs_record *record) {
    return !feof(p->file) && !ferror(p->file) && fread(record, sizeof *record, 1, p->file) == 1;
}

/* Gives the text the number that it has in the file. False if out of memory. */
static bool replay_text(replay *p, size_t len) {
    hs_text text = {0};
    hs_record piece;
    for (size_t left = len; left && read_record(p, &piece); p->recorder->log.len++) {
        size_t piece_len = left < sizeof piece ? left : sizeof piece;
        hs_text_append(&text, (hs_slice){(const char *)&piece, piece_len});
        left -= piece_len;
    }
    bool ok = !text.failed && hs_intern(&p->recorder->log.texts, hs_text_slice(&text)) != HS_NONE;
    hs_text_free(&text);
    return ok;
}

static void raise_to(uint32_t *number, uint32_t seen) {
    if (seen != HS_NONE && seen > *number)
        *number = seen;
}

static void replay_span(replay *p, const hs_record *record) {
    hs_recorder *r = p->recorder;
    p->exec_ns = 0;
    if (record->kind == HS_SPAN_FORWARD)
        raise_to(&r->earlier.modules, record->span.object_id);
    if (record->kind == HS_SPAN_OVERHEAD ||
        record->flags & (HS_SPAN_PARTIAL | HS_SPAN_RAISED | HS_SPAN_OPENING))
        return;
    hs_open_span span = {record->kind, record->flags, HS_NONE, record->span.object_id};
    hs_window_scheduler_count_earlier(&r->scheduler, &span);
}

/* False if out of memory. */
static bool replay_record(replay *p, const hs_record *record) {
    hs_recorder *r = p->recorder;
    switch (record->type) {
    case HS_RECORD_TEXT: return replay_text(p, record->text.len);
    case HS_RECORD_SCOPE: /* It only keeps its number taken. The new program's code gets scopes of its own. */
        return hs_vec_push(&r->lines.nodes, (hs_scope_node){.parent = HS_NONE, .function = HS_NONE});
    case HS_RECORD_SPAN: replay_span(p, record); break;
    case HS_RECORD_MODULE: raise_to(&r->earlier.modules, record->id); break;
    case HS_RECORD_LOADER: raise_to(&r->earlier.loaders, record->loader.number); break;
    case HS_RECORD_WINDOW:
        raise_to(&r->scheduler.window_number, record->id);
        r->scheduler.main_done |= record->kind == HS_WINDOW_MAIN;
        r->scheduler.call_site_windows += record->kind == HS_WINDOW_CALL_SITE;
        break;
    case HS_RECORD_METADATA:
        if (record->kind == HS_META_EXEC)
            p->exec_ns = record->metadata.number;
        break;
    default: break;
    }
    return true;
}

static hs_status replay_log(replay *p, const char *path, hs_error *err) {
    hs_log *log = &p->recorder->log;
    hs_record record;
    if (read_record(p, &record)) /* The header. */
        log->len = 1;
    while (read_record(p, &record) && record.type != HS_RECORD_END) {
        log->len++;
        if (!replay_record(p, &record))
            return hs_fail_memory(err);
    }
    if (p->exec_ns && !ferror(p->file))
        return HS_OK;
    errno = EEXIST;
    return hs_fail_os(err, path);
}

hs_status hs_restart_resume(hs_recorder *r, const char *path, hs_record_options options, hs_error *err) {
    hs_recorder_init(r, options);
    HS_TRY(hs_log_reopen(&r->log, path, err));
    replay p = {r, fopen(path, "rbe")};
    hs_status status = p.file ? replay_log(&p, path, err) : hs_fail_os(err, path);
    if (p.file)
        fclose(p.file);
    if (status != HS_OK) {
        hs_recorder_close(r, false);
        hs_recorder_init(r, options);
        return status;
    }
    r->scheduler.cycle.has_new_optimizer = true;
    hs_recorder_log_stall(r, HS_STALL_RESTART, HS_NONE, p.exec_ns, hs_now_ns());
    return HS_OK;
}
