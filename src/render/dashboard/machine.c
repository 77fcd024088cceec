/* The machine's half of the dashboard. */
#include "base/units.h"
#include "format/grid_text.h"
#include "render/dashboard/dashboard.h"
#include "render/system.h"

#include <math.h>
#include <stdio.h>

enum { LABEL = 7, METER = 20, MOST_METERED_CORES = 16, CORE_METER = 10, CORE_WIDTH = LABEL + CORE_METER + 9 };

static void put_meter(const hs_terminal *t, const char *label, double share, int cells) {
    hs_text_printf(t->out, "%-*s[", LABEL, label);
    hs_put_bar(t, share, cells);
    hs_text_add(t->out, "] ");
}

static void put_cores(const hs_snapshot *s, const hs_terminal *t) {
    size_t cores = (size_t)hs_min((int64_t)s->machine.cores.len, (int64_t)s->earlier_machine.cores.len);
    bool metered = cores <= MOST_METERED_CORES;
    int width = t->width ? t->width : 80;
    size_t in_row = (size_t)hs_max(1, metered ? width / CORE_WIDTH : width - LABEL);
    for (size_t i = 0; i < cores; i++) {
        double share = hs_busy_share(s->earlier_machine.cores.at[i], s->machine.cores.at[i]);
        char label[24];
        snprintf(label, sizeof label, "%*zu", LABEL - 1, i);
        if (metered) {
            put_meter(t, label, share, CORE_METER);
            hs_text_printf(t->out, "%4s  ", hs_percent(share).text);
        } else {
            hs_text_printf(t->out, "%-*s", i % in_row ? 0 : LABEL, i % in_row ? "" : label);
            hs_put_sparkline(t, &(int64_t){hs_scale(100, share)}, 1, 1, 100);
        }
        hs_text_add(t->out, (i + 1) % in_row && i + 1 < cores ? "" : "\n");
    }
}

static void put_usage(const hs_terminal *t, const char *label, int64_t used_bytes, int64_t total_bytes,
                      const char *whose) {
    if (total_bytes <= 0 || used_bytes < 0)
        return;
    put_meter(t, label, hs_share(used_bytes, total_bytes), METER);
    hs_text_printf(t->out, "%s of %s%s\n", hs_size(used_bytes).text, hs_size(total_bytes).text, whose);
}

static hs_words rate(const hs_snapshot *s, int64_t before, int64_t after) {
    int64_t bytes = hs_snapshot_per_second(s, before, after);
    return bytes == HS_UNKNOWN ? (hs_words){"?"} : bytes ? hs_size(bytes) : (hs_words){"0 B"};
}

static void put_gpu(const hs_terminal *t, const hs_gpu *gpu) {
    char label[16];
    snprintf(label, sizeof label, "GPU %u", gpu->index);
    put_meter(t, label, hs_share(hs_max(0, gpu->load_percent), 100), METER);
    hs_say_gpu(t->out, gpu);
    hs_text_add(t->out, "  ");
    hs_put_style(t, HS_DIM);
    hs_put_safe(t, gpu->name, 0);
    hs_put_style(t, HS_PLAIN);
    hs_text_add(t->out, "\n");
}

void hs_put_machine(const hs_dashboard *d, const hs_terminal *t) {
    const hs_snapshot *s = d->snapshot;
    const hs_machine *m = &s->machine, *earlier = &s->earlier_machine;
    put_meter(t, "CPU", hs_busy_share(earlier->cpu, m->cpu), METER);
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
    hs_text_printf(t->out, "%-*s%s/s read, %s/s written   Network %s/s in, %s/s out\n", LABEL, "Disk",
                   rate(s, earlier->disk_read_bytes, m->disk_read_bytes).text,
                   rate(s, earlier->disk_written_bytes, m->disk_written_bytes).text,
                   rate(s, earlier->received.bytes, m->received.bytes).text,
                   rate(s, earlier->sent.bytes, m->sent.bytes).text);
    for (size_t i = 0; i < s->gpus.list.len; i++)
        put_gpu(t, &s->gpus.list.at[i]);
    if (*s->gpus.trouble) {
        hs_text_printf(t->out, "%-*s", LABEL, "GPU");
        hs_put_wrapped(t, s->gpus.trouble, LABEL, LABEL);
    }
}

enum { PID, CPU, MEMORY, THREADS, GPU, GPU_MEMORY, RANK, NUMBERS, NAME = NUMBERS };

typedef struct {
    int64_t numbers[NUMBERS];
    const char *name;
    bool in_job;
} row;

typedef HS_VEC(row) rows;

static int64_t rank_of(const hs_dashboard *d, int pid) {
    for (size_t i = 0; d->job_pid && i < d->report->ranks.len; i++)
        if (d->report->ranks.at[i].pid == pid)
            return d->report->ranks.at[i].rank;
    return HS_UNKNOWN;
}

/* A GPU may list a process of another container, which we cannot see. */
static row row_of(const hs_dashboard *d, int pid) {
    const hs_snapshot *s = d->snapshot;
    const hs_process *p = hs_processes_find(&s->processes, pid);
    return (row){{pid, p ? llround(100 * hs_snapshot_cores_used(s, p)) : HS_UNKNOWN,
                  p ? p->rss_bytes : HS_UNKNOWN, p ? p->threads : HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN,
                  rank_of(d, pid)},
                 p ? p->name : "?",
                 p && p->cpu_ns && d->job_pid && hs_descends_from(&s->processes, pid, d->job_pid)};
}

static bool is_listed(const rows *list, size_t len, int pid) {
    for (size_t i = 0; i < len; i++)
        if (list->at[i].numbers[PID] == pid)
            return true;
    return false;
}

static bool list_processes(const hs_dashboard *d, rows *list) {
    const hs_snapshot *s = d->snapshot;
    bool ok = true;
    for (const hs_gpu *gpu = s->gpus.list.at; gpu && gpu < s->gpus.list.at + s->gpus.list.len; gpu++) {
        for (size_t i = 0; ok && i < gpu->processes.len; i++) {
            row r = row_of(d, gpu->processes.at[i].pid);
            r.numbers[GPU] = gpu->index;
            r.numbers[GPU_MEMORY] = gpu->processes.at[i].bytes;
            ok = hs_vec_push(list, r);
        }
    }
    for (size_t i = 0, on_gpus = list->len; ok && i < s->processes.len; i++)
        if (s->processes.at[i].rss_bytes && !is_listed(list, on_gpus, s->processes.at[i].pid))
            ok = hs_vec_push(list, row_of(d, s->processes.at[i].pid));
    return ok;
}

/* Those on a GPU come first, then the job's, then the busiest, then the largest. */
static int by_interest(const void *left, const void *right) {
    const row *a = left, *b = right;
    const int64_t keys[][2] = {{a->numbers[GPU] >= 0, b->numbers[GPU] >= 0},
                               {b->numbers[GPU], a->numbers[GPU]},
                               {a->in_job, b->in_job},
                               {a->numbers[CPU], b->numbers[CPU]},
                               {a->numbers[MEMORY], b->numbers[MEMORY]}};
    for (size_t i = 0; i < HS_COUNT(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] > keys[i][1] ? -1 : 1;
    return 0;
}

static hs_cell process_cell(const hs_grid *grid, size_t index, int id) {
    const row *r = (const row *)grid->data + index;
    return id == NAME ? (hs_cell){.text = r->name} : (hs_cell){.number = r->numbers[id]};
}

void hs_put_processes(const hs_dashboard *d, const hs_terminal *t, int room) {
    static const hs_grid_column columns[] = {
        {"", HS_CELL_ID, PID, "pid"},
        {"", HS_CELL_INTEGER, RANK, "rank"},
        {"", HS_CELL_INTEGER, CPU, "CPU%"},
        {"", HS_CELL_BYTES, MEMORY, "memory"},
        {"", HS_CELL_INTEGER, THREADS, "threads"},
        {"", HS_CELL_INTEGER, GPU, "GPU"},
        {"", HS_CELL_BYTES, GPU_MEMORY, "GPU memory"},
        {"", HS_CELL_TEXT, NAME, "process"},
    };
    rows list = {0};
    t->out->failed |= !list_processes(d, &list);
    if (list.len)
        qsort(list.at, list.len, sizeof *list.at, by_interest);
    hs_grid grid = {
        .data = list.at, .row_count = (size_t)hs_min((int64_t)list.len, room - 1), .cell = process_cell};
    for (size_t i = 0; i < HS_COUNT(columns); i++) {
        int id = columns[i].id;
        if (id == RANK ? d->job_pid : id == GPU || id == GPU_MEMORY ? d->snapshot->gpus.list.len > 0 : true)
            grid.columns[grid.column_count++] = columns[i];
    }
    hs_grid_terminal(t, &grid, 0);
    hs_vec_free(&list);
}
