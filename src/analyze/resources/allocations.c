#include "analyze/resources/allocations.h"

#include "base/hash.h"

hs_row *hs_block_ends(const hs_profile *p) {
    const hs_allocations *all = &p->allocations;
    hs_row *ends = hs_new_ids(all->rows.len), *before = hs_new_ids(all->rows.len);
    hs_map latest = {0};
    bool ok = ends && before;
    for (hs_row row = 0, window = 0; ok && row < all->rows.len; row++) {
        for (; window < p->windows.len && p->windows.at[window].start_ns <= all->time_ns[row]; window++)
            hs_map_free(&latest);
        uint64_t place = all->address[row] ? all->address[row] : (uint64_t)llabs(all->bytes[row]);
        hs_row *slot = hs_map_slot(&latest, hs_hash_pair(place, (uint64_t)all->device[row]));
        if (!(ok = slot))
            break;
        if (*slot != HS_NONE && (all->bytes[row] < 0 || all->address[row])) {
            ends[*slot] = row;
            *slot = before[*slot];
        }
        if (all->bytes[row] > 0) {
            before[row] = *slot;
            *slot = row;
        }
    }
    hs_map_free(&latest);
    free(before);
    if (!ok)
        free(ends);
    return ok ? ends : NULL;
}

hs_str hs_block_maker(const hs_analysis *a, hs_row allocation) {
    hs_row around = a->allocator[allocation];
    if (around == HS_NONE)
        return 0;
    return a->profile->events.name[a->outer_op[around] != HS_NONE ? a->outer_op[around] : around];
}

static int larger_block_first(const void *left, const void *right) {
    const hs_lifetime *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : (a->row > b->row) - (a->row < b->row);
}

static int larger_maker_first(const void *left, const void *right) {
    const hs_maker *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : (a->op > b->op) - (a->op < b->op);
}

/* Gives the size that a later block must exceed to be kept. */
static int64_t keep_largest(hs_blocks *blocks, size_t most) {
    if (blocks->largest.len)
        qsort(blocks->largest.at, blocks->largest.len, sizeof(hs_lifetime), larger_block_first);
    if (blocks->largest.len <= most)
        return 0;
    blocks->largest.len = most;
    return blocks->largest.at[most].bytes;
}

static bool add_to_maker(const hs_analysis *a, hs_lifetime block, hs_map *index, hs_blocks *blocks) {
    hs_str op = hs_block_maker(a, block.row);
    int device = a->profile->allocations.device[block.row];
    hs_maker *maker = hs_map_item(index, hs_key(op, (uint32_t)device), &blocks->makers);
    if (!maker)
        return false;
    bool is_unfreed = block.lived_ns == HS_UNKNOWN;
    *maker = (hs_maker){op,
                        device,
                        maker->blocks + 1,
                        maker->bytes + block.bytes,
                        hs_max(maker->largest_bytes, block.bytes),
                        maker->unfreed_blocks + is_unfreed,
                        maker->unfreed_bytes + (is_unfreed ? block.bytes : 0)};
    return true;
}

bool hs_blocks_tally(const hs_analysis *a, size_t most, hs_blocks *blocks) {
    const hs_allocations *all = &a->profile->allocations;
    hs_row *ends = hs_block_ends(a->profile);
    hs_map index = {0};
    int64_t floor_bytes = 0;
    bool ok = ends;
    for (hs_row row = 0; ok && row < all->rows.len; row++) {
        if (all->bytes[row] <= 0)
            continue;
        bool is_freed = ends[row] != HS_NONE && all->bytes[ends[row]] < 0;
        hs_lifetime block = {row, all->bytes[row],
                             is_freed ? all->time_ns[ends[row]] - all->time_ns[row] : HS_UNKNOWN};
        blocks->count++;
        ok = add_to_maker(a, block, &index, blocks) &&
             (block.bytes <= floor_bytes || hs_vec_push(&blocks->largest, block));
        if (blocks->largest.len > 2 * most)
            floor_bytes = keep_largest(blocks, most);
    }
    keep_largest(blocks, most);
    if (blocks->makers.len)
        qsort(blocks->makers.at, blocks->makers.len, sizeof(hs_maker), larger_maker_first);
    hs_map_free(&index);
    free(ends);
    return ok;
}

void hs_blocks_free(hs_blocks *blocks) {
    hs_vec_free(&blocks->largest);
    hs_vec_free(&blocks->makers);
}
