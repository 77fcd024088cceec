/* machine.h: the machine's hardware and OS, and its CPU, memory, disk and network counters at one moment. A
 * rate is the difference of two readings. A value that the kernel does not give is HS_UNKNOWN, or an empty
 * string. */
#pragma once

#include "base/vec.h"
#include "system/cgroup.h"

typedef struct {
    char host[65], os[128], kernel[65], architecture[65], cpu[128];
    int64_t physical_cores;
    int64_t mhz, max_mhz; /* The first core's current and maximum clock. */
} hs_identity;

/* CPU time since boot, in the kernel's clock ticks. `busy` leaves out idle time and I/O wait. */
typedef struct {
    int64_t busy, total;
} hs_ticks;

/* Network counters for one direction. */
typedef struct {
    int64_t bytes, packets, errors, drops;
} hs_traffic;

/* Zero-initialise it. Each reading overwrites the last, and reuses its memory. */
typedef struct {
    int64_t time_ns; /* When it was read, on the monotonic clock. */
    int64_t uptime_ns;
    hs_ticks cpu;           /* All cores together. */
    HS_VEC(hs_ticks) cores; /* Each online core. */
    int64_t memory_bytes, available_bytes, swap_bytes, swap_used_bytes;
    /* These count from boot. */
    int64_t swapped_bytes;                       /* In and out. */
    int64_t disk_read_bytes, disk_written_bytes; /* Physical disks only, so that nothing counts twice. */
    hs_traffic received, sent;                   /* Summed over all interfaces. */
    hs_cgroup cgroup;
} hs_machine;

/* A file system's capacity. `free_bytes` is what an unprivileged user can still write. */
typedef struct {
    int64_t total_bytes, used_bytes, free_bytes;
} hs_disk_space;

/* Reads the names of the host, OS and CPU, and the CPU's cores and clocks. */
void hs_identity_read(hs_identity *identity);
/* Reads the counters. False if out of memory. */
HS_MUST_USE bool hs_machine_read(hs_machine *machine);
void hs_machine_free(hs_machine *machine);
/* Reads the capacity of the file system that holds `path`. */
hs_disk_space hs_disk_space_read(const char *path);

/* The share of the time between two readings in which the CPU was busy. */
static inline double hs_busy_share(hs_ticks before, hs_ticks after) {
    return hs_share(hs_max(0, after.busy - before.busy), after.total - before.total);
}
