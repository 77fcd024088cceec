/* Reads cgroups v1 and v2 from fake trees of files, and checks a gauge against its samples. The live probes
 * are compared with psutil in tests/system. */
#include "check.h"
#include "profile/gauges.h"
#include "system/cgroup.h"

#include <math.h>
#include <sys/stat.h>

/* Creates the files under `root`, and reads the cgroup from them. `files` alternates paths and contents. */
static hs_cgroup read_tree(const char *root, const char *const *files) {
    for (; *files; files += 2) {
        char path[256];
        snprintf(path, sizeof path, "%s/%s", root, files[0]);
        for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
            *slash = '\0';
            mkdir(path, 0777);
            *slash = '/';
        }
        FILE *file = fopen(path, "we");
        CHECK(file && fputs(files[1], file) >= 0 && fclose(file) == 0);
    }
    return hs_cgroup_read(root);
}

static void check_group(hs_cgroup got, hs_cgroup expected) {
    CHECK(memcmp(&got, &expected, sizeof got) == 0);
}

static void test_cgroups(void) {
    /* clang-format off */
    check_group(read_tree("nested", (const char *[]){
        "proc/self/cgroup", "0::/pod/job\n",
        "sys/fs/cgroup/pod/job/cpu.max", "400000 100000\n",
        "sys/fs/cgroup/pod/job/cpu.stat", "usage_usec 9\nthrottled_usec 1\n",
        "sys/fs/cgroup/pod/job/memory.max", "max\n",
        "sys/fs/cgroup/pod/job/memory.events", "oom 4\noom_kill 2\noom_group_kill 0\n",
        "sys/fs/cgroup/pod/cpu.max", "150000 100000\n",
        "sys/fs/cgroup/pod/cpu.stat", "nr_throttled 3\nthrottled_usec 70\n",
        "sys/fs/cgroup/pod/memory.max", "9000\n",
        "sys/fs/cgroup/pod/memory.current", "5000\n",
        "sys/fs/cgroup/pod/memory.stat", "active_file 7\ninactive_file 1000\n",
        "sys/fs/cgroup/pod/memory.events", "oom_kill 5\n",
        NULL}), (hs_cgroup){1500, 70 * HS_US, 9000, 4000, 2});
    check_group(read_tree("high", (const char *[]){
        "proc/self/cgroup", "0::/job\n",
        "sys/fs/cgroup/job/memory.max", "9000\n",
        "sys/fs/cgroup/job/memory.high", "6000\n",
        "sys/fs/cgroup/job/memory.current", "5000\n",
        NULL}), (hs_cgroup){HS_UNKNOWN, HS_UNKNOWN, 6000, 5000, HS_UNKNOWN});
    check_group(read_tree("high-in-parent", (const char *[]){
        "proc/self/cgroup", "0::/pod/job\n",
        "sys/fs/cgroup/pod/job/memory.max", "9000\n",
        "sys/fs/cgroup/pod/job/memory.high", "max\n",
        "sys/fs/cgroup/pod/job/memory.current", "2000\n",
        "sys/fs/cgroup/pod/memory.max", "max\n",
        "sys/fs/cgroup/pod/memory.high", "7000\n",
        "sys/fs/cgroup/pod/memory.current", "3000\n",
        NULL}), (hs_cgroup){HS_UNKNOWN, HS_UNKNOWN, 7000, 3000, HS_UNKNOWN});
    check_group(read_tree("high-above-max", (const char *[]){
        "proc/self/cgroup", "0::/\n",
        "sys/fs/cgroup/memory.max", "4000\n",
        "sys/fs/cgroup/memory.high", "6000\n",
        "sys/fs/cgroup/memory.current", "1000\n",
        NULL}), (hs_cgroup){HS_UNKNOWN, HS_UNKNOWN, 4000, 1000, HS_UNKNOWN});
    check_group(read_tree("container", (const char *[]){
        "proc/self/cgroup", "5:cpuset:/x\n4:cpuacct,cpu:/docker/abc\n3:memory:/docker/abc\n0::/\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n",
        "sys/fs/cgroup/cpu/cpu.stat", "throttled_time 123\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes", "8000\n",
        "sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n",
        "sys/fs/cgroup/memory/memory.oom_control", "oom_kill_disable 0\noom_kill 1\n",
        NULL}), (hs_cgroup){500, 123, 8000, 3000, 1});
    check_group(read_tree("unlimited", (const char *[]){
        "proc/self/cgroup", "2:cpu:/\n1:memory:/\n",
        "proc/vmstat", "pswpin 0\noom_kill 6\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n",
        NULL}), (hs_cgroup){HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, 6});
    /* clang-format on */
    check_group(hs_cgroup_read("absent"),
                (hs_cgroup){HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN});
}

static void test_a_gauge_agrees_with_its_samples(void) {
    enum { SECONDS = 5000 };
    static int64_t values[SECONDS];
    hs_gauges gauges = {0};
    int64_t sum = 0;
    for (int second = 0; second < SECONDS; second++) {
        bool changes = !second || random_below(40) == 0;
        values[second] = changes ? random_below(1000) : values[second - 1];
        sum += values[second];
        if (changes)
            CHECK(hs_gauges_add(&gauges, HS_GAUGE_GPU_USED, 3, second * HS_SECOND, values[second]));
    }
    hs_gauges_hold(&gauges, SECONDS * HS_SECOND);
    const hs_gauge *gauge = hs_gauge_of(&gauges, HS_GAUGE_GPU_USED, 3);
    CHECK(fabs(hs_gauge_mean(gauge) - (double)sum / SECONDS) < 1e-6 &&
          gauge->trend_len > HS_TREND_POINTS / 2);
    for (int64_t point = 0, width = gauge->bucket_ns / HS_SECOND; point < (int64_t)gauge->trend_len;
         point++) {
        int64_t peak = 0; /* The value from before a bucket lasts until the bucket's first sample. */
        for (int64_t second = hs_max(0, point * width - 1); second < hs_min(SECONDS, (point + 1) * width);
             second++)
            peak = hs_max(peak, values[second]);
        CHECK(gauge->trend[point] == peak);
    }
    CHECK(isnan(hs_gauge_mean(hs_gauge_of(&gauges, HS_GAUGE_GPU_USED, 0))));
    hs_gauges_free(&gauges);
}

int main(void) {
    test_cgroups();
    test_a_gauge_agrees_with_its_samples();
    return 0;
}
