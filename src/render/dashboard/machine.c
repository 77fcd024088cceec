/* The dashboard's section on the machine: CPU, memory, disk, network and GPUs. */
#include "base/units.h"
#include "render/dashboard/dashboard.h"
#include "render/system.h"

#include <stdio.h>

enum {
    LABEL_WIDTH = 7,
    METER_WIDTH = 20,
    MAX_METERED_CORES = 16,
    CORE_METER_WIDTH = 10,
    CORE_WIDTH = LABEL_WIDTH + CORE_METER_WIDTH + 9
};

static void put_meter(const hs_terminal *t, const char *label, double share, int cells) {
    hs_text_printf(t->out, "%-*s[", LABEL_WIDTH, label);
    hs_put_bar(t, share, cells);
    hs_text_add(t->out, "] ");
}

/* Prints a meter for each core or, if there are many cores, one block character for each. */
static void put_cores(const hs_snapshot *s, const hs_terminal *t) {
    size_t cores = (size_t)hs_min((int64_t)s->machine.cores.len, (int64_t)s->earlier_machine.cores.len);
    bool metered = cores <= MAX_METERED_CORES;
    int width = t->width ? t->width : 80;
    size_t per_line = (size_t)hs_max(1, metered ? width / CORE_WIDTH : width - LABEL_WIDTH);
    for (size_t i = 0; i < cores; i++) {
        double share = hs_busy_share(s->earlier_machine.cores.at[i], s->machine.cores.at[i]);
        char label[24];
        snprintf(label, sizeof label, "%*zu", LABEL_WIDTH - 1, i);
        if (metered) {
            put_meter(t, label, share, CORE_METER_WIDTH);
            hs_text_printf(t->out, "%4s  ", hs_percent(share).text);
        } else {
            if (i % per_line == 0)
                hs_text_printf(t->out, "%-*s", LABEL_WIDTH, label);
            hs_put_sparkline(t, &(int64_t){hs_scale(100, share)}, 1, 1, 100);
        }
        if ((i + 1) % per_line == 0 || i + 1 == cores)
            hs_text_add(t->out, "\n");
    }
}

static void put_usage(const hs_terminal *t, const char *label, int64_t used_bytes, int64_t total_bytes,
                      const char *suffix) {
    if (total_bytes <= 0 || used_bytes < 0)
        return;
    put_meter(t, label, hs_share(used_bytes, total_bytes), METER_WIDTH);
    hs_text_printf(t->out, "%s of %s%s\n", hs_size(used_bytes).text, hs_size(total_bytes).text, suffix);
}

/* Formats the bytes per second between two readings of a counter. */
static hs_short_string format_rate(const hs_snapshot *s, int64_t before, int64_t after) {
    int64_t bytes = hs_snapshot_per_second(s, before, after);
    if (bytes == HS_UNKNOWN)
        return (hs_short_string){"?"};
    return bytes ? hs_size(bytes) : (hs_short_string){"0 B"};
}

static void put_gpu(const hs_terminal *t, const hs_gpu *gpu) {
    char label[16];
    snprintf(label, sizeof label, "GPU %u", gpu->index);
    put_meter(t, label, hs_share(hs_max(0, gpu->load_percent), 100), METER_WIDTH);
    hs_format_gpu(t->out, gpu);
    hs_text_add(t->out, "  ");
    hs_put_style(t, HS_DIM);
    hs_put_safe(t, gpu->name, 0);
    hs_put_style(t, HS_PLAIN);
    hs_text_add(t->out, "\n");
}

void hs_dashboard_put_machine(const hs_dashboard *d, const hs_terminal *t) {
    const hs_snapshot *s = d->snapshot;
    const hs_machine *m = &s->machine, *earlier = &s->earlier_machine;
    put_meter(t, "CPU", hs_busy_share(earlier->cpu, m->cpu), METER_WIDTH);
    hs_text_printf(t->out, "%s of %zu core%s", hs_percent(hs_busy_share(earlier->cpu, m->cpu)).text,
                   m->cores.len, hs_plural((int64_t)m->cores.len));
    if (m->cgroup.quota_millicores != HS_UNKNOWN)
        hs_text_printf(t->out, ", quota %g%s", hs_from_milli(m->cgroup.quota_millicores),
                       m->cgroup.throttled_ns > earlier->cgroup.throttled_ns ? ", throttled" : "");
    hs_text_add(t->out, "\n");
    put_cores(s, t);
    put_usage(t, "Memory", m->memory_bytes - m->available_bytes, m->memory_bytes, "");
    if (m->cgroup.memory_limit_bytes < m->memory_bytes)
        put_usage(t, "Limit", m->cgroup.memory_used_bytes, m->cgroup.memory_limit_bytes,
                  ", in this control group");
    put_usage(t, "Swap", m->swap_used_bytes, m->swap_bytes, "");
    hs_text_printf(t->out, "%-*s%s/s read, %s/s written   Network %s/s in, %s/s out\n", LABEL_WIDTH, "Disk",
                   format_rate(s, earlier->disk_read_bytes, m->disk_read_bytes).text,
                   format_rate(s, earlier->disk_written_bytes, m->disk_written_bytes).text,
                   format_rate(s, earlier->received.bytes, m->received.bytes).text,
                   format_rate(s, earlier->sent.bytes, m->sent.bytes).text);
    for (size_t i = 0; i < s->gpus.list.len; i++)
        put_gpu(t, &s->gpus.list.at[i]);
    if (*s->gpus.error) {
        hs_text_printf(t->out, "%-*s", LABEL_WIDTH, "GPU");
        hs_put_wrapped(t, s->gpus.error, LABEL_WIDTH, LABEL_WIDTH);
    }
}
