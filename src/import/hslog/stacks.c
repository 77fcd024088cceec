/* stacks.c: reads the frames and samples in a log of stack samples. A frame of the user's becomes a line
 * scope, or is matched with one that a window has seen. */
#include "import/hslog/internal.h"

static uint32_t add_library_frame(hs_hslog_reader *r, hs_library_frame frame) {
    hs_stack_samples *all = &r->profile->stacks;
    uint32_t key[] = {frame.parent, frame.file, frame.function, frame.first_line, frame.line, frame.imports};
    hs_str id = hs_intern(r->library_frames, (hs_slice){(const char *)key, sizeof key});
    if (id == HS_NONE || id <= all->frames.len)
        return id == HS_NONE ? HS_NONE : id - 1;
    frame.caller = frame.parent == HS_NONE ? HS_NONE : all->frames.at[frame.parent].caller;
    if (frame.owner == HS_OWNER_PACKAGE || frame.imports)
        frame.caller = id - 1;
    return hs_vec_push(&all->frames, frame) ? id - 1 : HS_NONE;
}

/* The index in the profile's stacks for the log's frame `number`, or for no frame if there is none such. */
static uint32_t stack_of_frame(const hs_hslog_reader *r, uint32_t number) {
    return number < r->profile->stacks.stacks.len - r->first_stack ? r->first_stack + number : 0;
}

static hs_hslog_result read_frame(hs_hslog_reader *r, const hs_record *record) {
    hs_profile *p = r->profile;
    hs_stack stack = p->stacks.stacks.at[stack_of_frame(r, record->scope.parent)];
    hs_str file = hs_hslog_text(r, record->scope.file), function = hs_hslog_text(r, record->scope.function);
    if (record->kind == HS_OWNER_USER) {
        hs_scope line = {.parent = stack.scope,
                         .kind = HS_SCOPE_LINE,
                         .name = function,
                         .file = file,
                         .line = record->scope.line,
                         .first_line = record->scope.first_line,
                         .window = HS_NONE,
                         .worker_of = r->worker_of};
        stack = (hs_stack){hs_profile_find_line(p, line), HS_NONE};
        if (stack.scope == HS_NONE)
            return HS_HSLOG_NO_MEMORY;
    } else {
        hs_library_frame frame = {stack.frame,
                                  file,
                                  function,
                                  record->scope.first_line,
                                  record->scope.line,
                                  record->kind < HS_OWNERS ? record->kind : HS_OWNER_GENERATED,
                                  record->flags & HS_FRAME_IMPORTS};
        stack.frame = add_library_frame(r, frame);
        if (stack.frame == HS_NONE)
            return HS_HSLOG_NO_MEMORY;
    }
    return hs_hslog_stored(hs_vec_push(&p->stacks.stacks, stack));
}

static hs_hslog_result add_worker_sample(hs_hslog_reader *r, hs_stack_sample sample) {
    int64_t dur_ns = r->last_sample_ns ? hs_min(sample.time_ns - r->last_sample_ns, HS_MAX_SAMPLE_NS) : HS_MS;
    r->last_sample_ns = sample.time_ns;
    hs_worker_cost *cost = hs_map_item(&r->worker_costs, sample.stack, &r->profile->stacks.workers);
    if (!cost)
        return HS_HSLOG_NO_MEMORY;
    cost->loader = r->worker_of;
    cost->stack = sample.stack;
    cost->state_ns[sample.state] += hs_max(0, dur_ns);
    return HS_HSLOG_OK;
}

static hs_hslog_result add_sample(hs_hslog_reader *r, int64_t time_ns, uint32_t word) {
    hs_stack_samples *all = &r->profile->stacks;
    unsigned state = word & ((1 << HS_SAMPLE_STATE_BITS) - 1);
    if (time_ns < r->since_ns || state >= HS_STATES)
        return HS_HSLOG_OK;
    hs_stack_sample sample = {hs_hslog_wall_ns(r, time_ns),
                              stack_of_frame(r, (word >> HS_SAMPLE_STATE_BITS) - 1), (uint8_t)state};
    if (r->worker_of)
        return add_worker_sample(r, sample);
    if (all->samples.len && sample.time_ns < hs_vec_last(&all->samples)->time_ns)
        return HS_HSLOG_DAMAGED;
    return hs_hslog_stored(hs_vec_push(&all->samples, sample));
}

static hs_hslog_result read_samples(hs_hslog_reader *r, const hs_record *record) {
    int64_t first_ns = record->stack_samples.first_ns;
    if (!hs_hslog_is_time(first_ns) || !record->kind || record->kind > HS_SAMPLES_PER_RECORD)
        return HS_HSLOG_DAMAGED;
    hs_hslog_result result = add_sample(r, first_ns, record->id);
    for (int i = 0; result == HS_HSLOG_OK && i < record->kind - 1; i++)
        result = add_sample(r, first_ns + record->stack_samples.later[i].after_ns,
                            record->stack_samples.later[i].word);
    return result;
}

static hs_hslog_result read_queued_time(hs_hslog_reader *r, const hs_record *record) {
    hs_stack_samples *all = &r->profile->stacks;
    int64_t time_ns = record->resource_sample.time_ns;
    if (r->worker_of || time_ns < r->since_ns)
        return HS_HSLOG_OK;
    if (!hs_hslog_is_time(time_ns) ||
        (all->queued.len && hs_hslog_wall_ns(r, time_ns) < hs_vec_last(&all->queued)->time_ns))
        return HS_HSLOG_DAMAGED;
    hs_queue_sample sample = {hs_hslog_wall_ns(r, time_ns), record->resource_sample.queued_ms * HS_MS};
    return hs_hslog_stored(hs_vec_push(&all->queued, sample));
}

hs_hslog_result hs_hslog_read_stack_record(hs_hslog_reader *r, const hs_record *record) {
    switch (record->type) {
    case HS_RECORD_FRAME: return read_frame(r, record);
    case HS_RECORD_STACK_SAMPLES: return read_samples(r, record);
    case HS_RECORD_RESOURCE_SAMPLE: return read_queued_time(r, record);
    default: return HS_HSLOG_OK;
    }
}
