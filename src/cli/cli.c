#include "cli/cli.h"

#include "base/suggest.h"
#include "format/options.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] =
    "hotstep tells you why a PyTorch job is slow, and at which line.\n"
    "\n"
    "Usage:\n"
    "  hotstep run train.py --epochs 1    Run a script as it is, and diagnose it\n"
    "  hotstep prove train.py --epochs 1  Patch what is found, and measure whether each patch helps\n"
    "  hotstep diff BEFORE AFTER          Say whether a change made it slower, and where\n"
    "  hotstep report PATH...             Diagnose a run folder, a trace or a folder of traces\n"
    "  hotstep top PATH --by line         List what costs the most\n"
    "  hotstep export PATH --to svg       Write a flame graph, or a file for Perfetto, speedscope or pprof\n"
    "  hotstep explain RULE               Say why a finding matters, how it is measured and how to mend it\n"
    "  hotstep learn RUN --is RULE        Teach the learned model what one of your runs shows\n"
    "  hotstep watch [DIR]                Show the machine and a running job, live\n"
    "  hotstep system                     Print the machine, and the versions of Python, torch and CUDA\n"
    "  hotstep completion bash            Print a script for the shell's Tab key\n"
    "\n"
    "`hotstep COMMAND --help` gives a command's options, and `hotstep --version` the version.\n";

void hs_cli_say(const char *prefix, const char *text) {
    hs_text line = {0};
    hs_text_add(&line, prefix);
    hs_put_safe(&(hs_terminal){.out = &line}, text, 0);
    fprintf(stderr, "%s\n", line.failed ? "hotstep: out of memory" : line.at);
    hs_text_free(&line);
}

int hs_cli_fail(const hs_error *err) {
    hs_cli_say("hotstep: ", err->message);
    return HS_EXIT_BAD_CALL;
}

static void refuse_option(const char *command, const char *word, const struct option *options,
                          hs_error *err) {
    char name[80];
    snprintf(name, sizeof name, "%.*s", (int)hs_min((int64_t)strcspn(word, "="), sizeof name), word);
    hs_guess guess = {name + strspn(name, "-")};
    for (; options->name; options++)
        hs_guess_offer(&guess, options->name);
    if (guess.best && guess.distance)
        hs_error_set(err, HS_ERR_USAGE, "unknown option %s; did you mean --%s?", word, guess.best);
    else
        hs_error_set(err, HS_ERR_USAGE, "unknown option %s; see `hotstep %s --help`", word, command);
}

int hs_cli_option(int argc, char **argv, const char *letters, const struct option *options, hs_error *err) {
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == ':')
        hs_error_set(err, HS_ERR_USAGE, "%s needs a value", argv[optind - 1]);
    else if (option == '?' && optopt > ' ' && !hs_starts_with(argv[optind - 1], "--"))
        hs_error_set(err, HS_ERR_USAGE, "unknown option -%c; see `hotstep %s --help`", optopt, argv[0]);
    else if (option == '?')
        refuse_option(argv[0], argv[optind - 1], options, err);
    return option == ':' ? '?' : option;
}

hs_status hs_cli_count(const char *option, const char *word, int64_t least, int64_t *count, hs_error *err) {
    char *end;
    errno = 0;
    *count = strtoll(word, &end, 10);
    if (errno || end == word || *end || *count < least)
        return hs_fail(err, HS_ERR_USAGE, "%s takes a whole number from %d up, not '%s'", option, (int)least,
                       word);
    return HS_OK;
}

hs_status hs_cli_job(char **argv, hs_job_words *job, hs_error *err) {
    job->words = argv + optind;
    job->is_command = !job->module && strcmp(argv[optind - 1], "--") == 0;
    const char *first = job->words[0];
    if (!job->module && !first)
        return hs_fail(err, HS_ERR_USAGE, "%s needs a job: SCRIPT.py, -m MODULE or -- COMMAND", argv[0]);
    if (job->module || job->is_command)
        return HS_OK;
    bool is_python =
        hs_ends_with(first, "/python") || (strstr(first, "bin/python3") && !hs_ends_with(first, ".py"));
    if (is_python || hs_ends_with(first, ".sh"))
        return hs_fail(err, HS_ERR_USAGE,
                       "%s is no Python script; for a command, write `hotstep %s -- %s ...`", first, argv[0],
                       first);
    if (access(first, R_OK) == 0)
        return HS_OK;
    if (strchr(first, '.') || strchr(first, '/'))
        return hs_fail_os(err, first);
    return hs_fail(err, HS_ERR_USAGE, "%s: no such script; for a command, write `hotstep %s -- %s ...`",
                   first, argv[0], first);
}

hs_status hs_cli_rules(const char *list, hs_rule_set *set, hs_error *err) {
    do {
        char word[80];
        list += strspn(list, " ");
        snprintf(word, sizeof word, "%.*s", (int)hs_min((int64_t)strcspn(list, ","), sizeof word), list);
        const hs_rule *rule = hs_rule_named(word);
        hs_guess guess = {word};
        for (size_t i = 0; !rule && i < hs_rule_count; i++)
            hs_guess_offer(&guess, hs_rules[i]->name);
        if (guess.best)
            return hs_fail(err, HS_ERR_USAGE, "unknown rule '%s'; did you mean %s?", word, guess.best);
        if (!rule)
            return hs_fail(err, HS_ERR_USAGE, "unknown rule '%s'; `hotstep explain` lists them", word);
        *set |= (hs_rule_set)1 << hs_rule_index(rule);
        list += strcspn(list, ",");
    } while (*list++);
    return HS_OK;
}

hs_status hs_cli_spare_input(const hs_input *input, const char *output, hs_error *err) {
    struct stat target, source;
    for (size_t i = 0; output && i < input->sources.len; i++)
        if (stat(output, &target) == 0 && stat(input->sources.at[i].path, &source) == 0 &&
            source.st_dev == target.st_dev && source.st_ino == target.st_ino)
            return hs_fail(err, HS_ERR_USAGE, "%s is an input; the answer would overwrite it", output);
    return HS_OK;
}

hs_status hs_cli_spare_terminal(const char *output, const char *format, hs_error *err) {
    return output || !isatty(STDOUT_FILENO)
               ? HS_OK
               : hs_fail(err, HS_ERR_USAGE, "%s is not for a terminal; name a file with -o", format);
}

hs_status hs_cli_write(const hs_text *text, const char *path, int fd, hs_error *err) {
    if (path)
        return hs_text_save(text, path, err);
    if (text->failed)
        return hs_fail_memory(err);
    FILE *file = fd == STDERR_FILENO ? stderr : stdout;
    bool written = fwrite(hs_text_string(text), 1, text->len, file) == text->len;
    return fflush(file) == 0 && written ? HS_OK : hs_fail_os(err, "cannot write the output");
}

int hs_cli_main(int argc, char **argv, hs_home home) {
    static const char *const names[] = {"run",     "prove", "diff",  "report", "top",       "export",
                                        "explain", "learn", "watch", "system", "completion"};
    static hs_command *const commands[] = {hs_cli_run,   hs_cli_prove,  hs_cli_diff,      hs_cli_report,
                                           hs_cli_top,   hs_cli_export, hs_cli_explain,   hs_cli_learn,
                                           hs_cli_watch, hs_cli_system, hs_cli_completion};
    if (argc < 2) {
        fputs(usage, stderr);
        return HS_EXIT_BAD_CALL;
    }
    bool wants_version = strcmp(argv[1], "--version") == 0;
    if (wants_version || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0) {
        fputs(wants_version ? "hotstep " HS_VERSION "\n" : usage, stdout);
        return HS_EXIT_OK;
    }
    hs_error err;
    size_t index;
    if (hs_ends_with(argv[1], ".py")) {
        hs_error_set(&err, HS_ERR_USAGE, "a script needs a command: did you mean `hotstep run %s`?", argv[1]);
        return hs_cli_fail(&err);
    }
    if (hs_choose("command", argv[1], names, HS_COUNT(names), &index, &err) != HS_OK)
        return hs_cli_fail(&err);
    optind = 0;
    return commands[index](argc - 1, argv + 1, home);
}
