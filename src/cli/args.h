/* args.h: option and argument parsing that several commands share. Errors are worded for the user. */
#pragma once

#include "base/error.h"
#include "diagnose/registry.h"
#include "launch/job_args.h"

#include <getopt.h>

/* Calls getopt_long, and returns the next option or -1. For an unknown option or a missing value it fills
 * `err` and returns '?'. `short_options` must begin with ":" or "+:". */
int hs_cli_next_option(int argc, char **argv, const char *short_options, const struct option *long_options,
                       hs_error *err);
/* Parses `text`, the value of `option`, as a whole number of at least `min`. */
hs_status hs_cli_parse_count(const char *option, const char *text, int64_t min, int64_t *count,
                             hs_error *err);
/* Adds a comma-separated list of rule names to `rules`. On an unknown name, the earlier ones stay added. */
hs_status hs_cli_parse_rules(const char *list, hs_rule_set *rules, hs_error *err);
/* Takes the JOB from the arguments that follow the options, and checks that a script is readable. If there
 * was a -m option, the caller has set `job->module`. */
hs_status hs_cli_parse_job(char **argv, hs_job_args *job, hs_error *err);
