/* inflate_zlib.c: implements inflate.h with zlib, for builds without ISA-L. */
#include "import/io/inflate.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

struct hs_inflater {
    z_stream z;
};

hs_inflater *hs_inflater_new(void) {
    enum { GZIP_WRAPPER = 16 };
    hs_inflater *inflater = calloc(1, sizeof *inflater);
    if (inflater && inflateInit2(&inflater->z, MAX_WBITS + GZIP_WRAPPER) == Z_OK)
        return inflater;
    free(inflater);
    return NULL;
}

hs_inflate_result hs_inflate(hs_inflater *inflater, hs_slice *in, char *out, uint32_t capacity,
                             size_t *written) {
    z_stream *z = &inflater->z;
    z->next_in = (const Bytef *)in->at;
    z->avail_in = (uInt)in->len;
    z->next_out = (Bytef *)out;
    z->avail_out = capacity;
    int status = inflate(z, Z_NO_FLUSH);
    *in = (hs_slice){(const char *)z->next_in, z->avail_in};
    *written = capacity - z->avail_out;
    switch (status) {
    case Z_OK:
    case Z_BUF_ERROR: return HS_INFLATE_MORE;
    case Z_STREAM_END: inflateReset(z); return HS_INFLATE_MEMBER_END;
    case Z_MEM_ERROR: return HS_INFLATE_NO_MEMORY;
    default: return HS_INFLATE_CORRUPT;
    }
}

void hs_inflater_free(hs_inflater *inflater) {
    if (inflater)
        inflateEnd(&inflater->z);
    free(inflater);
}
