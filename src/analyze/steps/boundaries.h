/* boundaries.h: decides which spans end a step, and which forward passes are evaluation
 * rather than training. */
#pragma once

#include "profile/profile.h"

enum { HS_ROLE_ENDS_STEP = 1 << 0, HS_ROLE_EVALUATION = 1 << 1 };

/* Returns the HS_ROLE_* bits of each span, in an array that the caller frees; NULL if out of memory. Also
 * sets `used` in the forward spans that are flagged HS_SPAN_NO_PROBE. */
uint8_t *hs_boundaries_find_roles(hs_profile *profile);

/* Whether the span is of `kind`, and is the last piece of a call that returned normally. A span that only
 * opens an iterator or a step does not count. */
static inline bool hs_span_completes(const hs_span *span, hs_span_kind kind) {
    return span->kind == kind && !(span->flags & (HS_SPAN_PARTIAL | HS_SPAN_RAISED | HS_SPAN_OPENING));
}
