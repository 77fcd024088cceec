/* path.h: paths held in a fixed-size buffer, and reading the end of a file. */
#pragma once

#include "base/text.h"

#include <limits.h>

/* Returned by value: use `.text` within the same expression, or keep the struct in a variable. */
typedef struct {
    char text[PATH_MAX];
} hs_path;

/* Joins `folder` and `name`. The result is empty if it does not fit in PATH_MAX. */
hs_path hs_path_in(const char *folder, const char *name);
/* Appends the last `max_bytes` of the file to `text`; all of a shorter file. */
hs_status hs_path_read(const char *path, int64_t max_bytes, hs_text *text, hs_error *err);
