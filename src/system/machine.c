/* machine.c: parses /proc/stat, meminfo, vmstat, diskstats, net/dev and cpuinfo. */
#include "system/machine.h"

#include "base/clock.h"
#include "system/procfs.h"

#include <ctype.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { KIB = 1024, SECTOR_BYTES = 512 };

/* Copies `value` to the end of its line, without enclosing quotes. NULL gives an empty string. */
static void copy_value(char *out, size_t size, const char *value) {
    if (!value)
        value = "";
    if (*value == '"')
        value++;
    snprintf(out, size, "%.*s", (int)strcspn(value, "\"\n"), value);
}

/* Each core is counted at the first of its hardware threads. */
static int64_t count_physical_cores(void) {
    int64_t cores = 0;
    hs_proc_file file;
    long cpus = sysconf(_SC_NPROCESSORS_CONF);
    for (long cpu = 0; cpu < cpus; cpu++) {
        hs_procfs_read(&file, "/sys/devices/system/cpu/cpu%ld/topology/thread_siblings_list", cpu);
        if (hs_procfs_number(&file, NULL, 1) == cpu)
            cores++;
    }
    return cores ? cores : HS_UNKNOWN;
}

void hs_identity_read(hs_identity *identity) {
    struct utsname names = {0};
    hs_proc_file file;
    uname(&names);
    copy_value(identity->host, sizeof identity->host, names.nodename);
    copy_value(identity->kernel, sizeof identity->kernel, names.release);
    copy_value(identity->architecture, sizeof identity->architecture, names.machine);
    hs_procfs_read(&file, "/etc/os-release");
    copy_value(identity->os, sizeof identity->os, hs_procfs_find(&file, "PRETTY_NAME"));
    hs_procfs_read(&file, "/proc/cpuinfo");
    copy_value(identity->cpu, sizeof identity->cpu, hs_procfs_find(&file, "model name"));
    identity->mhz = hs_procfs_number(&file, "cpu MHz", 1);
    hs_procfs_read(&file, "/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
    int64_t max_khz = hs_procfs_number(&file, NULL, 1);
    identity->max_mhz = max_khz == HS_UNKNOWN ? HS_UNKNOWN : max_khz / 1000;
    identity->physical_cores = count_physical_cores();
}

/* Reads a file line by line, for the files that grow with the machine and may not fit an hs_proc_file. A
 * missing file has no lines. `read_line` returns false if out of memory, and then so does this. */
static bool read_lines(const char *path, bool (*read_line)(const char *line, hs_machine *m), hs_machine *m) {
    FILE *stream = fopen(path, "re");
    if (!stream)
        return true;
    bool ok = true;
    char line[512];
    while (ok && fgets(line, sizeof line, stream))
        ok = read_line(line, m);
    fclose(stream);
    return ok;
}

/* Adds to a sum that starts as HS_UNKNOWN. */
static void accumulate(int64_t *sum, int64_t value) {
    *sum = hs_max(0, *sum) + value;
}

/* A line of /proc/stat: "cpu" for all cores, or "cpuN" for core N. */
static bool read_cpu(const char *line, hs_machine *m) {
    /* The guest times that follow these fields are already included in the user times. */
    enum { NAME, IDLE = 4, IO_WAIT, FIELDS = 9 };
    int64_t fields[FIELDS] = {0};
    if (!hs_starts_with(line, "cpu"))
        return true;
    size_t count = hs_procfs_parse_numbers(line, fields, FIELDS);
    hs_ticks ticks = {0};
    for (size_t i = NAME + 1; i < count; i++)
        ticks.total += fields[i];
    ticks.busy = ticks.total - fields[IDLE] - fields[IO_WAIT];
    if (isdigit((unsigned char)line[3]))
        return hs_vec_push(&m->cores, ticks);
    m->cpu = ticks;
    return true;
}

/* A line of /proc/diskstats. Only a physical disk has a `device` link; partitions, loop devices and RAID do
 * not. */
static bool read_disk(const char *line, hs_machine *m) {
    enum { SECTORS_READ = 5, SECTORS_WRITTEN = 9, FIELDS };
    int64_t fields[FIELDS];
    char name[64], device[128];
    if (hs_procfs_parse_numbers(line, fields, FIELDS) < FIELDS || sscanf(line, "%*s %*s %63s", name) != 1)
        return true;
    snprintf(device, sizeof device, "/sys/block/%s/device", name);
    if (access(device, F_OK) == 0) {
        accumulate(&m->disk_read_bytes, fields[SECTORS_READ] * SECTOR_BYTES);
        accumulate(&m->disk_written_bytes, fields[SECTORS_WRITTEN] * SECTOR_BYTES);
    }
    return true;
}

static void add_traffic(hs_traffic *sum, const int64_t *fields) {
    accumulate(&sum->bytes, fields[0]);
    accumulate(&sum->packets, fields[1]);
    accumulate(&sum->errors, fields[2]);
    accumulate(&sum->drops, fields[3]);
}

/* A line of /proc/net/dev. */
static bool read_interface(const char *line, hs_machine *m) {
    enum { RECEIVED, SENT = 8, FIELDS = 12 };
    int64_t fields[FIELDS];
    const char *colon = strrchr(line, ':');
    if (colon && hs_procfs_parse_numbers(colon + 1, fields, FIELDS) == FIELDS) {
        add_traffic(&m->received, fields + RECEIVED);
        add_traffic(&m->sent, fields + SENT);
    }
    return true;
}

static void read_memory(hs_machine *m) {
    hs_proc_file file;
    hs_procfs_read(&file, "/proc/meminfo");
    m->memory_bytes = hs_procfs_number(&file, "MemTotal", KIB);
    m->available_bytes = hs_procfs_number(&file, "MemAvailable", KIB);
    m->swap_bytes = hs_procfs_number(&file, "SwapTotal", KIB);
    m->swap_used_bytes = hs_growth(hs_procfs_number(&file, "SwapFree", KIB), m->swap_bytes);
    hs_procfs_read(&file, "/proc/vmstat");
    m->swapped_bytes = hs_procfs_number(&file, "pswpin", getpagesize());
    if (m->swapped_bytes != HS_UNKNOWN)
        m->swapped_bytes += hs_max(0, hs_procfs_number(&file, "pswpout", getpagesize()));
}

bool hs_machine_read(hs_machine *m) {
    m->time_ns = hs_now_ns();
    m->uptime_ns = hs_clock_ns(CLOCK_BOOTTIME);
    m->cores.len = 0;
    m->disk_read_bytes = HS_UNKNOWN;
    m->disk_written_bytes = HS_UNKNOWN;
    m->received = (hs_traffic){HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN};
    m->sent = m->received;
    m->cgroup = hs_cgroup_read("");
    read_memory(m);
    return read_lines("/proc/stat", read_cpu, m) && read_lines("/proc/diskstats", read_disk, m) &&
           read_lines("/proc/net/dev", read_interface, m);
}

void hs_machine_free(hs_machine *m) {
    hs_vec_free(&m->cores);
}

hs_disk_space hs_disk_space_read(const char *path) {
    struct statvfs info;
    if (statvfs(path, &info) != 0)
        return (hs_disk_space){HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN};
    return (hs_disk_space){(int64_t)(info.f_blocks * info.f_frsize),
                           (int64_t)((info.f_blocks - info.f_bfree) * info.f_frsize),
                           (int64_t)(info.f_bavail * info.f_frsize)};
}
