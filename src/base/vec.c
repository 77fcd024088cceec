/* vec.c: allocates and grows arrays. */
#include "base/vec.h"

bool hs_grow(void *items, size_t *cap, size_t need, size_t item_size) {
    size_t new_cap = *cap * 2;
    if (new_cap < need)
        new_cap = need;
    void *block;
    memcpy((void *)&block, items, sizeof block);
    block = reallocarray(block, new_cap, item_size);
    if (!block)
        return false;
    memcpy(items, (void *)&block, sizeof block);
    *cap = new_cap;
    return true;
}

uint32_t *hs_new_ids(size_t count) {
    uint32_t *ids = reallocarray(NULL, count + 1, sizeof *ids);
    if (ids)
        memset(ids, 0xff, (count + 1) * sizeof *ids);
    return ids;
}
