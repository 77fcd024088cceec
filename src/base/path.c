#include "base/path.h"

#include <stdio.h>

hs_path hs_path_in(const char *folder, const char *name) {
    hs_path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

hs_status hs_path_read(const char *path, int64_t most, hs_text *text, hs_error *err) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return hs_fail_os(err, path);
    fseeko(file, -most, SEEK_END); /* A shorter file stays at its start. */
    char bytes[4096];
    while (!feof(file) && !ferror(file))
        hs_text_append(text, (hs_slice){bytes, fread(bytes, 1, sizeof bytes, file)});
    hs_status status = ferror(file) ? hs_fail_os(err, path) : text->failed ? hs_fail_memory(err) : HS_OK;
    fclose(file);
    return status;
}
