/* The text is cut into blocks where events seem to start, and the blocks are tokenized at once. A cut is a
 * guess, and is proved when the block before it ends between two events. When it does not, the rest of
 * that block is carried over, and the next one is tokenized again behind it. */
#include "import/kineto/reader.h"

#include "base/pipeline.h"
#include "base/units.h"
#include "import/io/stream.h"
#include "import/kineto/header.h"
#include "import/kineto/parser.h"
#include "import/kineto/timestamps.h"
#include "system/cgroup.h"

enum { BLOCK_BYTES = 256 * 1024 };
#define MAX_EVENT_BYTES (HS_MAX_EVENT_MIB * HS_MIB)

typedef HS_VEC(char) buffer;

typedef struct {
    buffer text;
    hs_batch batch;
    bool last;
} block;

typedef struct {
    hs_read_options options;
    block blocks[HS_MAX_SLOTS];

    /* The filling stage's. */
    hs_stream stream;
    buffer tail; /* Read, but past the latest cut. */
    uint64_t reported_bytes;

    /* The committing stage's. */
    hs_ingest ingest;
    buffer carry; /* An event that is not whole yet; or, once `closed`, the trailer. */
    bool closed;
    int64_t seen;
} reader;

static hs_slice padded(buffer *text) {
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

/* Makes `text` hold the part of `source` from `from` on. They may be the same buffer. */
static bool take_rest(buffer *text, const buffer *source, size_t from) {
    size_t len = source->len - from;
    text->len = 0;
    return append(text, source->at + from, len);
}

static hs_status read_more(reader *r, buffer *text, size_t bytes, hs_error *err) {
    if (!hs_vec_reserve(text, text->len + bytes + HS_JSON_PADDING))
        return hs_fail_memory(err);
    size_t len;
    HS_TRY(hs_stream_read(&r->stream, text->at + text->len, bytes, &len, err));
    text->len += len;
    hs_progress progress = r->options.progress;
    if (progress.advance)
        progress.advance(progress.context, r->stream.taken - r->reported_bytes);
    r->reported_bytes = r->stream.taken;
    return HS_OK;
}

static hs_status fill(void *context, unsigned slot, bool *last, hs_error *err) {
    reader *r = context;
    block *b = &r->blocks[slot];
    if (!take_rest(&b->text, &r->tail, 0))
        return hs_fail_memory(err);
    HS_TRY(read_more(r, &b->text, r->options.block_bytes, err));
    *last = b->last = r->stream.ended;
    const char *cut = b->last ? NULL : hs_last_event_start((hs_slice){b->text.at, b->text.len});
    size_t len = cut ? (size_t)(cut - b->text.at) : b->text.len;
    if (!take_rest(&r->tail, &b->text, len))
        return hs_fail_memory(err);
    b->text.len = len;
    return HS_OK;
}

static void tokenize(void *context, unsigned slot) {
    reader *r = context;
    block *b = &r->blocks[slot];
    r->options.tokenize(padded(&b->text), b->last, &b->batch);
}

static hs_status commit(void *context, unsigned slot, bool *enough, hs_error *err) {
    reader *r = context;
    block *b = &r->blocks[slot];
    buffer *text = r->carry.len || r->closed ? &r->carry : &b->text;
    if (text == &r->carry && !append(&r->carry, b->text.at, b->text.len))
        return hs_fail_memory(err);
    if (r->closed) {
        *enough = r->carry.len > MAX_EVENT_BYTES;
        return HS_OK;
    }
    if (text == &r->carry)
        r->options.tokenize(padded(text), b->last, &b->batch);
    if (b->batch.end == HS_BATCH_NO_MEMORY)
        return hs_fail_memory(err);
    if (b->batch.end == HS_BATCH_TOO_DEEP)
        return hs_fail(err, HS_ERR_LIMIT, "JSON nests deeper than %d levels", HS_JSON_MAX_DEPTH);
    HS_TRY(hs_ingest_batch(&r->ingest, &b->batch, err));
    r->seen += b->batch.seen;
    r->closed = b->batch.end == HS_BATCH_ARRAY_END;
    if (!take_rest(&r->carry, text, b->batch.used))
        return hs_fail_memory(err);
    if (!r->closed && r->carry.len > MAX_EVENT_BYTES)
        return hs_fail(err, HS_ERR_LIMIT, "an event, or a string in it, is longer than the limit of %d MiB",
                       HS_MAX_EVENT_MIB);
    return HS_OK;
}

/* Leaves the text that follows the header in `tail`. */
static hs_status read_header(reader *r, hs_header *header, hs_error *err) {
    while (!header->events_at) {
        HS_TRY(read_more(r, &r->tail, r->tail.len ? r->tail.len : r->options.block_bytes, err));
        bool too_long = r->tail.len >= MAX_EVENT_BYTES && !r->stream.ended;
        hs_status status =
            hs_header_read(padded(&r->tail), r->stream.ended || too_long, header, r->ingest.profile, err);
        if (status == HS_ERR_FORMAT && too_long)
            return hs_fail(
                err, HS_ERR_LIMIT,
                "not a torch.profiler trace: no \"traceEvents\" array begins within the limit of %d MiB",
                HS_MAX_EVENT_MIB);
        if (status == HS_ERR_FORMAT && r->stream.gzip != HS_GZIP_WHOLE)
            return hs_fail(err, HS_ERR_FORMAT, "the gzip data is %s before any event",
                           r->stream.gzip == HS_GZIP_CUT ? "cut off" : "corrupt");
        HS_TRY(status);
    }
    return take_rest(&r->tail, &r->tail, header->events_at) ? HS_OK : hs_fail_memory(err);
}

static bool warn_of_container(const reader *r, const hs_header *header, hs_profile *profile) {
    const hs_stream *stream = &r->stream;
    bool ok = true;
    if (stream->gzip == HS_GZIP_CORRUPT)
        ok = hs_profile_warn(profile,
                             "the gzip data is corrupt near byte %s; only what comes before was read, and "
                             "some of that may be wrong",
                             hs_number((int64_t)(stream->taken - stream->pending.len)).text);
    else if (stream->gzip == HS_GZIP_CUT && r->closed)
        ok = hs_profile_warn(
            profile, "the gzip data is cut off after the last event, so its checksum could not be verified");
    if (stream->hole_bytes)
        ok = ok &&
             hs_profile_warn(profile, "about %s of the file is zeros; the events that were there are lost",
                             hs_size((int64_t)stream->hole_bytes).text);
    if (profile->cut_off && !r->closed)
        ok =
            ok && hs_profile_warn(profile, "the trace is cut off after %s events, so the results are partial",
                                  hs_number(r->seen).text);
    else if (!r->closed)
        ok = ok && hs_profile_warn(profile, "the array of events is never closed; the trace may be cut off");
    else if (header->events_at)
        ok = ok && hs_profile_warn(profile, "the file holds more than one trace; only the first was read");
    return ok;
}

static hs_status read_all(reader *r, hs_profile *profile, hs_error *err) {
    hs_header header = {0};
    hs_extent from = hs_extent_of(profile);
    HS_TRY(read_header(r, &header, err));
    unsigned threads = r->stream.ended ? 1 : (unsigned)hs_min(r->options.threads, HS_MAX_THREADS);
    HS_TRY(hs_pipeline_run(&(hs_pipeline){r, fill, tokenize, commit, threads, threads == 1 ? 1 : 2 * threads},
                           err));
    if (r->closed)
        HS_TRY(hs_trailer_read(padded(&r->carry), &header, profile, err));

    hs_extent to = hs_extent_of(profile);
    bool no_rows = to.events == from.events && to.work == from.work && to.allocations == from.allocations;
    if (!r->seen)
        return hs_fail(err, HS_ERR_FORMAT,
                       r->closed || profile->notices[HS_NOTICE_BROKEN_EVENT]
                           ? "not a torch.profiler trace: it holds no trace events that can be read"
                           : "the trace is cut off before its first event");
    if (no_rows &&
        (profile->notices[HS_NOTICE_UNKNOWN_CATEGORY] || profile->notices[HS_NOTICE_UNPAIRED_PHASE]))
        return hs_fail(err, HS_ERR_FORMAT, "not a torch.profiler trace: its events come from another tool");

    profile->notices[HS_NOTICE_BROKEN_HEADER] += header.damaged;
    profile->cut_off |= r->stream.hole_bytes || (!r->closed && (r->carry.len || !header.bare_array));
    hs_times_settle(profile, from, header.base_ns + r->options.shift_ns);
    return warn_of_container(r, &header, profile) ? HS_OK : hs_fail_memory(err);
}

hs_status hs_trace_read(int fd, const hs_read_options *options, hs_profile *profile, hs_error *err) {
    reader r = {.options = *options, .ingest = {.profile = profile}};
    if (!r.options.threads)
        r.options.threads = hs_usable_cores();
    if (!r.options.block_bytes)
        r.options.block_bytes = BLOCK_BYTES;
    if (!r.options.tokenize)
        r.options.tokenize = hs_best_tokenizer();

    hs_status status = hs_stream_open(&r.stream, fd, err);
    if (status == HS_OK)
        status = read_all(&r, profile, err);

    hs_stream_close(&r.stream);
    hs_ingest_free(&r.ingest);
    hs_vec_free(&r.tail);
    hs_vec_free(&r.carry);
    for (size_t i = 0; i < HS_COUNT(r.blocks); i++) {
        hs_vec_free(&r.blocks[i].text);
        hs_vec_free(&r.blocks[i].batch.events);
    }
    return status;
}
