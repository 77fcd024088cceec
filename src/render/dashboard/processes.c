/* The dashboard's table of processes. */
#include "format/grid_text.h"
#include "render/dashboard/dashboard.h"

#include <math.h>

/* Column ids. The numeric columns index process_row.numbers. */
enum { PID, CPU, MEMORY, THREADS, GPU, GPU_MEMORY, RANK, NUMBERS, NAME = NUMBERS };

typedef struct {
    int64_t numbers[NUMBERS];
    const char *name;
    bool in_job; /* It descends from the job's `hotstep run`. */
} process_row;

typedef HS_VEC(process_row) process_rows;

static int64_t rank_of(const hs_dashboard *d, int pid) {
    for (size_t i = 0; d->job_pid && i < d->report->ranks.len; i++)
        if (d->report->ranks.at[i].pid == pid)
            return d->report->ranks.at[i].rank;
    return HS_UNKNOWN;
}

/* A GPU may list a process of another container. That has no entry in /proc, so only its pid is known. */
static process_row row_of(const hs_dashboard *d, int pid) {
    process_row row = {.name = "?"};
    for (int id = 0; id < NUMBERS; id++)
        row.numbers[id] = HS_UNKNOWN;
    row.numbers[PID] = pid;
    row.numbers[RANK] = rank_of(d, pid);
    const hs_snapshot *s = d->snapshot;
    const hs_process *p = hs_processes_find(&s->processes, pid);
    if (!p)
        return row;
    row.numbers[CPU] = llround(100 * hs_snapshot_cores_used(s, p));
    row.numbers[MEMORY] = p->rss_bytes;
    row.numbers[THREADS] = p->threads;
    row.name = p->name;
    row.in_job = p->cpu_ns && d->job_pid && hs_descends_from(&s->processes, pid, d->job_pid);
    return row;
}

static bool is_listed(const process_rows *list, size_t len, int pid) {
    for (size_t i = 0; i < len; i++)
        if (list->at[i].numbers[PID] == pid)
            return true;
    return false;
}

/* Adds a row for each process on each GPU, then one for every other process that has resident memory. Returns
 * false if out of memory. */
static bool list_processes(const hs_dashboard *d, process_rows *list) {
    const hs_snapshot *s = d->snapshot;
    bool ok = true;
    for (const hs_gpu *gpu = s->gpus.list.at; gpu && gpu < s->gpus.list.at + s->gpus.list.len; gpu++) {
        for (size_t i = 0; ok && i < gpu->processes.len; i++) {
            process_row r = row_of(d, gpu->processes.at[i].pid);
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

/* Processes on a GPU come first, by GPU index; then the job's processes; then by CPU use; then by memory. */
static int compare_rows(const void *left, const void *right) {
    const process_row *a = left, *b = right;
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
    const process_row *r = (const process_row *)grid->data + index;
    return id == NAME ? (hs_cell){.text = r->name} : (hs_cell){.number = r->numbers[id]};
}

void hs_dashboard_put_processes(const hs_dashboard *d, const hs_terminal *t, int max_lines) {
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
    assert(max_lines >= 1);
    process_rows list = {0};
    t->out->failed |= !list_processes(d, &list);
    if (list.len)
        qsort(list.at, list.len, sizeof *list.at, compare_rows);
    hs_grid grid = {
        .data = list.at, .row_count = (size_t)hs_min((int64_t)list.len, max_lines - 1), .cell = process_cell};
    for (size_t i = 0; i < HS_COUNT(columns); i++) {
        int id = columns[i].id;
        if (id == RANK && !d->job_pid)
            continue;
        if ((id == GPU || id == GPU_MEMORY) && !d->snapshot->gpus.list.len)
            continue;
        grid.columns[grid.column_count++] = columns[i];
    }
    hs_grid_put(t, &grid, 0);
    hs_vec_free(&list);
}
