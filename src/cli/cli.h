/* cli.h: the `hotstep` program. The executable and `python -m hotstep` both call hs_cli_main. */
#pragma once

#include "launch/find_python.h"

/* Runs the command that argv[1] names, and returns the exit status. May reorder `argv`. It uses getopt's
 * globals, so only one thread may call it at a time. */
int hs_cli_main(int argc, char **argv, hs_install_paths install);
