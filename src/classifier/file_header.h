/* file_header.h: what each of the model's files begins with. Numbers are little-endian. */
#pragma once

#include "base/path.h"

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* The CRC-32 of all that follows. */
} hs_seal;

uint32_t hs_checksum(hs_slice bytes);
/* Gives `body` the seal's magic and version. A reader finds the old file or the new one, never a part. */
hs_status hs_sealed_save(hs_seal seal, const hs_text *body, const char *path, hs_error *err);
/* `body` points into `file`. Errors do not name the file. */
hs_status hs_sealed_open(hs_seal seal, hs_slice file, hs_slice *body, hs_error *err);

/* Moves that many bytes from the front of `body`, if it has them. */
static inline bool hs_take(hs_slice *body, void *to, size_t size) {
    if (size > body->len)
        return false;
    memcpy(to, body->at, size);
    *body = (hs_slice){body->at + size, body->len - size};
    return true;
}
