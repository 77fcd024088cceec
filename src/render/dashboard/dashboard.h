/* dashboard.h: one frame of `hotstep watch`. Lines are not cut to the terminal's width; the screen does that.
 */
#pragma once

#include "diagnose/report.h"
#include "format/terminal.h"
#include "system/snapshot.h"

typedef struct {
    const hs_snapshot *snapshot;
    const char *folder;      /* NULL if there is no job to show. */
    const hs_report *report; /* NULL if the folder cannot be read. */
    const char *trouble;     /* Then, why. */
    int job_pid;             /* Of its `hotstep run`, if that is running on this machine; else 0. */
    int64_t now_ns;          /* Since 1970. */
    int rows;                /* The list of processes gets what is left of them. */
} hs_dashboard;

void hs_dashboard_render(const hs_dashboard *d, const hs_terminal *t);

/* Its parts. */
void hs_put_machine(const hs_dashboard *d, const hs_terminal *t);
void hs_put_processes(const hs_dashboard *d, const hs_terminal *t, int room);
