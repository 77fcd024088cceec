/* snapshot.h: repeated readings of the machine, its processes and its GPUs. The previous reading is kept, so
 * that rates can be computed. */
#pragma once

#include "system/machine.h"
#include "system/nvml.h"
#include "system/processes.h"

typedef struct {
    hs_identity identity;
    hs_gpus gpus;
    hs_machine machine, earlier_machine;
    hs_processes processes, earlier_processes;
} hs_snapshot;

/* What the descendants of one process use together. */
typedef struct {
    int64_t cpu_ns;    /* Since each began, including the children that they have waited for. */
    int64_t rss_bytes; /* A page that several of them share is counted once for each. */
} hs_tree_usage;

/* Opens NVML and takes the first reading. False if out of memory; call hs_snapshot_close in either case. */
HS_MUST_USE bool hs_snapshot_open(hs_snapshot *s);
/* Takes a new reading, and keeps the last one as the earlier reading. False if out of memory. */
HS_MUST_USE bool hs_snapshot_read(hs_snapshot *s);
/* Calls hs_snapshot_open, sleeps for `pause_ns`, and takes a second reading. */
HS_MUST_USE bool hs_snapshot_measure(hs_snapshot *s, int64_t pause_ns);
void hs_snapshot_close(hs_snapshot *s);

/* Sums the usage of the descendants of `ancestor`, which is not included itself. */
hs_tree_usage hs_snapshot_tree(const hs_snapshot *s, int ancestor);
/* Sums the memory that the descendants of `ancestor` hold on `gpu`. HS_UNKNOWN if the driver gives a figure
 * for none of them. */
int64_t hs_snapshot_tree_gpu_bytes(const hs_snapshot *s, int ancestor, const hs_gpu *gpu);
/* How many cores `process` kept busy, on average, between the last two readings. */
double hs_snapshot_cores_used(const hs_snapshot *s, const hs_process *process);
/* The rate of a counter that was `before` and `after` at the last two readings. HS_UNKNOWN if either is. */
int64_t hs_snapshot_per_second(const hs_snapshot *s, int64_t before, int64_t after);
