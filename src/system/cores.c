#include "system/cores.h"

#include "base/base.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool read_line(const char *folder, const char *name, char *line, int size) {
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool ok = fgets(line, size, file) != NULL;
    fclose(file);
    return ok;
}

/* The quota of one control group, of version 2 or 1, in whole cores. */
static int64_t quota_cores(const char *folder) {
    char line[64], *rest;
    long quota = 0, period = 0;
    if (read_line(folder, "cpu.max", line, sizeof line)) {
        quota = strtol(line, &rest, 10);
        period = strtol(rest, NULL, 10);
    } else if (read_line(folder, "cpu.cfs_quota_us", line, sizeof line)) {
        quota = strtol(line, NULL, 10);
        if (read_line(folder, "cpu.cfs_period_us", line, sizeof line))
            period = strtol(line, NULL, 10);
    }
    return quota > 0 && period > 0 ? (quota + period - 1) / period : INT64_MAX;
}

/* The tightest quota from this process's group up to the root. */
static int64_t cgroup_cores(void) {
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return INT64_MAX;
    int64_t cores = INT64_MAX;
    char line[PATH_MAX], folder[PATH_MAX + 32];
    while (fgets(line, sizeof line, groups)) {
        bool unified = hs_starts_with(line, "0::");
        char *group = strchr(line, '/');
        if (!group || !(unified || strstr(line, ":cpu,") || strstr(line, ":cpu:") || strstr(line, ",cpu:")))
            continue;
        const char *root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
        snprintf(folder, sizeof folder, "%s%.*s", root, (int)strcspn(group, "\n"), group);
        for (char *cut = folder + strlen(folder); cut && cut >= folder + strlen(root);
             cut = strrchr(folder, '/')) {
            *cut = '\0';
            cores = hs_min(cores, quota_cores(folder));
        }
    }
    fclose(groups);
    return cores;
}

unsigned hs_usable_cores(void) {
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                        : sysconf(_SC_NPROCESSORS_ONLN);
    return (unsigned)hs_max(1, hs_min(cores, cgroup_cores()));
}
