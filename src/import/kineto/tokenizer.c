/* tokenizer.c: the hot loop of importing a trace. It is compiled twice, with and without HS_SCAN_AVX2; see
 * simd_scan.h. Each event is first parsed as valid JSON. If that fails, it is parsed again in lenient mode,
 * up to where the next event seems to start, and skipped if that fails too. */
#include "import/kineto/tokenizer.h"

#include "base/cpu_features.h"
#include "base/hash.h"
#include "import/kineto/event_boundaries.h"
#include "import/kineto/key_predictor.h"

#ifdef HS_SCAN_AVX2
#define hs_tokenize hs_tokenize_avx2
#else
#define hs_tokenize hs_tokenize_portable

/* Only the portable copy defines these two functions. */
hs_tokenizer *hs_best_tokenizer(void) {
#ifdef HS_HAVE_AVX2
    if (hs_cpu_use_avx2())
        return hs_tokenize_avx2;
#endif
    return hs_tokenize_portable;
}

int64_t hs_raw_id_from_text(hs_slice text) {
    int64_t number = hs_json_decimal(text, 0);
    return number != HS_UNKNOWN ? number : (int64_t)(hs_hash_bytes(text) >> 2 | UINT64_C(1) << 62);
}
#endif

HS_INLINE bool ends_with(hs_slice text, const char *suffix) {
    size_t len = strlen(suffix);
    return text.len >= len && memcmp(text.at + text.len - len, suffix, len) == 0;
}

/* The most frequent categories are tested first. The capitalised names are from older versions of torch. */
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

HS_INLINE void clear_text_args(hs_raw_event *event) {
    const hs_slice empty = {"", 0};
    event->shapes = empty;
    event->values = empty;
    event->stack = empty;
    event->group = empty;
    event->grid = empty;
    event->block = empty;
}

/* The ids of keys. A key with a numeric value has its hs_field as its id, so these continue that enum. */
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
    hs_key_predictor event, args;
} predictors;

/* Classifies the first string of an "Input type" array by its first bytes; see hs_raw_event. */
HS_INLINE char type_letter(hs_slice types) {
    enum { MAX_OFFSET = 32, PREFIX_LEN = 7 };
    const char *quote = memchr(types.at, '"', (size_t)hs_min((int64_t)types.len, MAX_OFFSET));
    if (!quote || types.at + types.len - quote <= PREFIX_LEN)
        return '\0';
    if (memcmp(quote, "\"float\"", PREFIX_LEN) == 0 || memcmp(quote, "\"double", PREFIX_LEN) == 0)
        return quote[1];
    if (memcmp(quote, "\"c10::H", PREFIX_LEN) == 0 || memcmp(quote, "\"c10::B", PREFIX_LEN) == 0)
        return 'h';
    return '\0';
}

/* The cursor is just inside the opening brace of "args". */
HS_INLINE void read_args(hs_json *json, hs_key_predictor *predictor, hs_raw_event *event) {
    hs_key_prefix *key = NULL;
    for (;;) {
        key = hs_key_predictor_next(predictor, arg_keys, json, key);
        if (!key)
            return;
        if (key->id < HS_FIELD_BLOCKS_PER_SM) {
            set_field(event, key->id, hs_json_number(json, 0));
            continue;
        }
        hs_slice value = hs_json_value(json);
        switch (key->id) {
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

/* Reads microseconds, and returns nanoseconds. */
HS_INLINE int64_t read_time(hs_json *json) {
    if (HS_UNLIKELY(*json->at == '"'))
        json->repairs |= 1u << HS_STAT_QUOTED_TIME;
    return hs_json_number(json, 3);
}

/* Reads a pid or a tid. */
HS_INLINE int64_t read_id(hs_json *json) {
    return *json->at == '"' ? hs_raw_id_from_text(hs_json_string(json, false)) : hs_json_number(json, 0);
}

/* The cursor is on the event's opening brace. Afterwards its state says whether the event is usable. */
HS_INLINE void read_event(hs_json *json, predictors *keys, hs_raw_event *event) {
    event->name = (hs_slice){"", 0};
    clear_text_args(event);
    event->present = 0;
    event->phase = '\0';
    event->type_letter = '\0';
    event->category = HS_CAT_OP;
    /* In lenient mode the search for the end of a name may scan the whole event. To keep the time linear,
     * only the first "name" member gets that search. */
    bool is_first_name = true;
    hs_key_prefix *key = NULL;
    json->at++;
    for (;;) {
        key = hs_key_predictor_next(&keys->event, event_keys, json, key);
        if (!key)
            return;
        int id = key->id;
        bool is_text = *json->at == '"';
        if (id == PHASE && is_text) {
            event->phase = *hs_json_string(json, false).at;
        } else if (id == CATEGORY && is_text) {
            event->category = category_of(hs_json_string(json, false));
        } else if (id == NAME && is_text) {
            event->name = hs_json_string(json, is_first_name);
            is_first_name = false;
        } else if (id == HS_FIELD_PID || id == HS_FIELD_TID) {
            set_field(event, id, read_id(json));
        } else if (id == HS_FIELD_TS || id == HS_FIELD_DUR) {
            set_field(event, id, read_time(json));
        } else if (id == ARGS && hs_json_enter(json)) {
            read_args(json, &keys->args, event);
        } else {
            hs_json_value(json);
        }
    }
}

/* Counts `event` and its repairs. It was read into the slot after the batch's last event, and stays there
 * only if it is a complete event or an instant. */
HS_INLINE void finish_event(hs_batch *batch, hs_raw_event *event, uint32_t repairs) {
    assert(event == &batch->events.at[batch->events.len]);
    for (; HS_UNLIKELY(repairs); repairs &= repairs - 1)
        batch->import_stats[hs_first_bit(repairs)]++;
    batch->event_count += event->phase != '\0';
    if (HS_UNLIKELY(event->category == HS_CAT_LEGACY_LAUNCH)) {
        batch->import_stats[HS_STAT_LEGACY_LAUNCH] += event->phase == 's';
    } else if (event->phase == 'X' || event->phase == 'i' || event->phase == 'I') {
        /* Hashing here runs in parallel; the parser, which interns the strings, runs on one thread at
         * a time. */
        event->name_hash = (uint32_t)hs_hash_bytes(event->name);
        event->shapes_hash = (uint32_t)hs_hash_bytes(event->shapes);
        batch->events.len++;
    } else if (event->phase == 'B' || event->phase == 'E') {
        batch->import_stats[HS_STAT_UNPAIRED_PHASE]++;
    } else if (event->phase == '\0') {
        batch->import_stats[HS_STAT_BROKEN_EVENT]++;
    }
}

/* Searches arguments that cannot be parsed for the correlation id, which ties a kernel to its operator. */
static void salvage_correlation(hs_slice text, hs_raw_event *event) {
    static const char key[] = "\"correlation\":";
    const char *found = memmem(text.at, text.len, key, strlen(key));
    if (!found)
        return;
    hs_json json = {.at = hs_json_after_blanks(found + strlen(key)), .end = text.at + text.len};
    if (hs_json_is_digit(*json.at))
        set_field(event, HS_FIELD_CORRELATION, hs_json_number(&json, 0));
}

/* Parses the text from `start` to `limit` again, in lenient mode. If that fails too, keeps the event without
 * its arguments provided that its name, times and thread were read. Returns where to continue. */
static const char *retry_leniently(const char *start, const char *limit, predictors *keys, hs_batch *batch) {
    hs_raw_event *event = &batch->events.at[batch->events.len];
    hs_json json = {.at = start, .end = limit, .lenient = true};
    if (*start == '{') {
        read_event(&json, keys, event);
        if (json.state == HS_JSON_OK && json.at <= limit) {
            finish_event(batch, event, json.repairs ? json.repairs : 1u << HS_STAT_STRAY_QUOTES);
            return json.at;
        }
        uint32_t essential = 1 << HS_FIELD_TS | 1 << HS_FIELD_DUR | 1 << HS_FIELD_TID;
        if (event->name.len && (event->present & essential) == essential) {
            clear_text_args(event);
            salvage_correlation(hs_slice_between(start, limit), event);
            finish_event(batch, event, 1u << HS_STAT_LOST_ARGS);
            return limit;
        }
    }
    batch->import_stats[HS_STAT_BROKEN_EVENT]++;
    return limit;
}

/* Whether the text ends as a complete trace does: with ']', or with '}' somewhere after a ']'. */
static bool ends_like_trace(const char *start, const char *end) {
    while (end > start && (unsigned char)end[-1] <= ' ')
        end--;
    return end > start && (end[-1] == ']' || (end[-1] == '}' && memchr(start, ']', (size_t)(end - start))));
}

/* Handles an event whose parse ended in `state`. Returns where to continue, or NULL to end the batch. */
static const char *recover(const char *start, const char *end, hs_json_state state, bool last,
                           predictors *keys, hs_batch *batch) {
    if (state == HS_JSON_TOO_DEEP) {
        batch->end = HS_BATCH_TOO_DEEP;
        return NULL;
    }
    if (state == HS_JSON_SHORT && !last)
        return NULL;
    const char *next = hs_first_event_start(hs_slice_between(start, end));
    if (next)
        return retry_leniently(start, next, keys, batch);
    if (!last || state == HS_JSON_SHORT)
        return NULL;
    next = retry_leniently(start, end, keys, batch);
    if (next == end && ends_like_trace(start, end))
        batch->end = HS_BATCH_ARRAY_END; /* The array's bracket was among the skipped bytes. */
    return next == end ? NULL : next;
}

void hs_tokenize(hs_slice text, bool last, hs_batch *batch) {
    assert(text.at[text.len] == '"'); /* The padding. */
    *batch = (hs_batch){.events = {.at = batch->events.at, .cap = batch->events.cap}};
    const char *end = text.at + text.len;
    predictors keys = {0};
    for (const char *at = text.at; at;) {
        at = hs_json_after_blanks(at + (*at == ','));
        if (*at == ',')
            continue;
        batch->used_bytes = (size_t)(at - text.at);
        if (at >= end)
            return;
        if (*at == ']') {
            batch->used_bytes++;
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
            read_event(&json, &keys, event);
        if (HS_LIKELY(json.state == HS_JSON_OK)) {
            finish_event(batch, event, json.repairs);
            at = json.at;
        } else {
            at = recover(at, end, json.state, last, &keys, batch);
        }
    }
}
