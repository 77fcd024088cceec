/* file_header.h: the header that each of the classifier's files begins with: a magic name, a version and a
 * checksum. Numbers are little-endian. */
#pragma once

#include "base/path.h"

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* The CRC-32 of all that follows. */
} hs_file_header;

/* Returns the CRC-32 of `bytes`. */
uint32_t hs_checksum(hs_slice bytes);
/* Writes `header`, with the checksum filled in, and then `body` to `path`. It renames a temporary file, so a
 * reader finds the old file or the new one, never a part. */
hs_status hs_file_header_save(hs_file_header header, const hs_text *body, const char *path, hs_error *err);
/* Checks that `file` has the magic and version of `header` and a correct checksum, and points `body` at the
 * rest of `file`. Error messages do not name the file. */
hs_status hs_file_header_check(hs_file_header header, hs_slice file, hs_slice *body, hs_error *err);

/* Copies `size` bytes from the front of `body` to `to`, and advances `body`. False if there are too few. */
static inline bool hs_take(hs_slice *body, void *to, size_t size) {
    if (size > body->len)
        return false;
    memcpy(to, body->at, size);
    *body = (hs_slice){body->at + size, body->len - size};
    return true;
}
