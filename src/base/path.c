/* path.c: joins paths and reads small files. */
#include "base/path.h"

#include <stdio.h>

hs_path hs_path_in(const char *folder, const char *name) {
    hs_path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

hs_status hs_path_read(const char *path, int64_t max_bytes, hs_text *text, hs_error *err) {
    assert(max_bytes >= 0);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return hs_fail_os(err, path);
    fseeko(file, -max_bytes,
           SEEK_END); /* In a shorter file the seek fails, and reading begins at the start. */
    char bytes[4096];
    while (!feof(file) && !ferror(file)) {
        size_t len = fread(bytes, 1, sizeof bytes, file);
        hs_text_append(text, (hs_slice){bytes, len});
    }
    hs_status status = HS_OK;
    if (ferror(file))
        status = hs_fail_os(err, path);
    else if (text->failed)
        status = hs_fail_memory(err);
    fclose(file);
    return status;
}
