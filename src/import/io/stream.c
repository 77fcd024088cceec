/* stream.c: buffered reads, gzip files of several members, and the detection of gzip bombs and zeroed
 * sectors. */
#include "import/io/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUFFER_BYTES = 64 * 1024 };

#define GZIP_MAGIC "\x1f\x8b"

/* Reads from the file until `out` is full or the file ends. */
static hs_status read_fully(hs_stream *stream, char *out, size_t capacity, size_t *len, hs_error *err) {
    for (*len = 0; *len < capacity;) {
        ssize_t got = read(stream->fd, out + *len, capacity - *len);
        if (got == 0)
            break;
        if (got > 0)
            *len += (size_t)got;
        else if (errno != EINTR)
            return hs_fail_os(err, "cannot read");
    }
    stream->in_bytes += *len;
    return HS_OK;
}

static hs_status refill(hs_stream *stream, hs_error *err) {
    assert(!stream->pending.len);
    stream->pending.at = stream->buffer;
    return read_fully(stream, stream->buffer, BUFFER_BYTES, &stream->pending.len, err);
}

hs_status hs_stream_open(hs_stream *stream, int fd, hs_error *err) {
    *stream = (hs_stream){.fd = fd, .buffer = malloc(BUFFER_BYTES)};
    if (!stream->buffer)
        return hs_fail_memory(err);
    HS_TRY(refill(stream, err));
    if (stream->pending.len < 2 || memcmp(stream->buffer, GZIP_MAGIC, 2) != 0)
        return HS_OK;
    stream->inflater = hs_inflater_new();
    return stream->inflater ? HS_OK : hs_fail_memory(err);
}

/* Copies as much of the pending input as fits, and returns how much that is. */
static size_t copy_pending(const hs_stream *stream, char *out, size_t capacity) {
    size_t len = stream->pending.len < capacity ? stream->pending.len : capacity;
    memcpy(out, stream->pending.at, len);
    return len;
}

hs_status hs_stream_peek(const hs_stream *stream, char *out, uint32_t capacity, size_t *len, hs_error *err) {
    assert(hs_stream_consumed_bytes(stream) == 0);
    if (!stream->inflater) {
        *len = copy_pending(stream, out, capacity);
        return HS_OK;
    }
    /* A separate inflater leaves the stream's own untouched, so that damage is reported by the real read. */
    hs_inflater *inflater = hs_inflater_new();
    if (!inflater)
        return hs_fail_memory(err);
    hs_slice in = stream->pending;
    hs_inflate_result result = HS_INFLATE_MEMBER_END;
    for (*len = 0; result == HS_INFLATE_MEMBER_END && in.len && *len < capacity;) {
        size_t written = 0;
        result = hs_inflate(inflater, &in, out + *len, capacity - (uint32_t)*len, &written);
        *len += written;
    }
    hs_inflater_free(inflater);
    return result == HS_INFLATE_NO_MEMORY ? hs_fail_memory(err) : HS_OK;
}

static hs_status read_plain(hs_stream *stream, char *out, size_t capacity, size_t *len, hs_error *err) {
    size_t buffered = copy_pending(stream, out, capacity);
    stream->pending = (hs_slice){stream->pending.at + buffered, stream->pending.len - buffered};
    HS_TRY(read_fully(stream, out + buffered, capacity - buffered, len, err));
    *len += buffered;
    stream->ended = *len < capacity;
    return HS_OK;
}

static hs_status read_gzip(hs_stream *stream, char *out, size_t capacity, size_t *len, hs_error *err) {
    while (*len < capacity && !stream->ended) {
        if (!stream->pending.len)
            HS_TRY(refill(stream, err));
        bool input_ended = !stream->pending.len;
        if (stream->between_members && (input_ended || stream->pending.at[0] == '\0')) {
            stream->ended = true; /* gzip allows zeros as padding after the last member. */
            break;
        }
        size_t written = 0;
        uint32_t wanted = (uint32_t)hs_min((int64_t)(capacity - *len), INT32_MAX);
        hs_inflate_result result =
            hs_inflate(stream->inflater, &stream->pending, out + *len, wanted, &written);
        if (result == HS_INFLATE_NO_MEMORY)
            return hs_fail_memory(err);
        *len += written;
        stream->between_members = result == HS_INFLATE_MEMBER_END;
        if (result == HS_INFLATE_CORRUPT)
            stream->gzip = HS_GZIP_CORRUPT;
        else if (result == HS_INFLATE_MORE && input_ended && !written)
            stream->gzip = HS_GZIP_TRUNCATED;
        stream->ended = stream->gzip != HS_GZIP_INTACT;
    }
    if (stream->out_bytes > HS_BOMB_MIB * HS_MIB &&
        stream->out_bytes / HS_BOMB_RATIO > hs_stream_consumed_bytes(stream))
        return hs_fail(err, HS_ERR_LIMIT,
                       "expands more than %d times, which no real trace does: refused as a gzip bomb",
                       HS_BOMB_RATIO);
    return HS_OK;
}

/* A crash, or two writers, can leave a file with sectors that were never written and read as zeros. Checking
 * only the first byte of each sector finds them almost for free. A hole needs two such sectors in a row,
 * because a single zero may be a stray byte in a name. */
static void count_holes(hs_stream *stream, const char *bytes, size_t len) {
    enum { SECTOR_BYTES = 512 };
    size_t first_sector = (SECTOR_BYTES - stream->out_bytes % SECTOR_BYTES) % SECTOR_BYTES;
    for (size_t at = first_sector; at < len; at += SECTOR_BYTES) {
        if (!bytes[at]) {
            stream->zero_run_bytes += SECTOR_BYTES;
            continue;
        }
        if (stream->zero_run_bytes > SECTOR_BYTES)
            stream->hole_bytes += stream->zero_run_bytes;
        stream->zero_run_bytes = 0;
    }
}

hs_status hs_stream_read(hs_stream *stream, char *out, size_t capacity, size_t *len, hs_error *err) {
    *len = 0;
    if (stream->ended)
        return HS_OK;
    if (stream->inflater)
        HS_TRY(read_gzip(stream, out, capacity, len, err));
    else
        HS_TRY(read_plain(stream, out, capacity, len, err));
    count_holes(stream, out, *len);
    stream->out_bytes += *len;
    return HS_OK;
}

void hs_stream_close(hs_stream *stream) {
    hs_inflater_free(stream->inflater);
    free(stream->buffer);
}
