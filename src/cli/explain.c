#include "cli/cli.h"

#include "base/suggest.h"
#include "format/options.h"
#include "render/explain.h"

#include <unistd.h>

static const char usage[] =
    "Usage: hotstep explain [RULE...] [options]\n"
    "\n"
    "Says why a rule's fault matters, how it is measured, and how to mend it.\n"
    "With no RULE, lists them all.\n"
    "\n"
    "  --format FORM  text (the default) or markdown, which with no RULE has them all in full\n"
    "\n"
    "Example: hotstep explain data-loading\n";

typedef struct {
    hs_rule_set rules;
    size_t is_markdown;
    bool help;
} request;

static hs_status parse(int argc, char **argv, request *r, hs_error *err) {
    static const char *const formats[] = {"text", "markdown"};
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'}, {"help", no_argument, NULL, 'h'}, {0}};
    for (int option; (option = hs_cli_option(argc, argv, ":h", options, err)) != -1;) {
        switch (option) {
        case 'f':
            HS_TRY(hs_choose("format", optarg, formats, HS_COUNT(formats), &r->is_markdown, err));
            break;
        case 'h': r->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    for (int i = optind; i < argc; i++)
        HS_TRY(hs_cli_rules(argv[i], &r->rules, err));
    return HS_OK;
}

int hs_cli_explain(int argc, char **argv, hs_home home) {
    (void)home;
    request r = {0};
    hs_error err;
    if (parse(argc, argv, &r, &err) != HS_OK)
        return hs_cli_fail(&err);
    hs_text out = {0};
    hs_terminal terminal = hs_terminal_at(STDOUT_FILENO, &out);
    if (r.help)
        hs_text_add(&out, usage);
    else if (!r.rules && r.is_markdown)
        hs_rules_markdown(&out);
    else if (!r.rules)
        hs_rules_list(&terminal);
    for (size_t i = 0; i < hs_rule_count; i++) {
        if (!(r.rules >> i & 1))
            continue;
        hs_text_add(&out, out.len ? "\n" : "");
        if (r.is_markdown)
            hs_rule_markdown(&out, hs_rules[i]);
        else
            hs_rule_text(&terminal, hs_rules[i]);
    }
    hs_status status = hs_cli_write(&out, NULL, STDOUT_FILENO, &err);
    hs_text_free(&out);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
