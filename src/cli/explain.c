/* explain.c: `hotstep explain`, which lists the rules or prints their documentation. */
#include "render/explain.h"
#include "base/suggest.h"
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/output.h"

static const char usage[] =
    "Usage: hotstep explain [RULE...] [options]\n"
    "\n"
    "Says why a rule's fault matters, how it is measured, and how to fix it.\n"
    "With no RULE, lists them all.\n"
    "\n"
    "  --format FORM  text (the default) or markdown, which with no RULE has them all in full\n"
    "\n"
    "Example: hotstep explain data-loading\n";

enum { TEXT, MARKDOWN };

typedef struct {
    hs_rule_set rules; /* Empty if no RULE was given. */
    size_t format;
    bool help;
} explain_options;

static hs_status parse_options(int argc, char **argv, explain_options *opts, hs_error *err) {
    static const char *const formats[] = {[TEXT] = "text", [MARKDOWN] = "markdown"};
    static const struct option long_options[] = {
        {"format", required_argument, NULL, 'f'}, {"help", no_argument, NULL, 'h'}, {0}};
    int option;
    while ((option = hs_cli_next_option(argc, argv, ":h", long_options, err)) != -1) {
        switch (option) {
        case 'f': HS_TRY(hs_choose("format", optarg, formats, HS_COUNT(formats), &opts->format, err)); break;
        case 'h': opts->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    for (int i = optind; i < argc; i++)
        HS_TRY(hs_cli_parse_rules(argv[i], &opts->rules, err));
    return HS_OK;
}

static void explain_rules(const explain_options *opts, const hs_terminal *terminal) {
    for (size_t i = 0; i < hs_rule_count; i++) {
        if (!(opts->rules >> i & 1))
            continue;
        if (terminal->out->len)
            hs_text_add(terminal->out, "\n");
        if (opts->format == MARKDOWN)
            hs_rule_markdown(terminal->out, hs_rules[i]);
        else
            hs_rule_text(terminal, hs_rules[i]);
    }
}

int hs_cli_explain(int argc, char **argv, hs_install_paths install) {
    (void)install;
    explain_options opts = {0};
    hs_error err;
    if (parse_options(argc, argv, &opts, &err) != HS_OK)
        return hs_cli_fail(&err);
    hs_text out = {0};
    hs_terminal terminal = hs_cli_terminal(NULL, &out);
    if (opts.help)
        hs_text_add(&out, usage);
    else if (opts.rules)
        explain_rules(&opts, &terminal);
    else if (opts.format == MARKDOWN)
        hs_rules_markdown(&out);
    else
        hs_rules_list(&terminal);
    hs_status status = hs_cli_write(&out, NULL, &err);
    hs_text_free(&out);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
