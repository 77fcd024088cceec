#include "base/arena.h"

#include <stdlib.h>

struct hs_arena_block {
    struct hs_arena_block *previous;
    char bytes[];
};

enum { FIRST_BLOCK = 1024, LARGEST_BLOCK = 256 * 1024 };

char *hs_arena_copy(hs_arena *arena, hs_slice bytes) {
    if (arena->size - arena->used <= bytes.len) {
        size_t size = (size_t)hs_min(hs_max((int64_t)arena->size * 2, FIRST_BLOCK), LARGEST_BLOCK);
        if (size <= bytes.len)
            size = bytes.len + 1;
        struct hs_arena_block *block = malloc(sizeof *block + size);
        if (!block)
            return NULL;
        block->previous = arena->block;
        *arena = (hs_arena){.block = block, .size = size};
    }
    char *copy = arena->block->bytes + arena->used;
    if (bytes.len)
        memcpy(copy, bytes.at, bytes.len);
    copy[bytes.len] = '\0';
    arena->used += bytes.len + 1;
    return copy;
}

void hs_arena_free(hs_arena *arena) {
    while (arena->block) {
        struct hs_arena_block *previous = arena->block->previous;
        free(arena->block);
        arena->block = previous;
    }
    *arena = (hs_arena){0};
}
