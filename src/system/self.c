#include "system/self.h"

#include "system/cgroup.h"
#include "system/procfs.h"

#include <malloc.h>
#include <unistd.h>

enum { RESIDENT = 1, SHARED = 2 };

static int64_t statm_bytes(size_t field) {
    hs_page page;
    int64_t pages[SHARED + 1];
    return hs_page_read(&page, "/proc/self/statm") &&
                   hs_read_numbers(page.text, pages, HS_COUNT(pages)) > field
               ? pages[field] * sysconf(_SC_PAGESIZE)
               : HS_UNKNOWN;
}

int64_t hs_heap_bytes(void) {
#if defined __GLIBC__ && __GLIBC_MINOR__ >= 33
    /* Importing torch alone takes more than this, unless another allocator was preloaded. */
    enum { LEAST_BYTES = 8 << 20 };
    struct mallinfo2 info = mallinfo2();
    if (info.uordblks + info.hblkhd >= LEAST_BYTES)
        return (int64_t)(info.uordblks + info.hblkhd);
#endif
    return hs_max(0, statm_bytes(RESIDENT));
}

int64_t hs_own_bytes(void) {
    return hs_max(0, hs_growth(statm_bytes(SHARED), statm_bytes(RESIDENT)));
}

int64_t hs_limit_bytes(void) {
    int64_t machine_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
            group_bytes = hs_cgroup_read("").memory_limit_bytes;
    return group_bytes > 0 ? hs_min(group_bytes, machine_bytes) : machine_bytes;
}

int64_t hs_shared_bytes(void) {
    return statm_bytes(SHARED);
}

hs_thread_times hs_thread_times_read(void) {
    hs_page page;
    int64_t numbers[2] = {0};
    if (hs_page_read(&page, "/proc/thread-self/schedstat"))
        hs_read_numbers(page.text, numbers, HS_COUNT(numbers));
    return (hs_thread_times){numbers[0], numbers[1]};
}
