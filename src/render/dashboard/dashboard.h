/* dashboard.h: one frame of `hotstep watch`. Lines may be wider than the terminal; cli/screen.c cuts them. */
#pragma once

#include "diagnose/report.h"
#include "format/terminal.h"
#include "system/snapshot.h"

/* What a frame shows. All pointers are borrowed. */
typedef struct {
    const hs_snapshot *snapshot;
    const char *folder;      /* The job's run folder; NULL if there is no job to show. */
    const hs_report *report; /* NULL if there is no folder, or it cannot be read. */
    const char *error;       /* Why the folder cannot be read. */
    int job_pid;    /* The pid of the job's `hotstep run`, if that is running on this machine; else 0. */
    int64_t now_ns; /* Since the Unix epoch. */
    int rows;       /* The screen's height. The list of processes fills the rows that are left over. */
} hs_dashboard;

/* Prints the machine, the job and the processes. `t->out` must start empty, since its lines are counted. */
void hs_dashboard_render(const hs_dashboard *d, const hs_terminal *t);

/* The sections that hs_dashboard_render gets from the other files of this folder. */

/* Prints meters for the CPU, memory and GPUs, and the disk and network rates. */
void hs_dashboard_put_machine(const hs_dashboard *d, const hs_terminal *t);
/* Prints a table of processes in at most `max_lines` lines, counting its headings. */
void hs_dashboard_put_processes(const hs_dashboard *d, const hs_terminal *t, int max_lines);
