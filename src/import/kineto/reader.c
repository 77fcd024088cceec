/* reader.c: reads a trace's header, runs its events through a pipeline, and reads its trailer.
 *
 *   fill      reads a block of text, and cuts it where the last event in it seems to start
 *   tokenize  turns blocks into batches of raw events, on all threads at once
 *   commit    turns batches into rows, in order
 *
 * A cut is a guess, which is confirmed when the block before it ends between two events. If that block does
 * not, commit carries its unfinished event over, appends the next block, and tokenizes the joined
 * text again. */
#include "import/kineto/reader.h"

#include "base/pipeline.h"
#include "base/units.h"
#include "import/kineto/event_boundaries.h"
#include "import/kineto/header.h"
#include "import/kineto/parser.h"
#include "import/kineto/timestamps.h"
#include "system/cgroup.h"

enum { DEFAULT_BLOCK_BYTES = 256 * 1024 };
#define MAX_EVENT_BYTES (HS_MAX_EVENT_MIB * HS_MIB)

/* Text that always has HS_JSON_PADDING bytes of capacity after it. */
typedef HS_VEC(char) buffer;

typedef struct {
    buffer text;
    hs_batch batch;
    bool last;
} block;

typedef struct {
    hs_read_options options;
    hs_tokenizer *tokenize;
    block blocks[HS_MAX_SLOTS];

    /* Used by the fill stage only. */
    hs_stream *stream;
    buffer tail;             /* Text that was read but lies after the latest cut. */
    uint64_t reported_bytes; /* What the progress callback has been told of. */

    /* Used by the commit stage only. */
    hs_parser parser;
    buffer carry;      /* An unfinished event; or, once `array_closed`, the trailer. */
    bool array_closed; /* The closing bracket of traceEvents was found. */
    int64_t event_count;
} reader;

static hs_slice padded(buffer *text) {
    assert(text->len + HS_JSON_PADDING <= text->cap);
    hs_json_pad(text->at + text->len);
    return (hs_slice){text->at, text->len};
}

static bool append(buffer *text, const char *bytes, size_t len) {
    if (!hs_vec_reserve(text, text->len + len + HS_JSON_PADDING))
        return false;
    if (len)
        memmove(text->at + text->len, bytes, len);
    text->len += len;
    return true;
}

/* Replaces `text` with the part of `source` from offset `from` on. They may be the same buffer. */
static bool copy_suffix(buffer *text, const buffer *source, size_t from) {
    assert(from <= source->len);
    size_t len = source->len - from;
    text->len = 0;
    return append(text, source->at + from, len);
}

/* Appends up to `bytes` from the stream to `text`, and reports the progress. */
static hs_status read_more(reader *r, buffer *text, size_t bytes, hs_error *err) {
    if (!hs_vec_reserve(text, text->len + bytes + HS_JSON_PADDING))
        return hs_fail_memory(err);
    size_t len;
    HS_TRY(hs_stream_read(r->stream, text->at + text->len, bytes, &len, err));
    text->len += len;
    hs_progress progress = r->options.progress;
    if (progress.advance)
        progress.advance(progress.context, r->stream->in_bytes - r->reported_bytes);
    r->reported_bytes = r->stream->in_bytes;
    return HS_OK;
}

static hs_status fill(void *context, unsigned slot, bool *last, hs_error *err) {
    reader *r = context;
    block *b = &r->blocks[slot];
    if (!copy_suffix(&b->text, &r->tail, 0))
        return hs_fail_memory(err);
    HS_TRY(read_more(r, &b->text, r->options.block_bytes, err));
    b->last = r->stream->ended;
    *last = b->last;
    const char *cut = b->last ? NULL : hs_last_event_start((hs_slice){b->text.at, b->text.len});
    size_t len = cut ? (size_t)(cut - b->text.at) : b->text.len;
    if (!copy_suffix(&r->tail, &b->text, len))
        return hs_fail_memory(err);
    b->text.len = len;
    return HS_OK;
}

static void tokenize(void *context, unsigned slot) {
    reader *r = context;
    block *b = &r->blocks[slot];
    r->tokenize(padded(&b->text), b->last, &b->batch);
}

/* Turns `batch`, which was tokenized from `text`, into rows, and carries the unused text over. */
static hs_status commit_batch(reader *r, const buffer *text, const hs_batch *batch, hs_error *err) {
    if (batch->end == HS_BATCH_NO_MEMORY)
        return hs_fail_memory(err);
    if (batch->end == HS_BATCH_TOO_DEEP)
        return hs_fail(err, HS_ERR_LIMIT, "JSON nests deeper than %d levels", HS_JSON_MAX_DEPTH);
    HS_TRY(hs_parser_add_batch(&r->parser, batch, err));
    r->event_count += batch->event_count;
    r->array_closed = batch->end == HS_BATCH_ARRAY_END;
    if (!copy_suffix(&r->carry, text, batch->used_bytes))
        return hs_fail_memory(err);
    if (!r->array_closed && r->carry.len > MAX_EVENT_BYTES)
        return hs_fail(err, HS_ERR_LIMIT, "an event, or a string in it, is longer than the limit of %d MiB",
                       HS_MAX_EVENT_MIB);
    return HS_OK;
}

static hs_status commit(void *context, unsigned slot, bool *stop, hs_error *err) {
    reader *r = context;
    block *b = &r->blocks[slot];
    if (!r->carry.len && !r->array_closed)
        return commit_batch(r, &b->text, &b->batch, err);

    /* The block does not begin between two events, so its batch is discarded. */
    if (!append(&r->carry, b->text.at, b->text.len))
        return hs_fail_memory(err);
    if (r->array_closed) {
        *stop = r->carry.len > MAX_EVENT_BYTES;
        return HS_OK;
    }
    r->tokenize(padded(&r->carry), b->last, &b->batch);
    return commit_batch(r, &r->carry, &b->batch, err);
}

/* Doubles the text until the header fits in it. Leaves the text that follows the header in `tail`. */
static hs_status read_header(reader *r, hs_header *header, hs_error *err) {
    const hs_stream *stream = r->stream;
    while (!header->events_at) {
        HS_TRY(read_more(r, &r->tail, r->tail.len ? r->tail.len : r->options.block_bytes, err));
        bool too_long = r->tail.len >= MAX_EVENT_BYTES && !stream->ended;
        hs_status status =
            hs_header_read(padded(&r->tail), stream->ended || too_long, header, r->parser.profile, err);
        if (status == HS_ERR_FORMAT && too_long)
            return hs_fail(
                err, HS_ERR_LIMIT,
                "not a torch.profiler trace: no \"traceEvents\" array begins within the limit of %d MiB",
                HS_MAX_EVENT_MIB);
        if (status == HS_ERR_FORMAT && stream->gzip != HS_GZIP_INTACT)
            return hs_fail(err, HS_ERR_FORMAT, "the gzip data is %s before any event",
                           stream->gzip == HS_GZIP_TRUNCATED ? "cut off" : "corrupt");
        HS_TRY(status);
    }
    return copy_suffix(&r->tail, &r->tail, header->events_at) ? HS_OK : hs_fail_memory(err);
}

static hs_status read_events(reader *r, hs_error *err) {
    unsigned threads = r->stream->ended ? 1 : (unsigned)hs_min(r->options.threads, HS_MAX_THREADS);
    hs_pipeline pipeline = {
        r, fill, tokenize, commit, .threads = threads, .slots = threads == 1 ? 1 : 2 * threads};
    return hs_pipeline_run(&pipeline, err);
}

/* Fails if the trace has no events, or only events that torch does not write. `before` is from its start. */
static hs_status check_has_events(const reader *r, const hs_profile *profile, hs_row_counts before,
                                  hs_error *err) {
    const int64_t *stats = profile->import_stats;
    if (!r->event_count && (r->array_closed || stats[HS_STAT_BROKEN_EVENT]))
        return hs_fail(err, HS_ERR_FORMAT,
                       "not a torch.profiler trace: it holds no trace events that can be read");
    if (!r->event_count)
        return hs_fail(err, HS_ERR_FORMAT, "the trace is cut off before its first event");
    hs_row_counts after = hs_row_counts_of(profile);
    bool no_rows = after.events == before.events && after.gpu_events == before.gpu_events &&
                   after.allocations == before.allocations;
    if (no_rows && (stats[HS_STAT_UNKNOWN_CATEGORY] || stats[HS_STAT_UNPAIRED_PHASE]))
        return hs_fail(err, HS_ERR_FORMAT, "not a torch.profiler trace: its events come from another tool");
    return HS_OK;
}

/* The three warn_* functions return false if out of memory. */
static bool warn_of_gzip_damage(const reader *r, hs_profile *profile) {
    if (r->stream->gzip == HS_GZIP_CORRUPT)
        return hs_profile_warn(profile,
                               "the gzip data is corrupt near byte %s; only what comes before was read, and "
                               "some of that may be wrong",
                               hs_number((int64_t)hs_stream_consumed_bytes(r->stream)).text);
    if (r->stream->gzip == HS_GZIP_TRUNCATED && r->array_closed)
        return hs_profile_warn(
            profile, "the gzip data is cut off after the last event, so its checksum could not be verified");
    return true;
}

static bool warn_of_holes(const reader *r, hs_profile *profile) {
    if (!r->stream->hole_bytes)
        return true;
    return hs_profile_warn(profile, "about %s of the file is zeros; the events that were there are lost",
                           hs_size((int64_t)r->stream->hole_bytes).text);
}

static bool warn_of_bad_ending(const reader *r, const hs_header *header, hs_profile *profile) {
    if (profile->cut_off && !r->array_closed)
        return hs_profile_warn(profile, "the trace is cut off after %s events, so the results are partial",
                               hs_number(r->event_count).text);
    if (!r->array_closed)
        return hs_profile_warn(profile, "the array of events is never closed; the trace may be cut off");
    if (header->events_at)
        return hs_profile_warn(profile, "the file holds more than one trace; only the first was read");
    return true;
}

static hs_status read_trace(reader *r, hs_profile *profile, hs_error *err) {
    hs_header header = {0};
    hs_row_counts before = hs_row_counts_of(profile);
    HS_TRY(read_header(r, &header, err));
    HS_TRY(read_events(r, err));
    if (r->array_closed)
        HS_TRY(hs_trailer_read(padded(&r->carry), &header, profile, err));
    HS_TRY(check_has_events(r, profile, before, err));

    profile->import_stats[HS_STAT_BROKEN_HEADER] += header.damaged;
    /* The format allows a bare array to lack its closing bracket, if it ends between two events. */
    bool ends_early = !r->array_closed && (r->carry.len || !header.bare_array);
    if (ends_early || r->stream->hole_bytes)
        profile->cut_off = true;
    hs_timestamps_finish(profile, before, header.base_ns + r->options.shift_ns);
    bool ok = warn_of_gzip_damage(r, profile) && warn_of_holes(r, profile) &&
              warn_of_bad_ending(r, &header, profile);
    return ok ? HS_OK : hs_fail_memory(err);
}

static hs_status read_stream(hs_stream *stream, const hs_read_options *options, hs_profile *profile,
                             hs_error *err) {
    reader r = {
        .options = *options,
        .tokenize = options->portable ? hs_tokenize_portable : hs_best_tokenizer(),
        .stream = stream,
        .parser = {.profile = profile},
    };
    if (!r.options.threads)
        r.options.threads = hs_usable_cores();
    if (!r.options.block_bytes)
        r.options.block_bytes = DEFAULT_BLOCK_BYTES;

    hs_status status = read_trace(&r, profile, err);

    hs_parser_free(&r.parser);
    hs_vec_free(&r.tail);
    hs_vec_free(&r.carry);
    for (size_t i = 0; i < HS_COUNT(r.blocks); i++) {
        hs_vec_free(&r.blocks[i].text);
        hs_vec_free(&r.blocks[i].batch.events);
    }
    return status;
}

hs_status hs_kineto_read(int fd, const hs_read_options *options, hs_profile *profile, hs_error *err) {
    hs_stream stream;
    hs_status status = hs_stream_open(&stream, fd, err);
    if (status == HS_OK)
        status = read_stream(&stream, options, profile, err);
    hs_stream_close(&stream);
    return status;
}

static hs_match recognise(const char *path, hs_slice head) {
    static const char key[] = "\"traceEvents\"";
    if (memmem(head.at, head.len, key, strlen(key)))
        return HS_MATCH_CERTAIN;
    return hs_has_suffix(path, ".json") || hs_has_suffix(path, ".gz") ? HS_MATCH_LIKELY : HS_MATCH_NONE;
}

static hs_status read_file(const hs_import_file *file, const hs_read_options *options, hs_profile *profile,
                           hs_error *err) {
    assert(file->stream);
    hs_status status = read_stream(file->stream, options, profile, err);
    if (status != HS_OK)
        hs_error_about(err, file->label);
    return status;
}

const hs_importer hs_kineto_importer = {.recognise = recognise, .read = read_file};
