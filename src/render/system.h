/* system.h: the answer of `hotstep system`. */
#pragma once

#include "format/json_writer.h"
#include "format/terminal.h"
#include "system/snapshot.h"

typedef enum { HS_PYTHON_PATH, HS_PYTHON, HS_TORCH, HS_CUDA, HS_CUDNN, HS_SOFTWARE } hs_software;

typedef struct {
    hs_snapshot snapshot;              /* Read twice. */
    hs_space space;                    /* Of the working folder. */
    const char *software[HS_SOFTWARE]; /* NULL for what is not there. */
} hs_system;

void hs_system_json(const hs_system *system, hs_text *out);
void hs_system_text(const hs_system *system, const hs_terminal *t);

/* A list of the reasons among `bits`; null if those are HS_UNKNOWN. */
void hs_write_throttles(hs_writer *w, int64_t bits);
/* ", held down by power-cap", or nothing. */
void hs_say_throttles(hs_text *out, int64_t bits);
/* "45% busy, 1.20 GiB of 80.0 GiB, 61 C, 212 of 700 W", without what is unknown. */
void hs_say_gpu(hs_text *out, const hs_gpu *gpu);
/* A value in thousandths, as a real number; NaN if it is unknown. */
double hs_from_milli(int64_t value);
