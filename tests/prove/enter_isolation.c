/* enter_isolation SCRATCH FOLDER COMMAND...: runs a command as a trial, with what a test has staged in
 * FOLDER. */
#include "prove/isolation/isolation.h"

#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 4)
        return 2;
    hs_error err;
    hs_isolation isolation = hs_isolation_probe(argv[1]);
    if (hs_isolation_enter(&isolation, argv[1], argv[2], &err) == HS_OK) {
        execvp(argv[3], argv + 3);
        hs_error_set_os(&err, argv[3]);
    }
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
