/* normalize.h: the text of a trace's fields, as the profile stores it. */
#pragma once

#include "base/text.h"

/* Appends the inside of a JSON string, unescaped and as valid UTF-8. Returns a bit for each hs_notice raised.
 */
uint32_t hs_spell_string(hs_text *out, hs_slice raw);
/* Appends an "Input Dims" array in the form that hs_detail describes, however it was laid out. */
void hs_spell_shapes(hs_text *out, hs_slice raw);
