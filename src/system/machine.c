#include "system/machine.h"

#include "base/clock.h"
#include "system/procfs.h"

#include <ctype.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { KIB = 1024, SECTOR_BYTES = 512 };

static void copy_value(char *out, size_t size, const char *value) {
    value = !value ? "" : value + (*value == '"');
    snprintf(out, size, "%.*s", (int)strcspn(value, "\"\n"), value);
}

/* Each core is counted at the first of its hardware threads. */
static int64_t count_physical_cores(void) {
    int64_t cores = 0;
    hs_page page;
    for (long cpu = 0, cpus = sysconf(_SC_NPROCESSORS_CONF); cpu < cpus; cpu++)
        cores += hs_page_read(&page, "/sys/devices/system/cpu/cpu%ld/topology/thread_siblings_list", cpu) &&
                 hs_page_number(&page, NULL, 1) == cpu;
    return cores ? cores : HS_UNKNOWN;
}

void hs_identity_read(hs_identity *identity) {
    struct utsname names = {0};
    hs_page page;
    uname(&names);
    copy_value(identity->host, sizeof identity->host, names.nodename);
    copy_value(identity->kernel, sizeof identity->kernel, names.release);
    copy_value(identity->architecture, sizeof identity->architecture, names.machine);
    hs_page_read(&page, "/etc/os-release");
    copy_value(identity->os, sizeof identity->os, hs_page_find(&page, "PRETTY_NAME"));
    hs_page_read(&page, "/proc/cpuinfo");
    copy_value(identity->cpu, sizeof identity->cpu, hs_page_find(&page, "model name"));
    identity->mhz = hs_page_number(&page, "cpu MHz", 1);
    hs_page_read(&page, "/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
    int64_t top_khz = hs_page_number(&page, NULL, 1);
    identity->top_mhz = top_khz == HS_UNKNOWN ? HS_UNKNOWN : top_khz / 1000;
    identity->physical_cores = count_physical_cores();
}

/* These three files grow with the machine, so they are read by the line. Each reader is false for lack of
 * memory. */
static bool each_line(const char *path, bool (*read_line)(char *line, hs_machine *m), hs_machine *m) {
    FILE *file = fopen(path, "re");
    bool ok = true;
    for (char line[512]; ok && file && fgets(line, sizeof line, file);)
        ok = read_line(line, m);
    if (file)
        fclose(file);
    return ok;
}

static void add(int64_t *sum, int64_t value) {
    *sum = hs_max(0, *sum) + value;
}

static bool read_cpu(char *line, hs_machine *m) {
    enum { NAME, IDLE = 4, IO_WAIT, FIELDS = 9 }; /* Those after these are counted in them already. */
    int64_t fields[FIELDS] = {0};
    if (!hs_starts_with(line, "cpu"))
        return true;
    hs_ticks ticks = {0};
    for (size_t i = hs_read_numbers(line, fields, FIELDS); i-- > NAME + 1;)
        ticks.total += fields[i];
    ticks.busy = ticks.total - fields[IDLE] - fields[IO_WAIT];
    if (isdigit((unsigned char)line[3]))
        return hs_vec_push(&m->cores, ticks);
    m->cpu = ticks;
    return true;
}

static bool read_disk(char *line, hs_machine *m) {
    enum { SECTORS_READ = 5, SECTORS_WRITTEN = 9, FIELDS };
    int64_t fields[FIELDS];
    char name[64], device[128];
    if (hs_read_numbers(line, fields, FIELDS) < FIELDS || sscanf(line, "%*s %*s %63s", name) != 1)
        return true;
    snprintf(device, sizeof device, "/sys/block/%s/device", name);
    if (access(device, F_OK) == 0) {
        add(&m->disk_read_bytes, fields[SECTORS_READ] * SECTOR_BYTES);
        add(&m->disk_written_bytes, fields[SECTORS_WRITTEN] * SECTOR_BYTES);
    }
    return true;
}

static void add_traffic(hs_traffic *sum, const int64_t *fields) {
    add(&sum->bytes, fields[0]);
    add(&sum->packets, fields[1]);
    add(&sum->errors, fields[2]);
    add(&sum->drops, fields[3]);
}

static bool read_interface(char *line, hs_machine *m) {
    enum { RECEIVED, SENT = 8, FIELDS = 12 };
    int64_t fields[FIELDS];
    const char *colon = strrchr(line, ':');
    if (colon && hs_read_numbers(colon + 1, fields, FIELDS) == FIELDS) {
        add_traffic(&m->received, fields + RECEIVED);
        add_traffic(&m->sent, fields + SENT);
    }
    return true;
}

static void read_memory(hs_machine *m) {
    hs_page page;
    hs_page_read(&page, "/proc/meminfo");
    m->memory_bytes = hs_page_number(&page, "MemTotal", KIB);
    m->available_bytes = hs_page_number(&page, "MemAvailable", KIB);
    m->swap_bytes = hs_page_number(&page, "SwapTotal", KIB);
    m->swap_used_bytes = hs_growth(hs_page_number(&page, "SwapFree", KIB), m->swap_bytes);
    hs_page_read(&page, "/proc/vmstat");
    m->swapped_bytes = hs_page_number(&page, "pswpin", getpagesize());
    if (m->swapped_bytes != HS_UNKNOWN)
        m->swapped_bytes += hs_max(0, hs_page_number(&page, "pswpout", getpagesize()));
}

bool hs_machine_read(hs_machine *m) {
    m->time_ns = hs_now_ns();
    m->uptime_ns = hs_clock_ns(CLOCK_BOOTTIME);
    m->cores.len = 0;
    m->disk_read_bytes = m->disk_written_bytes = HS_UNKNOWN;
    m->received = m->sent = (hs_traffic){HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN};
    m->cgroup = hs_cgroup_read("");
    read_memory(m);
    return each_line("/proc/stat", read_cpu, m) && each_line("/proc/diskstats", read_disk, m) &&
           each_line("/proc/net/dev", read_interface, m);
}

void hs_machine_free(hs_machine *m) {
    hs_vec_free(&m->cores);
}

hs_space hs_space_read(const char *path) {
    struct statvfs info;
    if (statvfs(path, &info) != 0)
        return (hs_space){HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN};
    return (hs_space){(int64_t)(info.f_blocks * info.f_frsize),
                      (int64_t)((info.f_blocks - info.f_bfree) * info.f_frsize),
                      (int64_t)(info.f_bavail * info.f_frsize)};
}
