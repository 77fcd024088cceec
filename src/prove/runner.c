#include "prove/runner.h"

#include "base/clock.h"
#include "base/units.h"
#include "render/report/report.h"

#include <regex.h>
#include <stdio.h>
#include <sys/stat.h>

enum { OUTPUT_BYTES = 32768, REASON_BYTES = 300 };

hs_status hs_runner_open(hs_runner *r, hs_error *err) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    sigemptyset(&r->awaited);
    sigaddset(&r->awaited, SIGCHLD);
    for (size_t i = 0; i < HS_COUNT(endings); i++) {
        struct sigaction present;
        if (sigaction(endings[i], NULL, &present) == 0 && present.sa_handler != SIG_IGN)
            sigaddset(&r->awaited, endings[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_BLOCK, &r->awaited, &r->mask_before);
    r->is_open = true;
    r->patcher.scratch = r->scratch.text;
    return hs_scratch_make(&r->scratch, err);
}

void hs_runner_close(hs_runner *r) {
    if (!r->is_open)
        return;
    hs_scratch_remove(r->scratch.text);
    while (sigtimedwait(&r->awaited, NULL, &(struct timespec){0}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, &r->mask_before, NULL);
}

/* The last exception that the job printed; a launcher's own says only that a rank failed. */
static hs_slice last_exception(const char *output) {
    static const char pattern[] =
        "^(\\[rank[0-9]+\\]: )?([A-Za-z_.]*(Error|Exception)(: .+)?|hotstep: cannot guard .+)$";
    hs_slice last = {0};
    regex_t exception;
    regmatch_t match[3];
    if (regcomp(&exception, pattern, REG_EXTENDED | REG_NEWLINE) != 0)
        return last;
    for (; regexec(&exception, output, HS_COUNT(match), match, 0) == 0; output += match->rm_eo) {
        hs_slice found = hs_slice_between(output + match[2].rm_so, output + match[2].rm_eo);
        last = hs_starts_with(found.at, "torch.distributed.elastic") ? last : found;
    }
    regfree(&exception);
    return last;
}

static void explain_failure(hs_attempt *o, int64_t limit_ns) {
    const hs_report *report = &o->report;
    hs_slice exception = last_exception(hs_text_string(&o->output));
    if (o->log.timed_out) {
        hs_text_printf(&o->failure, "it hung: it was stopped after %s and %s step%s",
                       hs_duration(limit_ns).text, hs_number(o->lap.steps).text, hs_plural(o->lap.steps));
        if (report->ranks.len && report->ranks.at->pulse.phase) {
            hs_text_add(&o->failure, ", ");
            hs_say_stall(&o->failure, &report->ranks.at->pulse);
        }
    } else if (report->job.signal > 0) {
        hs_text_printf(&o->failure, "it crashed: %s",
                       report->job.oom_kills > 0 ? "out of memory" : strsignal((int)report->job.signal));
    } else if (exception.len) {
        hs_text_printf(&o->failure, "it crashed: %.*s", (int)hs_min((int64_t)exception.len, REASON_BYTES),
                       exception.at);
    } else {
        hs_text_printf(&o->failure, "it failed with status %d", (int)report->job.exit_status);
    }
}

static bool time_rank(void *context, const hs_analysis *a) {
    hs_attempt *o = context;
    return hs_lap_add_rank(&o->lap, a, o->log.reached_last_step);
}

static bool follow_rank(void *context, const hs_analysis *a) {
    hs_attempt *o = context;
    return time_rank(o, a) && (o->route.steps.len || hs_route_trace(&o->route, a)) &&
           (!o->sight || hs_sight_first_rank(o->sight, a));
}

static hs_status read_outcome(const hs_warrant *warrant, bool diagnoses, hs_attempt *o, hs_error *err) {
    o->report.onlooker = diagnoses ? follow_rank : time_rank;
    o->report.onlooker_context = o;
    HS_TRY(hs_path_read(hs_path_in(warrant->folder, HS_TRIAL_OUTPUT).text, OUTPUT_BYTES, &o->output, err));
    HS_TRY(hs_input_add(&o->input, hs_path_in(warrant->folder, HS_TRIAL_RUN).text, err));
    HS_TRY(hs_report_make(&o->report, &o->input, (hs_progress){0}, NULL, err));
    o->lap.peak_bytes = hs_max(o->lap.peak_bytes, o->log.peak_bytes);
    o->route.is_whole = !o->log.reached_last_step && !o->report.job.exit_status;
    if (!o->log.reached_last_step && o->report.job.exit_status)
        explain_failure(o, warrant->limit_ns);
    return o->failure.failed ? hs_fail_memory(err) : HS_OK;
}

hs_status hs_runner_run(hs_runner *r, hs_order order, hs_attempt *o, hs_error *err) {
    hs_path folder = hs_path_in(r->scratch.text, hs_number(++r->runs).text);
    int64_t left_ns = r->deadline_ns - hs_now_ns();
    hs_warrant warrant = {
        .argv = r->patcher.job,
        .package = r->patcher.package,
        .scratch = r->scratch.text,
        .folder = folder.text,
        .plan = {order.steps, order.seconds, order.diagnoses ? NULL : "0:0"},
        .variation = order.variation,
        .limit_ns = hs_min(order.limit_ns, left_ns),
        .mask = r->mask_before,
    };
    hs_status status = mkdir(folder.text, 0700) == 0 ? HS_OK : hs_fail_os(err, folder.text);
    if (status == HS_OK && (status = hs_patcher_stage(&r->patcher, order.patches, folder.text, err)) == HS_OK)
        status = hs_warden_run(&warrant, &r->awaited, &r->interrupt, &o->log, err);
    r->out_of_time |=
        o->log.timed_out && !o->log.reached_last_step && !r->interrupt && left_ns < order.limit_ns;
    if (status == HS_OK)
        status = read_outcome(&warrant, order.diagnoses, o, err);
    hs_scratch_remove(folder.text);
    return status;
}

void hs_attempt_free(hs_attempt *o) {
    hs_report_free(&o->report);
    hs_input_free(&o->input);
    hs_vec_free(&o->lap.losses);
    hs_vec_free(&o->route.steps);
    hs_text_free(&o->failure);
    hs_text_free(&o->output);
}
