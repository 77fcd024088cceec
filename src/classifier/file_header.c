/* file_header.c: writes and checks files that begin with the classifier's header. */
#include "classifier/file_header.h"

#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

uint32_t hs_checksum(hs_slice bytes) {
    return (uint32_t)crc32_z(0, (const Bytef *)bytes.at, bytes.len);
}

hs_status hs_file_header_save(hs_file_header header, const hs_text *body, const char *path, hs_error *err) {
    hs_text file = {0}, temporary = {0};
    header.checksum = hs_checksum(hs_text_slice(body));
    hs_text_append(&file, (hs_slice){(const char *)&header, sizeof header});
    hs_text_append(&file, hs_text_slice(body));
    hs_text_printf(&temporary, "%s.%d", path, (int)getpid());
    hs_status status =
        body->failed || temporary.failed ? hs_fail_memory(err) : hs_text_save(&file, temporary.at, err);
    if (status == HS_OK && rename(temporary.at, path) != 0)
        status = hs_fail_os(err, path);
    if (status != HS_OK && !temporary.failed)
        unlink(temporary.at);
    hs_text_free(&file);
    hs_text_free(&temporary);
    return status;
}

hs_status hs_file_header_check(hs_file_header header, hs_slice file, hs_slice *body, hs_error *err) {
    hs_file_header found;
    if (!hs_take(&file, &found, sizeof found) || memcmp(found.magic, header.magic, sizeof header.magic) != 0)
        return hs_fail(err, HS_ERR_FORMAT, "it is damaged");
    if (found.version != header.version)
        return hs_fail(err, HS_ERR_FORMAT, "it has format %u, and this hotstep reads format %u",
                       found.version, header.version);
    *body = file;
    if (found.checksum != hs_checksum(file))
        return hs_fail(err, HS_ERR_FORMAT, "it is damaged");
    return HS_OK;
}
