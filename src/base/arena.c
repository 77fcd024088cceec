/* arena.c: a bump allocator over a list of blocks, each twice the size of the last up to a maximum. */
#include "base/arena.h"

#include <stdlib.h>

struct hs_arena_block {
    struct hs_arena_block *previous;
    char bytes[];
};

enum { MIN_BLOCK_BYTES = 1024, MAX_BLOCK_BYTES = 256 * 1024 };

/* A request above MAX_BLOCK_BYTES gets a block of exactly its size. */
static bool add_block(hs_arena *arena, size_t needed_bytes) {
    size_t size = (size_t)hs_min(hs_max((int64_t)arena->size * 2, MIN_BLOCK_BYTES), MAX_BLOCK_BYTES);
    if (size < needed_bytes)
        size = needed_bytes;
    struct hs_arena_block *block = malloc(sizeof *block + size);
    if (!block)
        return false;
    block->previous = arena->block;
    *arena = (hs_arena){.block = block, .size = size};
    return true;
}

char *hs_arena_copy(hs_arena *arena, hs_slice bytes) {
    assert(arena->used <= arena->size);
    if (arena->size - arena->used <= bytes.len && !add_block(arena, bytes.len + 1))
        return NULL;
    char *copy = arena->block->bytes + arena->used;
    if (bytes.len)
        memcpy(copy, bytes.at, bytes.len);
    copy[bytes.len] = '\0';
    arena->used += bytes.len + 1;
    return copy;
}

void *hs_arena_alloc(hs_arena *arena, size_t size) {
    const size_t alignment = _Alignof(max_align_t);
    if (arena->size - arena->used < size + alignment && !add_block(arena, size + alignment))
        return NULL;
    char *start = arena->block->bytes + arena->used;
    size_t padding = -(uintptr_t)start % alignment;
    arena->used += padding + size;
    return start + padding;
}

void hs_arena_free(hs_arena *arena) {
    while (arena->block) {
        struct hs_arena_block *previous = arena->block->previous;
        free(arena->block);
        arena->block = previous;
    }
    *arena = (hs_arena){0};
}
