/* environment.h: the environment variables that make a job record itself. They are set in the calling
 * process, for the job to inherit, so call these while no other thread runs. */
#pragma once

#include "base/error.h"

typedef struct {
    int64_t steps, seconds; /* The recorder ends the job after this much training; 0 is no limit. */
    const char *window;     /* START:COUNT, HS_NO_WINDOW, or NULL for the default. */
    const char *included; /* The installed packages that count as the user's, separated by commas; or NULL. */
    bool no_stacks;       /* Sample no stacks. */
    bool nvtx;            /* Mark steps and phases with NVTX ranges. */
} hs_recorder_settings;

#define HS_NO_WINDOW "0:0"

/* Makes every Python that starts under this process record into `run_folder`, which must exist. `package` is
 * the folder of hotstep's Python package. */
hs_status hs_environment_enable_recorder(const char *package, const char *run_folder,
                                         hs_recorder_settings settings, hs_error *err);
/* Sets a variable to `number` in decimal, or to the empty string if `number` is 0. */
hs_status hs_environment_set_number(const char *name, int64_t number, hs_error *err);
