/* The report's sections on the job as a whole: how it ended, what its wall time went on, and its machines. */
#include "base/units.h"
#include "render/report/report.h"
#include "render/system.h"

#include <math.h>
#include <signal.h>

static const hs_gauge *gauge(const hs_launcher_log *launcher, hs_gauge_kind kind, uint32_t device) {
    return hs_gauge_of(&launcher->logs->gauges, kind, device);
}

/* The mean number of cores that the job kept busy, or NaN. */
static double cores_used(const hs_launcher_log *launcher) {
    const hs_gauge *cpu = gauge(launcher, HS_GAUGE_JOB_CPU, 0);
    return cpu->last_ns > cpu->first_ns ? hs_share(hs_gauge_growth(cpu), cpu->last_ns - cpu->first_ns) : NAN;
}

/* How much a counter rose between its first and last samples. */
static int64_t counter_increase(const hs_launcher_log *launcher, hs_gauge_kind kind) {
    return hs_gauge_growth(gauge(launcher, kind, 0));
}

static const char *gpu_name(const hs_launcher_log *launcher, uint32_t index) {
    hs_str name = hs_map_get(&launcher->logs->device_names, index);
    return name == HS_NONE ? NULL : hs_name(launcher->logs, name);
}

static void write_gpu(hs_json_writer *w, const hs_launcher_log *launcher, uint32_t index) {
    const hs_gauge *throttles = gauge(launcher, HS_GAUGE_GPU_THROTTLES, index);
    hs_json_write_open(w, NULL, '{', false);
    hs_json_write_integer(w, "index", index);
    hs_json_write_string(w, "name", gpu_name(launcher, index));
    hs_json_write_real(w, "load", hs_gauge_mean(gauge(launcher, HS_GAUGE_GPU_LOAD, index)) / 100);
    hs_json_write_integer(w, "total_bytes", gauge(launcher, HS_GAUGE_GPU_MEMORY, index)->last);
    hs_json_write_integer(w, "peak_bytes", gauge(launcher, HS_GAUGE_GPU_USED, index)->peak);
    hs_json_write_integer(w, "job_peak_bytes", gauge(launcher, HS_GAUGE_GPU_JOB, index)->peak);
    hs_json_write_integer(w, "peak_celsius", gauge(launcher, HS_GAUGE_GPU_CELSIUS, index)->peak);
    hs_json_write_real(w, "watts", hs_gauge_mean(gauge(launcher, HS_GAUGE_GPU_POWER, index)) / 1000);
    hs_system_write_throttles(w, throttles->trend_len ? throttles->any_bits : HS_UNKNOWN);
    hs_json_write_close(w, '}');
}

void hs_report_write_node(hs_json_writer *w, const hs_launcher_log *launcher) {
    static const struct {
        const char *key;
        hs_gauge_kind kind;
    } counters[] = {{"swapped_bytes", HS_GAUGE_SWAPPED},
                    {"disk_read_bytes", HS_GAUGE_DISK_READ},
                    {"disk_written_bytes", HS_GAUGE_DISK_WRITTEN},
                    {"received_bytes", HS_GAUGE_RECEIVED},
                    {"sent_bytes", HS_GAUGE_SENT}};
    const hs_profile *logs = launcher->logs;
    int64_t ticks = counter_increase(launcher, HS_GAUGE_CPU_TOTAL);
    hs_json_write_open(w, NULL, '{', false);
    hs_json_write_string(w, "host", logs->host ? hs_name(logs, logs->host) : NULL);
    hs_json_write_integer(w, "pid", logs->pid);
    hs_json_write_integer(w, "exit_status", launcher->job.exit_status);
    hs_json_write_integer(w, "usable_cores", logs->cores);
    hs_json_write_real(w, "cores_used", cores_used(launcher));
    hs_json_write_real(w, "machine_load",
                       ticks > 0 ? hs_share(counter_increase(launcher, HS_GAUGE_CPU_BUSY), ticks) : NAN);
    hs_json_write_real(w, "quota_cores", hs_from_milli(gauge(launcher, HS_GAUGE_QUOTA, 0)->last));
    hs_json_write_microseconds(w, "throttled_us", counter_increase(launcher, HS_GAUGE_THROTTLED));
    hs_json_write_integer(w, "peak_rss_bytes", gauge(launcher, HS_GAUGE_JOB_RSS, 0)->peak);
    hs_json_write_integer(w, "memory_bytes", gauge(launcher, HS_GAUGE_MEMORY, 0)->last);
    hs_json_write_integer(w, "least_available_bytes", gauge(launcher, HS_GAUGE_AVAILABLE, 0)->min);
    hs_json_write_integer(w, "limit_bytes", gauge(launcher, HS_GAUGE_LIMIT, 0)->last);
    hs_json_write_integer(w, "limit_peak_bytes", gauge(launcher, HS_GAUGE_LIMIT_USED, 0)->peak);
    for (size_t i = 0; i < HS_COUNT(counters); i++)
        hs_json_write_integer(w, counters[i].key, counter_increase(launcher, counters[i].kind));
    hs_json_write_open(w, "gpus", '[', false);
    for (uint32_t index = 0; index < HS_MAX_DEVICES; index++)
        if (gpu_name(launcher, index))
            write_gpu(w, launcher, index);
    hs_json_write_close(w, ']');
    hs_json_write_close(w, '}');
}

void hs_format_job_outcome(hs_text *out, const hs_report *report) {
    hs_job job = report->job;
    if (job.running)
        hs_text_add(out, "The job is still running.");
    else if (job.signal == SIGKILL && job.oom_kills > 0)
        hs_text_add(out, "The job ran out of memory, and the kernel killed it.");
    else if (job.signal > 0)
        hs_text_printf(out, "The job was ended by signal %d (%s).", (int)job.signal,
                       strsignal((int)job.signal));
    else if (job.exit_status > 0)
        hs_text_printf(out, "The job failed with status %d.%s", (int)job.exit_status,
                       job.oom_kills > 0 ? " While it ran, the kernel killed a process for lack of memory."
                                         : "");
    else if (job.exit_status == HS_UNKNOWN && report->launcher_logs->len)
        hs_text_add(out, "The job was killed together with `hotstep run`, or its machine went down.");
}

void hs_format_hang(hs_text *out, const hs_live_status *status) {
    assert(status->phase);
    hs_text_printf(out, "in %s", status->phase);
    if (!status->file)
        return;
    hs_text_printf(out, ", at %s:%u", status->file, status->line);
    if (*status->function && *status->function != '<') /* Not <module>, <lambda> and the like. */
        hs_text_printf(out, " in %s()", status->function);
}

void hs_report_put_outcome(const hs_terminal *t, const hs_report *report) {
    enum { MAX_HANGS = 8 };
    hs_text text = {0};
    hs_format_job_outcome(&text, report);
    for (size_t i = 0, hangs = 0; text.len && i < report->ranks.len && hangs < MAX_HANGS; i++) {
        const hs_rank_summary *rank = &report->ranks.at[i];
        if (!hs_is_hung(&rank->status, rank->status.hung_ns))
            continue;
        if (report->ranks.len > 1)
            hs_text_printf(&text, " Rank %s", hs_number(rank->rank).text);
        else
            hs_text_add(&text, " It");
        hs_text_printf(&text, " had taken no step for %s, and was ", hs_duration(rank->status.hung_ns).text);
        hs_format_hang(&text, &rank->status);
        hs_text_add(&text, ".");
        hangs++;
    }
    hs_put_paragraph(t, &text, HS_PLAIN);
}

/* Leaves out activities under 0.5% of the run, except for training. */
static void format_breakdown(hs_text *out, const hs_cost_totals *totals) {
    hs_text_printf(out, "The whole run took %s", hs_duration(totals->total_ns).text);
    const char *separator = ":";
    for (hs_activity activity = 0; activity < HS_ACTIVITIES; activity++) {
        double min_share = activity == HS_ACTIVITY_TRAINING ? 1e-9 : 0.005;
        if (hs_share(totals->activity_ns[activity], totals->total_ns) < min_share)
            continue;
        hs_text_printf(out, "%s %s %s", separator, hs_activity_label(totals, activity),
                       hs_duration(totals->activity_ns[activity]).text);
        separator = ",";
    }
    hs_text_add(out, ".");
}

static bool has_rank_on(const hs_report *report, const hs_launcher_log *launcher, uint32_t index) {
    for (const hs_rank_summary *rank = report->ranks.at; rank != hs_vec_end(&report->ranks); rank++)
        if (rank->gpu_uuid && hs_launcher_log_has_uuid(launcher, index, rank->gpu_uuid))
            return true;
    return false;
}

/* Appends a sentence on each GPU that the job used. In a container the driver may not say which processes are
 * the job's. If the ranks do not name their GPUs either, every GPU that was ever busy is shown. */
static void format_gpus(hs_text *out, const hs_report *report, const hs_launcher_log *launcher) {
    bool job_used_gpu = report->ranks.at->allocator.device != HS_NONE;
    bool knows_job_gpus = report->ranks.at->gpu_uuid != NULL;
    for (uint32_t index = 0; index < HS_MAX_DEVICES; index++)
        knows_job_gpus |= gauge(launcher, HS_GAUGE_GPU_JOB, index)->peak > 0;
    for (uint32_t index = 0; index < HS_MAX_DEVICES; index++) {
        const hs_gauge *load = gauge(launcher, HS_GAUGE_GPU_LOAD, index);
        const hs_gauge *used = gauge(launcher, HS_GAUGE_GPU_USED, index);
        bool is_jobs =
            gauge(launcher, HS_GAUGE_GPU_JOB, index)->peak > 0 || has_rank_on(report, launcher, index);
        bool is_shown = knows_job_gpus ? is_jobs : job_used_gpu && load->peak > 0;
        if (!load->trend_len || !is_shown)
            continue;
        hs_text_printf(out, " GPU %u was %s busy", index, hs_percent(hs_gauge_mean(load) / 100).text);
        if (used->trend_len)
            hs_text_printf(out, ", with at most %s in use", hs_size(used->peak).text);
        hs_format_throttles(out, gauge(launcher, HS_GAUGE_GPU_THROTTLES, index)->any_bits);
        hs_text_add(out, ".");
    }
}

/* Appends one machine's CPU use, cgroup throttling, swapping and GPU use. */
static void format_node(hs_text *out, const hs_report *report, const hs_launcher_log *launcher) {
    const hs_profile *logs = launcher->logs;
    int64_t throttled_ns = counter_increase(launcher, HS_GAUGE_THROTTLED);
    int64_t swapped_bytes = counter_increase(launcher, HS_GAUGE_SWAPPED);
    if (isnan(cores_used(launcher)) || logs->cores == HS_UNKNOWN)
        return;
    if (report->launcher_logs->len > 1)
        hs_text_printf(out, " On %s it", hs_name(logs, logs->host));
    else
        hs_text_add(out, " It");
    hs_text_printf(out, " kept %.1f of %s core%s busy", cores_used(launcher), hs_number(logs->cores).text,
                   hs_plural(logs->cores));
    if (hs_share(throttled_ns, logs->alive_ns - logs->started_ns) >= 0.01)
        hs_text_printf(out, "; its control group's quota held it back for %s",
                       hs_duration(throttled_ns).text);
    if (swapped_bytes >= 64 * (int64_t)HS_MIB)
        hs_text_printf(out, "; the machine swapped %s", hs_size(swapped_bytes).text);
    hs_text_add(out, ".");
    format_gpus(out, report, launcher);
}

void hs_report_put_run_breakdown(const hs_terminal *t, const hs_report *report) {
    enum { MAX_NODES = 4 };
    if (!report->is_run || !report->ranks.len || !report->ranks.at->has_life)
        return;
    hs_text text = {0};
    format_breakdown(&text, &report->ranks.at->totals);
    for (size_t i = 0; i < report->launcher_logs->len && i < MAX_NODES; i++)
        format_node(&text, report, &report->launcher_logs->at[i]);
    hs_put_paragraph(t, &text, HS_PLAIN);
}
