#include "sample/line_table.h"

/* Python 3.10: pairs of a length in bytes and a signed change of line. */
static uint32_t find_in_pairs(hs_slice table, uint32_t line, uint32_t instruction) {
    enum { NO_LINE = -128 };
    uint64_t end_bytes = 0;
    for (size_t at = 0; at + 1 < table.len && end_bytes <= 2 * (uint64_t)instruction; at += 2) {
        end_bytes += (uint8_t)table.at[at];
        int8_t change = (int8_t)table.at[at + 1];
        if (change != NO_LINE)
            line += (uint32_t)change;
    }
    return line;
}

/* Groups of six bits, the lowest first. Bit 6 says that more follow, and the value's bit 0 is its sign. */
static uint32_t read_signed_varint(hs_slice table, size_t at) {
    uint32_t value = 0;
    for (unsigned shift = 0; at < table.len && shift < 32; shift += 6, at++) {
        value |= (uint32_t)(table.at[at] & 63) << shift;
        if (!(table.at[at] & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From Python 3.11: entries whose first byte alone has bit 7 set. Its bits 3 to 6 give the entry's form, and
 * the low three the number of instructions less 1. */
static uint32_t find_in_entries(hs_slice table, uint32_t line, uint32_t instruction) {
    enum { SAME_LINE = 10, NEXT_LINE_BUT_ONE = 12, NO_COLUMNS = 13, LONG_FORM = 14 };
    uint64_t end = 0;
    for (size_t at = 0; at < table.len && end <= instruction; at++) {
        uint8_t head = (uint8_t)table.at[at];
        if (!(head & 128))
            continue;
        unsigned form = head >> 3 & 15;
        end += (head & 7) + 1;
        if (form >= SAME_LINE && form <= NEXT_LINE_BUT_ONE)
            line += form - SAME_LINE;
        else if (form == NO_COLUMNS || form == LONG_FORM)
            line += read_signed_varint(table, at + 1);
    }
    return line;
}

uint32_t hs_line_table_find(hs_slice table, int minor_version, uint32_t first_line, uint32_t instruction) {
    uint32_t line = minor_version < 11 ? find_in_pairs(table, first_line, instruction)
                                       : find_in_entries(table, first_line, instruction);
    return line ? line : first_line; /* A module's first instruction is on line 0. */
}
