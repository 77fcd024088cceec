/* cgroup.c: finds the process's cgroup for a controller, and reads each folder from there up to the root. */
#include "system/cgroup.h"

#include "system/procfs.h"

#include <limits.h>
#include <sched.h>
#include <unistd.h>

/* cgroup v1 writes "no limit" as a number near INT64_MAX. */
#define NO_LIMIT_BYTES (INT64_C(1) << 60)

/* Merges what one cgroup's folder says into `out`. */
typedef void group_reader(const char *folder, hs_cgroup *out);

static int64_t read_number(const char *folder, const char *name, const char *key, int64_t unit) {
    hs_proc_file file;
    hs_procfs_read(&file, "%s/%s", folder, name);
    return hs_procfs_number(&file, key, unit);
}

static bool is_tighter(int64_t value, int64_t limit) {
    return value > 0 && (limit == HS_UNKNOWN || value < limit);
}

static void read_cpu(const char *folder, hs_cgroup *out) {
    enum { QUOTA, PERIOD, FIELDS };
    int64_t us[FIELDS] = {0};
    hs_proc_file file;
    bool is_v2 = hs_procfs_read(&file, "%s/cpu.max", folder);
    if (is_v2) {
        hs_procfs_parse_numbers(file.text, us, FIELDS);
    } else {
        us[QUOTA] = read_number(folder, "cpu.cfs_quota_us", NULL, 1);
        if (us[QUOTA] > 0)
            us[PERIOD] = read_number(folder, "cpu.cfs_period_us", NULL, 1);
    }
    if (us[PERIOD] <= 0)
        return;
    int64_t millicores = us[QUOTA] * 1000 / us[PERIOD];
    if (!is_tighter(millicores, out->quota_millicores))
        return;
    out->quota_millicores = millicores;
    out->throttled_ns = is_v2 ? read_number(folder, "cpu.stat", "throttled_usec", HS_US)
                              : read_number(folder, "cpu.stat", "throttled_time", 1);
}

static void read_memory(const char *folder, hs_cgroup *out) {
    hs_proc_file file;
    bool is_v2 = hs_procfs_read(&file, "%s/memory.max", folder);
    int64_t limit_bytes =
        is_v2 ? hs_procfs_number(&file, NULL, 1) : read_number(folder, "memory.limit_in_bytes", NULL, 1);
    /* Above memory.high the kernel kills nothing, but it throttles the job, so that is a limit too. */
    int64_t high_bytes = is_v2 ? read_number(folder, "memory.high", NULL, 1) : HS_UNKNOWN;
    if (is_tighter(high_bytes, limit_bytes))
        limit_bytes = high_bytes;
    if (limit_bytes < NO_LIMIT_BYTES && is_tighter(limit_bytes, out->memory_limit_bytes)) {
        /* The kernel reclaims inactive file pages before it kills anything, so they do not count as used. */
        int64_t inactive_bytes =
            read_number(folder, "memory.stat", is_v2 ? "inactive_file" : "total_inactive_file", 1);
        int64_t usage_bytes =
            read_number(folder, is_v2 ? "memory.current" : "memory.usage_in_bytes", NULL, 1);
        out->memory_limit_bytes = limit_bytes;
        out->memory_used_bytes = hs_growth(hs_max(0, inactive_bytes), usage_bytes);
    }
    if (out->oom_kills == HS_UNKNOWN)
        out->oom_kills = read_number(folder, is_v2 ? "memory.events" : "memory.oom_control", "oom_kill", 1);
}

/* Whether `controller` is in the comma-separated list from `at` to `colon`. */
static bool lists_controller(const char *at, const char *colon, const char *controller) {
    while (at < colon) {
        size_t len = strcspn(at, ",:");
        if (hs_slice_is((hs_slice){at, len}, controller))
            return true;
        at += len + 1;
    }
    return false;
}

typedef struct {
    const char *mount; /* The hierarchy's folder in /sys/fs/cgroup: the controller's name in v1, "" in v2. */
    hs_slice path;     /* Of the cgroup, within that hierarchy. */
} group_location;

/* `groups` is /proc/self/cgroup, whose lines are "id:controllers:path". The v2 line lists no controllers, and
 * applies unless a v1 line lists `controller`. */
static group_location find_group(const hs_proc_file *groups, const char *controller) {
    group_location v2 = {"", {"", 0}};
    const char *line = groups->text;
    for (const char *end = strchr(line, '\n'); end; line = end + 1, end = strchr(line, '\n')) {
        const char *first_colon = memchr(line, ':', (size_t)(end - line));
        if (!first_colon)
            continue;
        const char *controllers = first_colon + 1;
        const char *second_colon = memchr(controllers, ':', (size_t)(end - controllers));
        if (!second_colon)
            continue;
        hs_slice path = hs_slice_between(second_colon + 1, end);
        if (second_colon == controllers)
            v2.path = path;
        else if (lists_controller(controllers, second_colon, controller))
            return (group_location){controller, path};
    }
    return v2;
}

/* Calls `read_group` for the process's cgroup and then for each ancestor. In a container the cgroup's path
 * may be the host's, and then only the folders nearest the root exist. */
static void read_hierarchy(const char *root, const char *controller, group_reader *read_group,
                           hs_cgroup *out) {
    hs_proc_file groups;
    hs_procfs_read(&groups, "%s/proc/self/cgroup", root);
    group_location group = find_group(&groups, controller);
    int path_len = group.path.len > 1 ? (int)group.path.len : 0; /* The root's path, "/", adds nothing. */
    size_t mount_len = (size_t)snprintf(NULL, 0, "%s/sys/fs/cgroup/%s", root, group.mount);
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%.*s", root, group.mount, path_len, group.path.at);
    for (char *end = folder + strlen(folder); end && end >= folder + mount_len; end = strrchr(folder, '/')) {
        *end = '\0';
        read_group(folder, out);
    }
}

hs_cgroup hs_cgroup_read(const char *root) {
    hs_cgroup found = {HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN};
    read_hierarchy(root, "cpu", read_cpu, &found);
    read_hierarchy(root, "memory", read_memory, &found);
    if (found.oom_kills == HS_UNKNOWN)
        found.oom_kills = read_number(root, "proc/vmstat", "oom_kill", 1);
    return found;
}

unsigned hs_usable_cores(void) {
    cpu_set_t allowed;
    bool has_affinity = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    int64_t cores = has_affinity ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    hs_cgroup found = {.quota_millicores = HS_UNKNOWN};
    read_hierarchy("", "cpu", read_cpu, &found);
    if (found.quota_millicores != HS_UNKNOWN)
        cores = hs_min(cores, (found.quota_millicores + 999) / 1000);
    return (unsigned)hs_max(1, cores);
}
