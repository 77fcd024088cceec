/* main.c: the entry point of the `hotstep` executable. */
#include "cli/cli.h"

int main(int argc, char **argv) {
    return hs_cli_main(argc, argv, (hs_install_paths){0});
}
