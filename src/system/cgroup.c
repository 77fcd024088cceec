#include "system/cgroup.h"

#include "system/procfs.h"

#include <limits.h>
#include <sched.h>
#include <unistd.h>

/* Version 1 spells "no limit" as a number near INT64_MAX. */
#define NO_LIMIT_BYTES (INT64_C(1) << 60)

typedef void group_reader(const char *folder, hs_cgroup *out);

static int64_t number_in(const char *folder, const char *name, const char *key, int64_t unit) {
    hs_page page;
    hs_page_read(&page, "%s/%s", folder, name);
    return hs_page_number(&page, key, unit);
}

static bool tightens(int64_t *limit, int64_t value) {
    bool tighter = value > 0 && (*limit == HS_UNKNOWN || value < *limit);
    *limit = tighter ? value : *limit;
    return tighter;
}

static void read_cpu(const char *folder, hs_cgroup *out) {
    hs_page page;
    int64_t quota[2] = {0};
    bool unified = hs_page_read(&page, "%s/cpu.max", folder);
    if (unified)
        hs_read_numbers(page.text, quota, 2);
    else if ((quota[0] = number_in(folder, "cpu.cfs_quota_us", NULL, 1)) > 0)
        quota[1] = number_in(folder, "cpu.cfs_period_us", NULL, 1);
    if (quota[1] > 0 && tightens(&out->quota_millicores, quota[0] * 1000 / quota[1]))
        out->throttled_ns =
            number_in(folder, "cpu.stat", unified ? "throttled_usec" : "throttled_time", unified ? HS_US : 1);
}

static void read_memory(const char *folder, hs_cgroup *out) {
    hs_page page;
    bool unified = hs_page_read(&page, "%s/memory.max", folder);
    int64_t limit =
        unified ? hs_page_number(&page, NULL, 1) : number_in(folder, "memory.limit_in_bytes", NULL, 1);
    if (limit < NO_LIMIT_BYTES && tightens(&out->memory_limit_bytes, limit)) {
        /* The kernel drops idle file pages before it kills anything. */
        int64_t idle = number_in(folder, "memory.stat", unified ? "inactive_file" : "total_inactive_file", 1);
        out->memory_used_bytes =
            hs_growth(hs_max(0, idle),
                      number_in(folder, unified ? "memory.current" : "memory.usage_in_bytes", NULL, 1));
    }
    if (out->oom_kills == HS_UNKNOWN)
        out->oom_kills = number_in(folder, unified ? "memory.events" : "memory.oom_control", "oom_kill", 1);
}

/* The group that `controller` has the process in, and in `mount` where that hierarchy lies. */
static hs_slice find_group(const hs_page *groups, const char *controller, const char **mount) {
    hs_slice unified = {"", 0};
    for (const char *line = groups->text, *end; (end = strchr(line, '\n')); line = end + 1) {
        const char *names = memchr(line, ':', (size_t)(end - line)),
                   *path = names ? memchr(names + 1, ':', (size_t)(end - names - 1)) : NULL;
        if (path && path == names + 1)
            unified = hs_slice_between(path + 1, end);
        for (size_t len; path && ++names < path; names += len)
            if (hs_slice_is((hs_slice){names, len = strcspn(names, ",:")}, *mount = controller))
                return hs_slice_between(path + 1, end);
    }
    *mount = "";
    return unified;
}

/* In a container the group's path may be the host's, and then only the last folders on the way up exist. */
static void climb(const char *root, const char *controller, group_reader *read_group, hs_cgroup *out) {
    hs_page groups;
    hs_page_read(&groups, "%s/proc/self/cgroup", root);
    const char *mount;
    hs_slice group = find_group(&groups, controller, &mount);
    char folder[PATH_MAX];
    size_t top = (size_t)snprintf(NULL, 0, "%s/sys/fs/cgroup/%s", root, mount);
    snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%.*s", root, mount,
             group.len > 1 ? (int)group.len : 0, group.at);
    for (char *cut = folder + strlen(folder); cut && cut >= folder + top; cut = strrchr(folder, '/')) {
        *cut = '\0';
        read_group(folder, out);
    }
}

hs_cgroup hs_cgroup_read(const char *root) {
    hs_cgroup found = {HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN};
    climb(root, "cpu", read_cpu, &found);
    climb(root, "memory", read_memory, &found);
    if (found.oom_kills == HS_UNKNOWN)
        found.oom_kills = number_in(root, "proc/vmstat", "oom_kill", 1);
    return found;
}

unsigned hs_usable_cores(void) {
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                        : sysconf(_SC_NPROCESSORS_ONLN);
    hs_cgroup found = {.quota_millicores = HS_UNKNOWN};
    climb("", "cpu", read_cpu, &found);
    if (found.quota_millicores != HS_UNKNOWN)
        cores = hs_min(cores, (found.quota_millicores + 999) / 1000);
    return (unsigned)hs_max(1, cores);
}
