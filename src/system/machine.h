/* machine.h: what the machine is, and its counters at one moment. A rate is the difference of two readings.
 * What the kernel does not tell is HS_UNKNOWN, or an empty text. */
#pragma once

#include "base/vec.h"
#include "system/cgroup.h"

typedef struct {
    char host[65], os[128], kernel[65], architecture[65], cpu[128];
    int64_t physical_cores, mhz, top_mhz; /* The speeds are the first core's. */
} hs_identity;

typedef struct {
    int64_t busy, total;
} hs_ticks;

typedef struct {
    int64_t bytes, packets, errors, drops;
} hs_traffic;

/* Zero-initialise it; it can be read into again and again. */
typedef struct {
    int64_t time_ns, uptime_ns;
    hs_ticks cpu;
    HS_VEC(hs_ticks) cores; /* Those that are online. */
    int64_t memory_bytes, available_bytes, swap_bytes, swap_used_bytes;
    /* The counters run from boot. */
    int64_t swapped_bytes;                       /* In and out. */
    int64_t disk_read_bytes, disk_written_bytes; /* Of physical disks, so that nothing counts twice. */
    hs_traffic received, sent;                   /* Over all interfaces. */
    hs_cgroup cgroup;
} hs_machine;

/* Of the file system that holds a path. `free` is what an ordinary user can still write. */
typedef struct {
    int64_t total_bytes, used_bytes, free_bytes;
} hs_space;

void hs_identity_read(hs_identity *identity);
HS_MUST_USE bool hs_machine_read(hs_machine *machine);
void hs_machine_free(hs_machine *machine);
hs_space hs_space_read(const char *path);

static inline double hs_busy_share(hs_ticks before, hs_ticks after) {
    return hs_share(hs_max(0, after.busy - before.busy), after.total - before.total);
}
