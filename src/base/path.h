/* path.h: paths of fixed size, and reading a small file. */
#pragma once

#include "base/text.h"

#include <limits.h>

/* Use it within one expression, or keep a copy. */
typedef struct {
    char text[PATH_MAX];
} hs_path;

/* Empty if it would be too long. */
hs_path hs_path_in(const char *folder, const char *name);
/* Appends the file's last `most` bytes. */
hs_status hs_path_read(const char *path, int64_t most, hs_text *text, hs_error *err);
