#include "query/kernel_table.h"

#include "analyze/call_tree.h"
#include "base/hash.h"

#include <math.h>

static void add(hs_kernel *kernel, const hs_work *work, hs_row row) {
    int64_t ns = work->dur_ns[row];
    kernel->least_ns = kernel->calls++ ? hs_min(kernel->least_ns, ns) : ns;
    kernel->most_ns = hs_max(kernel->most_ns, ns);
    kernel->total_ns += ns;
    if (!(work->blocks_per_sm[row] > 0) || ns <= 0)
        return;
    double weight = hs_share(ns, kernel->rated_ns += ns);
    kernel->blocks_per_sm += weight * (work->blocks_per_sm[row] - kernel->blocks_per_sm);
    kernel->filled += weight * (fmin(1, work->blocks_per_sm[row]) - kernel->filled);
    kernel->occupancy += weight * (work->occupancy[row] / 100.0 - kernel->occupancy);
}

static int longest_first(const void *left, const void *right) {
    const hs_kernel *a = left, *b = right;
    return a->total_ns != b->total_ns ? (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns)
                                      : (a->first > b->first) - (a->first < b->first);
}

bool hs_kernels_tally(const hs_analysis *a, hs_kernels *kernels) {
    const hs_work *work = &a->profile->work;
    hs_map index = {0};
    bool ok = true;
    for (hs_row row = 0; ok && row < work->rows.len; row++) {
        if (work->kind[row] == HS_WORK_ANNOTATION)
            continue;
        hs_row owner = hs_work_owner(a, row);
        hs_str op =
            owner == a->launch[row] || hs_event_is(a, owner, HS_IS_STEP) ? 0 : a->profile->events.name[owner];
        const hs_geometry *geometry = &a->profile->geometries.at[work->geometry[row]];
        uint64_t alike = hs_hash_bytes((hs_slice){(const char *)geometry, sizeof *geometry});
        hs_kernel *kernel = hs_map_item(&index, hs_hash_pair(hs_key(work->name[row], op), alike), kernels);
        if (!(ok = kernel))
            break;
        if (!kernel->calls)
            *kernel = (hs_kernel){row, op};
        add(kernel, work, row);
    }
    hs_map_free(&index);
    if (kernels->len)
        qsort(kernels->at, kernels->len, sizeof *kernels->at, longest_first);
    return ok;
}
