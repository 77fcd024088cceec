/* scratch.h: the temporary folder that holds all that trials write. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <limits.h>

/* Use it within one expression, or keep a copy. */
typedef struct {
    char text[PATH_MAX];
} hs_path;

hs_path hs_path_in(const char *folder, const char *name);
/* Its path has no links. */
hs_status hs_scratch_make(hs_path *folder, hs_error *err);
/* With all that is in it. Follows no link. */
void hs_scratch_remove(const char *folder);
/* Appends the file's last `most` bytes. */
hs_status hs_scratch_read(const char *path, int64_t most, hs_text *text, hs_error *err);
