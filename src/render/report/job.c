/* What a report says of a job as a whole: how it ended, what its time went on, and its machines. */
#include "base/units.h"
#include "render/report/report.h"
#include "render/system.h"

#include <math.h>
#include <signal.h>

static const hs_gauge *gauge(const hs_launch *launch, hs_gauge_kind kind, uint32_t device) {
    return hs_gauge_of(&launch->logs->gauges, kind, device);
}

static double cores_used(const hs_launch *launch) {
    const hs_gauge *cpu = gauge(launch, HS_GAUGE_JOB_CPU, 0);
    return cpu->last_ns > cpu->first_ns ? hs_share(hs_gauge_growth(cpu), cpu->last_ns - cpu->first_ns) : NAN;
}

static int64_t growth(const hs_launch *launch, hs_gauge_kind kind) {
    return hs_gauge_growth(gauge(launch, kind, 0));
}

static const char *gpu_name(const hs_launch *launch, uint32_t index) {
    hs_str name = hs_map_get(&launch->logs->device_names, index);
    return name == HS_NONE ? NULL : hs_name(launch->logs, name);
}

static void write_gpu(hs_writer *w, const hs_launch *launch, uint32_t index) {
    const hs_gauge *throttles = gauge(launch, HS_GAUGE_GPU_THROTTLES, index);
    hs_write_open(w, NULL, '{', false);
    hs_write_integer(w, "index", index);
    hs_write_string(w, "name", gpu_name(launch, index));
    hs_write_real(w, "load", hs_gauge_mean(gauge(launch, HS_GAUGE_GPU_LOAD, index)) / 100);
    hs_write_integer(w, "total_bytes", gauge(launch, HS_GAUGE_GPU_MEMORY, index)->last);
    hs_write_integer(w, "peak_bytes", gauge(launch, HS_GAUGE_GPU_USED, index)->peak);
    hs_write_integer(w, "job_peak_bytes", gauge(launch, HS_GAUGE_GPU_JOB, index)->peak);
    hs_write_integer(w, "peak_celsius", gauge(launch, HS_GAUGE_GPU_CELSIUS, index)->peak);
    hs_write_real(w, "watts", hs_gauge_mean(gauge(launch, HS_GAUGE_GPU_POWER, index)) / 1000);
    hs_write_throttles(w, throttles->trend_len ? throttles->any_bits : HS_UNKNOWN);
    hs_write_close(w, '}');
}

void hs_write_launch(hs_writer *w, const hs_launch *launch) {
    static const struct {
        const char *key;
        hs_gauge_kind kind;
    } counters[] = {{"swapped_bytes", HS_GAUGE_SWAPPED},
                    {"disk_read_bytes", HS_GAUGE_DISK_READ},
                    {"disk_written_bytes", HS_GAUGE_DISK_WRITTEN},
                    {"received_bytes", HS_GAUGE_RECEIVED},
                    {"sent_bytes", HS_GAUGE_SENT}};
    const hs_profile *logs = launch->logs;
    int64_t ticks = growth(launch, HS_GAUGE_CPU_TOTAL);
    hs_write_open(w, NULL, '{', false);
    hs_write_string(w, "host", logs->host ? hs_name(logs, logs->host) : NULL);
    hs_write_integer(w, "pid", logs->pid);
    hs_write_integer(w, "exit_status", launch->job.exit_status);
    hs_write_integer(w, "usable_cores", logs->cores);
    hs_write_real(w, "cores_used", cores_used(launch));
    hs_write_real(w, "machine_load", ticks > 0 ? hs_share(growth(launch, HS_GAUGE_CPU_BUSY), ticks) : NAN);
    hs_write_real(w, "quota_cores", hs_from_milli(gauge(launch, HS_GAUGE_QUOTA, 0)->last));
    hs_write_microseconds(w, "throttled_us", growth(launch, HS_GAUGE_THROTTLED));
    hs_write_integer(w, "peak_rss_bytes", gauge(launch, HS_GAUGE_JOB_RSS, 0)->peak);
    hs_write_integer(w, "memory_bytes", gauge(launch, HS_GAUGE_MEMORY, 0)->last);
    hs_write_integer(w, "least_available_bytes", gauge(launch, HS_GAUGE_AVAILABLE, 0)->least);
    hs_write_integer(w, "limit_bytes", gauge(launch, HS_GAUGE_LIMIT, 0)->last);
    hs_write_integer(w, "limit_peak_bytes", gauge(launch, HS_GAUGE_LIMIT_USED, 0)->peak);
    for (size_t i = 0; i < HS_COUNT(counters); i++)
        hs_write_integer(w, counters[i].key, growth(launch, counters[i].kind));
    hs_write_open(w, "gpus", '[', false);
    for (uint32_t index = 0; index < HS_MAX_DEVICES; index++)
        if (gpu_name(launch, index))
            write_gpu(w, launch, index);
    hs_write_close(w, ']');
    hs_write_close(w, '}');
}

void hs_say_ending(hs_text *out, const hs_report *report) {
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
    else if (job.exit_status == HS_UNKNOWN && report->launches->len)
        hs_text_add(out, "The job was killed together with `hotstep run`, or its machine went down.");
}

void hs_say_stall(hs_text *out, const hs_pulse *pulse) {
    hs_text_printf(out, "in %s", pulse->phase);
    if (pulse->file)
        hs_text_printf(out, ", at %s:%u", pulse->file, pulse->line);
    if (pulse->file && *pulse->function && *pulse->function != '<')
        hs_text_printf(out, " in %s()", pulse->function);
}

void hs_put_ending(const hs_terminal *t, const hs_report *report) {
    enum { MOST_STALLS = 8 };
    hs_text text = {0};
    hs_say_ending(&text, report);
    for (size_t i = 0, said = 0; text.len && i < report->ranks.len && said < MOST_STALLS; i++) {
        const hs_rank_summary *rank = &report->ranks.at[i];
        if (!hs_is_stalled(&rank->pulse, rank->pulse.stalled_ns))
            continue;
        if (report->ranks.len > 1)
            hs_text_printf(&text, " Rank %s", hs_number(rank->rank).text);
        hs_text_printf(&text, "%s had taken no step for %s, and was ", report->ranks.len > 1 ? "" : " It",
                       hs_duration(rank->pulse.stalled_ns).text);
        hs_say_stall(&text, &rank->pulse);
        hs_text_add(&text, ".");
        said++;
    }
    hs_put_paragraph(t, &text, HS_PLAIN);
}

static void say_course(hs_text *out, const hs_course *course) {
    const char *const labels[HS_PARTS] = {
        "start-up",   "compilation", course->trains ? "training" : "inference",
        "validation", "checkpoints", "hotstep's own work",
        "other"};
    hs_text_printf(out, "The whole run took %s", hs_duration(course->total_ns).text);
    for (int part = 0, said = 0; part < HS_PARTS; part++)
        if (hs_share(course->part_ns[part], course->total_ns) >= (part == HS_PART_TRAINING ? 1e-9 : 0.005))
            hs_text_printf(out, "%s %s %s", said++ ? "," : ":", labels[part],
                           hs_duration(course->part_ns[part]).text);
    hs_text_add(out, ".");
}

/* In a container the driver may not tell which processes are the job's; then any GPU that worked is shown. */
static void say_gpus(hs_text *out, const hs_launch *launch, bool job_used_one) {
    bool attributed = false;
    for (uint32_t index = 0; index < HS_MAX_DEVICES; index++)
        attributed |= gauge(launch, HS_GAUGE_GPU_JOB, index)->peak > 0;
    for (uint32_t index = 0; index < HS_MAX_DEVICES; index++) {
        const hs_gauge *load = gauge(launch, HS_GAUGE_GPU_LOAD, index),
                       *used = gauge(launch, HS_GAUGE_GPU_USED, index);
        if (!load->trend_len ||
            !(attributed ? gauge(launch, HS_GAUGE_GPU_JOB, index)->peak > 0 : job_used_one && load->peak > 0))
            continue;
        hs_text_printf(out, " GPU %u was %s busy", index, hs_percent(hs_gauge_mean(load) / 100).text);
        if (used->trend_len)
            hs_text_printf(out, ", with at most %s in use", hs_size(used->peak).text);
        hs_say_throttles(out, gauge(launch, HS_GAUGE_GPU_THROTTLES, index)->any_bits);
        hs_text_add(out, ".");
    }
}

static void say_launch(hs_text *out, const hs_report *report, const hs_launch *launch) {
    const hs_profile *logs = launch->logs;
    int64_t throttled_ns = growth(launch, HS_GAUGE_THROTTLED),
            swapped_bytes = growth(launch, HS_GAUGE_SWAPPED);
    if (isnan(cores_used(launch)) || logs->cores == HS_UNKNOWN)
        return;
    if (report->launches->len > 1)
        hs_text_printf(out, " On %s it", hs_name(logs, logs->host));
    hs_text_printf(out, "%s kept %.1f of %s core%s busy", report->launches->len > 1 ? "" : " It",
                   cores_used(launch), hs_number(logs->cores).text, hs_plural(logs->cores));
    if (hs_share(throttled_ns, logs->alive_ns - logs->started_ns) >= 0.01)
        hs_text_printf(out, "; its control group's quota held it back for %s",
                       hs_duration(throttled_ns).text);
    if (swapped_bytes >= 64 * (int64_t)HS_MIB)
        hs_text_printf(out, "; the machine swapped %s", hs_size(swapped_bytes).text);
    hs_text_add(out, ".");
    say_gpus(out, launch, report->ranks.at->allocator.device != HS_NONE);
}

void hs_put_whole_run(const hs_terminal *t, const hs_report *report) {
    enum { MOST_LAUNCHES = 4 };
    if (!report->is_run || !report->ranks.len || !report->ranks.at->course.total_ns)
        return;
    hs_text text = {0};
    say_course(&text, &report->ranks.at->course);
    for (size_t i = 0; i < report->launches->len && i < MOST_LAUNCHES; i++)
        say_launch(&text, report, &report->launches->at[i]);
    hs_put_paragraph(t, &text, HS_PLAIN);
}
