/* arena.h: many small allocations that never move and are freed together. Zero-initialise one to start. */
#pragma once

#include "base/base.h"

typedef struct {
    struct hs_arena_block *block;
    size_t used, size;
} hs_arena;

/* A NUL-terminated copy of `bytes`, or NULL for lack of memory. */
char *hs_arena_copy(hs_arena *arena, hs_slice bytes);
void hs_arena_free(hs_arena *arena);
