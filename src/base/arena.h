/* arena.h: storage for many small strings that never move and are freed together. Zero-initialise an arena
 * before use. */
#pragma once

#include "base/base.h"

typedef struct {
    struct hs_arena_block *block; /* The newest block; it links to the older ones. */
    size_t used, size;            /* Bytes of the newest block. */
} hs_arena;

/* Returns a NUL-terminated copy of `bytes`, which the arena owns; NULL if out of memory. */
char *hs_arena_copy(hs_arena *arena, hs_slice bytes);
/* Returns `size` uninitialised bytes, aligned for any type, which the arena owns; NULL if out of memory. */
void *hs_arena_alloc(hs_arena *arena, size_t size);
/* Frees every copy, and leaves the arena empty and usable. */
void hs_arena_free(hs_arena *arena);
