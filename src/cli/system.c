/* system.c: `hotstep system`, which prints the machine and the versions of Python, torch, CUDA and cuDNN. */
#include "render/system.h"
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "format/options.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep system [--format text|json]\n"
    "\n"
    "Prints the machine, its limits and its GPUs, and the versions of Python, torch, CUDA and cuDNN\n"
    "that `hotstep run` would use.\n"
    "\n"
    "Example: hotstep system --format json\n";

#define LOAD_INTERVAL_NS (200 * HS_MS)
enum { VERSIONS_FD = 3 };

/* Writes one line for each entry of hs_system's `software`, to VERSIONS_FD, since imports may print to
 * standard output. The first missing package raises, which ends the list. Since cuDNN 9, the major version is
 * multiplied by 10000 and not by 1000. */
static const char versions_script[] =
    "import os, sys\n"
    "sys.path = [entry for entry in sys.path if entry]\n"
    "def say(value): os.write(3, os.fsencode(str(value or '')) + b'\\n')\n"
    "say(sys.executable); say(sys.version.split()[0])\n"
    "import torch\n"
    "say(torch.__version__); say(torch.version.cuda)\n"
    "v = torch.backends.cudnn.version(); major = 10000 if v >= 90000 else 1000\n"
    "say('%d.%d.%d' % (v // major, v % major // 100, v % 100))\n";

/* Runs the script, and reads its lines into the zeroed `buffer`. That stays empty if Python cannot be run. */
static void query_versions(char *python, char *buffer, size_t size) {
    char *argv[] = {python, "-c", (char *)versions_script, NULL};
    int versions_pipe[2];
    pid_t child = 0;
    posix_spawn_file_actions_t actions;
    if (pipe2(versions_pipe, O_CLOEXEC) != 0)
        return;
    if (posix_spawn_file_actions_init(&actions) == 0) {
        if (posix_spawn_file_actions_adddup2(&actions, versions_pipe[1], VERSIONS_FD) != 0 ||
            posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) != 0 ||
            posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO) != 0 ||
            posix_spawnp(&child, python, &actions, NULL, argv, environ) != 0)
            child = 0;
        posix_spawn_file_actions_destroy(&actions);
    }
    close(versions_pipe[1]);
    size_t len = 0;
    while (len < size - 1) {
        ssize_t read_bytes = read(versions_pipe[0], buffer + len, size - 1 - len);
        if (read_bytes <= 0)
            break;
        len += (size_t)read_bytes;
    }
    close(versions_pipe[0]);
    if (child)
        waitpid(child, NULL, 0);
}

typedef struct {
    hs_format format;
    bool help;
} system_options;

typedef struct {
    hs_system system;
    char versions[8192]; /* The text that `system.software` points into. */
    hs_text python, out;
} system_state;

static hs_status parse_options(int argc, char **argv, system_options *opts, hs_error *err) {
    static const struct option long_options[] = {
        {"format", required_argument, NULL, 'f'}, {"help", no_argument, NULL, 'h'}, {0}};
    int option;
    while ((option = hs_cli_next_option(argc, argv, ":h", long_options, err)) != -1) {
        switch (option) {
        case 'f': HS_TRY(hs_choose_format(optarg, HS_FORMAT_JSON + 1, &opts->format, err)); break;
        case 'h': opts->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    if (optind != argc)
        return hs_fail(err, HS_ERR_USAGE, "system takes no argument, but was given '%s'", argv[optind]);
    return HS_OK;
}

static hs_status read_system(hs_install_paths install, system_state *state, hs_error *err) {
    hs_system *system = &state->system;
    /* Measure the load first: importing torch would add to it. */
    bool measured = hs_snapshot_measure(&system->snapshot, LOAD_INTERVAL_NS);
    hs_find_python(install, &state->python);
    if (!measured || state->python.failed)
        return hs_fail_memory(err);
    query_versions(state->python.at, state->versions, sizeof state->versions);
    char *rest = state->versions;
    for (int i = 0; rest && i < HS_SOFTWARE; i++) {
        const char *line = strsep(&rest, "\n");
        system->software[i] = *line ? line : NULL;
    }
    system->space = hs_disk_space_read(".");
    return HS_OK;
}

static hs_status write_system(hs_format format, system_state *state, hs_error *err) {
    hs_terminal terminal = hs_cli_terminal(NULL, &state->out);
    if (format == HS_FORMAT_JSON)
        hs_system_json(&state->system, &state->out);
    else
        hs_system_text(&state->system, &terminal);
    return hs_cli_write(&state->out, NULL, err);
}

int hs_cli_system(int argc, char **argv, hs_install_paths install) {
    system_options opts = {.format = HS_FORMAT_TEXT};
    hs_error err;
    if (parse_options(argc, argv, &opts, &err) != HS_OK)
        return hs_cli_fail(&err);
    if (opts.help) {
        fputs(usage, stdout);
        return HS_EXIT_OK;
    }
    system_state state = {0};
    hs_status status = read_system(install, &state, &err);
    if (status == HS_OK)
        status = write_system(opts.format, &state, &err);
    hs_snapshot_close(&state.system.snapshot);
    hs_text_free(&state.python);
    hs_text_free(&state.out);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
