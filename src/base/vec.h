/* vec.h: growable arrays. Zero-initialise a vector before use. A push may move the items, so keep an index
 * across it, not a pointer. The macros evaluate `vec` more than once. */
#pragma once

#include "base/base.h"

#include <stdlib.h>

#define HS_VEC(type)     \
    struct {             \
        type *at;        \
        size_t len, cap; \
    }

/* Reallocates an array to hold `need` items or twice `*cap`, whichever is more. `items` is the address of the
 * array's pointer. Changes nothing if out of memory. */
HS_MUST_USE bool hs_grow(void *items, size_t *cap, size_t need, size_t item_size);

/* Makes the capacity at least `need`. False if out of memory. */
#define hs_vec_reserve(vec, need) \
    (((vec)->at && (need) <= (vec)->cap) || hs_grow((void *)&(vec)->at, &(vec)->cap, need, sizeof *(vec)->at))
/* Appends an item. False if out of memory. */
#define hs_vec_push(vec, ...) \
    (hs_vec_reserve(vec, (vec)->len + 1) && ((vec)->at[(vec)->len] = (__VA_ARGS__), (vec)->len += 1, true))
/* A pointer to the last item. The vector must not be empty. */
#define hs_vec_last(vec) (&(vec)->at[(vec)->len - 1])
/* One past the last item. C11 does not allow even 0 to be added to NULL. */
#define hs_vec_end(vec) ((vec)->at ? (vec)->at + (vec)->len : NULL)
/* Leaves the vector empty and usable. */
#define hs_vec_free(vec) (free((void *)(vec)->at), (vec)->at = NULL, (vec)->len = (vec)->cap = 0)

/* Allocates a zeroed array, which the caller frees. NULL only if out of memory, even when `count` is 0. */
#define hs_new(type, count) ((type *)calloc((size_t)(count) + 1, sizeof(type)))
/* Like hs_new, for an array of ids that are all HS_NONE. */
uint32_t *hs_new_ids(size_t count);
