/* other_formats.h: recognises files that hotstep cannot read, so that an error can say what to do with them.
 */
#pragma once

#include "base/base.h"

/* What a file that begins with `head` is, worded to follow "it is"; NULL if that is not known. An archive may
 * hold the very text of a trace, so ask this first. */
const char *hs_other_format(hs_slice head);
/* Whether the name is that of an archive or of a compressed file, in any letter case. */
bool hs_is_packed_name(const char *name);
