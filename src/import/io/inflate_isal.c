/* inflate_isal.c: implements inflate.h with Intel's ISA-L, which is faster than zlib. */
#include "import/io/inflate.h"

#include <isa-l/igzip_lib.h>
#include <stdlib.h>

struct hs_inflater {
    struct inflate_state state;
};

hs_inflater *hs_inflater_new(void) {
    hs_inflater *inflater = calloc(1, sizeof *inflater);
    if (inflater) {
        isal_inflate_init(&inflater->state);
        inflater->state.crc_flag = ISAL_GZIP;
    }
    return inflater;
}

hs_inflate_result hs_inflate(hs_inflater *inflater, hs_slice *in, char *out, uint32_t capacity,
                             size_t *written) {
    struct inflate_state *state = &inflater->state;
    state->next_in = (uint8_t *)in->at;
    state->avail_in = (uint32_t)in->len;
    state->next_out = (uint8_t *)out;
    state->avail_out = capacity;
    int status = isal_inflate(state);
    *in = (hs_slice){(const char *)state->next_in, state->avail_in};
    *written = capacity - state->avail_out;
    if (status != ISAL_DECOMP_OK)
        return HS_INFLATE_CORRUPT;
    if (state->block_state != ISAL_BLOCK_FINISH)
        return HS_INFLATE_MORE;
    isal_inflate_reset(state);
    state->crc_flag = ISAL_GZIP;
    return HS_INFLATE_MEMBER_END;
}

void hs_inflater_free(hs_inflater *inflater) {
    free(inflater);
}
