/* Describes the machine, its GPUs and its software, as JSON and as text. */
#include "render/system.h"

#include "base/units.h"
#include "system/procfs.h"

#include <math.h>

double hs_from_milli(int64_t value) {
    return value == HS_UNKNOWN ? NAN : (double)value / 1000;
}

void hs_system_write_throttles(hs_json_writer *w, int64_t bits) {
    if (bits == HS_UNKNOWN) {
        hs_json_write_raw(w, "throttled_by", "null");
        return;
    }
    hs_json_write_open(w, "throttled_by", '[', true);
    for (int bit = 0; bit < HS_THROTTLES; bit++)
        if (bits >> bit & 1 && hs_throttle_names[bit])
            hs_json_write_string(w, NULL, hs_throttle_names[bit]);
    hs_json_write_close(w, ']');
}

void hs_format_throttles(hs_text *out, int64_t bits) {
    const char *separator = ", held down by ";
    for (int bit = 0; bit < HS_THROTTLES; bit++) {
        if (bits >> bit & 1 && hs_throttle_names[bit]) {
            hs_text_printf(out, "%s%s", separator, hs_throttle_names[bit]);
            separator = " and ";
        }
    }
}

void hs_format_gpu(hs_text *out, const hs_gpu *gpu) {
    hs_text_printf(out, "%s busy",
                   gpu->load_percent == HS_UNKNOWN ? "?" : hs_percent((double)gpu->load_percent / 100).text);
    if (gpu->used_bytes != HS_UNKNOWN)
        hs_text_printf(out, ", %s of %s", hs_size(gpu->used_bytes).text, hs_size(gpu->memory_bytes).text);
    if (gpu->celsius != HS_UNKNOWN)
        hs_text_printf(out, ", %d C", (int)gpu->celsius);
    if (gpu->milliwatts != HS_UNKNOWN && gpu->limit_milliwatts != HS_UNKNOWN)
        hs_text_printf(out, ", %.0f of %.0f W", hs_from_milli(gpu->milliwatts),
                       hs_from_milli(gpu->limit_milliwatts));
    else if (gpu->milliwatts != HS_UNKNOWN)
        hs_text_printf(out, ", %.0f W", hs_from_milli(gpu->milliwatts));
    hs_format_throttles(out, gpu->throttles);
}

static const char *null_if_empty(const char *text) {
    return *text ? text : NULL;
}

/* The newest CUDA version that the driver supports, such as "12.4", or "". */
static hs_short_string driver_cuda(const hs_gpus *gpus) {
    hs_short_string version = {0};
    if (gpus->cuda_version)
        snprintf(version.text, sizeof version.text, "%d.%d", gpus->cuda_version / 1000,
                 gpus->cuda_version % 1000 / 10);
    return version;
}

static void write_gpu(hs_json_writer *w, const hs_gpu *gpu) {
    hs_json_write_open(w, NULL, '{', false);
    hs_json_write_integer(w, "index", gpu->index);
    hs_json_write_string(w, "name", null_if_empty(gpu->name));
    hs_json_write_string(w, "uuid", null_if_empty(gpu->uuid));
    hs_json_write_string(w, "serial", null_if_empty(gpu->serial));
    hs_json_write_integer(w, "display_mode", gpu->has_display);
    hs_json_write_integer(w, "display_active", gpu->drives_display);
    hs_json_write_real(w, "load", hs_from_milli(gpu->load_percent) * 10);
    hs_json_write_integer(w, "total_bytes", gpu->memory_bytes);
    hs_json_write_integer(w, "used_bytes", gpu->used_bytes);
    hs_json_write_integer(w, "celsius", gpu->celsius);
    hs_json_write_real(w, "watts", hs_from_milli(gpu->milliwatts));
    hs_json_write_real(w, "limit_watts", hs_from_milli(gpu->limit_milliwatts));
    hs_json_write_integer(w, "clock_mhz", gpu->clock_mhz);
    hs_system_write_throttles(w, gpu->throttles);
    hs_json_write_open(w, "processes", '[', false);
    for (size_t i = 0; i < gpu->processes.len; i++) {
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_integer(w, "pid", gpu->processes.at[i].pid);
        hs_json_write_integer(w, "bytes", gpu->processes.at[i].bytes);
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
    hs_json_write_close(w, '}');
}

static void write_cpu(hs_json_writer *w, const hs_snapshot *s) {
    const hs_machine *m = &s->machine, *earlier = &s->earlier_machine;
    hs_json_write_open(w, "cpu", '{', false);
    hs_json_write_string(w, "name", null_if_empty(s->identity.cpu));
    hs_json_write_string(w, "architecture", s->identity.architecture);
    hs_json_write_integer(w, "logical_cores", (int64_t)m->cores.len);
    hs_json_write_integer(w, "physical_cores", s->identity.physical_cores);
    hs_json_write_integer(w, "mhz", s->identity.mhz);
    hs_json_write_integer(w, "top_mhz", s->identity.max_mhz);
    hs_json_write_integer(w, "usable_cores", hs_usable_cores());
    hs_json_write_real(w, "load", hs_busy_share(earlier->cpu, m->cpu));
    hs_json_write_open(w, "core_loads", '[', true);
    for (size_t i = 0; i < m->cores.len && i < earlier->cores.len; i++)
        hs_json_write_real(w, NULL, hs_busy_share(earlier->cores.at[i], m->cores.at[i]));
    hs_json_write_close(w, ']');
    hs_json_write_close(w, '}');
}

/* Writes an object that pairs `keys`, which ends with NULL, with `numbers`. */
static void write_numbers(hs_json_writer *w, const char *key, const char *const *keys,
                          const int64_t *numbers) {
    hs_json_write_open(w, key, '{', true);
    for (size_t i = 0; keys[i]; i++)
        hs_json_write_integer(w, keys[i], numbers[i]);
    hs_json_write_close(w, '}');
}

static void write_counters(hs_json_writer *w, const hs_machine *m, hs_disk_space space) {
    write_numbers(w, "memory", (const char *[]){"total_bytes", "available_bytes", NULL},
                  (int64_t[]){m->memory_bytes, m->available_bytes});
    write_numbers(w, "swap", (const char *[]){"total_bytes", "used_bytes", "swapped_bytes", NULL},
                  (int64_t[]){m->swap_bytes, m->swap_used_bytes, m->swapped_bytes});
    write_numbers(
        w, "disk",
        (const char *[]){"total_bytes", "used_bytes", "free_bytes", "read_bytes", "written_bytes", NULL},
        (int64_t[]){space.total_bytes, space.used_bytes, space.free_bytes, m->disk_read_bytes,
                    m->disk_written_bytes});
    write_numbers(w, "network",
                  (const char *[]){"received_bytes", "sent_bytes", "received_packets", "sent_packets",
                                   "received_errors", "sent_errors", "received_drops", "sent_drops", NULL},
                  (int64_t[]){m->received.bytes, m->sent.bytes, m->received.packets, m->sent.packets,
                              m->received.errors, m->sent.errors, m->received.drops, m->sent.drops});
    hs_json_write_open(w, "cgroup", '{', true);
    hs_json_write_real(w, "quota_cores", hs_from_milli(m->cgroup.quota_millicores));
    hs_json_write_microseconds(w, "throttled_us", m->cgroup.throttled_ns);
    hs_json_write_integer(w, "limit_bytes", m->cgroup.memory_limit_bytes);
    hs_json_write_integer(w, "used_bytes", m->cgroup.memory_used_bytes);
    hs_json_write_close(w, '}');
}

void hs_system_json(const hs_system *system, hs_text *out) {
    static const char *const software[HS_SOFTWARE] = {"python_path", "python", "torch", "cuda", "cudnn"};
    const hs_snapshot *s = &system->snapshot;
    hs_json_writer w = {.out = out};
    hs_json_write_open(&w, NULL, '{', false);
    hs_json_write_integer(&w, "schema", HS_JSON_SCHEMA);
    hs_json_write_string(&w, "host", s->identity.host);
    hs_json_write_string(&w, "os", null_if_empty(s->identity.os));
    hs_json_write_string(&w, "kernel", s->identity.kernel);
    hs_json_write_microseconds(&w, "uptime_us", s->machine.uptime_ns);
    write_cpu(&w, s);
    write_counters(&w, &s->machine, system->space);
    hs_json_write_string(&w, "gpu_driver", null_if_empty(s->gpus.driver));
    hs_json_write_string(&w, "gpu_driver_cuda", null_if_empty(driver_cuda(&s->gpus).text));
    hs_json_write_string(&w, "gpu_trouble", null_if_empty(s->gpus.error));
    hs_json_write_open(&w, "gpus", '[', false);
    for (size_t i = 0; i < s->gpus.list.len; i++)
        write_gpu(&w, &s->gpus.list.at[i]);
    hs_json_write_close(&w, ']');
    for (int i = 0; i < HS_SOFTWARE; i++)
        hs_json_write_string(&w, software[i], system->software[i]);
    hs_json_write_close(&w, '}');
}

/* Prints `line` beside its label, and clears `line` for the next row. */
static void put_row(const hs_terminal *t, const char *label, hs_text *line) {
    enum { LABEL_WIDTH = 9 };
    hs_put_style(t, HS_BOLD);
    hs_text_printf(t->out, "%-*s", LABEL_WIDTH, label);
    hs_put_style(t, HS_PLAIN);
    hs_put_wrapped(t, hs_text_string(line), LABEL_WIDTH, LABEL_WIDTH);
    t->out->failed |= line->failed;
    hs_text_clear(line);
}

static void put_hardware(const hs_terminal *t, const hs_system *system, hs_text *line) {
    const hs_snapshot *s = &system->snapshot;
    const hs_machine *m = &s->machine;
    hs_text_printf(line, "%s, %s%sLinux %s", s->identity.host, s->identity.os, *s->identity.os ? ", " : "",
                   s->identity.kernel);
    put_row(t, "Machine", line);
    hs_text_printf(line, "%s, %zu logical core%s, %u usable here, %s busy",
                   *s->identity.cpu ? s->identity.cpu : s->identity.architecture, m->cores.len,
                   hs_plural((int64_t)m->cores.len), hs_usable_cores(),
                   hs_percent(hs_busy_share(s->earlier_machine.cpu, m->cpu)).text);
    if (m->cgroup.quota_millicores != HS_UNKNOWN)
        hs_text_printf(line, "; the control group allows %g", hs_from_milli(m->cgroup.quota_millicores));
    put_row(t, "CPU", line);
    hs_text_printf(line, "%s, %s of it available", hs_size(m->memory_bytes).text,
                   hs_size(m->available_bytes).text);
    if (m->cgroup.memory_limit_bytes != HS_UNKNOWN)
        hs_text_printf(line, "; the control group allows %s", hs_size(m->cgroup.memory_limit_bytes).text);
    put_row(t, "Memory", line);
    if (m->swap_bytes > 0)
        hs_text_printf(line, "%s, %s of it used", hs_size(m->swap_bytes).text,
                       hs_size(m->swap_used_bytes).text);
    else
        hs_text_add(line, "none");
    put_row(t, "Swap", line);
    hs_text_printf(line, "%s free of %s, in this folder", hs_size(system->space.free_bytes).text,
                   hs_size(system->space.total_bytes).text);
    put_row(t, "Disk", line);
}

static void put_gpus(const hs_terminal *t, const hs_gpus *gpus, hs_text *line) {
    for (size_t i = 0; i < gpus->list.len; i++) {
        char label[16];
        snprintf(label, sizeof label, "GPU %u", gpus->list.at[i].index);
        hs_text_printf(line, "%s: ", gpus->list.at[i].name);
        hs_format_gpu(line, &gpus->list.at[i]);
        put_row(t, label, line);
    }
    if (gpus->list.len)
        hs_text_printf(line, "%s, for CUDA up to %s", gpus->driver, driver_cuda(gpus).text);
    else if (*gpus->error)
        hs_text_printf(line, "NVIDIA's driver does not answer: %s", gpus->error);
    else
        hs_text_add(line, "none of NVIDIA's");
    put_row(t, gpus->list.len ? "Driver" : "GPU", line);
}

void hs_system_text(const hs_system *system, const hs_terminal *t) {
    static const char *const labels[HS_SOFTWARE] = {NULL, "Python", "torch", "CUDA", "cuDNN"};
    hs_text line = {0};
    put_hardware(t, system, &line);
    put_gpus(t, &system->snapshot.gpus, &line);
    for (int i = HS_PYTHON; i < HS_SOFTWARE; i++) {
        if (system->software[i])
            hs_text_add(&line, system->software[i]);
        else if (i > HS_TORCH && system->software[HS_TORCH])
            hs_text_add(&line, "not in this build of torch");
        else
            hs_text_add(&line, "not found");
        if (i == HS_PYTHON && system->software[HS_PYTHON_PATH])
            hs_text_printf(&line, ", at %s", system->software[HS_PYTHON_PATH]);
        put_row(t, labels[i], &line);
    }
    hs_text_free(&line);
}
