/* header.c: parses the top-level members that hotstep uses, and says what a file is if it is not a trace. */
#include "import/kineto/header.h"

#include "import/kineto/json_cursor.h"
#include "import/kineto/normalize.h"

#define UTF8_BOM "\xef\xbb\xbf"
#define MAX_BASE_NS (INT64_C(1) << 62)

typedef struct {
    hs_json json;
    const char *start; /* Of the text; `events_at` counts from here. */
    hs_header *header;
    hs_profile *profile;
    bool out_of_memory;
} parser;

static void read_distributed_info(parser *p) {
    hs_slice key;
    HS_JSON_EACH_MEMBER(&p->json, key) {
        int64_t number = hs_json_number(&p->json, 0);
        if (hs_slice_is(key, "rank") && number >= 0 && p->profile->rank == HS_UNKNOWN)
            p->profile->rank = number;
        else if (hs_slice_is(key, "world_size"))
            p->profile->world_size = number;
    }
}

static void read_device(parser *p) {
    int64_t id = HS_UNKNOWN;
    hs_text name = {0};
    hs_slice key;
    HS_JSON_EACH_MEMBER(&p->json, key) {
        hs_slice value = hs_json_value(&p->json);
        if (hs_slice_is(key, "id"))
            id = hs_json_decimal(value, 0);
        else if (hs_slice_is(key, "computeMajor"))
            p->profile->capability = hs_max(p->profile->capability, hs_json_decimal(value, 0));
        else if (hs_slice_is(key, "name"))
            hs_normalize_string(&name, value);
    }
    if (id >= 0 && id < HS_MAX_DEVICES && p->json.state == HS_JSON_OK) {
        hs_str text = name.failed ? HS_NONE : hs_intern(&p->profile->strings, hs_text_slice(&name));
        if (text == HS_NONE || !hs_map_put(&p->profile->device_names, (uint64_t)id, text))
            p->out_of_memory = true;
    }
    hs_text_free(&name);
}

static void read_devices(parser *p) {
    hs_json *json = &p->json;
    while (json->state == HS_JSON_OK && *json->at != ']') {
        if (*json->at == '[' || *json->at == ',')
            json->at++;
        else if (hs_json_enter(json))
            read_device(p);
        else
            hs_json_stop(json, HS_JSON_BROKEN);
        json->at = hs_json_after_blanks(json->at);
    }
    if (json->state == HS_JSON_OK)
        json->at++;
}

static void skip_value(hs_json *json) {
    const char *closing_quote = hs_json_embedded_object_end(json);
    if (closing_quote)
        json->at = closing_quote + 1;
    else
        hs_json_value(json);
}

static void read_member(parser *p, hs_slice key) {
    hs_json *json = &p->json;
    if (hs_slice_is(key, "traceEvents") && *json->at == '[') {
        p->header->events_at = (size_t)(json->at + 1 - p->start);
    } else if (hs_slice_is(key, "baseTimeNanoseconds")) {
        int64_t base_ns = hs_json_number(json, 0);
        bool is_complete = json->at < json->end; /* A number at the very end may have lost digits. */
        if (base_ns >= 0 && base_ns < MAX_BASE_NS && is_complete)
            p->header->base_ns = base_ns;
    } else if (hs_slice_is(key, "distributedInfo") && hs_json_enter(json)) {
        read_distributed_info(p);
    } else if (hs_slice_is(key, "deviceProperties") && *json->at == '[') {
        read_devices(p);
    } else {
        skip_value(json);
    }
}

/* Returns the first key at or after `at` that read_member knows, or NULL. */
static const char *next_known_key(const char *at, const char *end) {
    static const char *const keys[] = {"\"traceEvents\"", "\"baseTimeNanoseconds\"", "\"distributedInfo\"",
                                       "\"deviceProperties\""};
    for (; at < end; at++) {
        at = memchr(at, '"', (size_t)(end - at));
        if (!at)
            break;
        for (size_t i = 0; i < HS_COUNT(keys); i++) {
            size_t len = strlen(keys[i]);
            if (memcmp(at, keys[i], len) == 0 && *hs_json_after_blanks(at + len) == ':')
                return at;
        }
    }
    return NULL;
}

/* Reads members up to the events or the end of the text. After damage, or after the object's closing brace,
 * it continues at the next known key. `first` is as for hs_json_member. */
static hs_status read_members(parser *p, bool first, bool last, hs_error *err) {
    enum { MAX_ATTEMPTS = 64 }; /* Each attempt may scan the whole text. */
    hs_json *json = &p->json;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        const char *member = json->at; /* The latest member that was begun. */
        hs_slice key;
        for (; !p->header->events_at && hs_json_member(json, first, &key); first = false) {
            member = key.at;
            read_member(p, key);
        }
        if (p->out_of_memory)
            return hs_fail_memory(err);
        if (json->state == HS_JSON_TOO_DEEP)
            return hs_fail(err, HS_ERR_LIMIT, "JSON nests deeper than %d levels", HS_JSON_MAX_DEPTH);
        if (json->repairs)
            p->header->damaged++;
        if (p->header->events_at || (json->state == HS_JSON_SHORT && !last))
            break;
        bool closed = json->state == HS_JSON_OK;
        const char *next = next_known_key(closed ? json->at : member, json->end);
        if (!closed)
            p->header->damaged++;
        if (!next)
            break;
        *json = (hs_json){.at = next, .end = json->end};
        first = true;
    }
    return HS_OK;
}

/* The padding makes a short text safe. */
static const char *describe_other_text(hs_slice text) {
    bool is_log = memcmp(text.at, HS_LOG_MAGIC, strlen(HS_LOG_MAGIC)) == 0;
    return is_log ? "one log of a run; name its folder instead" : "not JSON";
}

hs_status hs_header_read(hs_slice text, bool last, hs_header *header, hs_profile *profile, hs_error *err) {
    enum { MAX_PREAMBLE_BYTES = 64 * 1024 }; /* How much other text is searched for the start of a trace. */
    const char *end = text.at + text.len;
    size_t bom_len = memcmp(text.at, UTF8_BOM, strlen(UTF8_BOM)) == 0 ? strlen(UTF8_BOM) : 0;
    const char *at = hs_json_after_blanks(text.at + bom_len);
    header->damaged = 0;
    if (at >= end)
        return last ? hs_fail(err, HS_ERR_FORMAT, "the file is empty") : HS_OK;
    if (*at == '[' && strchr("{]", *hs_json_after_blanks(at + 1))) {
        header->events_at = (size_t)(at + 1 - text.at);
        header->bare_array = true;
        return HS_OK;
    }
    parser p = {.json = {.at = at, .end = end}, .start = text.at, .header = header, .profile = profile};
    bool is_object = hs_json_enter(&p.json);
    /* A trace that was captured from a job's output may have other text before it. Treat that text as damage,
     * so that read_members searches on for a known key. */
    if (!is_object)
        p.json.state = HS_JSON_BROKEN;
    HS_TRY(read_members(&p, true, last, err));
    bool needs_more_text = !last && (is_object || text.len < MAX_PREAMBLE_BYTES);
    if (header->events_at || needs_more_text)
        return HS_OK;
    const char *what =
        is_object || *at == '[' ? "JSON with no \"traceEvents\" array" : describe_other_text(text);
    return hs_fail(err, HS_ERR_FORMAT, "not a torch.profiler trace: it is %s", what);
}

hs_status hs_trailer_read(hs_slice text, hs_header *header, hs_profile *profile, hs_error *err) {
    header->events_at = 0;
    parser p = {.json = {.at = text.at, .end = text.at + text.len},
                .start = text.at,
                .header = header,
                .profile = profile};
    return header->bare_array ? HS_OK : read_members(&p, false, true, err);
}
