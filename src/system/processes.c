#include "system/processes.h"

#include "base/clock.h"
#include "system/procfs.h"

#include <dirent.h>
#include <unistd.h>

bool hs_process_read(int pid, hs_process *out) {
    /* Counted from the state, which follows the name. */
    enum {
        PARENT = 1,
        USER = 11,
        KERNEL,
        CHILDREN_USER,
        CHILDREN_KERNEL,
        THREADS = 17,
        START = 19,
        RSS = 21,
        FIELDS
    };
    hs_page page;
    int64_t f[FIELDS], tick_ns = HS_SECOND / sysconf(_SC_CLK_TCK);
    hs_page_read(&page, "/proc/%d/stat", pid);
    const char *opening = strchr(page.text, '('), *closing = strrchr(page.text, ')');
    if (!opening || !closing || hs_read_numbers(closing + 1, f, FIELDS) < FIELDS)
        return false;
    *out = (hs_process){
        .pid = pid,
        .parent = (int)f[PARENT],
        .started_ns = f[START] * tick_ns + hs_now_ns() - hs_clock_ns(CLOCK_BOOTTIME),
        .cpu_ns = (f[USER] + f[KERNEL]) * tick_ns,
        .children_cpu_ns = (f[CHILDREN_USER] + f[CHILDREN_KERNEL]) * tick_ns,
        .rss_bytes = f[RSS] * getpagesize(),
        .threads = f[THREADS],
    };
    snprintf(out->name, sizeof out->name, "%.*s", (int)(closing - opening - 1), opening + 1);
    return true;
}

static int by_pid(const void *left, const void *right) {
    return ((const hs_process *)left)->pid - ((const hs_process *)right)->pid;
}

bool hs_processes_read(hs_processes *all) {
    DIR *folder = opendir("/proc");
    bool ok = true;
    all->len = 0;
    for (const struct dirent *entry; ok && folder && (entry = readdir(folder));) {
        hs_process process;
        int pid = (int)strtol(entry->d_name, NULL, 10);
        ok = pid <= 0 || !hs_process_read(pid, &process) || hs_vec_push(all, process);
    }
    if (folder)
        closedir(folder);
    if (all->len)
        qsort(all->at, all->len, sizeof *all->at, by_pid);
    return ok;
}

const hs_process *hs_processes_find(const hs_processes *all, int pid) {
    return all->len ? bsearch(&(hs_process){.pid = pid}, all->at, all->len, sizeof *all->at, by_pid) : NULL;
}

bool hs_descends_from(const hs_processes *all, int pid, int ancestor) {
    /* A pid that was reused while the list was read could close a circle. */
    const hs_process *process = hs_processes_find(all, pid);
    for (size_t climbed = 0; process && process->parent != ancestor && climbed < all->len; climbed++)
        process = hs_processes_find(all, process->parent);
    return process && process->parent == ancestor;
}
