#include "cli/cli.h"

#include "base/clock.h"
#include "format/options.h"
#include "prove/apply.h"
#include "prove/search.h"
#include "render/proof.h"

#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep prove [options] SCRIPT.py [ARG...]\n"
    "       hotstep prove [options] -m MODULE [ARG...]\n"
    "       hotstep prove [options] -- COMMAND...\n"
    "\n"
    "Diagnoses the job, writes a patch for each finding that has one, and runs the job without and with it\n"
    "in turn. Says whether each is faster, and whether the losses still match.\n"
    "\n"
    "  --apply            Write the faster patches to the source files\n"
    "  --apply=RULE,...   Write those rules' patches too, whatever their verdicts, unless they failed\n"
    "  --learn            Teach the verdicts to the learned model, as `hotstep learn` would\n"
    "  --budget SECONDS   Stop by then (600)\n"
    "  --steps N          Run N steps each time, and not as many as the findings need\n"
    "  --ignore RULE      Try no patch for that rule; may be repeated, or a list with commas\n"
    "  --format FORM      text (the default) or json\n"
    "  -o, --output FILE  Write the answer there\n"
    "\n"
    "Example: hotstep prove --budget 300 train.py --epochs 1\n";

enum { LONGEST_BUDGET_S = 365 * 24 * 3600, OUTPUT_LINES = 20 };

typedef struct {
    const char *output;
    hs_format format;
    hs_job_words job;
    hs_rule_set named;
    bool applies, learns, help;
} request;

typedef struct {
    hs_text python, package, out;
    hs_argv argv;
    hs_strings strings;
    hs_runner runner;
    hs_search search;
    hs_sight sight;
    int64_t began_ns;
    const char *shown; /* What the latest line of progress was about. */
} workshop;

static hs_status parse(int argc, char **argv, request *r, hs_search *search, hs_error *err) {
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"format", required_argument, NULL, 'f'},
        {"apply", optional_argument, NULL, 'a'},
        {"budget", required_argument, NULL, 'b'},
        {"steps", required_argument, NULL, 's'},
        {"ignore", required_argument, NULL, 'i'},
        {"learn", no_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    hs_error unread;
    for (int option; !r->job.module && (option = hs_cli_option(argc, argv, "+:ho:m:", options, err)) != -1;) {
        switch (option) {
        case 'o': r->output = optarg; break;
        case 'm': r->job.module = optarg; break;
        case 'l': r->learns = true; break;
        case 'f': HS_TRY(hs_choose_format(optarg, HS_FORMAT_CSV, &r->format, err)); break;
        case 'b': HS_TRY(hs_cli_count("--budget", optarg, 1, &search->budget_s, err)); break;
        case 's': HS_TRY(hs_cli_count("--steps", optarg, 2, &search->steps, err)); break;
        case 'i': HS_TRY(hs_cli_rules(optarg, &search->ignored, err)); break;
        case 'a':
            r->applies = true;
            if (optarg)
                HS_TRY(hs_cli_rules(optarg, &r->named, err));
            else if (optind < argc && hs_cli_rules(argv[optind], &r->named, &unread) == HS_OK)
                optind++;
            break;
        case 'h': r->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    search->budget_s = hs_min(search->budget_s, LONGEST_BUDGET_S);
    return hs_cli_job(argv, &r->job, err);
}

/* Before minutes are spent on an answer that has nowhere to go. */
static hs_status check_output(const request *r, hs_error *err) {
    if (!r->output)
        return HS_OK;
    if (hs_ends_with(r->output, ".py"))
        return hs_fail(err, HS_ERR_USAGE, "-o names the file for the answer, and %s looks like source",
                       r->output);
    bool is_new = access(r->output, F_OK) != 0;
    FILE *file = fopen(r->output, "ae");
    if (!file)
        return hs_fail_os(err, r->output);
    fclose(file);
    if (is_new)
        unlink(r->output);
    return HS_OK;
}

static hs_terminal begin_line(const workshop *s, hs_text *line) {
    hs_terminal t = hs_terminal_at(STDERR_FILENO, line);
    int64_t seconds = (hs_now_ns() - s->began_ns) / HS_SECOND;
    hs_text_printf(line, "%s%3d:%02d  ", t.width ? "\r\033[K" : "", (int)(seconds / 60), (int)(seconds % 60));
    return t;
}

static void end_line(hs_text *line) {
    fputs(hs_text_string(line), stderr);
    hs_text_free(line);
}

/* A terminal has one line that follows each run; a log gets a line for each subject. */
static void show_run(void *context, const char *subject, const char *detail) {
    workshop *s = context;
    hs_text line = {0};
    hs_terminal t = begin_line(s, &line);
    hs_text_printf(&line, "%s: ", subject);
    hs_put_safe(&t, detail, t.width ? (int)hs_max(1, t.width - (int)strlen(subject) - 12) : 0);
    hs_text_add(&line, t.width ? "" : "\n");
    if (!t.width && subject == s->shown)
        hs_text_clear(&line);
    s->shown = subject;
    end_line(&line);
}

static void show_verdict(void *context, const hs_trial *trial) {
    workshop *s = context;
    hs_text line = {0};
    hs_terminal t = begin_line(s, &line);
    hs_put_verdict(&t, trial);
    s->shown = NULL;
    end_line(&line);
}

static void announce(const request *r, const workshop *s) {
    hs_text line = {0}, text = {0};
    hs_text_printf(
        &text,
        "hotstep will run %s several times, for up to %d s in all. What it writes goes to a scratch "
        "folder, and experiment trackers are off; programs that it starts, and the network, are not held "
        "back. %s",
        hs_job_name(&r->job), (int)s->search.budget_s,
        r->applies ? "The faster patches will be written to its source." : "Its source stays as it is.");
    hs_terminal t = hs_terminal_at(STDERR_FILENO, &line);
    hs_put_paragraph(&t, &text, HS_PLAIN);
    end_line(&line);
}

static void show_output(hs_text *output) {
    char *from = output->at + output->len;
    for (int lines = 0; from > output->at && (from[-1] != '\n' || lines++ < OUTPUT_LINES);)
        from--;
    for (const char *line; (line = strsep(&from, "\n")) && (from || *line);)
        hs_cli_say("  | ", line);
}

static hs_status search(const request *r, hs_home home, workshop *s, hs_error *err) {
    HS_TRY(check_output(r, err));
    HS_TRY(hs_find_package(home, &s->package, err));
    hs_find_python(home, &s->python);
    if (s->python.failed || s->package.failed || !hs_job_argv(&r->job, s->python.at, &s->argv))
        return hs_fail_memory(err);
    s->runner.patcher = (hs_patcher){s->python.at, s->package.at, .job = s->argv.at, .strings = &s->strings};
    s->search.runner = &s->runner;
    s->search.listener = (hs_listener){show_run, show_verdict, s};
    s->search.diagnoses->sight = r->learns ? &s->sight : NULL;
    HS_TRY(hs_runner_open(&s->runner, err));
    announce(r, s);
    hs_status status = hs_search_run(&s->search, err);
    fputs(isatty(STDERR_FILENO) ? "\r\033[K\n" : "\n", stderr);
    if (status == HS_ERR_USAGE && s->search.diagnoses->output.len)
        show_output(&s->search.diagnoses->output);
    return status;
}

static hs_status answer(const request *r, workshop *s, hs_error *err) {
    hs_proof *proof = &s->search.proof;
    hs_terminal t = r->output ? (hs_terminal){.out = &s->out} : hs_terminal_at(STDOUT_FILENO, &s->out);
    hs_error refusal;
    bool applies = r->applies && !s->runner.interrupt;
    bool refused = applies && hs_deliver_apply(&s->runner.patcher, proof, r->named, &refusal) != HS_OK;
    if (r->format == HS_FORMAT_JSON) {
        hs_proof_json(proof, &s->out);
    } else {
        hs_proof_text(proof, &t);
        hs_deliver_rest(&s->runner.patcher, proof, hs_job_name(&r->job), &t);
    }
    HS_TRY(hs_cli_write(&s->out, r->output, STDOUT_FILENO, err));
    return refused ? hs_fail(err, HS_ERR_IO, "nothing was applied: %s", refusal.message) : HS_OK;
}

/* A fault is real if mending it was faster, and not if no way of mending it was. Later rounds ran other code.
 */
static hs_status learn(workshop *s, hs_error *err) {
    hs_rule_set real = 0, unreal = 0;
    const hs_proof *proof = &s->search.proof;
    for (const hs_trial *trial = proof->trials.at; trial != hs_vec_end(&proof->trials); trial++) {
        hs_verdict verdict = trial->judgement.verdict;
        if (trial->finding && !trial->base && verdict < HS_CHANGES_RESULTS)
            *(verdict == HS_FASTER ? &real : &unreal) |= trial->rules;
    }
    if (s->sight.abstention || !(real | unreal)) {
        hs_cli_say("hotstep: nothing was learned: ",
                   s->sight.abstention ? s->sight.abstention : "no verdict says whether a finding is right");
        return HS_OK;
    }
    hs_text_clear(&s->out);
    HS_TRY(hs_cli_teach(&s->sight.tokens, real, unreal & ~real, &s->out, err));
    return hs_cli_write(&s->out, NULL, STDERR_FILENO, err);
}

int hs_cli_prove(int argc, char **argv, hs_home home) {
    request r = {0};
    workshop s = {.search.budget_s = 600, .sight = HS_BLIND, .began_ns = hs_now_ns()};
    hs_error err;
    hs_status status = parse(argc, argv, &r, &s.search, &err);
    if (r.help)
        fputs(usage, stdout);
    else if (status == HS_OK && (status = search(&r, home, &s, &err)) == HS_OK)
        status = answer(&r, &s, &err);
    if (status == HS_OK && r.learns && !r.help && !s.runner.interrupt)
        status = learn(&s, &err);
    hs_sight_free(&s.sight);
    hs_runner_close(&s.runner);
    hs_search_free(&s.search);
    hs_strings_free(&s.strings);
    hs_text_free(&s.python);
    hs_text_free(&s.package);
    hs_text_free(&s.out);
    hs_vec_free(&s.argv);
    return status != HS_OK ? hs_cli_fail(&err) : s.runner.interrupt ? 128 + s.runner.interrupt : HS_EXIT_OK;
}
