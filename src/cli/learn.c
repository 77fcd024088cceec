/* learn.c: `hotstep learn`, which adds a labelled example for the classifier, refits its head, or resets
 * both. The user-facing word for an example is "lesson". */
#include "cli/learn.h"

#include "classifier/example_store.h"
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "diagnose/report.h"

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
    const char *run_path; /* NULL if no RUN was given. */
    hs_rule_set rules;
    bool is_healthy, reset, help;
} learn_options;

/* Returns what is wrong with this combination of options and `run_count` RUNs, or NULL. */
static const char *find_misuse(const learn_options *opts, int run_count) {
    bool has_label = opts->rules || opts->is_healthy;
    if (opts->reset && (run_count > 0 || has_label))
        return "--reset forgets every lesson, and takes no RUN or --is";
    if (opts->rules && opts->is_healthy)
        return "a run is either healthy or has a fault";
    if (run_count > 0 && !has_label)
        return "say what the run shows: --is RULE, or --is healthy";
    if (run_count > 1)
        return "learn takes one RUN at a time";
    if (has_label && run_count == 0)
        return "learn needs a RUN: a run folder or a trace";
    return NULL;
}

static hs_status parse_options(int argc, char **argv, learn_options *opts, hs_error *err) {
    static const struct option long_options[] = {
        {"is", required_argument, NULL, 'i'},
        {"reset", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int option;
    while ((option = hs_cli_next_option(argc, argv, ":h", long_options, err)) != -1) {
        switch (option) {
        case 'i':
            if (strcmp(optarg, HS_HEALTHY) == 0)
                opts->is_healthy = true;
            else
                HS_TRY(hs_cli_parse_rules(optarg, &opts->rules, err));
            break;
        case 'r': opts->reset = true; break;
        case 'h': opts->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    opts->run_path = optind < argc ? argv[optind] : NULL;
    const char *misuse = find_misuse(opts, argc - optind);
    return misuse ? hs_fail(err, HS_ERR_USAGE, "%s", misuse) : HS_OK;
}

static void warn_of_skipped_example(const hs_error *why) {
    hs_cli_print_message("hotstep: a lesson was left out: ", why->message);
}

static hs_status refit_head(const char *store, hs_text *out, hs_error *err) {
    const hs_weights *weights = hs_builtin_weights();
    if (!weights)
        return hs_fail(err, HS_ERR_FORMAT, "this build has no model");
    hs_head head = {0};
    hs_head_start(&head, weights);
    hs_status status = hs_example_store_refit(store, &head, warn_of_skipped_example, err);
    size_t count = head.taught.len;
    hs_text_printf(out, "%s %zu lesson%s in ", count ? "The model now goes by" : "There are", count,
                   count == 1 ? "" : "s");
    hs_put_safe(&(hs_terminal){.out = out}, store, 0);
    hs_text_add(out, ".\n");
    hs_head_free(&head);
    return status;
}

/* Writes labels in the form that hs_example describes, such as "-healthy +gc-stall -*". */
static void format_labels(hs_text *labels, hs_rule_set present, hs_rule_set absent) {
    bool covers_every_class = (present | absent) == ~(hs_rule_set)0;
    if (present)
        hs_text_add(labels, "-" HS_HEALTHY);
    else if (covers_every_class)
        hs_text_add(labels, "+" HS_HEALTHY);
    for (size_t i = 0; i < hs_rule_count; i++) {
        if (present >> i & 1)
            hs_text_printf(labels, " +%s", hs_rules[i]->name);
        else if ((absent >> i & 1) && !covers_every_class)
            hs_text_printf(labels, " -%s", hs_rules[i]->name);
    }
    if (covers_every_class)
        hs_text_add(labels, " -*");
}

hs_status hs_cli_learn_example(const hs_tokens *tokens, hs_rule_set present, hs_rule_set absent, hs_text *out,
                               hs_error *err) {
    assert(!(present & absent));
    hs_text labels = {0};
    format_labels(&labels, present, absent);
    hs_path store = hs_example_store_find();
    hs_status status = labels.failed ? hs_fail_memory(err)
                                     : hs_example_store_add(store.text, tokens, hs_text_string(&labels), err);
    hs_text_free(&labels);
    HS_TRY(status);
    return refit_head(store.text, out, err);
}

static hs_status learn_run(const learn_options *opts, hs_text *out, hs_error *err) {
    hs_input input = {0};
    hs_inference inference = HS_INFERENCE_INIT;
    hs_report report = {.on_rank = hs_inference_first_rank, .on_rank_context = &inference};
    hs_status status = hs_input_add(&input, opts->run_path, err);
    if (status == HS_OK)
        status = hs_report_make(&report, &input, (hs_progress){0}, NULL, err);
    if (status == HS_OK && inference.abstention)
        status =
            hs_fail(err, HS_ERR_FORMAT, "%s: cannot learn from it: %s", opts->run_path, inference.abstention);
    if (status == HS_OK)
        status = hs_cli_learn_example(&inference.tokens, opts->rules, ~opts->rules, out, err);
    hs_inference_free(&inference);
    hs_report_free(&report);
    hs_input_free(&input);
    return status;
}

static hs_status reset_examples(hs_text *out, hs_error *err) {
    size_t count;
    HS_TRY(hs_example_store_reset(hs_example_store_find().text, &count, err));
    hs_text_printf(out, "Forgot %zu lesson%s; the built-in model is in use.\n", count, count == 1 ? "" : "s");
    return HS_OK;
}

int hs_cli_learn(int argc, char **argv, hs_install_paths install) {
    (void)install;
    learn_options opts = {0};
    hs_error err;
    if (parse_options(argc, argv, &opts, &err) != HS_OK)
        return hs_cli_fail(&err);
    hs_text out = {0};
    hs_status status = HS_OK;
    if (opts.help)
        hs_text_add(&out, usage);
    else if (opts.reset)
        status = reset_examples(&out, &err);
    else if (opts.run_path)
        status = learn_run(&opts, &out, &err);
    else
        status = refit_head(hs_example_store_find().text, &out, &err);
    if (status == HS_OK)
        status = hs_cli_write(&out, NULL, &err);
    hs_text_free(&out);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
