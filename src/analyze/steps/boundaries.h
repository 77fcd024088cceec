/* boundaries.h: decides where steps end, and which forward passes are evaluation rather than training. */
#pragma once

#include "profile/profile.h"

enum { HS_ROLE_ENDS_STEP = 1 << 0, HS_ROLE_EVALUATION = 1 << 1 };

/* Those bits for each span; the caller frees them. Also settles `used` for forward passes that were not
 * watched. NULL for lack of memory. */
uint8_t *hs_span_roles(hs_profile *profile);

/* Whether the span is of `kind`, and is the last piece of a call that returned. */
static inline bool hs_span_completes(const hs_span *span, hs_span_kind kind) {
    return span->kind == kind && !(span->flags & (HS_SPAN_PARTIAL | HS_SPAN_RAISED | HS_SPAN_OPENING));
}
