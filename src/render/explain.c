/* Lays out the rules' explanations as terminal text and as Markdown. */
#include "render/explain.h"

enum { MAX_PROSE_WIDTH = 100, MARKDOWN_WIDTH = 120 };

static const char introduction[] =
    "A rule fires on measured cost, never on configuration alone, and abstains when its signal is missing. "
    "An `error` means that the training is wrong, and a "
    "`warning` is a measured cost. A `note` is worth knowing, and is the only level that a healthy run "
    "should get. Findings come by level, and then by "
    "`saving`: an estimate, as a share of the time in all steps. On a bare trace they have no line.\n"
    "One cause gives one finding: a symptom that another finding explains is told there. So that one fault "
    "hides no other, the shares that rules ask of the "
    "model's own work are of the time that is left without waits for a DataLoader, checkpoints, garbage "
    "collection and anomaly detection, taken as at least a "
    "tenth of the run.\n"
    "[The score](accuracy.md) says how often the rules are right, and [the "
    "commands](commands.md#ignoring-a-finding) how to silence one.";

/* Prints each line of `text` indented: as it is if `is_code`, and otherwise as a wrapped paragraph. */
static void put_lines(const hs_terminal *t, const char *text, bool is_code, int indent) {
    hs_text line = {0};
    for (const char *at = text; *at; at += line.len + (at[line.len] == '\n')) {
        hs_text_clear(&line);
        hs_text_append(&line, (hs_slice){at, strcspn(at, "\n")});
        t->out->failed |= line.failed;
        if (t->out->failed)
            break;
        hs_text_repeat(t->out, " ", indent);
        if (is_code)
            hs_text_add(t->out, hs_text_string(&line));
        else
            hs_put_wrapped(t, hs_text_string(&line), indent, indent);
        hs_text_add(t->out, "\n");
    }
    hs_text_free(&line);
}

static void put_heading(const hs_terminal *t, const char *heading) {
    hs_put_style(t, HS_BOLD);
    hs_text_add(t->out, heading);
    hs_put_style(t, HS_PLAIN);
    hs_text_add(t->out, "\n");
}

/* A copy of `t` that always wraps, at MAX_PROSE_WIDTH or less. */
static hs_terminal for_prose(const hs_terminal *t) {
    hs_terminal prose = *t;
    if (!prose.width || prose.width > MAX_PROSE_WIDTH)
        prose.width = MAX_PROSE_WIDTH;
    return prose;
}

void hs_rules_list(const hs_terminal *t) {
    enum { NAME_WIDTH = 25 };
    for (hs_rule_category subject = 0; subject < HS_RULE_CATEGORIES; subject++) {
        put_heading(t, hs_rule_category_names[subject]);
        for (size_t i = 0; i < hs_rule_count; i++) {
            if (hs_rules[i]->category != subject)
                continue;
            hs_text_printf(t->out, "  %-*s", NAME_WIDTH, hs_rules[i]->name);
            hs_put_wrapped(t, hs_rules[i]->summary, NAME_WIDTH + 2, NAME_WIDTH + 2);
        }
    }
    hs_text_add(t->out, "\n`hotstep explain RULE` says more of one.\n");
}

void hs_rule_text(const hs_terminal *terminal, const hs_rule *rule) {
    hs_terminal t = for_prose(terminal);
    put_heading(&t, rule->name);
    put_lines(&t, rule->summary, false, 2);
    put_heading(&t, "Why it matters");
    put_lines(&t, rule->why, false, 2);
    put_heading(&t, "The evidence");
    put_lines(&t, rule->evidence, false, 2);
    put_heading(&t, "Before");
    put_lines(&t, rule->before, true, 4);
    hs_text_add(t.out, "\n");
    put_heading(&t, "After");
    put_lines(&t, rule->after, true, 4);
}

void hs_rule_markdown(hs_text *out, const hs_rule *rule) {
    hs_terminal t = {out, false, MARKDOWN_WIDTH};
    hs_text_printf(out, "### %s\n\n", rule->name);
    put_lines(&t, rule->summary, false, 0);
    put_lines(&t, rule->why, false, 0);
    put_lines(&t, rule->evidence, false, 0);
    hs_text_printf(out, "```python\n# Before\n%s\n\n# After\n%s\n```\n", rule->before, rule->after);
}

void hs_rules_markdown(hs_text *out) {
    hs_text_add(out, "<!-- Made by `make docs`, from the texts in src/diagnose/rules/ that `hotstep explain` "
                     "prints. -->\n# Rules\n\n");
    put_lines(&(hs_terminal){out, false, MARKDOWN_WIDTH}, introduction, false, 0);
    hs_text_add(out, "| Rule | Fault |\n|---|---|\n");
    for (hs_rule_category subject = 0; subject < HS_RULE_CATEGORIES; subject++)
        for (size_t i = 0; i < hs_rule_count; i++)
            if (hs_rules[i]->category == subject)
                hs_text_printf(out, "| [`%s`](#%s) | %s |\n", hs_rules[i]->name, hs_rules[i]->name,
                               hs_rules[i]->summary);
    for (hs_rule_category subject = 0; subject < HS_RULE_CATEGORIES; subject++) {
        hs_text_printf(out, "\n## %s\n", hs_rule_category_names[subject]);
        for (size_t i = 0; i < hs_rule_count; i++) {
            if (hs_rules[i]->category != subject)
                continue;
            hs_text_add(out, "\n");
            hs_rule_markdown(out, hs_rules[i]);
        }
    }
}
