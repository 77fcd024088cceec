/* event_boundaries.h: guesses where events start in the traceEvents array, without parsing the text before
 * them. The guess can be wrong, for example inside a string, so callers must be able to recover. */
#pragma once

#include "base/base.h"

/* Each returns the opening brace of the first, or the last, event after text.at[0]. NULL if it finds none. */
const char *hs_first_event_start(hs_slice text);
const char *hs_last_event_start(hs_slice text);
