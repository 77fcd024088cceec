/* stream.h: the bytes of a file or pipe, decompressed if they are gzip. One thread at a time. */
#pragma once

#include "base/error.h"
#include "import/io/inflate.h"

/* Real traces shrink under 50 times. A file that has grown this large, at more than this ratio, is refused.
 */
enum { HS_BOMB_MIB = 128, HS_BOMB_RATIO = 250 };

typedef enum { HS_GZIP_WHOLE, HS_GZIP_CUT, HS_GZIP_CORRUPT } hs_gzip_state;

typedef struct {
    int fd;
    uint64_t taken, given; /* Bytes read from `fd`, and handed to the caller. */
    uint64_t zeros,
        hole_bytes; /* Sectors of zeros: the present run, and all the runs with data after them. */
    bool ended;
    hs_gzip_state gzip; /* Damage ends the stream, but is no error: the bytes before it are good. */
    bool between_members;
    hs_inflater *inflater;
    char *buffer;
    hs_slice pending;
} hs_stream;

/* Borrows `fd`. Close the stream even when this fails. */
hs_status hs_stream_open(hs_stream *stream, int fd, hs_error *err);
/* Gives fewer than `room` bytes only at the end. */
hs_status hs_stream_read(hs_stream *stream, char *out, size_t room, size_t *len, hs_error *err);
void hs_stream_close(hs_stream *stream);
