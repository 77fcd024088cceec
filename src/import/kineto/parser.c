/* parser.c: sorts raw events into host events, GPU events and allocations; interns their strings, arguments
 * and threads; and counts the events that it cannot use. */
#include "import/kineto/parser.h"

#include "base/hash.h"
#include "import/kineto/normalize.h"

/* Bounds that keep sums and differences inside 64 bits: the year 2116, and a pebibyte. */
#define MAX_NS (INT64_C(1) << 62)
#define MAX_BYTES (INT64_C(1) << 50)

typedef struct hs_normalized {
    hs_str id;             /* In the profile's strings. */
    uint32_t import_stats; /* One bit for each counter that every use of this text raises. */
    bool is_convolution;
} normalized;

/* Normalizes a raw text that `cache` has not seen before, and appends the result. False if out of memory. */
static bool add_to_cache(hs_parser *parser, hs_normalize_cache *cache, hs_slice raw) {
    hs_text *text = &parser->scratch;
    normalized result = {0};
    hs_text_clear(text);
    if (cache == &parser->shapes)
        hs_normalize_shapes(text, raw);
    else
        result.import_stats = hs_normalize_string(text, raw);
    result.is_convolution = hs_starts_with(hs_text_string(text), "aten::conv");
    result.id = hs_intern(&parser->profile->strings, hs_text_slice(text));
    return !text->failed && result.id != HS_NONE && hs_vec_push(&cache->results, result);
}

/* Returns the normalized form of `raw`, which is valid until the next call, and counts its repairs. `hash` is
 * hs_hash_bytes(raw). NULL if out of memory. */
static const normalized *normalize(hs_parser *parser, hs_normalize_cache *cache, hs_slice raw,
                                   uint32_t hash) {
    static const normalized empty = {0};
    hs_str raw_id = hs_intern_hashed(&cache->raw, raw, hash);
    if (raw_id == HS_NONE)
        return NULL;
    if (raw_id == 0)
        return &empty;
    if (raw_id > cache->results.len && !add_to_cache(parser, cache, raw))
        return NULL;
    const normalized *result = &cache->results.at[raw_id - 1];
    for (uint32_t bits = result->import_stats; bits; bits &= bits - 1)
        parser->profile->import_stats[hs_first_bit(bits)]++;
    return result;
}

/* Normalizes and interns a string that the tokenizer did not hash. HS_NONE if out of memory. */
static hs_str intern_string(hs_parser *parser, hs_slice raw) {
    if (!raw.len)
        return 0;
    const normalized *result = normalize(parser, &parser->names, raw, (uint32_t)hs_hash_bytes(raw));
    return result ? result->id : HS_NONE;
}

static hs_precision precision_of(char type_letter) {
    if (type_letter == 'f')
        return HS_FLOAT32;
    if (type_letter == 'd')
        return HS_FLOAT64;
    return type_letter ? HS_FLOAT16 : HS_NO_FLOAT;
}

/* Returns the index of the event's arguments in the profile, adding them if new. HS_NONE if out of memory. */
static uint32_t intern_op_args(hs_parser *parser, const hs_raw_event *event, bool is_convolution) {
    if (!event->shapes.len && !event->stack.len)
        return 0;
    const normalized *shapes = normalize(parser, &parser->shapes, event->shapes, event->shapes_hash);
    if (!shapes)
        return HS_NONE;
    hs_op_args args = {.shapes = shapes->id, .precision = precision_of(event->type_letter)};
    if (is_convolution)
        args.values = intern_string(parser, event->values);
    args.stack = intern_string(parser, event->stack);
    if (args.values == HS_NONE || args.stack == HS_NONE)
        return HS_NONE;

    hs_profile *profile = parser->profile;
    uint64_t key = hs_hash_pair(hs_key(args.shapes, args.values), hs_key(args.precision, args.stack));
    for (;; key++) { /* If other arguments have the same hash, try the next key. */
        uint32_t *slot = hs_map_slot(&parser->op_args, key);
        if (!slot)
            return HS_NONE;
        if (*slot == HS_NONE) {
            if (!hs_vec_push(&profile->op_args, args))
                return HS_NONE;
            *slot = (uint32_t)profile->op_args.len - 1;
        }
        if (memcmp(&profile->op_args.at[*slot], &args, sizeof args) == 0)
            return *slot;
    }
}

static uint64_t thread_key(hs_thread thread) {
    return hs_hash_pair((uint64_t)thread.pid, (uint64_t)thread.tid);
}

/* Makes `thread` the parser's last thread, adding it to the profile if it is new. */
static hs_status switch_thread(hs_parser *parser, hs_thread thread, hs_error *err) {
    hs_profile *profile = parser->profile;
    /* The profile may already have threads from the traces of a run's earlier windows. */
    for (size_t i = parser->threads.len; i < profile->threads.len; i++)
        if (!hs_map_put(&parser->threads, thread_key(profile->threads.at[i]), (uint32_t)i))
            return hs_fail_memory(err);
    uint32_t *slot = hs_map_slot(&parser->threads, thread_key(thread));
    if (!slot)
        return hs_fail_memory(err);
    if (*slot == HS_NONE) {
        if (profile->threads.len == HS_MAX_PROFILE_THREADS)
            return hs_fail(err, HS_ERR_LIMIT, "has more than %d threads", HS_MAX_PROFILE_THREADS);
        if (!hs_vec_push(&profile->threads, thread))
            return hs_fail_memory(err);
        *slot = (uint32_t)profile->threads.len - 1;
    }
    parser->last_thread = thread;
    parser->last_thread_number = *slot + 1;
    return HS_OK;
}

/* Sets `*index` to the event's thread in the profile. */
static hs_status intern_thread(hs_parser *parser, const hs_raw_event *event, uint16_t *index, hs_error *err) {
    hs_thread thread = {hs_raw_field(event, HS_FIELD_PID, 0), hs_raw_field(event, HS_FIELD_TID, 0)};
    hs_thread last = parser->last_thread;
    if (!parser->last_thread_number || thread.pid != last.pid || thread.tid != last.tid)
        HS_TRY(switch_thread(parser, thread, err));
    *index = (uint16_t)(parser->last_thread_number - 1);
    return HS_OK;
}

static hs_status add_row(hs_rows *rows, const hs_column *layout, hs_row *row, hs_error *err) {
    *row = hs_rows_add(rows, layout);
    if (*row != HS_NONE)
        return HS_OK;
    if (rows->len == HS_MAX_ROWS)
        return hs_fail(err, HS_ERR_LIMIT, "has more than %u events of one kind", HS_MAX_ROWS);
    return hs_fail_memory(err);
}

/* A negative or missing duration is counted, and becomes 0. */
static int64_t duration_of(hs_parser *parser, const hs_raw_event *event) {
    int64_t dur_ns = hs_raw_field(event, HS_FIELD_DUR, -1);
    parser->profile->import_stats[HS_STAT_NEGATIVE_DURATION] += dur_ns < 0;
    return hs_min(hs_max(dur_ns, 0), MAX_NS - 1);
}

/* A sequence number or a correlation id; HS_NONE if it is negative or missing. */
static uint32_t link_of(const hs_raw_event *event, hs_field field) {
    int64_t link = hs_raw_field(event, field, -1);
    return link < 0 ? HS_NONE : (uint32_t)link;
}

static hs_status add_host_event(hs_parser *parser, const hs_raw_event *event, hs_error *err) {
    static const uint8_t kinds[] = {
        [HS_CAT_OP] = HS_EVENT_OP,
        [HS_CAT_ANNOTATION] = HS_EVENT_ANNOTATION,
        [HS_CAT_CALL] = HS_EVENT_CALL,
        [HS_CAT_FRAME] = HS_EVENT_FRAME,
    };
    assert(event->category < HS_COUNT(kinds));
    const normalized *cached = normalize(parser, &parser->names, event->name, event->name_hash);
    if (!cached)
        return hs_fail_memory(err);
    hs_str name = cached->id;
    uint32_t args = intern_op_args(parser, event, cached->is_convolution);
    if (args == HS_NONE)
        return hs_fail_memory(err);
    uint16_t thread;
    hs_row row;
    hs_events *events = &parser->profile->events;
    HS_TRY(intern_thread(parser, event, &thread, err));
    HS_TRY(add_row(&events->rows, hs_event_layout, &row, err));
    bool backward = event->category == HS_CAT_OP && hs_raw_field(event, HS_FIELD_FORWARD_THREAD, 0) > 0;
    events->start_ns[row] = event->field[HS_FIELD_TS];
    events->dur_ns[row] = duration_of(parser, event);
    events->name[row] = name;
    events->op_args[row] = args;
    events->link[row] =
        link_of(event, event->category == HS_CAT_CALL ? HS_FIELD_CORRELATION : HS_FIELD_SEQUENCE);
    events->thread[row] = thread;
    events->kind[row] = backward ? HS_EVENT_BACKWARD_OP : kinds[event->category];
    return HS_OK;
}

static hs_gpu_event_kind gpu_event_kind_of(const hs_raw_event *event) {
    switch (event->category) {
    case HS_CAT_COPY: return HS_GPU_EVENT_COPY;
    case HS_CAT_MEMSET: return HS_GPU_EVENT_MEMSET;
    case HS_CAT_DEVICE_ANNOTATION: return HS_GPU_EVENT_ANNOTATION;
    case HS_CAT_MTIA:
        return hs_slice_is(event->name, "dma_request") ? HS_GPU_EVENT_COPY : HS_GPU_EVENT_KERNEL;
    default: return HS_GPU_EVENT_KERNEL;
    }
}

/* An index that is out of range becomes device 0. */
static int16_t device_index(int64_t device) {
    return (int16_t)(device >= 0 && device < HS_MAX_DEVICES ? device : 0);
}

/* Parses a grid or a block, such as "[256, 1, 1]", into `size`, which must be zeroed. */
static void parse_dim3(hs_slice array, uint32_t size[3]) {
    for (size_t i = 0, axis = 0; i < array.len && axis < 3; i++) {
        char c = array.at[i];
        if (hs_json_is_digit(c))
            size[axis] = 10 * size[axis] + (uint32_t)(c - '0');
        else if (c == ',')
            axis++;
    }
}

/* Returns the index of the event's launch configuration in the profile, adding it if new. HS_NONE if out of
 * memory. */
static uint32_t intern_launch_config(hs_parser *parser, const hs_raw_event *event) {
    hs_launch_config config = {.registers = hs_raw_field(event, HS_FIELD_REGISTERS, HS_UNKNOWN),
                               .shared_bytes = hs_raw_field(event, HS_FIELD_SHARED_BYTES, HS_UNKNOWN)};
    parse_dim3(event->grid, config.grid);
    parse_dim3(event->block, config.block);
    uint64_t key = hs_hash_bytes((hs_slice){(const char *)&config, sizeof config});
    hs_launch_config *stored = hs_map_item(&parser->launch_configs, key, &parser->profile->launch_configs);
    if (!stored)
        return HS_NONE;
    *stored = config;
    return (uint32_t)(stored - parser->profile->launch_configs.at);
}

static hs_status add_gpu_event(hs_parser *parser, const hs_raw_event *event, hs_error *err) {
    if (event->field[HS_FIELD_TS] == 0 && hs_raw_field(event, HS_FIELD_DUR, 0) == 0) {
        parser->profile->import_stats[HS_STAT_NO_TIME]++;
        return HS_OK;
    }
    const normalized *cached = normalize(parser, &parser->names, event->name, event->name_hash);
    if (!cached)
        return hs_fail_memory(err);
    hs_str name = cached->id;
    hs_str group = intern_string(parser, event->group);
    uint32_t config = intern_launch_config(parser, event);
    if (group == HS_NONE || config == HS_NONE)
        return hs_fail_memory(err);
    /* Without the arguments, the tid stands for the stream and the pid for the device. */
    int64_t stream = hs_raw_field(event, HS_FIELD_STREAM, hs_raw_field(event, HS_FIELD_TID, 0));
    int64_t device = hs_raw_field(event, HS_FIELD_DEVICE, hs_raw_field(event, HS_FIELD_PID, 0));
    hs_row row;
    hs_gpu_events *gpu = &parser->profile->gpu_events;
    HS_TRY(add_row(&gpu->rows, hs_gpu_event_layout, &row, err));
    gpu->start_ns[row] = event->field[HS_FIELD_TS];
    gpu->dur_ns[row] = duration_of(parser, event);
    gpu->name[row] = name;
    gpu->group[row] = group;
    gpu->launch_config[row] = config;
    gpu->correlation[row] = link_of(event, HS_FIELD_CORRELATION);
    gpu->stream[row] = (uint32_t)stream;
    gpu->device[row] = (uint16_t)device_index(device);
    gpu->blocks_per_sm[row] = (float)hs_max(0, hs_raw_field(event, HS_FIELD_BLOCKS_PER_SM, 0)) / 1000;
    gpu->occupancy[row] = (uint8_t)hs_max(0, hs_min(hs_raw_field(event, HS_FIELD_OCCUPANCY, 0), 100));
    gpu->kind[row] = gpu_event_kind_of(event);
    return HS_OK;
}

static hs_status add_allocation(hs_parser *parser, const hs_raw_event *event, bool is_oom, hs_error *err) {
    enum { CPU = 0, MKLDNN = 2, IDEEP = 5 }; /* c10::DeviceType */
    int64_t type = hs_raw_field(event, HS_FIELD_DEVICE_TYPE, CPU);
    bool on_host = type == CPU || type == MKLDNN || type == IDEEP;
    int16_t device = (int16_t)(on_host ? HS_HOST : device_index(hs_raw_field(event, HS_FIELD_DEVICE, 0)));
    int64_t bytes = hs_raw_field(event, HS_FIELD_BYTES, MAX_BYTES);
    int64_t total_bytes = hs_raw_field(event, HS_FIELD_TOTAL_BYTES, -1);
    if (bytes >= MAX_BYTES || bytes <= -MAX_BYTES) {
        parser->profile->import_stats[HS_STAT_BROKEN_EVENT]++;
        return HS_OK;
    }
    if (is_oom) {
        hs_oom_event oom = {event->field[HS_FIELD_TS], bytes, device};
        return hs_vec_push(&parser->profile->ooms, oom) ? HS_OK : hs_fail_memory(err);
    }
    uint16_t thread;
    hs_row row;
    hs_allocations *allocations = &parser->profile->allocations;
    HS_TRY(intern_thread(parser, event, &thread, err));
    HS_TRY(add_row(&allocations->rows, hs_allocation_layout, &row, err));
    allocations->time_ns[row] = event->field[HS_FIELD_TS];
    allocations->bytes[row] = bytes;
    allocations->total_bytes[row] = total_bytes >= 0 && total_bytes < MAX_BYTES ? total_bytes : HS_UNKNOWN;
    allocations->address[row] = (uint64_t)hs_raw_field(event, HS_FIELD_ADDRESS, 0);
    allocations->thread[row] = thread;
    allocations->device[row] = device;
    return HS_OK;
}

/* Counts an event that is left out. */
static hs_status skip_event(hs_parser *parser, hs_import_stat reason) {
    parser->profile->import_stats[reason]++;
    return HS_OK;
}

static bool has_valid_start(const hs_raw_event *event) {
    int64_t start_ns = hs_raw_field(event, HS_FIELD_TS, MAX_NS);
    return start_ns < MAX_NS && start_ns > -MAX_NS / 2;
}

/* The only instants that matter are allocations, frees and failed allocations. */
static hs_status add_instant(hs_parser *parser, const hs_raw_event *event, hs_error *err) {
    bool is_oom = hs_slice_is(event->name, "[OutOfMemory]");
    if (!is_oom && !hs_slice_is(event->name, "[memory]"))
        return HS_OK;
    if (!has_valid_start(event))
        return skip_event(parser, HS_STAT_NO_TIME);
    return add_allocation(parser, event, is_oom, err);
}

/* `legacy_gpu_pid` is the pid under which the legacy profiler lists its GPU ranges. */
static hs_status add_event(hs_parser *parser, const hs_raw_event *event, int64_t legacy_gpu_pid,
                           hs_error *err) {
    if (event->phase != 'X')
        return add_instant(parser, event, err);
    if (event->category == HS_CAT_BOOKKEEPING)
        return HS_OK;
    if (!has_valid_start(event))
        return skip_event(parser, HS_STAT_NO_TIME);
    if (event->category == HS_CAT_UNKNOWN)
        return skip_event(parser, HS_STAT_UNKNOWN_CATEGORY);
    if (hs_raw_field(event, HS_FIELD_PID, 0) == legacy_gpu_pid)
        return skip_event(parser, HS_STAT_LEGACY_DEVICE);
    if (event->category <= HS_CAT_FRAME)
        return add_host_event(parser, event, err);
    return add_gpu_event(parser, event, err);
}

hs_status hs_parser_add_batch(hs_parser *parser, const hs_batch *batch, hs_error *err) {
    for (int stat = 0; stat < HS_STAT_KINDS; stat++)
        parser->profile->import_stats[stat] += batch->import_stats[stat];
    int64_t legacy_gpu_pid = hs_raw_id_from_text(hs_slice_of("CUDA functions"));
    for (size_t i = 0; i < batch->events.len; i++)
        HS_TRY(add_event(parser, &batch->events.at[i], legacy_gpu_pid, err));
    return HS_OK;
}

static void free_cache(hs_normalize_cache *cache) {
    hs_strings_free(&cache->raw);
    hs_vec_free(&cache->results);
}

void hs_parser_free(hs_parser *parser) {
    free_cache(&parser->names);
    free_cache(&parser->shapes);
    hs_map_free(&parser->op_args);
    hs_map_free(&parser->launch_configs);
    hs_map_free(&parser->threads);
    hs_text_free(&parser->scratch);
}
