#include "cli/cli.h"
int hs_cli_diff(int argc, char **argv, hs_home home) {
    (void)argc;
    (void)argv;
    (void)home;
    return 2;
}
