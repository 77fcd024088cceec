#include "analyze/attribution.h"
#include "diagnose/memory_leaks.h"
#include "diagnose/rule.h"

#include <math.h>

#define NEAR_HOST_LIMIT 0.88
/* People fill a GPU on purpose, and its allocator says when that hurts. */
#define NEAR_DEVICE_LIMIT 0.95

typedef struct {
    bool on_device, refused;
    int64_t peak_bytes, limit_bytes; /* The second is 0 if it is unknown. */
    int64_t retries, reserved_bytes;
} pressure;

/* Samples miss a short peak, but the process's own high-water mark does not. */
static pressure on_host(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    if (!c->launcher_log)
        return (pressure){0};
    const hs_gauges *gauges = &c->launcher_log->logs->gauges;
    int64_t own_bytes = hs_max(0, p->peak_rss_bytes) - hs_max(0, p->metadata[HS_META_SHARED_RSS]),
            job_bytes = hs_max(own_bytes, hs_gauge_of(gauges, HS_GAUGE_JOB_RSS, 0)->peak),
            limit_bytes = hs_gauge_of(gauges, HS_GAUGE_LIMIT, 0)->last,
            peak_bytes = hs_gauge_of(gauges, HS_GAUGE_LIMIT_USED, 0)->peak;
    if (limit_bytes <= 0) {
        limit_bytes = hs_max(0, hs_gauge_of(gauges, HS_GAUGE_MEMORY, 0)->last);
        peak_bytes = limit_bytes - hs_max(0, hs_gauge_of(gauges, HS_GAUGE_AVAILABLE, 0)->min);
    }
    /* Where others fill the memory, this job has nothing to fix. */
    peak_bytes = job_bytes * 2 >= peak_bytes ? hs_max(hs_min(peak_bytes, job_bytes), own_bytes) : job_bytes;
    return (pressure){.peak_bytes = hs_min(peak_bytes, limit_bytes), .limit_bytes = limit_bytes};
}

static pressure on_device(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    uint32_t device = p->gauges.list.len ? p->gauges.list.at->device : HS_NONE;
    int64_t reserved_bytes = hs_gauge_of(&p->gauges, HS_GAUGE_RESERVED, device)->peak,
            headroom_bytes = hs_context_headroom_bytes(c, true);
    return (pressure){
        .on_device = true,
        .peak_bytes = hs_max(0, hs_gauge_of(&p->gauges, HS_GAUGE_PEAK_ALLOCATED, device)->peak),
        .limit_bytes =
            reserved_bytes > 0 && headroom_bytes != HS_UNKNOWN ? reserved_bytes + headroom_bytes : 0,
        .retries = hs_max(0, hs_gauge_of(&p->gauges, HS_GAUGE_RETRIES, device)->peak),
        .reserved_bytes = reserved_bytes,
    };
}

static const hs_memory *fullest(const hs_rule_context *c, bool device) {
    const hs_memory *found = NULL;
    for (const hs_memory *memory = c->a->memories.at; memory != hs_vec_end(&c->a->memories); memory++)
        if ((memory->device != HS_HOST) == device && (!found || memory->peak_bytes > found->peak_bytes))
            found = memory;
    return found;
}

/* A model's activations are as large as its batch. That is chosen by a setting, or by the call. */
static hs_location what_sizes(const hs_rule_context *c, hs_scope_id owner) {
    const hs_profile *p = c->profile;
    hs_scope_id pass = hs_scope_nearest(p, owner, HS_SCOPE_SPAN);
    uint32_t window = p->scopes.at[owner].window;
    if (pass == HS_NONE || p->scopes.at[pass].line != HS_SPAN_FORWARD || window == HS_NONE)
        return (hs_location){0};
    return c->a->steps.windows[window].series == HS_SERIES_MAIN ? hs_locate_batch_size(c)
                                                                : hs_location_of(p, pass);
}

static void name_peak_owners(const hs_rule_context *c, const hs_memory *memory, hs_finding *f) {
    const hs_profile *p = c->profile;
    const hs_peak_owner *line = memory->owners[HS_PEAK_BY_LINE], *op = memory->owners[HS_PEAK_BY_OP];
    for (size_t id = 0; p->recorded && line->name && id < p->scopes.len; id++) {
        if (hs_name(p, p->scopes.at[id].file) == line->name && p->scopes.at[id].line == line->line &&
            hs_max(c->inclusive_costs[id].host_bytes, c->inclusive_costs[id].device_bytes) * 4 >=
                line->bytes) {
            hs_location owner = hs_location_at(p, p->scopes.at[id].file, line->line);
            f->at = hs_location_or(f->at, hs_location_or(what_sizes(c, (hs_scope_id)id), owner));
            hs_finding_relate(f, owner, "this holds the most");
            hs_text_printf(&f->detail,
                           "; at the peak of a profiled step, %s:%u holds %s, or %s of all tensors",
                           line->name, line->line, hs_size(line->bytes).text,
                           hs_percent(hs_share(line->bytes, memory->peak_bytes)).text);
            return;
        }
    }
    if (op->name)
        hs_text_printf(&f->detail, "; at the peak, %s of %s are the results of %s", hs_size(op->bytes).text,
                       hs_size(memory->peak_bytes).text, op->name);
}

static void describe(const hs_rule_context *c, const pressure *s, bool died, hs_finding *f) {
    const hs_observation *oom = hs_profile_observation(c->profile, HS_OBS_OOM);
    const char *whose = s->on_device ? "the GPU's memory" : "memory";
    if (died || s->refused) {
        hs_text_printf(&f->message,
                       died ? "the job ran out of %s after %s step%s" : "a request for %s was refused", whose,
                       hs_number(c->steps->count).text, hs_plural(c->steps->count));
    } else if (s->retries) {
        hs_text_add(&f->message,
                    "the GPU's memory is so full or so fragmented that torch has to empty its cache");
    } else {
        hs_text_printf(&f->message, "the job needs %s of the %s that it may use",
                       hs_percent(hs_share(s->peak_bytes, s->limit_bytes)).text,
                       s->on_device ? "GPU memory" : "memory");
    }
    hs_text_printf(&f->detail, "it took %s%s", died ? "at least " : "", hs_size(s->peak_bytes).text);
    if (s->limit_bytes)
        hs_text_printf(&f->detail, " of %s", hs_size(s->limit_bytes).text);
    if (oom && oom->text)
        hs_text_printf(&f->detail, ", and then asked for %s more", hs_name(c->profile, oom->text));
    if (s->retries)
        hs_text_printf(&f->detail, "; torch had reserved %s, and stalled the GPU %s times to make room",
                       hs_size(s->reserved_bytes).text, hs_number(s->retries).text);
}

static void describe_fix(const pressure *s, hs_finding *f) {
    if (s->retries && s->reserved_bytes > hs_scale(s->peak_bytes, 1.25))
        hs_text_add(&f->fix, "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True; or ");
    hs_text_add(&f->fix, "use a smaller batch and accumulate gradients; or recompute activations with "
                         "torch.utils.checkpoint, or halve them with torch.autocast");
}

static bool check(hs_rule_context *c) {
    const hs_profile *p = c->profile;
    bool died = hs_leak_ended_in_oom(c);
    const hs_observation *oom = hs_profile_observation(c->profile, HS_OBS_OOM);
    pressure host = on_host(c), device = on_device(c);
    if (!p->recorded && p->ooms.len) {
        device = (pressure){.on_device = hs_vec_last(&p->ooms)->device != HS_HOST, .refused = true};
        device.peak_bytes = fullest(c, device.on_device) ? fullest(c, device.on_device)->peak_bytes : 0;
    }
    bool of_device = device.refused || device.retries > 1 || (oom && oom->flags & HS_OBS_ON_DEVICE) ||
                     (!died && hs_share(device.peak_bytes, device.limit_bytes) >= NEAR_DEVICE_LIMIT);
    const pressure *s = of_device ? &device : &host;
    if (!died && !of_device && hs_share(host.peak_bytes, host.limit_bytes) < NEAR_HOST_LIMIT)
        return true;
    hs_finding f = {
        .severity = died || s->refused         ? HS_ERROR
                    : of_device && !s->retries ? HS_NOTE
                                               : HS_WARNING,
        .at = hs_locate_observation(c, oom),
        .evidence = {{"peak_bytes", (double)s->peak_bytes},
                     {"limit_bytes", s->limit_bytes ? (double)s->limit_bytes : NAN},
                     {"retries", (double)s->retries}},
    };
    describe(c, s, died, &f);
    const hs_memory *memory = fullest(c, s->on_device);
    hs_location near_oom =
        s->on_device ? (hs_location){0}
                     : hs_locate_observation(c, hs_profile_observation(c->profile, HS_OBS_NEAR_OOM));
    bool saw_peak = memory && (memory->peak_bytes * 4 >= s->peak_bytes || !(near_oom.file || f.at.file));
    if (saw_peak)
        name_peak_owners(c, memory, &f);
    else if (near_oom.file && !f.at.file)
        hs_text_add(&f.detail, "; it was on this line as its memory last rose");
    f.at = hs_location_or(f.at, near_oom);
    if (!saw_peak)
        hs_text_add(
            &f.fix,
            "does this line make a large tensor on the way, as broadcasting does? Work in chunks; or ");
    describe_fix(s, &f);
    f.at = hs_location_or(f.at, hs_location_of(p, hs_context_model_call(c, INT64_MAX)));
    hs_finding_relate(&f, hs_locate_batch_size(c), "the batch size");
    f.traits = c->memory_trend.bytes && !c->memory_trend.levels_off ? HS_TRAIT_STILL_GROWS : 0;
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_memory_pressure = {
    .name = "memory-pressure",
    .category = HS_CATEGORY_MEMORY,
    .summary = "The job is near its memory limit, fragmented, or dead of it.",
    .why = "One longer batch ends a job that is near its limit. Before that, a full GPU makes torch empty "
           "its cache and ask again, which stalls it.",
    .evidence = "It is an error if the kernel killed the job or an allocation was refused. It is a warning "
                "if the job's peak reached 88% of its control "
                "group's limit or of the machine, or if torch's allocator had to retry more than once. A GPU "
                "that is 95% full without that is a note.\n"
                "The finding names the line that holds the most at the peak of a profiled step, and points "
                "at what sets its size. If no window saw the peak, it points at the line that was running as "
                "memory last rose. Where a leak is the cause, that finding speaks instead.",
    .before = "loss = model(x)\nloss.backward()",
    .after = "for part in x.chunk(4):\n    (model(part) / 4).backward()",
    .check = check,
};
