/* inflate.h: gzip decompression, by ISA-L or by zlib, whichever the build found. */
#pragma once

#include "base/base.h"

typedef struct hs_inflater hs_inflater;

typedef enum {
    HS_INFLATE_MORE,
    HS_INFLATE_MEMBER_END, /* The next call starts on a new gzip member. */
    HS_INFLATE_CORRUPT,
    HS_INFLATE_NO_MEMORY,
} hs_inflate_result;

/* NULL for lack of memory. */
hs_inflater *hs_inflater_new(void);
/* Consumes from the front of `in`, and writes `*written` bytes, at most `room`, to `out`. */
hs_inflate_result hs_inflate(hs_inflater *inflater, hs_slice *in, char *out, uint32_t room, size_t *written);
/* Accepts NULL. */
void hs_inflater_free(hs_inflater *inflater);
