/* vec.h: growable arrays. Zero-initialise one to start; across a push, keep an index, not a pointer. */
#pragma once

#include "base/base.h"

#include <stdlib.h>

#define HS_VEC(type)     \
    struct {             \
        type *at;        \
        size_t len, cap; \
    }

/* Makes room for `need` items behind the pointer stored at `items`. Changes nothing on failure. */
HS_MUST_USE bool hs_grow(void *items, size_t *cap, size_t need, size_t item_size);

#define hs_vec_reserve(vec, need) \
    (((vec)->at && (need) <= (vec)->cap) || hs_grow((void *)&(vec)->at, &(vec)->cap, need, sizeof *(vec)->at))
#define hs_vec_push(vec, ...) \
    (hs_vec_reserve(vec, (vec)->len + 1) && ((vec)->at[(vec)->len] = (__VA_ARGS__), (vec)->len += 1, true))
#define hs_vec_last(vec) (&(vec)->at[(vec)->len - 1])
/* One past the last item. C11 does not allow even 0 to be added to NULL. */
#define hs_vec_end(vec) ((vec)->at ? (vec)->at + (vec)->len : NULL)
#define hs_vec_free(vec) (free((void *)(vec)->at), (vec)->at = NULL, (vec)->len = (vec)->cap = 0)

/* A zeroed array, or NULL for lack of memory; never NULL merely because `count` is 0. */
#define hs_new(type, count) ((type *)calloc((size_t)(count) + 1, sizeof(type)))
/* Likewise, filled with HS_NONE. */
uint32_t *hs_new_ids(size_t count);
