/* cli.h: the `hotstep` program. The executable and `python -m hotstep` both run this. */
#pragma once

#include "base/error.h"
#include "classifier/tokens.h"
#include "diagnose/registry.h"
#include "format/terminal.h"
#include "import/input.h"
#include "import/kineto/reader.h"
#include "launch/launch.h"

#include <getopt.h>
#include <pthread.h>

enum { HS_EXIT_OK, HS_EXIT_GATE, HS_EXIT_BAD_CALL };

/* Returns the exit status. May reorder `argv`. */
int hs_cli_main(int argc, char **argv, hs_home home);

/* The commands. argv[0] is the command's name. */
typedef int hs_command(int argc, char **argv, hs_home home);
hs_command hs_cli_run, hs_cli_prove, hs_cli_diff, hs_cli_report, hs_cli_top, hs_cli_export, hs_cli_explain,
    hs_cli_learn, hs_cli_watch, hs_cli_system, hs_cli_completion;

/* Prints one line on standard error, and returns HS_EXIT_BAD_CALL. */
int hs_cli_fail(const hs_error *err);
void hs_cli_say(const char *prefix, const char *text);
/* getopt_long, except that it returns '?' only with `err` filled. */
int hs_cli_option(int argc, char **argv, const char *letters, const struct option *options, hs_error *err);
hs_status hs_cli_count(const char *option, const char *word, int64_t least, int64_t *count, hs_error *err);
/* Takes the JOB from the words that are left after the options. A module must be set already. */
hs_status hs_cli_job(char **argv, hs_job_words *job, hs_error *err);
/* Adds the rules of a list with commas to `set`. */
hs_status hs_cli_rules(const char *list, hs_rule_set *set, hs_error *err);
/* Each refuses an output, which is NULL for standard output: one that is also an input, or a terminal. */
hs_status hs_cli_spare_input(const hs_input *input, const char *output, hs_error *err);
hs_status hs_cli_spare_terminal(const char *output, const char *format, hs_error *err);
/* Writes to `path`, or to `fd` if that is NULL. */
hs_status hs_cli_write(const hs_text *text, const char *path, int fd, hs_error *err);

/* Keeps a lesson, refits the model, and says so. With every bit in `is_not`, the run is healthy. */
hs_status hs_cli_teach(const hs_tokens *tokens, hs_rule_set is, hs_rule_set is_not, hs_text *out,
                       hs_error *err);

/* A bar on standard error, if that is a terminal and the read takes a while. */
typedef struct {
    pthread_mutex_t lock;
    uint64_t done_bytes, total_bytes;
    int64_t next_draw_ns;
    bool drawn;
} hs_progress_bar;

hs_progress hs_progress_start(hs_progress_bar *bar, uint64_t total_bytes);
void hs_progress_stop(hs_progress_bar *bar);
