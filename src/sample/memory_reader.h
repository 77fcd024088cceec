/* memory_reader.h: reads memory that another thread may be changing or freeing. The kernel does the copying,
 * so a bad address is an error and never a crash. Whole pages are kept, since a system call costs more than
 * copying a page, and a stack's frames lie close together. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

enum { HS_READER_PAGE_BYTES = 4096, HS_READER_PAGES = 4 };

/* Zero-initialise it, and set `pid`. */
typedef struct {
    pid_t pid;
    size_t pages_read;
    uintptr_t addresses[HS_READER_PAGES]; /* Of the kept pages; 0 for none. */
    char pages[HS_READER_PAGES][HS_READER_PAGE_BYTES];
} hs_memory_reader;

/* Copies `len` bytes as they are now. False if any of them is not mapped, or the kernel forbids it. */
bool hs_memory_read(const hs_memory_reader *reader, uintptr_t address, void *out, size_t len);
/* Returns the pointer that is stored at `address` now, or 0 if it cannot be read. */
uintptr_t hs_memory_read_pointer(const hs_memory_reader *reader, uintptr_t address);
/* Like hs_memory_read, but the bytes may be as old as the latest hs_memory_forget. */
bool hs_memory_read_cached(hs_memory_reader *reader, uintptr_t address, void *out, size_t len);
void hs_memory_forget(hs_memory_reader *reader);

/* The pointer at `offset` in bytes that have been read. */
static inline uintptr_t hs_pointer_at(const char *bytes, size_t offset) {
    uintptr_t pointer;
    memcpy(&pointer, bytes + offset, sizeof pointer);
    return pointer;
}

/* Likewise, for an int. */
static inline int32_t hs_int_at(const char *bytes, size_t offset) {
    int32_t value;
    memcpy(&value, bytes + offset, sizeof value);
    return value;
}
