/* scratch.h: the temporary folder that holds all that trials write. */
#pragma once

#include "base/path.h"

/* Its path has no links. */
hs_status hs_scratch_make(hs_path *folder, hs_error *err);
/* With all that is in it. Follows no link. */
void hs_scratch_remove(const char *folder);
