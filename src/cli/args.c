#include "cli/args.h"

#include "base/suggest.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_NAME_BYTES = 80 }; /* Of an option or a rule, with its terminator. Longer input is cut. */

static void copy_name(char name[MAX_NAME_BYTES], const char *text, const char *delimiters) {
    int len = (int)hs_min((int64_t)strcspn(text, delimiters), MAX_NAME_BYTES);
    snprintf(name, MAX_NAME_BYTES, "%.*s", len, text);
}

static void fail_unknown_long_option(const char *command, const char *arg, const struct option *long_options,
                                     hs_error *err) {
    char name[MAX_NAME_BYTES];
    copy_name(name, arg, "=");
    hs_suggestion guess = {.typed = name + strspn(name, "-")};
    for (const struct option *option = long_options; option->name; option++)
        hs_suggestion_consider(&guess, option->name);
    if (guess.best && guess.distance)
        hs_error_set(err, HS_ERR_USAGE, "unknown option %s; did you mean --%s?", arg, guess.best);
    else
        hs_error_set(err, HS_ERR_USAGE, "unknown option %s; see `hotstep %s --help`", arg, command);
}

int hs_cli_next_option(int argc, char **argv, const char *short_options, const struct option *long_options,
                       hs_error *err) {
    /* The colon silences getopt's own messages, and makes it return ':' for a missing value. */
    assert(hs_starts_with(short_options, ":") || hs_starts_with(short_options, "+:"));
    int option = getopt_long(argc, argv, short_options, long_options, NULL);
    if (option != ':' && option != '?')
        return option;
    const char *command = argv[0], *arg = argv[optind - 1];
    if (option == ':')
        hs_error_set(err, HS_ERR_USAGE, "%s needs a value", arg);
    else if (optopt > ' ' && !hs_starts_with(arg, "--"))
        hs_error_set(err, HS_ERR_USAGE, "unknown option -%c; see `hotstep %s --help`", optopt, command);
    else
        fail_unknown_long_option(command, arg, long_options, err);
    return '?';
}

hs_status hs_cli_parse_count(const char *option, const char *text, int64_t min, int64_t *count,
                             hs_error *err) {
    char *end;
    errno = 0;
    *count = strtoll(text, &end, 10);
    if (errno || end == text || *end || *count < min)
        return hs_fail(err, HS_ERR_USAGE, "%s takes a whole number from %d up, not '%s'", option, (int)min,
                       text);
    return HS_OK;
}

static hs_status fail_unknown_rule(const char *name, hs_error *err) {
    hs_suggestion guess = {.typed = name};
    for (size_t i = 0; i < hs_rule_count; i++)
        hs_suggestion_consider(&guess, hs_rules[i]->name);
    if (guess.best)
        return hs_fail(err, HS_ERR_USAGE, "unknown rule '%s'; did you mean %s?", name, guess.best);
    return hs_fail(err, HS_ERR_USAGE, "unknown rule '%s'; `hotstep explain` lists them", name);
}

hs_status hs_cli_parse_rules(const char *list, hs_rule_set *rules, hs_error *err) {
    for (const char *item = list;;) {
        char name[MAX_NAME_BYTES];
        copy_name(name, item + strspn(item, " "), ",");
        const hs_rule *rule = hs_rule_named(name);
        if (!rule)
            return fail_unknown_rule(name, err);
        *rules |= (hs_rule_set)1 << hs_rule_index(rule);
        const char *comma = strchr(item, ',');
        if (!comma)
            return HS_OK;
        item = comma + 1;
    }
}

/* Catches a command that was given without "--", and a script that does not exist. */
static hs_status check_script(const char *command, const char *script, hs_error *err) {
    bool is_interpreter =
        hs_ends_with(script, "/python") || (strstr(script, "bin/python3") && !hs_ends_with(script, ".py"));
    if (is_interpreter || hs_ends_with(script, ".sh"))
        return hs_fail(err, HS_ERR_USAGE,
                       "%s is no Python script; for a command, write `hotstep %s -- %s ...`", script, command,
                       script);
    if (access(script, R_OK) == 0)
        return HS_OK;
    if (strchr(script, '.') || strchr(script, '/'))
        return hs_fail_os(err, script);
    return hs_fail(err, HS_ERR_USAGE, "%s: no such script; for a command, write `hotstep %s -- %s ...`",
                   script, command, script);
}

hs_status hs_cli_parse_job(char **argv, hs_job_args *job, hs_error *err) {
    assert(optind >= 1);
    const char *command = argv[0];
    job->argv = argv + optind;
    job->is_command = !job->module && strcmp(argv[optind - 1], "--") == 0;
    if (job->module)
        return HS_OK;
    if (!job->argv[0])
        return hs_fail(err, HS_ERR_USAGE, "%s needs a job: SCRIPT.py, -m MODULE or -- COMMAND", command);
    return job->is_command ? HS_OK : check_script(command, job->argv[0], err);
}
