#include "render/system.h"
#include "cli/cli.h"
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

/* One line for each of hs_software, on a descriptor that no import prints to. It ends where something is
 * missing. cuDNN's number has had a digit more since version 9. */
static const char question[] = "import os, sys\n"
                               "sys.path = [entry for entry in sys.path if entry]\n"
                               "def say(value): os.write(3, os.fsencode(str(value or '')) + b'\\n')\n"
                               "say(sys.executable); say(sys.version.split()[0])\n"
                               "import torch\n"
                               "say(torch.__version__); say(torch.version.cuda)\n"
                               "v = torch.backends.cudnn.version(); major = 10000 if v >= 90000 else 1000\n"
                               "say('%d.%d.%d' % (v // major, v % major // 100, v % 100))\n";

/* A Python that cannot be run leaves `answer` empty. */
static void ask_python(char *python, char *answer, size_t size) {
    int ends[2];
    pid_t child = 0;
    posix_spawn_file_actions_t actions;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    if (posix_spawn_file_actions_init(&actions) == 0) {
        if (posix_spawn_file_actions_adddup2(&actions, ends[1], 3) != 0 ||
            posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) != 0 ||
            posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO) != 0 ||
            posix_spawnp(&child, python, &actions, NULL, (char *[]){python, "-c", (char *)question, NULL},
                         environ) != 0)
            child = 0;
        posix_spawn_file_actions_destroy(&actions);
    }
    close(ends[1]);
    for (ssize_t len; size > 1 && (len = read(ends[0], answer, size - 1)) > 0; size -= (size_t)len)
        answer += len;
    close(ends[0]);
    if (child)
        waitpid(child, NULL, 0);
}

static hs_status parse(int argc, char **argv, hs_format *format, bool *help, hs_error *err) {
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'}, {"help", no_argument, NULL, 'h'}, {0}};
    for (int option; (option = hs_cli_option(argc, argv, ":h", options, err)) != -1;) {
        switch (option) {
        case 'f': HS_TRY(hs_choose_format(optarg, HS_FORMAT_JSON + 1, format, err)); break;
        case 'h': *help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    return optind == argc
               ? HS_OK
               : hs_fail(err, HS_ERR_USAGE, "system takes no argument, but was given '%s'", argv[optind]);
}

static hs_status answer(hs_home home, hs_format format, hs_system *system, hs_text *out, hs_error *err) {
    /* The load is measured before Python starts, which would add its own. */
    bool ok = hs_snapshot_measure(&system->snapshot, 200 * HS_MS);
    hs_find_python(home, out);
    if (!ok || out->failed)
        return hs_fail_memory(err);
    char versions[8192] = "", *rest = versions;
    ask_python(out->at, versions, sizeof versions);
    for (int i = 0; rest && i < HS_SOFTWARE; i++) {
        const char *line = strsep(&rest, "\n");
        system->software[i] = *line ? line : NULL;
    }
    system->space = hs_space_read(".");
    hs_text_clear(out);
    hs_terminal terminal = hs_terminal_at(STDOUT_FILENO, out);
    if (format == HS_FORMAT_JSON)
        hs_system_json(system, out);
    else
        hs_system_text(system, &terminal);
    memset((void *)system->software, 0, sizeof system->software);
    return hs_cli_write(out, NULL, STDOUT_FILENO, err);
}

int hs_cli_system(int argc, char **argv, hs_home home) {
    hs_format format = HS_FORMAT_TEXT;
    hs_system system = {0};
    hs_text out = {0};
    hs_error err;
    bool help = false;
    hs_status status = parse(argc, argv, &format, &help, &err);
    if (help)
        fputs(usage, stdout);
    else if (status == HS_OK)
        status = answer(home, format, &system, &out, &err);
    hs_snapshot_close(&system.snapshot);
    hs_text_free(&out);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
