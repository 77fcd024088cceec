/* snapshot.c: takes the readings, and derives rates and the usage of a process tree. */
#include "system/snapshot.h"

#include <time.h>

bool hs_snapshot_open(hs_snapshot *s) {
    *s = (hs_snapshot){0};
    hs_identity_read(&s->identity);
    return hs_gpus_open(&s->gpus) && hs_snapshot_read(s);
}

bool hs_snapshot_read(hs_snapshot *s) {
    /* Swap the two readings, so that the new one reuses the memory of the oldest. */
    hs_machine machine = s->earlier_machine;
    hs_processes processes = s->earlier_processes;
    s->earlier_machine = s->machine;
    s->earlier_processes = s->processes;
    s->machine = machine;
    s->processes = processes;
    return hs_machine_read(&s->machine) && hs_processes_read(&s->processes) && hs_gpus_read(&s->gpus);
}

bool hs_snapshot_measure(hs_snapshot *s, int64_t pause_ns) {
    if (!hs_snapshot_open(s))
        return false;
    nanosleep(&(struct timespec){pause_ns / HS_SECOND, pause_ns % HS_SECOND}, NULL);
    return hs_snapshot_read(s);
}

void hs_snapshot_close(hs_snapshot *s) {
    hs_gpus_close(&s->gpus);
    hs_machine_free(&s->machine);
    hs_machine_free(&s->earlier_machine);
    hs_vec_free(&s->processes);
    hs_vec_free(&s->earlier_processes);
}

hs_tree_usage hs_snapshot_tree(const hs_snapshot *s, int ancestor) {
    hs_tree_usage sum = {0};
    for (size_t i = 0; i < s->processes.len; i++) {
        const hs_process *p = &s->processes.at[i];
        if (hs_descends_from(&s->processes, p->pid, ancestor)) {
            sum.cpu_ns += p->cpu_ns + p->children_cpu_ns;
            sum.rss_bytes += p->rss_bytes;
        }
    }
    return sum;
}

int64_t hs_snapshot_tree_gpu_bytes(const hs_snapshot *s, int ancestor, const hs_gpu *gpu) {
    int64_t bytes = HS_UNKNOWN;
    for (size_t i = 0; i < gpu->processes.len; i++) {
        hs_gpu_process process = gpu->processes.at[i];
        if (process.bytes != HS_UNKNOWN && hs_descends_from(&s->processes, process.pid, ancestor))
            bytes = hs_max(0, bytes) + process.bytes;
    }
    return bytes;
}

static int64_t ns_between_readings(const hs_snapshot *s) {
    return s->machine.time_ns - s->earlier_machine.time_ns;
}

double hs_snapshot_cores_used(const hs_snapshot *s, const hs_process *process) {
    const hs_process *earlier = hs_processes_find(&s->earlier_processes, process->pid);
    int64_t used_ns = hs_growth(earlier ? earlier->cpu_ns : 0, process->cpu_ns);
    return hs_share(used_ns, ns_between_readings(s));
}

int64_t hs_snapshot_per_second(const hs_snapshot *s, int64_t before, int64_t after) {
    int64_t growth = hs_growth(before, after);
    if (growth == HS_UNKNOWN)
        return HS_UNKNOWN;
    return hs_scale(growth, hs_share(HS_SECOND, ns_between_readings(s)));
}
