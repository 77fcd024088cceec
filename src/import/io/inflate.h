/* inflate.h: gzip decompression, by ISA-L or by zlib, whichever the build found. */
#pragma once

#include "base/base.h"

typedef struct hs_inflater hs_inflater;

typedef enum {
    HS_INFLATE_MORE,       /* It needs more input, or more space for output. */
    HS_INFLATE_MEMBER_END, /* The next call starts on a new gzip member. */
    HS_INFLATE_CORRUPT,
    HS_INFLATE_NO_MEMORY,
} hs_inflate_result;

/* Returns a decompressor, which the caller frees with hs_inflater_free. NULL if out of memory. */
hs_inflater *hs_inflater_new(void);
/* Decompresses from the front of `in`, which it advances, and writes `*written` bytes, at most `capacity`, to
 * `out`. */
hs_inflate_result hs_inflate(hs_inflater *inflater, hs_slice *in, char *out, uint32_t capacity,
                             size_t *written);
/* Accepts NULL. */
void hs_inflater_free(hs_inflater *inflater);
