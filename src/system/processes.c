/* processes.c: parses /proc/<pid>/stat. */
#include "system/processes.h"

#include "base/clock.h"
#include "system/procfs.h"

#include <dirent.h>
#include <unistd.h>

bool hs_process_read(int pid, hs_process *out) {
    /* Field numbers, counted from the state, which follows the name. */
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
    hs_proc_file file;
    int64_t fields[FIELDS];
    int64_t tick_ns = HS_SECOND / sysconf(_SC_CLK_TCK);
    hs_procfs_read(&file, "/proc/%d/stat", pid);
    /* The name is in parentheses, and may itself contain blanks and parentheses. */
    const char *opening = strchr(file.text, '('), *closing = strrchr(file.text, ')');
    if (!opening || !closing || hs_procfs_parse_numbers(closing + 1, fields, FIELDS) < FIELDS)
        return false;
    *out = (hs_process){
        .pid = pid,
        .parent = (int)fields[PARENT],
        .started_ns = fields[START] * tick_ns + hs_now_ns() - hs_clock_ns(CLOCK_BOOTTIME),
        .cpu_ns = (fields[USER] + fields[KERNEL]) * tick_ns,
        .children_cpu_ns = (fields[CHILDREN_USER] + fields[CHILDREN_KERNEL]) * tick_ns,
        .rss_bytes = fields[RSS] * getpagesize(),
        .threads = fields[THREADS],
    };
    snprintf(out->name, sizeof out->name, "%.*s", (int)(closing - opening - 1), opening + 1);
    return true;
}

static int by_pid(const void *left, const void *right) {
    return ((const hs_process *)left)->pid - ((const hs_process *)right)->pid;
}

bool hs_processes_read(hs_processes *all) {
    DIR *folder = opendir("/proc");
    all->len = 0;
    if (!folder)
        return true;
    bool ok = true;
    for (const struct dirent *entry = readdir(folder); ok && entry; entry = readdir(folder)) {
        hs_process process;
        int pid = (int)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && hs_process_read(pid, &process))
            ok = hs_vec_push(all, process);
    }
    closedir(folder);
    if (all->len)
        qsort(all->at, all->len, sizeof *all->at, by_pid);
    return ok;
}

const hs_process *hs_processes_find(const hs_processes *all, int pid) {
    return all->len ? bsearch(&(hs_process){.pid = pid}, all->at, all->len, sizeof *all->at, by_pid) : NULL;
}

bool hs_descends_from(const hs_processes *all, int pid, int ancestor) {
    /* The depth is bounded, because a pid that was reused while the list was read could form a cycle. */
    const hs_process *process = hs_processes_find(all, pid);
    for (size_t depth = 0; process && process->parent != ancestor && depth < all->len; depth++)
        process = hs_processes_find(all, process->parent);
    return process && process->parent == ancestor;
}
