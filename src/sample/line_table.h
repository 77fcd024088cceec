/* line_table.h: finds an instruction's line in a code object's co_linetable. The formats are described in
 * CPython's Objects/lnotab_notes.txt for 3.10, and in InternalDocs/code_objects.md for later versions. */
#pragma once

#include "base/base.h"

/* `instruction` counts units of two bytes. An instruction with no line of its own gets that of the one
 * before. Any bytes are safe to pass. */
uint32_t hs_line_table_find(hs_slice table, int minor_version, uint32_t first_line, uint32_t instruction);
