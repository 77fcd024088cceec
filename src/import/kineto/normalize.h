/* normalize.h: converts the raw text of a trace's strings and shapes to the form that the profile stores. */
#pragma once

#include "base/text.h"

/* Appends the contents of a JSON string, unescaped and as valid UTF-8. Returns one bit for each
 * hs_import_stat that the string raises. */
uint32_t hs_normalize_string(hs_text *out, hs_slice raw);
/* Appends an "Input Dims" array in the form "[[32, 8], []]", whatever its blanks. `out` must be empty. */
void hs_normalize_shapes(hs_text *out, hs_slice raw);
