#include "classifier/file_header.h"

#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

uint32_t hs_checksum(hs_slice bytes) {
    return (uint32_t)crc32_z(0, (const Bytef *)bytes.at, bytes.len);
}

hs_status hs_sealed_save(hs_seal seal, const hs_text *body, const char *path, hs_error *err) {
    hs_text file = {0}, draft = {0};
    seal.checksum = hs_checksum(hs_text_slice(body));
    hs_text_append(&file, (hs_slice){(const char *)&seal, sizeof seal});
    hs_text_append(&file, hs_text_slice(body));
    hs_text_printf(&draft, "%s.%d", path, (int)getpid());
    hs_status status =
        body->failed || draft.failed ? hs_fail_memory(err) : hs_text_save(&file, draft.at, err);
    if (status == HS_OK && rename(draft.at, path) != 0)
        status = hs_fail_os(err, path);
    if (status != HS_OK && !draft.failed)
        unlink(draft.at);
    hs_text_free(&file);
    hs_text_free(&draft);
    return status;
}

hs_status hs_sealed_open(hs_seal seal, hs_slice file, hs_slice *body, hs_error *err) {
    hs_seal found;
    if (!hs_take(&file, &found, sizeof found) || memcmp(found.magic, seal.magic, sizeof seal.magic) != 0)
        return hs_fail(err, HS_ERR_FORMAT, "it is damaged");
    if (found.version != seal.version)
        return hs_fail(err, HS_ERR_FORMAT, "it has format %u, and this hotstep reads format %u",
                       found.version, seal.version);
    *body = file;
    return found.checksum == hs_checksum(file) ? HS_OK : hs_fail(err, HS_ERR_FORMAT, "it is damaged");
}
