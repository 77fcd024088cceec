/* snapshot.h: all the probes together, read again and again, with the reading before for rates. */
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
    int64_t cpu_ns;    /* Since each began, with the children that they have waited for. */
    int64_t rss_bytes; /* Pages that they share count in each. */
} hs_tree_usage;

/* Opening takes the first reading. All are false for lack of memory. Close it in any case. */
HS_MUST_USE bool hs_snapshot_open(hs_snapshot *s);
HS_MUST_USE bool hs_snapshot_read(hs_snapshot *s);
/* Opens it, and reads it again after a pause. */
HS_MUST_USE bool hs_snapshot_measure(hs_snapshot *s, int64_t pause_ns);
void hs_snapshot_close(hs_snapshot *s);

hs_tree_usage hs_snapshot_tree(const hs_snapshot *s, int ancestor);
/* The GPU's memory that they hold; HS_UNKNOWN if it lists none of them, or no figure. */
int64_t hs_snapshot_tree_on(const hs_snapshot *s, int ancestor, const hs_gpu *gpu);
/* These are for the time between the last two readings. */
double hs_snapshot_cores_used(const hs_snapshot *s, const hs_process *process);
int64_t hs_snapshot_per_second(const hs_snapshot *s, int64_t before, int64_t after);
