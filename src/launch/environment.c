#include "launch/environment.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char setenv_failed[] = "cannot set up the job's environment";

hs_status hs_environment_set_number(const char *name, int64_t number, hs_error *err) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    return setenv(name, number ? digits : "", 1) == 0 ? HS_OK : hs_fail_os(err, setenv_failed);
}

hs_status hs_environment_enable_recorder(const char *package, const char *run_folder,
                                         hs_recorder_settings settings, hs_error *err) {
    /* With _boot first on PYTHONPATH, every Python imports our sitecustomize, whatever launches it. */
    const char *inherited = getenv("PYTHONPATH");
    hs_text python_path = {0};
    hs_text_printf(&python_path, "%s/_boot", package);
    if (inherited && *inherited)
        hs_text_printf(&python_path, ":%s", inherited);
    char *absolute_folder = realpath(run_folder, NULL);
    bool ok = absolute_folder && !python_path.failed && setenv("PYTHONPATH", python_path.at, 1) == 0 &&
              setenv("HOTSTEP_RUN", absolute_folder, 1) == 0 &&
              setenv("HOTSTEP_INCLUDE", settings.included ? settings.included : "", 1) == 0 &&
              setenv("HOTSTEP_WINDOW", settings.window ? settings.window : "", 1) == 0;
    free(absolute_folder);
    hs_text_free(&python_path);
    if (!ok)
        return hs_fail_os(err, setenv_failed);
    HS_TRY(hs_environment_set_number("HOTSTEP_NO_STACKS", settings.no_stacks, err));
    HS_TRY(hs_environment_set_number("HOTSTEP_NVTX", settings.nvtx, err));
    HS_TRY(hs_environment_set_number("HOTSTEP_STEPS", settings.steps, err));
    return hs_environment_set_number("HOTSTEP_SECONDS", settings.seconds, err);
}
