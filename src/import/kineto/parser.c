#include "import/kineto/parser.h"

#include "base/hash.h"
#include "import/kineto/normalize.h"

/* Bounds that keep sums and differences inside 64 bits: the year 2116, and a pebibyte. */
#define MOST_NS (INT64_C(1) << 62)
#define MOST_BYTES (INT64_C(1) << 50)

struct hs_spelled {
    hs_str id;
    uint32_t notices;
    bool is_convolution;
};

/* NULL for lack of memory. */
static const struct hs_spelled *spell(hs_ingest *in, hs_spellings *known, hs_slice raw, uint32_t hash) {
    static const struct hs_spelled empty = {0};
    hs_str raw_id = hs_intern_hashed(&known->raw, raw, hash);
    if (raw_id == 0 || raw_id == HS_NONE)
        return raw_id ? NULL : &empty;
    if (raw_id > known->spelled.len) {
        struct hs_spelled made = {0};
        hs_text_clear(&in->scratch);
        if (known == &in->shapes)
            hs_spell_shapes(&in->scratch, raw);
        else
            made.notices = hs_spell_string(&in->scratch, raw);
        made.is_convolution = hs_starts_with(hs_text_string(&in->scratch), "aten::conv");
        made.id = hs_intern(&in->profile->strings, hs_text_slice(&in->scratch));
        if (in->scratch.failed || made.id == HS_NONE || !hs_vec_push(&known->spelled, made))
            return NULL;
    }
    const struct hs_spelled *spelled = &known->spelled.at[raw_id - 1];
    for (uint32_t bits = spelled->notices; bits; bits &= bits - 1)
        in->profile->notices[hs_first_bit(bits)]++;
    return spelled;
}

static hs_str spell_text(hs_ingest *in, hs_slice raw) {
    if (!raw.len)
        return 0;
    const struct hs_spelled *spelled = spell(in, &in->names, raw, (uint32_t)hs_hash_bytes(raw));
    return spelled ? spelled->id : HS_NONE;
}

static hs_precision precision_of(char letter) {
    return letter == 'f' ? HS_FLOAT32 : letter == 'd' ? HS_FLOAT64 : letter ? HS_FLOAT16 : HS_NO_FLOAT;
}

/* HS_NONE for lack of memory. */
static uint32_t detail_of(hs_ingest *in, const hs_raw_event *event, bool is_convolution) {
    if (!event->shapes.len && !event->stack.len)
        return 0;
    const struct hs_spelled *shapes = spell(in, &in->shapes, event->shapes, event->shapes_hash);
    if (!shapes)
        return HS_NONE;
    hs_detail detail = {shapes->id, is_convolution ? spell_text(in, event->values) : 0,
                        spell_text(in, event->stack), precision_of(event->type_letter)};
    if (detail.values == HS_NONE || detail.stack == HS_NONE)
        return HS_NONE;
    hs_profile *profile = in->profile;
    for (uint64_t key =
             hs_hash_pair(hs_key(detail.shapes, detail.values), hs_key(detail.precision, detail.stack));
         ; key++) {
        uint32_t *slot = hs_map_slot(&in->details, key);
        if (!slot || (*slot == HS_NONE && !hs_vec_push(&profile->details, detail)))
            return HS_NONE;
        if (*slot == HS_NONE)
            *slot = (uint32_t)profile->details.len - 1;
        if (memcmp(&profile->details.at[*slot], &detail, sizeof detail) == 0)
            return *slot;
    }
}

static hs_status thread_of(hs_ingest *in, const hs_raw_event *event, uint16_t *index, hs_error *err) {
    hs_thread thread = {hs_raw_field(event, HS_FIELD_PID, 0), hs_raw_field(event, HS_FIELD_TID, 0)};
    if (!in->last_thread_number || thread.pid != in->last_thread.pid || thread.tid != in->last_thread.tid) {
        hs_profile *profile = in->profile;
        /* A run's earlier windows may have brought threads that this trace has not met yet. */
        for (size_t i = in->threads.len; i < profile->threads.len; i++)
            if (!hs_map_put(
                    &in->threads,
                    hs_hash_pair((uint64_t)profile->threads.at[i].pid, (uint64_t)profile->threads.at[i].tid),
                    (uint32_t)i))
                return hs_fail_memory(err);
        uint32_t *slot = hs_map_slot(&in->threads, hs_hash_pair((uint64_t)thread.pid, (uint64_t)thread.tid));
        if (slot && *slot == HS_NONE && profile->threads.len == HS_MAX_PROFILE_THREADS)
            return hs_fail(err, HS_ERR_LIMIT, "has more than %d threads", HS_MAX_PROFILE_THREADS);
        if (!slot || (*slot == HS_NONE && !hs_vec_push(&profile->threads, thread)))
            return hs_fail_memory(err);
        if (*slot == HS_NONE)
            *slot = (uint32_t)profile->threads.len - 1;
        in->last_thread = thread;
        in->last_thread_number = *slot + 1;
    }
    *index = (uint16_t)(in->last_thread_number - 1);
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

static int64_t duration_of(hs_ingest *in, const hs_raw_event *event) {
    int64_t dur_ns = hs_raw_field(event, HS_FIELD_DUR, -1);
    in->profile->notices[HS_NOTICE_NEGATIVE_DURATION] += dur_ns < 0;
    return hs_min(hs_max(dur_ns, 0), MOST_NS - 1);
}

static uint32_t link_of(const hs_raw_event *event, hs_field field) {
    int64_t link = hs_raw_field(event, field, -1);
    return link < 0 ? HS_NONE : (uint32_t)link;
}

static hs_status add_host_event(hs_ingest *in, const hs_raw_event *event, hs_error *err) {
    static const uint8_t kinds[] = {
        [HS_CAT_OP] = HS_EVENT_OP,
        [HS_CAT_ANNOTATION] = HS_EVENT_ANNOTATION,
        [HS_CAT_CALL] = HS_EVENT_CALL,
        [HS_CAT_FRAME] = HS_EVENT_FRAME,
    };
    const struct hs_spelled *spelled = spell(in, &in->names, event->name, event->name_hash);
    if (!spelled)
        return hs_fail_memory(err);
    hs_str name = spelled->id;
    uint32_t detail = detail_of(in, event, spelled->is_convolution);
    if (detail == HS_NONE)
        return hs_fail_memory(err);
    uint16_t thread;
    hs_row row;
    hs_events *events = &in->profile->events;
    HS_TRY(thread_of(in, event, &thread, err));
    HS_TRY(add_row(&events->rows, hs_event_layout, &row, err));
    bool backward = event->category == HS_CAT_OP && hs_raw_field(event, HS_FIELD_FORWARD_THREAD, 0) > 0;
    events->start_ns[row] = event->field[HS_FIELD_TS];
    events->dur_ns[row] = duration_of(in, event);
    events->name[row] = name;
    events->detail[row] = detail;
    events->link[row] =
        link_of(event, event->category == HS_CAT_CALL ? HS_FIELD_CORRELATION : HS_FIELD_SEQUENCE);
    events->thread[row] = thread;
    events->kind[row] = backward ? HS_EVENT_BACKWARD_OP : kinds[event->category];
    return HS_OK;
}

static hs_work_kind work_kind_of(const hs_raw_event *event) {
    switch (event->category) {
    case HS_CAT_COPY: return HS_WORK_COPY;
    case HS_CAT_MEMSET: return HS_WORK_MEMSET;
    case HS_CAT_DEVICE_ANNOTATION: return HS_WORK_ANNOTATION;
    case HS_CAT_MTIA: return hs_slice_is(event->name, "dma_request") ? HS_WORK_COPY : HS_WORK_KERNEL;
    default: return HS_WORK_KERNEL;
    }
}

static int16_t device_index(int64_t device) {
    return (int16_t)(device >= 0 && device < HS_MAX_DEVICES ? device : 0);
}

static void read_extent(hs_slice array, uint32_t extent[3]) {
    for (size_t i = 0, axis = 0; i < array.len && axis < 3; i++) {
        unsigned digit = (unsigned)(array.at[i] - '0');
        extent[axis] = digit <= 9 ? 10 * extent[axis] + digit : extent[axis];
        axis += array.at[i] == ',';
    }
}

/* HS_NONE for lack of memory. */
static uint32_t geometry_of(hs_ingest *in, const hs_raw_event *event) {
    hs_geometry made = {.registers = hs_raw_field(event, HS_FIELD_REGISTERS, HS_UNKNOWN),
                        .shared_bytes = hs_raw_field(event, HS_FIELD_SHARED_BYTES, HS_UNKNOWN)};
    read_extent(event->grid, made.grid);
    read_extent(event->block, made.block);
    hs_geometry *kept =
        hs_map_item(&in->geometries, hs_hash_bytes((hs_slice){(const char *)&made, sizeof made}),
                    &in->profile->geometries);
    if (!kept)
        return HS_NONE;
    *kept = made;
    return (uint32_t)(kept - in->profile->geometries.at);
}

static hs_status add_work(hs_ingest *in, const hs_raw_event *event, hs_error *err) {
    if (event->field[HS_FIELD_TS] == 0 && hs_raw_field(event, HS_FIELD_DUR, 0) == 0) {
        in->profile->notices[HS_NOTICE_NO_TIME]++;
        return HS_OK;
    }
    const struct hs_spelled *spelled = spell(in, &in->names, event->name, event->name_hash);
    hs_str name = spelled ? spelled->id : HS_NONE, group = spell_text(in, event->group);
    uint32_t geometry = geometry_of(in, event);
    if (name == HS_NONE || group == HS_NONE || geometry == HS_NONE)
        return hs_fail_memory(err);
    hs_row row;
    hs_work *work = &in->profile->work;
    HS_TRY(add_row(&work->rows, hs_work_layout, &row, err));
    work->start_ns[row] = event->field[HS_FIELD_TS];
    work->dur_ns[row] = duration_of(in, event);
    work->name[row] = name;
    work->group[row] = group;
    work->geometry[row] = geometry;
    work->correlation[row] = link_of(event, HS_FIELD_CORRELATION);
    work->stream[row] = (uint32_t)hs_raw_field(event, HS_FIELD_STREAM, hs_raw_field(event, HS_FIELD_TID, 0));
    work->device[row] =
        (uint16_t)device_index(hs_raw_field(event, HS_FIELD_DEVICE, hs_raw_field(event, HS_FIELD_PID, 0)));
    work->blocks_per_sm[row] = (float)hs_max(0, hs_raw_field(event, HS_FIELD_BLOCKS_PER_SM, 0)) / 1000;
    work->occupancy[row] = (uint8_t)hs_max(0, hs_min(hs_raw_field(event, HS_FIELD_OCCUPANCY, 0), 100));
    work->kind[row] = work_kind_of(event);
    return HS_OK;
}

static hs_status add_allocation(hs_ingest *in, const hs_raw_event *event, bool refused, hs_error *err) {
    enum { CPU = 0, MKLDNN = 2, IDEEP = 5 }; /* c10::DeviceType */
    int64_t type = hs_raw_field(event, HS_FIELD_DEVICE_TYPE, CPU);
    bool on_host = type == CPU || type == MKLDNN || type == IDEEP;
    int16_t device = (int16_t)(on_host ? HS_HOST : device_index(hs_raw_field(event, HS_FIELD_DEVICE, 0)));
    int64_t bytes = hs_raw_field(event, HS_FIELD_BYTES, MOST_BYTES);
    int64_t total_bytes = hs_raw_field(event, HS_FIELD_TOTAL_BYTES, -1);
    if (bytes >= MOST_BYTES || bytes <= -MOST_BYTES) {
        in->profile->notices[HS_NOTICE_BROKEN_EVENT]++;
        return HS_OK;
    }
    if (refused) {
        hs_oom_event refusal = {event->field[HS_FIELD_TS], bytes, device};
        return hs_vec_push(&in->profile->refusals, refusal) ? HS_OK : hs_fail_memory(err);
    }
    uint16_t thread;
    hs_row row;
    hs_allocations *allocations = &in->profile->allocations;
    HS_TRY(thread_of(in, event, &thread, err));
    HS_TRY(add_row(&allocations->rows, hs_allocation_layout, &row, err));
    allocations->time_ns[row] = event->field[HS_FIELD_TS];
    allocations->bytes[row] = bytes;
    allocations->total_bytes[row] = total_bytes >= 0 && total_bytes < MOST_BYTES ? total_bytes : HS_UNKNOWN;
    allocations->address[row] = (uint64_t)hs_raw_field(event, HS_FIELD_ADDRESS, 0);
    allocations->thread[row] = thread;
    allocations->device[row] = device;
    return HS_OK;
}

static hs_status add_event(hs_ingest *in, const hs_raw_event *event, int64_t legacy_device, hs_error *err) {
    int64_t *notices = in->profile->notices;
    bool is_span = event->phase == 'X', refused = !is_span && hs_slice_is(event->name, "[OutOfMemory]");
    if (is_span ? event->category == HS_CAT_BOOKKEEPING : !refused && !hs_slice_is(event->name, "[memory]"))
        return HS_OK;
    int64_t start_ns = hs_raw_field(event, HS_FIELD_TS, MOST_NS);
    if (start_ns >= MOST_NS || start_ns <= -MOST_NS / 2)
        notices[HS_NOTICE_NO_TIME]++;
    else if (!is_span)
        return add_allocation(in, event, refused, err);
    else if (event->category == HS_CAT_UNKNOWN)
        notices[HS_NOTICE_UNKNOWN_CATEGORY]++;
    else if (hs_raw_field(event, HS_FIELD_PID, 0) == legacy_device)
        notices[HS_NOTICE_LEGACY_DEVICE]++;
    else
        return event->category <= HS_CAT_FRAME ? add_host_event(in, event, err) : add_work(in, event, err);
    return HS_OK;
}

hs_status hs_ingest_batch(hs_ingest *in, const hs_batch *batch, hs_error *err) {
    for (int notice = 0; notice < HS_NOTICE_KINDS; notice++)
        in->profile->notices[notice] += batch->notices[notice];
    int64_t legacy_device = hs_raw_label(hs_slice_of("CUDA functions"));
    for (size_t i = 0; i < batch->events.len; i++)
        HS_TRY(add_event(in, &batch->events.at[i], legacy_device, err));
    return HS_OK;
}

static void free_spellings(hs_spellings *spellings) {
    hs_strings_free(&spellings->raw);
    hs_vec_free(&spellings->spelled);
}

void hs_ingest_free(hs_ingest *in) {
    free_spellings(&in->names);
    free_spellings(&in->shapes);
    hs_map_free(&in->details);
    hs_map_free(&in->geometries);
    hs_map_free(&in->threads);
    hs_text_free(&in->scratch);
}
