#include "prove/runner.h"

#include "base/clock.h"
#include "base/units.h"
#include "prove/scratch.h"
#include "render/report/report.h"

#include <regex.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MAX_OUTPUT_BYTES = 32768, MAX_EXCEPTION_BYTES = 300 };

hs_status hs_runner_open(hs_runner *runner, hs_error *err) {
    static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    assert(!runner->is_open);
    sigemptyset(&runner->awaited);
    sigaddset(&runner->awaited, SIGCHLD);
    /* A signal that is ignored, as SIGHUP is under nohup, stays ignored. */
    for (size_t i = 0; i < HS_COUNT(interrupts); i++) {
        struct sigaction action;
        if (sigaction(interrupts[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&runner->awaited, interrupts[i]);
    }
    signal(SIGCHLD, SIG_DFL); /* If SIGCHLD were ignored, the kernel would discard exit statuses. */
    pthread_sigmask(SIG_BLOCK, &runner->awaited, &runner->mask_before);
    runner->is_open = true;
    runner->patcher.scratch = runner->scratch.text;
    return hs_scratch_create(&runner->scratch, err);
}

void hs_runner_close(hs_runner *runner) {
    if (!runner->is_open)
        return;
    hs_scratch_remove(runner->scratch.text);
    while (sigtimedwait(&runner->awaited, NULL, &(struct timespec){0}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, &runner->mask_before, NULL);
}

/* Returns the last "SomeError: message" line of the job's output, or an empty slice. Skips torchrun's own
 * exception, which says only that a rank failed. */
static hs_slice find_last_exception(const char *output) {
    static const char pattern[] =
        "^(\\[rank[0-9]+\\]: )?([A-Za-z_.]*(Error|Exception)(: .+)?|hotstep: cannot guard .+)$";
    enum { WHOLE_LINE, RANK_PREFIX, EXCEPTION, GROUPS };
    hs_slice last = {0};
    regex_t regex;
    regmatch_t groups[GROUPS];
    if (regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE) != 0)
        return last;
    for (; regexec(&regex, output, GROUPS, groups, 0) == 0; output += groups[WHOLE_LINE].rm_eo) {
        hs_slice found = hs_slice_between(output + groups[EXCEPTION].rm_so, output + groups[EXCEPTION].rm_eo);
        if (!hs_starts_with(found.at, "torch.distributed.elastic"))
            last = found;
    }
    regfree(&regex);
    return last;
}

static void describe_failure(hs_run_result *result, int64_t timeout_ns) {
    const hs_report *report = &result->report;
    hs_text *failure = &result->failure;
    hs_slice exception = find_last_exception(hs_text_string(&result->output));
    if (result->supervisor.killed_job) {
        int64_t steps = result->sample.steps;
        hs_text_printf(failure, "it hung: it was stopped after %s and %s step%s",
                       hs_duration(timeout_ns).text, hs_number(steps).text, hs_plural(steps));
        if (report->ranks.len && report->ranks.at[0].status.phase) {
            hs_text_add(failure, ", ");
            hs_format_hang(failure, &report->ranks.at[0].status);
        }
    } else if (report->job.signal > 0) {
        hs_text_printf(failure, "it crashed: %s",
                       report->job.oom_kills > 0 ? "out of memory" : strsignal((int)report->job.signal));
    } else if (exception.len) {
        hs_text_printf(failure, "it crashed: %.*s", (int)hs_min((int64_t)exception.len, MAX_EXCEPTION_BYTES),
                       exception.at);
    } else {
        hs_text_printf(failure, "it failed with status %d", (int)report->job.exit_status);
    }
}

/* The report calls one of the next two for each rank. Both return false if out of memory. */

static bool on_timed_rank(void *context, const hs_analysis *analysis) {
    hs_run_result *result = context;
    return hs_trial_sample_add_rank(&result->sample, analysis, result->supervisor.reached_last_step);
}

static bool on_diagnosed_rank(void *context, const hs_analysis *analysis) {
    hs_run_result *result = context;
    if (!on_timed_rank(result, analysis))
        return false;
    /* The history is that of the first rank that took a step. */
    if (!result->history.steps.len && !hs_step_history_fill(&result->history, analysis))
        return false;
    return !result->inference || hs_inference_first_rank(result->inference, analysis);
}

static hs_status read_run(const hs_supervisor_options *run, bool is_diagnosis, hs_run_result *result,
                          hs_error *err) {
    result->report.on_rank = is_diagnosis ? on_diagnosed_rank : on_timed_rank;
    result->report.on_rank_context = result;
    HS_TRY(
        hs_path_read(hs_path_in(run->folder, HS_TRIAL_OUTPUT).text, MAX_OUTPUT_BYTES, &result->output, err));
    HS_TRY(hs_input_add(&result->input, hs_path_in(run->folder, HS_TRIAL_RECORDING).text, err));
    HS_TRY(hs_report_make(&result->report, &result->input, (hs_progress){0}, NULL, err));
    result->sample.peak_bytes = hs_max(result->sample.peak_bytes, result->supervisor.peak_bytes);
    /* Once the recorder has ended the job at its last step, the exit status no longer matters. */
    bool ended_early = !result->supervisor.reached_last_step;
    bool succeeded = result->report.job.exit_status == 0;
    result->history.is_whole = ended_early && succeeded;
    if (ended_early && !succeeded)
        describe_failure(result, run->timeout_ns);
    return result->failure.failed ? hs_fail_memory(err) : HS_OK;
}

hs_status hs_runner_run(hs_runner *runner, hs_run_options options, hs_run_result *result, hs_error *err) {
    assert(runner->is_open);
    runner->run_count++;
    hs_path folder = hs_path_in(runner->scratch.text, hs_number(runner->run_count).text);
    int64_t budget_left_ns = runner->deadline_ns - hs_now_ns();
    hs_supervisor_options run = {
        .argv = runner->patcher.job_argv,
        .package = runner->patcher.package,
        .scratch = runner->scratch.text,
        .folder = folder.text,
        .recorder = {.steps = options.steps,
                     .seconds = options.seconds,
                     .window = options.is_diagnosis ? NULL : HS_NO_WINDOW,
                     .no_stacks = !options.is_diagnosis},
        .seed_variation = options.seed_variation,
        .timeout_ns = hs_min(options.timeout_ns, budget_left_ns),
        .job_mask = runner->mask_before,
    };
    hs_status status = mkdir(folder.text, 0700) == 0 ? HS_OK : hs_fail_os(err, folder.text);
    if (status == HS_OK)
        status = hs_patcher_stage(&runner->patcher, options.patches, folder.text, err);
    if (status == HS_OK)
        status =
            hs_supervisor_run(&run, &runner->awaited, &runner->interrupt_signal, &result->supervisor, err);
    bool timed_out =
        result->supervisor.killed_job && !result->supervisor.reached_last_step && !runner->interrupt_signal;
    if (timed_out && budget_left_ns < options.timeout_ns)
        runner->out_of_time = true;
    if (status == HS_OK)
        status = read_run(&run, options.is_diagnosis, result, err);
    hs_scratch_remove(folder.text);
    return status;
}

void hs_run_result_free(hs_run_result *result) {
    hs_report_free(&result->report);
    hs_input_free(&result->input);
    hs_vec_free(&result->sample.losses);
    hs_vec_free(&result->history.steps);
    hs_text_free(&result->failure);
    hs_text_free(&result->output);
}
