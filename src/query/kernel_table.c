/* kernel_table.c: one pass over the GPU events, with a hash map from each group's key to its row. */
#include "query/kernel_table.h"

#include "analyze/call_tree.h"
#include "base/hash.h"

#include <math.h>

static void add_call(hs_kernel *kernel, const hs_gpu_events *gpu, hs_row row) {
    int64_t dur_ns = gpu->dur_ns[row];
    kernel->min_ns = kernel->calls ? hs_min(kernel->min_ns, dur_ns) : dur_ns;
    kernel->max_ns = hs_max(kernel->max_ns, dur_ns);
    kernel->total_ns += dur_ns;
    kernel->calls++;
    bool has_occupancy = gpu->blocks_per_sm[row] > 0;
    if (!has_occupancy || dur_ns <= 0)
        return;
    /* Running means, weighted by time. */
    kernel->rated_ns += dur_ns;
    double weight = hs_share(dur_ns, kernel->rated_ns);
    kernel->blocks_per_sm += weight * (gpu->blocks_per_sm[row] - kernel->blocks_per_sm);
    kernel->filled += weight * (fmin(1, gpu->blocks_per_sm[row]) - kernel->filled);
    kernel->occupancy += weight * (gpu->occupancy[row] / 100.0 - kernel->occupancy);
}

static int longest_first(const void *left, const void *right) {
    const hs_kernel *a = left, *b = right;
    if (a->total_ns != b->total_ns)
        return a->total_ns > b->total_ns ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

/* 0 if the GPU event has no launch, or nothing but a ProfilerStep around its launch. */
static hs_str launching_op(const hs_analysis *a, hs_row gpu_event) {
    hs_row owner = hs_gpu_event_owner(a, gpu_event);
    if (owner == a->launch[gpu_event] || hs_event_is(a, owner, HS_IS_STEP))
        return 0;
    return a->profile->events.name[owner];
}

bool hs_kernel_table_fill(const hs_analysis *a, hs_kernels *kernels) {
    assert(a->stage >= HS_STAGE_TREE && !kernels->len);
    const hs_gpu_events *gpu = &a->profile->gpu_events;
    hs_map index = {0};
    bool ok = true;
    for (hs_row row = 0; row < gpu->rows.len; row++) {
        if (gpu->kind[row] == HS_GPU_EVENT_ANNOTATION)
            continue;
        hs_str op = launching_op(a, row);
        const hs_launch_config *config = &a->profile->launch_configs.at[gpu->launch_config[row]];
        uint64_t config_hash = hs_hash_bytes((hs_slice){(const char *)config, sizeof *config});
        hs_kernel *kernel =
            hs_map_item(&index, hs_hash_pair(hs_key(gpu->name[row], op), config_hash), kernels);
        if (!kernel) {
            ok = false;
            break;
        }
        if (!kernel->calls)
            *kernel = (hs_kernel){.first = row, .op = op};
        add_call(kernel, gpu, row);
    }
    hs_map_free(&index);
    if (kernels->len)
        qsort(kernels->at, kernels->len, sizeof *kernels->at, longest_first);
    return ok;
}
