/* allocations.c: replays the allocations table to match frees with allocations. */
#include "analyze/resources/allocations.h"

#include "base/hash.h"

/* What an allocation and its free have in common: the device, and the address or else the size. */
static uint64_t block_key(const hs_allocations *all, hs_row row) {
    uint64_t address_or_size = all->address[row] ? all->address[row] : (uint64_t)llabs(all->bytes[row]);
    return hs_hash_pair(address_or_size, (uint64_t)all->device[row]);
}

hs_row *hs_allocations_find_ends(const hs_profile *p) {
    const hs_allocations *all = &p->allocations;
    hs_row *ends = hs_new_ids(all->rows.len);
    /* The live blocks with one key form a stack: `tops` maps the key to the latest, and `below` links the
     * rest. */
    hs_map tops = {0};
    hs_row *below = hs_new_ids(all->rows.len);
    bool ok = ends && below;
    for (hs_row row = 0, window = 0; ok && row < all->rows.len; row++) {
        /* Forget the live blocks at the start of each window. */
        for (; window < p->windows.len && p->windows.at[window].start_ns <= all->time_ns[row]; window++)
            hs_map_free(&tops);
        hs_row *top = hs_map_slot(&tops, block_key(all, row));
        if (!top) {
            ok = false;
            break;
        }
        bool ends_a_block = all->bytes[row] < 0 || all->address[row];
        if (*top != HS_NONE && ends_a_block) {
            ends[*top] = row;
            *top = below[*top];
        }
        if (all->bytes[row] > 0) {
            below[row] = *top;
            *top = row;
        }
    }
    hs_map_free(&tops);
    free(below);
    if (ok)
        return ends;
    free(ends);
    return NULL;
}

hs_str hs_allocating_op(const hs_analysis *a, hs_row allocation) {
    hs_row innermost = a->allocator[allocation];
    if (innermost == HS_NONE)
        return 0;
    hs_row outer_op = a->outer_op[innermost];
    return a->profile->events.name[outer_op != HS_NONE ? outer_op : innermost];
}

static int larger_block_first(const void *left, const void *right) {
    const hs_lifetime *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

static int larger_sum_first(const void *left, const void *right) {
    const hs_op_allocations *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->op > b->op) - (a->op < b->op);
}

/* Sorts `largest` and cuts it to `max_blocks`. Returns the size that a later block must exceed to have a
 * chance of being kept. */
static int64_t keep_largest(hs_allocation_list *list, size_t max_blocks) {
    if (list->largest.len)
        qsort(list->largest.at, list->largest.len, sizeof *list->largest.at, larger_block_first);
    if (list->largest.len <= max_blocks)
        return 0;
    list->largest.len = max_blocks;
    return list->largest.at[max_blocks].bytes;
}

static bool add_to_operator(const hs_analysis *a, hs_lifetime block, hs_map *index,
                            hs_allocation_list *list) {
    hs_str op = hs_allocating_op(a, block.row);
    int device = a->profile->allocations.device[block.row];
    hs_op_allocations *sum = hs_map_item(index, hs_key(op, (uint32_t)device), &list->by_op);
    if (!sum)
        return false;
    sum->op = op;
    sum->device = device;
    sum->blocks++;
    sum->bytes += block.bytes;
    sum->largest_bytes = hs_max(sum->largest_bytes, block.bytes);
    if (block.lived_ns == HS_UNKNOWN) {
        sum->unfreed_blocks++;
        sum->unfreed_bytes += block.bytes;
    }
    return true;
}

bool hs_allocation_list_fill(const hs_analysis *a, size_t max_blocks, hs_allocation_list *list) {
    assert(a->stage >= HS_STAGE_SCOPES);
    const hs_allocations *all = &a->profile->allocations;
    hs_row *ends = hs_allocations_find_ends(a->profile);
    hs_map index = {0};
    int64_t threshold_bytes = 0;
    bool ok = ends != NULL;
    for (hs_row row = 0; ok && row < all->rows.len; row++) {
        if (all->bytes[row] <= 0)
            continue;
        hs_lifetime block = {row, all->bytes[row], HS_UNKNOWN};
        if (ends[row] != HS_NONE && all->bytes[ends[row]] < 0)
            block.lived_ns = all->time_ns[ends[row]] - all->time_ns[row];
        list->count++;
        ok = add_to_operator(a, block, &index, list);
        if (ok && block.bytes > threshold_bytes)
            ok = hs_vec_push(&list->largest, block);
        /* Trimming only when the list has doubled keeps both its size and the number of sorts small. */
        if (list->largest.len > 2 * max_blocks)
            threshold_bytes = keep_largest(list, max_blocks);
    }
    keep_largest(list, max_blocks);
    if (list->by_op.len)
        qsort(list->by_op.at, list->by_op.len, sizeof *list->by_op.at, larger_sum_first);
    hs_map_free(&index);
    free(ends);
    return ok;
}

void hs_allocation_list_free(hs_allocation_list *list) {
    hs_vec_free(&list->largest);
    hs_vec_free(&list->by_op);
}
