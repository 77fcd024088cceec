/* find_python.h: finds the interpreter that runs the job, and hotstep's Python package. */
#pragma once

#include "base/text.h"

/* The paths of the interpreter and of the package's folder. `python -m hotstep` knows both; the executable
 * leaves both NULL, and they are then searched for. */
typedef struct {
    const char *python, *package;
} hs_install_paths;

/* Puts the interpreter in `path`, which must be empty. Takes the first of: `install.python`, the active
 * virtualenv's, the active conda environment's, one beside this executable, and "python3" from PATH. */
void hs_find_python(hs_install_paths install, hs_text *path);
/* Puts the package's folder in `path`, which must be empty: `install.package`, or else the package that pip
 * installed together with this executable. */
hs_status hs_find_package(hs_install_paths install, hs_text *path, hs_error *err);
