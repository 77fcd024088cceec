#include "import/io/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUFFER_BYTES = 64 * 1024 };

static hs_status read_fully(hs_stream *stream, char *out, size_t room, size_t *len, hs_error *err) {
    for (*len = 0; *len < room;) {
        ssize_t got = read(stream->fd, out + *len, room - *len);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return hs_fail_os(err, "cannot read");
        *len += got > 0 ? (size_t)got : 0;
    }
    stream->taken += *len;
    return HS_OK;
}

static hs_status refill(hs_stream *stream, hs_error *err) {
    stream->pending.at = stream->buffer;
    return read_fully(stream, stream->buffer, BUFFER_BYTES, &stream->pending.len, err);
}

hs_status hs_stream_open(hs_stream *stream, int fd, hs_error *err) {
    *stream = (hs_stream){.fd = fd, .buffer = malloc(BUFFER_BYTES)};
    if (!stream->buffer)
        return hs_fail_memory(err);
    HS_TRY(refill(stream, err));
    if (stream->pending.len < 2 || memcmp(stream->buffer, "\x1f\x8b", 2) != 0)
        return HS_OK;
    stream->inflater = hs_inflater_new();
    return stream->inflater ? HS_OK : hs_fail_memory(err);
}

static hs_status read_plain(hs_stream *stream, char *out, size_t room, size_t *len, hs_error *err) {
    size_t held = stream->pending.len < room ? stream->pending.len : room;
    memcpy(out, stream->pending.at, held);
    stream->pending = (hs_slice){stream->pending.at + held, stream->pending.len - held};
    HS_TRY(read_fully(stream, out + held, room - held, len, err));
    *len += held;
    stream->ended = *len < room;
    return HS_OK;
}

static hs_status read_gzip(hs_stream *stream, char *out, size_t room, size_t *len, hs_error *err) {
    while (*len < room && !stream->ended) {
        if (!stream->pending.len)
            HS_TRY(refill(stream, err));
        bool drained = !stream->pending.len;
        if (stream->between_members && (drained || stream->pending.at[0] == '\0')) {
            stream->ended = true; /* gzip allows padding after the last member. */
            break;
        }
        size_t written = 0;
        uint32_t piece = (uint32_t)hs_min((int64_t)(room - *len), INT32_MAX);
        hs_inflate_result result =
            hs_inflate(stream->inflater, &stream->pending, out + *len, piece, &written);
        if (result == HS_INFLATE_NO_MEMORY)
            return hs_fail_memory(err);
        *len += written;
        stream->between_members = result == HS_INFLATE_MEMBER_END;
        if (result == HS_INFLATE_CORRUPT)
            stream->gzip = HS_GZIP_CORRUPT;
        else if (result == HS_INFLATE_MORE && drained && !written)
            stream->gzip = HS_GZIP_CUT;
        stream->ended = stream->gzip != HS_GZIP_WHOLE;
    }
    uint64_t consumed = stream->taken - stream->pending.len;
    if (stream->given > HS_BOMB_MIB * HS_MIB && stream->given / HS_BOMB_RATIO > consumed)
        return hs_fail(err, HS_ERR_LIMIT,
                       "expands more than %d times, which no real trace does: refused as a gzip bomb",
                       HS_BOMB_RATIO);
    return HS_OK;
}

/* A crash, or two writers, can leave a file with sectors that were never written. The first byte of each
 * shows that at no cost; one zero alone may be a stray byte in a name. */
static void look_for_holes(hs_stream *stream, const char *bytes, size_t len) {
    enum { SECTOR = 512 };
    for (size_t at = (SECTOR - stream->given % SECTOR) % SECTOR; at < len; at += SECTOR) {
        if (bytes[at] && stream->zeros > SECTOR)
            stream->hole_bytes += stream->zeros;
        stream->zeros = bytes[at] ? 0 : stream->zeros + SECTOR;
    }
}

hs_status hs_stream_read(hs_stream *stream, char *out, size_t room, size_t *len, hs_error *err) {
    *len = 0;
    if (stream->ended)
        return HS_OK;
    HS_TRY((stream->inflater ? read_gzip : read_plain)(stream, out, room, len, err));
    look_for_holes(stream, out, *len);
    stream->given += *len;
    return HS_OK;
}

void hs_stream_close(hs_stream *stream) {
    hs_inflater_free(stream->inflater);
    free(stream->buffer);
}
