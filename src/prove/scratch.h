/* scratch.h: the temporary folder that holds everything that trials write. */
#pragma once

#include "base/path.h"

/* Creates a private folder under $TMPDIR or /tmp. Its path has no symbolic links, and is empty on failure. */
hs_status hs_scratch_create(hs_path *folder, hs_error *err);
/* Deletes a folder and its contents, unreadable subfolders too. Follows no symbolic link; ignores errors. */
void hs_scratch_remove(const char *folder);
