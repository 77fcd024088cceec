/* system.h: the output of `hotstep system`, and the parts of it that the report and the dashboard reuse. */
#pragma once

#include "format/json_writer.h"
#include "format/terminal.h"
#include "system/snapshot.h"

typedef enum { HS_PYTHON_PATH, HS_PYTHON, HS_TORCH, HS_CUDA, HS_CUDNN, HS_SOFTWARE } hs_software;

typedef struct {
    hs_snapshot snapshot;              /* Must have been read twice, since CPU loads are differences. */
    hs_disk_space space;               /* Of the file system that holds the working directory. */
    const char *software[HS_SOFTWARE]; /* Python's path, then versions; NULL for what was not found. */
} hs_system;

/* Appends the description of the machine as JSON. */
void hs_system_json(const hs_system *system, hs_text *out);
/* Prints it as labelled rows. */
void hs_system_text(const hs_system *system, const hs_terminal *t);

/* Writes "throttled_by": the names of NVML's throttle reasons that are set in `bits`, or null
 * for HS_UNKNOWN. */
void hs_system_write_throttles(hs_json_writer *w, int64_t bits);
/* Appends the same reasons as ", held down by power-cap", or nothing if there are none. */
void hs_format_throttles(hs_text *out, int64_t bits);
/* Appends "45% busy, 1.20 GiB of 80.0 GiB, 61 C, 212 of 700 W", leaving out what is unknown. */
void hs_format_gpu(hs_text *out, const hs_gpu *gpu);
/* Converts thousandths to a real number, and HS_UNKNOWN to NaN. */
double hs_from_milli(int64_t value);
