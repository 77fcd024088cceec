/* stream.h: reads a file or a pipe from start to end, decompressing it if it is gzip. One thread at
 * a time. */
#pragma once

#include "base/error.h"
#include "import/io/inflate.h"

/* A gzip file is refused once it has expanded beyond this size at more than this ratio. Real traces compress
 * less than 50 times. */
enum { HS_BOMB_MIB = 128, HS_BOMB_RATIO = 250 };

typedef enum { HS_GZIP_INTACT, HS_GZIP_TRUNCATED, HS_GZIP_CORRUPT } hs_gzip_state;

typedef struct {
    /* For the caller to read. */
    uint64_t in_bytes;   /* Read from `fd`. */
    uint64_t out_bytes;  /* Given to the caller. */
    uint64_t hole_bytes; /* The size of the runs of zeroed sectors that have data after them. */
    bool ended;
    /* Damage ends the stream but is not an error, since the bytes before it are usable. */
    hs_gzip_state gzip;

    int fd;
    char *buffer;
    hs_slice pending;        /* The part of `buffer` that is not consumed yet. */
    hs_inflater *inflater;   /* NULL unless the input is gzip. */
    bool between_members;    /* A gzip member has ended, and the next has not begun. */
    uint64_t zero_run_bytes; /* The size of the current run of zeroed sectors. */
} hs_stream;

/* Reads the first bytes of `fd`, which it borrows, to detect gzip. Call hs_stream_close even if
 * this fails. */
hs_status hs_stream_open(hs_stream *stream, int fd, hs_error *err);
/* Copies the stream's first bytes to `out` without consuming them. Call it before any read. It works from
 * what hs_stream_open buffered, 64 KiB of the file, so `*len` may be less than `capacity` before the end. */
hs_status hs_stream_peek(const hs_stream *stream, char *out, uint32_t capacity, size_t *len, hs_error *err);
/* Reads `*len` bytes into `out`. That is less than `capacity` only at the end of the stream. */
hs_status hs_stream_read(hs_stream *stream, char *out, size_t capacity, size_t *len, hs_error *err);
/* Frees the buffers, and leaves `fd` open. */
void hs_stream_close(hs_stream *stream);

/* The offset in the file up to which bytes have been consumed. */
static inline uint64_t hs_stream_consumed_bytes(const hs_stream *stream) {
    return stream->in_bytes - stream->pending.len;
}
