/* Lays out the dashboard, and prints its section on the job: steps, hangs, trends and findings. */
#include "render/dashboard/dashboard.h"

#include "base/units.h"
#include "render/report/report.h"

enum { TREND_LABEL_WIDTH = 10 };

/* Prints `line`, wrapped with a hanging indent. Frees `line`, which leaves it empty and reusable. */
static void put_line(const hs_terminal *t, hs_text *line, hs_style style, int indent) {
    t->out->failed |= line->failed;
    hs_text_repeat(t->out, " ", indent);
    hs_put_style(t, style);
    hs_put_wrapped(t, hs_text_string(line), indent, indent + 2);
    hs_put_style(t, HS_PLAIN);
    hs_text_free(line);
}

static void put_headline(const hs_dashboard *d, const hs_terminal *t) {
    const hs_report *report = d->report;
    const hs_step_stats *recent = report->ranks.len ? &report->ranks.at->status.recent : &(hs_step_stats){0};
    hs_text line = {0};
    hs_text_printf(&line, "%s: ", d->folder);
    if (!recent->count)
        hs_text_add(&line, "no step yet");
    else
        hs_text_printf(&line, "%s step%s, lately %s each", hs_number(recent->count).text,
                       hs_plural(recent->count), hs_duration(recent->median_ns).text);
    if (hs_mean_differs_from_median(recent))
        hs_text_printf(&line, " (mean %s)", hs_duration(recent->mean_ns).text);
    if (recent->samples > 0 && recent->mean_ns)
        hs_text_printf(&line, ", %s samples/s%s",
                       hs_number(hs_scale(HS_SECOND, recent->samples / (double)recent->mean_ns)).text,
                       report->ranks.len > 1 ? " on each rank" : "");
    put_line(t, &line, HS_BOLD, 0);
    if (report->job.running || !report->launcher_logs->len)
        return;
    hs_format_job_outcome(&line, report);
    bool has_failed = line.len > 0;
    if (!has_failed)
        hs_text_add(&line, "The job has finished.");
    put_line(t, &line, has_failed ? HS_RED : HS_PLAIN, 0);
}

static void put_hangs(const hs_dashboard *d, const hs_terminal *t) {
    if (d->report->job.exit_status == 0) /* It is HS_UNKNOWN while the job runs. */
        return;
    for (size_t i = 0; i < d->report->ranks.len; i++) {
        const hs_live_status *status = &d->report->ranks.at[i].status;
        int64_t quiet_ns =
            d->report->job.running && status->phase ? d->now_ns - status->last_pass_ns : status->hung_ns;
        if (!hs_is_hung(status, quiet_ns))
            continue;
        hs_text line = {0};
        hs_text_printf(&line, "rank %s: no step for %s s, ", hs_number(d->report->ranks.at[i].rank).text,
                       hs_number(quiet_ns / HS_SECOND).text);
        hs_format_hang(&line, status);
        put_line(t, &line, HS_YELLOW, 2);
        if (*status->source) {
            hs_text_printf(t->out, "    %u | ", status->line);
            hs_put_safe(t, status->source, 200);
            hs_text_add(t->out, "\n");
        }
    }
}

/* How much the values rose over the second half of the run, by when a job has warmed up: the mean of the last
 * eighth, minus the mean of the eighth that starts half-way. */
static int64_t change_since_half_way(const int64_t *values, size_t len) {
    int64_t change = 0, count = (int64_t)(len + 6) / 8;
    for (int64_t i = 0; i < count; i++)
        change += (values[len - 1 - (size_t)i] - values[len / 2 + (size_t)i]) / count;
    return change;
}

/* Prints a sparkline, the latest value, and the change since half-way if that is 10% or more. */
static void put_trend(const hs_terminal *t, const char *label, const int64_t *values, size_t len,
                      int64_t last, hs_short_string (*format)(int64_t)) {
    enum { TEXT_WIDTH = TREND_LABEL_WIDTH + 44, MIN_SPARKLINE_WIDTH = 16 };
    if (!len)
        return;
    int64_t max = 0;
    for (size_t i = 0; i < len; i++)
        max = hs_max(max, values[i]);
    size_t stride = 1;
    if (t->width)
        stride += (size_t)((HS_TREND_POINTS - 1) / hs_max(MIN_SPARKLINE_WIDTH, t->width - TEXT_WIDTH));
    hs_text_printf(t->out, "  %-*s  ", TREND_LABEL_WIDTH, label);
    hs_put_sparkline(t, values, len, stride, max);
    hs_text_printf(t->out, "  %s", format(last).text);
    int64_t change = change_since_half_way(values, len);
    if (hs_share(llabs(change), last) >= 0.1)
        hs_text_printf(t->out, ", %s %s since half-way", change > 0 ? "up" : "down",
                       format(llabs(change)).text);
    hs_text_add(t->out, "\n");
}

static void put_memory_trend(const hs_terminal *t, const char *label, const hs_gauge *gauge) {
    put_trend(t, label, gauge->trend, gauge->trend_len, gauge->last, hs_size);
}

static void put_trends(const hs_report *report, const hs_terminal *t) {
    const hs_rank_summary *rank = report->ranks.len ? report->ranks.at : NULL;
    if (rank && rank->status.trend_len)
        put_trend(t, "step time", rank->status.step_trend_ns, rank->status.trend_len,
                  rank->status.step_trend_ns[rank->status.trend_len - 1], hs_duration);
    if (report->launcher_logs->len)
        put_memory_trend(t, "memory",
                         hs_gauge_of(&report->launcher_logs->at->logs->gauges, HS_GAUGE_JOB_RSS, 0));
    if (rank)
        put_memory_trend(t, "GPU memory", &rank->allocator.allocated);
}

static void put_findings(const hs_report *report, const hs_terminal *t) {
    if (!report->findings.len && report->ranks.len && report->ranks.at->series->count)
        hs_text_add(t->out, "No findings so far.\n");
    for (size_t i = 0; i < report->findings.len; i++) {
        const hs_finding *finding = &report->findings.at[i];
        hs_text line = {0};
        hs_text_printf(&line, "%s: %s", finding->rule->name, hs_text_string(&finding->message));
        if (finding->at.file)
            hs_text_printf(&line, " (%s:%u)", finding->at.file, finding->at.line);
        put_line(t, &line, hs_severity_style(finding->severity), 0);
        hs_text_add(&line, hs_text_string(&finding->fix));
        put_line(t, &line, HS_PLAIN, 2);
    }
}

static void put_job(const hs_dashboard *d, const hs_terminal *t) {
    const hs_report *report = d->report;
    put_headline(d, t);
    put_hangs(d, t);
    if (report->ranks.len > 1)
        hs_report_put_rank_table(t, report, true);
    else if (report->ranks.len)
        hs_report_put_phases(t, &report->ranks.at->status.recent);
    put_trends(report, t);
    hs_text curves = {0};
    if (report->ranks.len)
        hs_format_curves(&curves, &report->ranks.at->health);
    if (curves.len || curves.failed)
        put_line(t, &curves, HS_PLAIN, 2);
    put_findings(report, t);
}

void hs_dashboard_render(const hs_dashboard *d, const hs_terminal *t) {
    hs_dashboard_put_machine(d, t);
    hs_text_add(t->out, "\n");
    if (d->report)
        put_job(d, t);
    else if (d->folder)
        hs_put_wrapped(t, d->error, 0, 2);
    else
        hs_put_wrapped(t, "No job is being recorded here. Start one with `hotstep run train.py`.", 0, 2);
    int free_lines = d->rows - 1;
    for (size_t i = 0; i < t->out->len; i++)
        free_lines -= t->out->at[i] == '\n';
    if (free_lines < 2)
        return;
    hs_text_add(t->out, "\n");
    hs_dashboard_put_processes(d, t, free_lines);
}
