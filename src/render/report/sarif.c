/* Findings as SARIF 2.1.0, for editors and code scanning. */
#include "base/hash.h"
#include "render/explain.h"
#include "render/report/report.h"

#include <ctype.h>
#include <inttypes.h>

typedef struct {
    hs_json_writer w;
    hs_text scratch;
} sarif_writer;

/* Writes the scratch text as a string, and clears it. */
static void write_scratch(sarif_writer *s, const char *key) {
    s->w.out->failed |= s->scratch.failed;
    hs_json_write_string(&s->w, key, hs_text_string(&s->scratch));
    hs_text_clear(&s->scratch);
}

/* In a SARIF message, brackets mark a link and braces a placeholder. So a bracket gets a backslash, as does a
 * backslash itself, and a brace is doubled. */
static void format_escaped(hs_text *out, const char *text) {
    for (const char *at = text; *at; at++) {
        if (*at == '[' || *at == ']' || *at == '\\')
            hs_text_add(out, "\\");
        else if (*at == '{' || *at == '}')
            hs_text_append(out, (hs_slice){at, 1});
        hs_text_append(out, (hs_slice){at, 1});
    }
}

/* Code scanning shows a related location only if the message links to its id, which counts from 1. */
static void format_links(hs_text *out, const hs_finding *finding) {
    for (size_t i = 0; i < HS_COUNT(finding->related) && finding->related[i].file; i++) {
        hs_text_add(out, i ? "; [" : ". Related: [");
        format_escaped(out, finding->related[i].role);
        hs_text_printf(out, "](%zu)", i + 1);
    }
}

/* With a `finding`, the message ends with links to its related locations. */
static void write_message(sarif_writer *s, const char *text, const hs_finding *finding) {
    format_escaped(&s->scratch, text);
    if (finding)
        format_links(&s->scratch, finding);
    hs_json_write_open(&s->w, "message", '{', true);
    write_scratch(s, "text");
    hs_json_write_close(&s->w, '}');
}

static void write_description(sarif_writer *s, const char *key, const char *text) {
    hs_json_write_open(&s->w, key, '{', true);
    hs_json_write_string(&s->w, "text", text);
    hs_json_write_close(&s->w, '}');
}

static void write_rule(sarif_writer *s, const hs_rule *rule) {
    hs_json_write_open(&s->w, NULL, '{', false);
    hs_json_write_string(&s->w, "id", rule->name);
    write_description(s, "shortDescription", rule->summary);
    write_description(s, "fullDescription", rule->why);
    hs_json_write_open(&s->w, "help", '{', false);
    hs_rule_text(&(hs_terminal){.out = &s->scratch}, rule);
    write_scratch(s, "text");
    hs_rule_markdown(&s->scratch, rule);
    write_scratch(s, "markdown");
    hs_json_write_close(&s->w, '}');
    hs_json_write_close(&s->w, '}');
}

/* Percent-encodes `path`. A relative path is relative to the job's working directory, and code scanning
 * resolves it against the repository's root. */
static void format_uri(hs_text *out, const char *path) {
    if (*path == '/')
        hs_text_add(out, "file://");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        /* The recorder writes a byte that is not UTF-8 as \xNN. */
        if (at[0] == '\\' && at[1] == 'x' && at[2] >= '8' && isxdigit(at[2]) && isxdigit(at[3])) {
            hs_text_printf(out, "%%%c%c", toupper(at[2]), toupper(at[3]));
            at += 3;
            continue;
        }
        bool is_literal = (*at < 0x80 && isalnum(*at)) || strchr("/-._~", *at);
        hs_text_printf(out, is_literal ? "%c" : "%%%02X", *at);
    }
}

static void write_physical_location(sarif_writer *s, hs_location location) {
    hs_json_write_open(&s->w, "physicalLocation", '{', true);
    hs_json_write_open(&s->w, "artifactLocation", '{', true);
    format_uri(&s->scratch, location.file);
    write_scratch(s, "uri");
    hs_json_write_close(&s->w, '}');
    if (location.line) {
        hs_json_write_open(&s->w, "region", '{', true);
        hs_json_write_integer(&s->w, "startLine", location.line);
        hs_json_write_close(&s->w, '}');
    }
    hs_json_write_close(&s->w, '}');
}

static void write_locations(sarif_writer *s, const hs_report *report, const hs_finding *finding) {
    /* Code scanning rejects a result with no location, so a finding without a line points at the
     * input file. */
    const char *input = report->ranks.at->source;
    hs_json_write_open(&s->w, "locations", '[', false);
    hs_json_write_open(&s->w, NULL, '{', true);
    write_physical_location(s, hs_location_or(finding->at, (hs_location){.file = input}));
    hs_json_write_close(&s->w, '}');
    hs_json_write_close(&s->w, ']');
    hs_json_write_open(&s->w, "relatedLocations", '[', false);
    for (size_t i = 0; i < HS_COUNT(finding->related) && finding->related[i].file; i++) {
        hs_json_write_open(&s->w, NULL, '{', true);
        hs_json_write_integer(&s->w, "id", (int64_t)i + 1);
        write_physical_location(s, finding->related[i]);
        write_message(s, finding->related[i].role, NULL);
        hs_json_write_close(&s->w, '}');
    }
    hs_json_write_close(&s->w, ']');
}

static void write_result(sarif_writer *s, const hs_report *report, const hs_finding *finding) {
    hs_text message = {0};
    hs_format_finding(&message, finding);
    s->w.out->failed |= message.failed;
    hs_json_write_open(&s->w, NULL, '{', false);
    hs_json_write_string(&s->w, "ruleId", finding->rule->name);
    hs_json_write_integer(&s->w, "ruleIndex", (int64_t)hs_rule_index(finding->rule));
    hs_json_write_string(&s->w, "level", hs_severity_names[finding->severity]);
    write_message(s, hs_text_string(&message), finding);
    write_locations(s, report, finding);
    /* The fingerprint hashes only the line's text, since measurements and line numbers change. */
    hs_json_write_open(&s->w, "partialFingerprints", '{', true);
    hs_text_printf(&s->scratch, "%016" PRIx64,
                   hs_hash_bytes(hs_slice_of(finding->at.file ? finding->at.source : "")));
    write_scratch(s, "sourceLine/v1");
    hs_json_write_close(&s->w, '}');
    hs_json_write_open(&s->w, "properties", '{', true);
    hs_report_write_evidence(&s->w, finding);
    if (finding->saving > 0)
        hs_json_write_real(&s->w, "saving", finding->saving);
    hs_json_write_close(&s->w, '}');
    hs_json_write_close(&s->w, '}');
    hs_text_free(&message);
}

static void write_warnings(sarif_writer *s, const hs_report *report) {
    hs_json_write_open(&s->w, "invocations", '[', false);
    hs_json_write_open(&s->w, NULL, '{', false);
    hs_json_write_bool(&s->w, "executionSuccessful", true);
    hs_json_write_open(&s->w, "toolExecutionNotifications", '[', false);
    for (size_t i = 0; i < report->warnings.len; i++) {
        hs_json_write_open(&s->w, NULL, '{', true);
        hs_json_write_string(&s->w, "level", "note");
        write_message(s, report->warnings.at[i], NULL);
        hs_json_write_close(&s->w, '}');
    }
    hs_json_write_close(&s->w, ']');
    hs_json_write_close(&s->w, '}');
    hs_json_write_close(&s->w, ']');
}

void hs_report_sarif(const hs_report *report, hs_text *out) {
    sarif_writer s = {.w = {.out = out}};
    hs_json_write_open(&s.w, NULL, '{', false);
    hs_json_write_string(
        &s.w, "$schema",
        "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json");
    hs_json_write_string(&s.w, "version", "2.1.0");
    hs_json_write_open(&s.w, "runs", '[', false);
    hs_json_write_open(&s.w, NULL, '{', false);
    hs_json_write_open(&s.w, "tool", '{', false);
    hs_json_write_open(&s.w, "driver", '{', false);
    hs_json_write_string(&s.w, "name", "hotstep");
    hs_json_write_string(&s.w, "version", HS_VERSION);
    hs_json_write_open(&s.w, "rules", '[', false);
    for (size_t i = 0; i < hs_rule_count; i++)
        write_rule(&s, hs_rules[i]);
    hs_json_write_close(&s.w, ']');
    hs_json_write_close(&s.w, '}');
    hs_json_write_close(&s.w, '}');
    write_warnings(&s, report);
    hs_json_write_open(&s.w, "results", '[', false);
    for (size_t i = 0; i < report->findings.len; i++)
        write_result(&s, report, &report->findings.at[i]);
    hs_json_write_close(&s.w, ']');
    hs_json_write_close(&s.w, '}');
    hs_json_write_close(&s.w, ']');
    hs_json_write_close(&s.w, '}');
    hs_text_free(&s.scratch);
}
