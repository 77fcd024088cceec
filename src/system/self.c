/* self.c: reads /proc/self/statm, /proc/thread-self/schedstat and malloc's own counters. */
#include "system/self.h"

#include "system/cgroup.h"
#include "system/procfs.h"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

/* Fields of /proc/self/statm. */
enum { RESIDENT = 1, SHARED = 2, STATM_FIELDS };

static int64_t statm_bytes(size_t field) {
    assert(field < STATM_FIELDS);
    hs_proc_file file;
    int64_t pages[STATM_FIELDS];
    hs_procfs_read(&file, "/proc/self/statm");
    size_t count = hs_procfs_parse_numbers(file.text, pages, STATM_FIELDS);
    return field < count ? pages[field] * sysconf(_SC_PAGESIZE) : HS_UNKNOWN;
}

int64_t hs_heap_bytes(void) {
#if defined __GLIBC__ && __GLIBC_MINOR__ >= 33
    /* Importing torch alone allocates more than this, so a smaller heap means that another allocator is in
     * use. */
    enum { MIN_HEAP_BYTES = 8 << 20 };
    struct mallinfo2 info = mallinfo2();
    size_t allocated_bytes = info.uordblks + info.hblkhd;
    if (allocated_bytes >= MIN_HEAP_BYTES)
        return (int64_t)allocated_bytes;
#endif
    return hs_max(0, statm_bytes(RESIDENT));
}

int64_t hs_own_bytes(void) {
    return hs_max(0, hs_growth(statm_bytes(SHARED), statm_bytes(RESIDENT)));
}

int64_t hs_peak_resident_bytes(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
}

int64_t hs_limit_bytes(void) {
    int64_t machine_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t cgroup_bytes = hs_cgroup_read("").memory_limit_bytes;
    return cgroup_bytes > 0 ? hs_min(cgroup_bytes, machine_bytes) : machine_bytes;
}

int64_t hs_shared_bytes(void) {
    return statm_bytes(SHARED);
}

hs_thread_times hs_thread_times_read(void) {
    hs_proc_file file;
    int64_t numbers[2] = {0};
    if (hs_procfs_read(&file, "/proc/thread-self/schedstat"))
        hs_procfs_parse_numbers(file.text, numbers, HS_COUNT(numbers));
    return (hs_thread_times){numbers[0], numbers[1]};
}
