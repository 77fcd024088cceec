#include "cli/cli.h"

#include "classifier/example_store.h"
#include "diagnose/report.h"

#include <stdio.h>

static const char usage[] =
    "Usage: hotstep learn RUN --is RULE\n"
    "       hotstep learn RUN --is healthy\n"
    "       hotstep learn [--reset]\n"
    "\n"
    "Teaches the learned model what a run folder or a trace shows. The lesson is kept in the project's\n"
    ".hotstep/ folder, where later reports find it. With no RUN, the model is fitted to the lessons again.\n"
    "\n"
    "  --is RULE  All that is wrong with the run; may be repeated, or a list with commas\n"
    "  --reset    Forget every lesson\n"
    "\n"
    "Example: hotstep learn slow-trace.json --is python-loop\n";

typedef struct {
    hs_rule_set rules;
    bool is_healthy, resets, help;
} request;

static hs_status parse(int argc, char **argv, request *r, hs_error *err) {
    static const struct option options[] = {
        {"is", required_argument, NULL, 'i'},
        {"reset", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = hs_cli_option(argc, argv, ":h", options, err)) != -1;) {
        switch (option) {
        case 'i':
            if (strcmp(optarg, HS_HEALTHY) == 0)
                r->is_healthy = true;
            else
                HS_TRY(hs_cli_rules(optarg, &r->rules, err));
            break;
        case 'r': r->resets = true; break;
        case 'h': r->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    bool has_label = r->rules || r->is_healthy, has_run = optind < argc;
    const char *fault = r->resets && (has_run || has_label)
                            ? "--reset forgets every lesson, and takes no RUN or --is"
                        : r->rules && r->is_healthy ? "a run is either healthy or has a fault"
                        : has_run && !has_label     ? "say what the run shows: --is RULE, or --is healthy"
                        : optind + 1 < argc         ? "learn takes one RUN at a time"
                        : has_label && !has_run     ? "learn needs a RUN: a run folder or a trace"
                                                    : NULL;
    return fault ? hs_fail(err, HS_ERR_USAGE, "%s", fault) : HS_OK;
}

static void skip_lesson(const hs_error *why) {
    hs_cli_say("hotstep: a lesson was left out: ", why->message);
}

static hs_status refit(const char *school, hs_text *out, hs_error *err) {
    const hs_weights *weights = hs_builtin_weights();
    if (!weights)
        return hs_fail(err, HS_ERR_FORMAT, "this build has no model");
    hs_head head = {0};
    hs_head_start(&head, weights);
    hs_status status = hs_school_refit(school, &head, skip_lesson, err);
    hs_text_printf(out,
                   head.taught.len ? "The model now goes by %zu lesson%s in " : "There are %zu lesson%s in ",
                   head.taught.len, head.taught.len == 1 ? "" : "s");
    hs_put_safe(&(hs_terminal){.out = out}, school, 0);
    hs_text_add(out, ".\n");
    hs_head_free(&head);
    return status;
}

hs_status hs_cli_teach(const hs_tokens *tokens, hs_rule_set is, hs_rule_set is_not, hs_text *out,
                       hs_error *err) {
    hs_text labels = {0};
    bool is_complete = !~(is | is_not);
    hs_text_add(&labels, is ? "-" HS_HEALTHY : is_complete ? "+" HS_HEALTHY : "");
    for (size_t i = 0; i < hs_rule_count; i++)
        if (is >> i & 1 || (is_not >> i & 1 && !is_complete))
            hs_text_printf(&labels, " %c%s", is >> i & 1 ? '+' : '-', hs_rules[i]->name);
    hs_text_add(&labels, is_complete ? " -*" : "");
    hs_path school = hs_school_find();
    hs_status status = labels.failed ? hs_fail_memory(err)
                                     : hs_school_keep(school.text, tokens, hs_text_string(&labels), err);
    hs_text_free(&labels);
    return status == HS_OK ? refit(school.text, out, err) : status;
}

static hs_status teach(const request *r, const char *path, hs_text *out, hs_error *err) {
    hs_input input = {0};
    hs_sight sight = HS_BLIND;
    hs_report report = {.onlooker = hs_sight_first_rank, .onlooker_context = &sight};
    hs_status status = hs_input_add(&input, path, err);
    if (status == HS_OK)
        status = hs_report_make(&report, &input, (hs_progress){0}, NULL, err);
    if (status == HS_OK)
        status = sight.abstention
                     ? hs_fail(err, HS_ERR_FORMAT, "%s: cannot learn from it: %s", path, sight.abstention)
                     : hs_cli_teach(&sight.tokens, r->rules, ~r->rules, out, err);
    hs_sight_free(&sight);
    hs_report_free(&report);
    hs_input_free(&input);
    return status;
}

static hs_status reset(hs_text *out, hs_error *err) {
    size_t count;
    HS_TRY(hs_school_reset(hs_school_find().text, &count, err));
    hs_text_printf(out, "Forgot %zu lesson%s; the built-in model is in use.\n", count, count == 1 ? "" : "s");
    return HS_OK;
}

int hs_cli_learn(int argc, char **argv, hs_home home) {
    (void)home;
    request r = {0};
    hs_text out = {0};
    hs_error err;
    hs_status status = parse(argc, argv, &r, &err);
    if (r.help)
        hs_text_add(&out, usage);
    else if (status == HS_OK)
        status = r.resets        ? reset(&out, &err)
                 : optind < argc ? teach(&r, argv[optind], &out, &err)
                                 : refit(hs_school_find().text, &out, &err);
    if (status == HS_OK)
        status = hs_cli_write(&out, NULL, fileno(stdout), &err);
    hs_text_free(&out);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
