/* Compiled twice; see scan.h. */
#include "import/kineto/tokenizer.h"

#include "base/hash.h"
#include "import/kineto/key_predictor.h"

#ifdef HS_SCAN_AVX2
#define hs_tokenize hs_tokenize_avx2
#else
#define hs_tokenize hs_tokenize_portable
#endif

HS_INLINE bool ends_with(hs_slice text, const char *suffix) {
    size_t len = strlen(suffix);
    return text.len >= len && memcmp(text.at + text.len - len, suffix, len) == 0;
}

HS_INLINE hs_category category_of(hs_slice cat) {
    if (hs_slice_is(cat, "cpu_op") || hs_slice_is(cat, "Operator") || hs_slice_is(cat, "cpu_instant_event") ||
        !cat.len)
        return HS_CAT_OP;
    if (hs_slice_is(cat, "python_function"))
        return HS_CAT_FRAME;
    if (ends_with(cat, "_runtime") || ends_with(cat, "_driver") || hs_slice_is(cat, "Runtime"))
        return HS_CAT_CALL;
    if (hs_slice_is(cat, "kernel") || hs_slice_is(cat, "Kernel"))
        return HS_CAT_KERNEL;
    if (hs_slice_is(cat, "user_annotation"))
        return HS_CAT_ANNOTATION;
    if (hs_slice_is(cat, "ac2g") || hs_slice_is(cat, "fwdbwd"))
        return HS_CAT_BOOKKEEPING;
    if (hs_slice_is(cat, "gpu_memcpy") || hs_slice_is(cat, "Memcpy"))
        return HS_CAT_COPY;
    if (hs_slice_is(cat, "gpu_memset") || hs_slice_is(cat, "Memset"))
        return HS_CAT_MEMSET;
    if (hs_slice_is(cat, "gpu_user_annotation"))
        return HS_CAT_DEVICE_ANNOTATION;
    if (hs_slice_is(cat, "mtia_ccp_events"))
        return HS_CAT_MTIA;
    if (hs_slice_is(cat, "Trace") || hs_slice_is(cat, "overhead") || hs_slice_is(cat, "cuda_sync") ||
        hs_slice_is(cat, "cuda_event") || hs_slice_is(cat, "hotstep"))
        return HS_CAT_BOOKKEEPING;
    return hs_slice_is(cat, "cpu_to_cuda") ? HS_CAT_LEGACY_LAUNCH : HS_CAT_UNKNOWN;
}

HS_INLINE void set_field(hs_raw_event *event, hs_field field, int64_t value) {
    event->field[field] = value;
    event->present |= (uint32_t)(value != HS_UNKNOWN) << field;
}

HS_INLINE void clear_texts(hs_raw_event *event) {
    event->shapes = event->values = event->stack = event->group = event->grid = event->block =
        (hs_slice){"", 0};
}

/* What a key stands for. Those below these are the numeric fields. */
enum {
    PHASE = HS_FIELD_COUNT,
    CATEGORY,
    NAME,
    ARGS,
    SHAPES,
    TYPES,
    VALUES,
    STACK,
    GROUP,
    GRID,
    BLOCK,
    IGNORED
};

static const hs_known_key event_keys[] = {
    {"ph", PHASE},       {"cat", CATEGORY},     {"name", NAME}, {"pid", HS_FIELD_PID}, {"tid", HS_FIELD_TID},
    {"ts", HS_FIELD_TS}, {"dur", HS_FIELD_DUR}, {"args", ARGS}, {NULL, IGNORED},
};

static const hs_known_key arg_keys[] = {
    {"Sequence number", HS_FIELD_SEQUENCE},
    {"Fwd thread id", HS_FIELD_FORWARD_THREAD},
    {"correlation", HS_FIELD_CORRELATION},
    {"device", HS_FIELD_DEVICE},
    {"Device Id", HS_FIELD_DEVICE},
    {"Device Type", HS_FIELD_DEVICE_TYPE},
    {"stream", HS_FIELD_STREAM},
    {"Bytes", HS_FIELD_BYTES},
    {"Total Allocated", HS_FIELD_TOTAL_BYTES},
    {"Addr", HS_FIELD_ADDRESS},
    {"est. achieved occupancy %", HS_FIELD_OCCUPANCY},
    {"blocks per SM", HS_FIELD_BLOCKS_PER_SM},
    {"registers per thread", HS_FIELD_REGISTERS},
    {"shared memory", HS_FIELD_SHARED_BYTES},
    {"grid", GRID},
    {"block", BLOCK},
    {"Input Dims", SHAPES},
    {"Input dims", SHAPES},
    {"Input type", TYPES},
    {"Concrete Inputs", VALUES},
    {"Call stack", STACK},
    {"Process Group Name", GROUP},
    {NULL, IGNORED},
};

typedef struct {
    hs_layout event, args;
} layouts;

HS_INLINE char type_letter(hs_slice types) {
    const char *quote = memchr(types.at, '"', (size_t)hs_min((int64_t)types.len, 32));
    size_t left = quote ? (size_t)(types.at + types.len - quote) : 0;
    if (left > 7 && (memcmp(quote, "\"float\"", 7) == 0 || memcmp(quote, "\"double", 7) == 0))
        return quote[1];
    return left > 7 && (memcmp(quote, "\"c10::H", 7) == 0 || memcmp(quote, "\"c10::B", 7) == 0) ? 'h' : '\0';
}

HS_INLINE void read_args(hs_json *json, hs_layout *layout, hs_raw_event *event) {
    for (hs_joint *joint = NULL; (joint = hs_layout_next(layout, arg_keys, json, joint));) {
        if (joint->meaning < HS_FIELD_BLOCKS_PER_SM) {
            set_field(event, joint->meaning, hs_json_number(json, 0));
            continue;
        }
        hs_slice value = hs_json_value(json);
        switch (joint->meaning) {
        case HS_FIELD_BLOCKS_PER_SM:
            set_field(event, HS_FIELD_BLOCKS_PER_SM, hs_json_decimal(value, 3));
            break;
        case SHAPES: event->shapes = value; break;
        case TYPES: event->type_letter = type_letter(value); break;
        case VALUES: event->values = value; break;
        case STACK: event->stack = value; break;
        case GROUP: event->group = value; break;
        case GRID: event->grid = value; break;
        case BLOCK: event->block = value; break;
        default: break;
        }
    }
}

HS_INLINE int64_t read_time(hs_json *json) {
    if (HS_UNLIKELY(*json->at == '"'))
        json->repairs |= 1u << HS_NOTICE_QUOTED_TIME;
    return hs_json_number(json, 3);
}

HS_INLINE int64_t read_id(hs_json *json) {
    return *json->at == '"' ? hs_raw_label(hs_json_string(json, false)) : hs_json_number(json, 0);
}

/* The cursor is on the event's opening brace. */
HS_INLINE void read_event(hs_json *json, layouts *known, hs_raw_event *event) {
    event->name = (hs_slice){"", 0};
    clear_texts(event);
    event->present = 0;
    event->phase = event->type_letter = '\0';
    event->category = HS_CAT_OP;
    size_t names = 0; /* Mending a name reads the whole event, so only the first is treated as one. */
    json->at++;
    for (hs_joint *joint = NULL; (joint = hs_layout_next(&known->event, event_keys, json, joint));) {
        int meaning = joint->meaning;
        bool is_text = *json->at == '"';
        if (meaning == PHASE && is_text)
            event->phase = *hs_json_string(json, false).at;
        else if (meaning == CATEGORY && is_text)
            event->category = category_of(hs_json_string(json, false));
        else if (meaning == NAME && is_text)
            event->name = hs_json_string(json, !names++);
        else if (meaning == HS_FIELD_PID || meaning == HS_FIELD_TID)
            set_field(event, meaning, read_id(json));
        else if (meaning == HS_FIELD_TS || meaning == HS_FIELD_DUR)
            set_field(event, meaning, read_time(json));
        else if (meaning == ARGS && hs_json_enter(json))
            read_args(json, &known->args, event);
        else
            hs_json_value(json);
    }
}

HS_INLINE void keep(hs_batch *batch, hs_raw_event *event, uint32_t repairs) {
    for (; HS_UNLIKELY(repairs); repairs &= repairs - 1)
        batch->notices[hs_first_bit(repairs)]++;
    batch->seen += event->phase != '\0';
    if (HS_UNLIKELY(event->category == HS_CAT_LEGACY_LAUNCH)) {
        batch->notices[HS_NOTICE_LEGACY_LAUNCH] += event->phase == 's';
    } else if (event->phase == 'X' || event->phase == 'i' || event->phase == 'I') {
        /* Hashing here keeps it off the one thread that interns. */
        event->name_hash = (uint32_t)hs_hash_bytes(event->name);
        event->shapes_hash = (uint32_t)hs_hash_bytes(event->shapes);
        batch->events.len++;
    } else if (event->phase == 'B' || event->phase == 'E') {
        batch->notices[HS_NOTICE_UNPAIRED_PHASE]++;
    } else if (event->phase == '\0') {
        batch->notices[HS_NOTICE_BROKEN_EVENT]++;
    }
}

/* Of all the arguments, this one must not be lost: it ties a kernel to its operator. */
static void salvage_correlation(hs_slice text, hs_raw_event *event) {
    static const char key[] = "\"correlation\":";
    const char *found = memmem(text.at, text.len, key, strlen(key));
    hs_json json = {.at = found ? hs_json_after_blanks(found + strlen(key)) : NULL,
                    .end = text.at + text.len};
    if (found && (unsigned)(*json.at - '0') <= 9)
        set_field(event, HS_FIELD_CORRELATION, hs_json_number(&json, 0));
}

/* Tries the text from `start` to `limit` again, trusting none of its strings. Returns where to go on. */
static const char *mend(const char *start, const char *limit, layouts *known, hs_batch *batch) {
    hs_raw_event *event = &batch->events.at[batch->events.len];
    hs_json json = {.at = start, .end = limit, .mending = true};
    if (*start == '{') {
        read_event(&json, known, event);
        if (json.state == HS_JSON_OK && json.at <= limit) {
            keep(batch, event, json.repairs ? json.repairs : 1u << HS_NOTICE_STRAY_QUOTES);
            return json.at;
        }
        uint32_t essential = 1 << HS_FIELD_TS | 1 << HS_FIELD_DUR | 1 << HS_FIELD_TID;
        if (event->name.len && (event->present & essential) == essential) {
            clear_texts(event);
            salvage_correlation(hs_slice_between(start, limit), event);
            keep(batch, event, 1u << HS_NOTICE_LOST_ARGS);
            return limit;
        }
    }
    batch->notices[HS_NOTICE_BROKEN_EVENT]++;
    return limit;
}

/* Whether the text ends the way that a whole trace does. */
static bool ends_closed(const char *start, const char *end) {
    while (end > start && (unsigned char)end[-1] <= ' ')
        end--;
    return end > start && (end[-1] == ']' || (end[-1] == '}' && memchr(start, ']', (size_t)(end - start))));
}

/* Deals with an event that did not parse. Returns where to go on, or NULL when the batch is over. */
static const char *recover(const char *start, const char *end, hs_json_state state, bool last, layouts *known,
                           hs_batch *batch) {
    if (state == HS_JSON_TOO_DEEP) {
        batch->end = HS_BATCH_TOO_DEEP;
        return NULL;
    }
    if (state == HS_JSON_SHORT && !last)
        return NULL;
    const char *next = hs_first_event_start(hs_slice_between(start, end));
    if (next)
        return mend(start, next, known, batch);
    if (!last || state == HS_JSON_SHORT)
        return NULL;
    next = mend(start, end, known, batch);
    if (next == end && ends_closed(start, end))
        batch->end = HS_BATCH_ARRAY_END; /* The array's bracket was among the skipped bytes. */
    return next == end ? NULL : next;
}

void hs_tokenize(hs_slice text, bool last, hs_batch *batch) {
    *batch = (hs_batch){.events = {.at = batch->events.at, .cap = batch->events.cap}};
    const char *end = text.at + text.len;
    layouts known = {0};
    for (const char *at = text.at; at;) {
        at = hs_json_after_blanks(at + (*at == ','));
        if (*at == ',')
            continue;
        batch->used = (size_t)(at - text.at);
        if (at >= end)
            return;
        if (*at == ']') {
            batch->used++;
            batch->end = HS_BATCH_ARRAY_END;
            return;
        }
        if (!hs_vec_reserve(&batch->events, batch->events.len + 1)) {
            batch->end = HS_BATCH_NO_MEMORY;
            return;
        }
        hs_raw_event *event = &batch->events.at[batch->events.len];
        hs_json json = {.at = at, .end = end, .state = *at == '{' ? HS_JSON_OK : HS_JSON_BROKEN};
        if (HS_LIKELY(json.state == HS_JSON_OK))
            read_event(&json, &known, event);
        if (HS_LIKELY(json.state == HS_JSON_OK)) {
            keep(batch, event, json.repairs);
            at = json.at;
        } else {
            at = recover(at, end, json.state, last, &known, batch);
        }
    }
}
