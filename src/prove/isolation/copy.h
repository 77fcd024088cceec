/* copy.h: makes files and folders that look like real ones. On failure each returns false and sets errno.
 *
 * A copy has the mode of `real`, if that exists. Root's copy has its owner too. An ordinary user owns their
 * copy, so its owner bits are set to the access that they have to `real`. */
#pragma once

#include "base/base.h"

/* Makes an empty folder, unless `copy` exists. */
HS_MUST_USE bool hs_copy_folder(const char *real, const char *copy);
/* Makes a new file with the bytes and the times of `source`. Leaves no file if it fails. */
HS_MUST_USE bool hs_copy_file(const char *real, const char *source, const char *copy);
HS_MUST_USE bool hs_copy_symlink(const char *real, const char *copy);
