#include "import/hslog/internal.h"

#include <errno.h>

static hs_outcome read_text(hs_log_reader *r, const hs_record *record) {
    hs_text text = {0};
    char piece[sizeof(hs_record)];
    for (size_t left = record->text.len; left && fread(piece, sizeof piece, 1, r->file) == 1;) {
        size_t len = left < sizeof piece ? left : sizeof piece;
        hs_text_append(&text, (hs_slice){piece, len});
        left -= len;
    }
    hs_str id = text.failed ? HS_NONE : hs_profile_intern(r->profile, hs_text_slice(&text));
    hs_text_free(&text);
    return hs_kept_if(id != HS_NONE && hs_vec_push(&r->texts, id));
}

static void note_alive(hs_log_reader *r, int64_t time_ns) {
    r->profile->alive_ns = hs_max(r->profile->alive_ns, time_ns + r->header.epoch_ns);
}

static hs_outcome read_fact(hs_log_reader *r, const hs_record *record) {
    hs_profile *profile = r->profile;
    hs_str text = hs_text_of(r, record->fact.text);
    int64_t number = record->fact.number;
    if (record->kind >= HS_FACT_COUNT || !hs_is_time(number))
        return HS_KEPT;
    profile->facts[record->kind] = number;
    switch (record->kind) {
    case HS_FACT_WARNING: return hs_kept_if(hs_vec_push(&profile->warnings, text));
    case HS_FACT_GPU:
        return number < HS_MAX_DEVICES
                   ? hs_kept_if(hs_map_put(&profile->device_names, (uint64_t)number, text))
                   : HS_DAMAGED;
    case HS_FACT_TORCH_VERSION: profile->torch_version = text; break;
    case HS_FACT_HOST: profile->host = text; break;
    case HS_FACT_STARTED: profile->started_ns = hs_max(number, r->since_ns) + r->header.epoch_ns; break;
    case HS_FACT_ALIVE: note_alive(r, number); break;
    default: break;
    }
    return HS_KEPT;
}

static hs_outcome read_span(hs_log_reader *r, const hs_record *record) {
    int64_t start_ns = record->span.start_ns, dur_ns = record->span.dur_ns;
    if (record->kind >= HS_SPAN_KINDS || start_ns < r->since_ns)
        return HS_KEPT;
    if (!hs_is_time(start_ns) || start_ns < r->spans_until_ns || dur_ns < 0 || dur_ns > HS_LONGEST_NS)
        return HS_DAMAGED;
    r->spans_until_ns = start_ns + dur_ns;
    hs_span span = {
        .start_ns = start_ns + r->header.epoch_ns,
        .dur_ns = dur_ns,
        .scope = hs_scope_of(r, record->id),
        .subject = record->span.subject,
        .batch = record->span.batch,
        .kind = record->kind,
        .flags = record->flags,
        .used = record->used != 0,
    };
    return hs_kept_if(hs_vec_push(&r->profile->spans, span));
}

static hs_outcome read_episode(hs_log_reader *r, const hs_record *record) {
    int64_t start_ns = record->span.start_ns, dur_ns = record->span.dur_ns;
    if (record->kind >= HS_EPISODE_KINDS || start_ns < r->since_ns)
        return HS_KEPT;
    hs_intervals *episodes = &r->profile->episodes[record->kind];
    if (!hs_is_time(start_ns) || dur_ns < 0 || dur_ns > HS_LONGEST_NS ||
        (episodes->len && start_ns + r->header.epoch_ns < hs_vec_last(episodes)->start_ns))
        return HS_DAMAGED;
    note_alive(r, start_ns + dur_ns);
    start_ns += r->header.epoch_ns;
    hs_pause pause = {start_ns, dur_ns, hs_scope_of(r, record->id - 1), record->kind};
    bool is_pause = record->kind != HS_EPISODE_WAIT && record->kind != HS_EPISODE_PROFILER;
    return hs_kept_if(hs_intervals_add(episodes, start_ns, start_ns + dur_ns) &&
                      (!is_pause || hs_vec_push(&r->profile->pauses, pause)));
}

static hs_outcome read_lags(hs_log_reader *r, const hs_record *record) {
    hs_profile *profile = r->profile;
    if (!hs_is_time(record->lags.first_ns) || record->kind > HS_LAGS_IN_RECORD)
        return HS_DAMAGED;
    for (int i = 0; i < record->kind; i++) {
        hs_gpu_queue_delay lag = {record->lags.first_ns + r->header.epoch_ns +
                                      (i ? record->lags.later[i - 1].after_ns : 0),
                                  (int32_t)(i ? record->lags.later[i - 1].lag_us : record->id) * HS_US};
        if (profile->lags.len && lag.time_ns < hs_vec_last(&profile->lags)->time_ns)
            return HS_DAMAGED;
        if (!hs_vec_push(&profile->lags, lag))
            return HS_NO_MEMORY;
    }
    return HS_KEPT;
}

static hs_outcome read_gauge(hs_log_reader *r, const hs_record *record) {
    int64_t time_ns = record->gauge.time_ns;
    if (record->kind >= HS_GAUGE_KINDS)
        return HS_KEPT;
    if (!hs_is_time(time_ns) || record->gauge.value < 0 || record->id >= HS_MAX_DEVICES)
        return HS_DAMAGED;
    note_alive(r, time_ns);
    return hs_kept_if(hs_gauges_add(&r->profile->gauges, record->kind, record->id,
                                    time_ns + r->header.epoch_ns, record->gauge.value));
}

static hs_outcome read_stall(hs_log_reader *r, const hs_record *record) {
    if (!hs_is_time(record->stall.time_ns))
        return HS_DAMAGED;
    note_alive(r, record->stall.time_ns);
    r->profile->stall = (hs_hang){
        .time_ns = record->stall.time_ns + r->header.epoch_ns,
        .span = record->kind && record->kind <= HS_SPAN_KINDS ? record->kind - 1 : HS_SPAN_KINDS,
        .episode = record->flags && record->flags <= HS_EPISODE_KINDS ? record->flags - 1 : HS_EPISODE_KINDS,
        .file = hs_text_of(r, record->stall.file),
        .function = hs_text_of(r, record->stall.function),
        .source = hs_text_of(r, record->stall.source),
        .line = record->stall.line,
    };
    return HS_KEPT;
}

static hs_outcome read_record(hs_log_reader *r, const hs_record *record) {
    if (record->type == HS_RECORD_TEXT)
        return read_text(r, record);
    switch (r->of_worker ? HS_RECORD_END : record->type) {
    case HS_RECORD_SPAN: return read_span(r, record);
    case HS_RECORD_FACT: return read_fact(r, record);
    case HS_RECORD_EPISODE: return read_episode(r, record);
    case HS_RECORD_LAGS: return read_lags(r, record);
    case HS_RECORD_GAUGE: return read_gauge(r, record);
    case HS_RECORD_STALL: return read_stall(r, record);
    case HS_RECORD_LOSS:
    case HS_RECORD_LAYER:
    case HS_RECORD_MODEL:
    case HS_RECORD_SETTING: return hs_read_training_record(r, record);
    case HS_RECORD_CLUE: return hs_read_clue(r, record);
    case HS_RECORD_LEVEL: return hs_read_level(r, record);
    case HS_RECORD_YARDSTICK: return hs_read_yardstick(r, record);
    case HS_RECORD_WORKER: return hs_kept_if(hs_vec_push(&r->worker_loaders, record->id));
    case HS_RECORD_LOADER:
        return hs_kept_if(hs_vec_push(
            &r->profile->loaders, (hs_loader){record->loader.number, hs_scope_of(r, record->id),
                                              record->loader.batch, record->loader.workers, record->flags}));
    default: return hs_read_window_record(r, record);
    }
}

static hs_status read_records(hs_log_reader *r, hs_error *err) {
    if (fread(&r->header, sizeof r->header, 1, r->file) != 1 ||
        memcmp(r->header.magic, HS_LOG_MAGIC, sizeof r->header.magic) != 0 || !hs_is_time(r->header.epoch_ns))
        return hs_fail(err, HS_ERR_FORMAT, "%s: not a hotstep log", r->path);
    if (r->header.version > HS_LOG_VERSION)
        return hs_fail(err, HS_ERR_FORMAT,
                       "%s: a newer hotstep wrote this (format %u; this one reads up to %d)", r->path,
                       r->header.version, HS_LOG_VERSION);
    hs_record record;
    while (fread_unlocked(&record, sizeof record, 1, r->file) == 1 && record.type != HS_RECORD_END) {
        hs_outcome result = read_record(r, &record);
        if (result == HS_NO_MEMORY)
            return hs_fail_memory(err);
        r->profile->notices[HS_NOTICE_BROKEN_RECORD] += result == HS_DAMAGED;
    }
    hs_name_scopes(r);
    return ferror(r->file) ? hs_fail_os(err, r->path) : HS_OK;
}

static hs_status read_log(hs_log_reader *r, hs_error *err) {
    r->first_scope = (hs_scope_id)r->profile->scopes.len;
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

/* A worker that never got to write its log costs the run nothing but its lines. */
static bool read_worker(const hs_log_reader *rank, uint32_t loader) {
    hs_text path = {0};
    hs_text_printf(&path, "%.*s.loader%u" HS_WORKER_SUFFIX, (int)(strlen(rank->path) - strlen(HS_LOG_SUFFIX)),
                   rank->path, loader);
    hs_log_reader r = {
        .path = path.at, .since_ns = rank->since_ns, .profile = rank->profile, .of_worker = true};
    bool ok = !path.failed && read_log(&r, &(hs_error){0}) != HS_ERR_MEMORY;
    for (size_t i = r.first_scope; ok && i < r.profile->scopes.len; i++)
        r.profile->scopes.at[i].worker_of = loader;
    hs_text_free(&path);
    return ok;
}

static bool conclude(hs_log_reader *r) {
    enum { MOST_WORKERS = 64 };
    hs_profile *profile = r->profile;
    profile->recorded = true;
    profile->pid = r->header.pid;
    profile->cores = profile->facts[HS_FACT_CORES];
    profile->peak_rss_bytes = profile->facts[HS_FACT_PEAK_RSS];
    profile->world_size = hs_max(profile->world_size, profile->facts[HS_FACT_WORLD_SIZE]);
    if (profile->facts[HS_FACT_RANK] != HS_UNKNOWN)
        profile->rank = profile->facts[HS_FACT_RANK];
    if (profile->spans.len)
        note_alive(r, r->spans_until_ns);
    hs_gauges_hold(&profile->gauges, profile->alive_ns);
    bool ok = !r->header.stopped_by ||
              hs_profile_warn(profile, "recording stopped early (%s), so later steps are missing",
                              strerror((int)r->header.stopped_by));
    for (size_t i = 0; ok && i < r->worker_loaders.len && i < MOST_WORKERS; i++)
        ok = read_worker(r, r->worker_loaders.at[i]);
    return ok;
}

hs_status hs_recording_read(const char *path, int64_t since_ns, const hs_read_options *options,
                            hs_profile *profile, hs_error *err) {
    hs_log_reader r = {.path = path, .since_ns = since_ns, .options = options, .profile = profile};
    hs_status status = read_log(&r, err);
    if (status == HS_OK && !conclude(&r))
        status = hs_fail_memory(err);
    hs_vec_free(&r.worker_loaders);
    return status;
}
