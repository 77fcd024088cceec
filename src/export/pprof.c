/* A flame as a gzipped Profile message of pprof's profile.proto. Each frame gets one Location and one
 * Function, whose id is the frame's index plus one. */
#include "base/units.h"
#include "export/flame_formats.h"
#include "export/frame_label.h"
#include "format/terminal.h"

#define ZLIB_CONST
#include <limits.h>
#include <zlib.h>

/* Field numbers of Profile, ValueType, Sample, Label, Mapping, Location, Line and Function. */
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, TIME = 9, DURATION, DEFAULT_TYPE = 14 };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, HAS_FUNCTIONS = 7, HAS_FILES, HAS_LINES };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

static const char *const sample_types[HS_WEIGHT_CALLS] = {"cpu-time", "gpu-time", "alloc-space", "run-time"};

/* Protobuf puts a message's length before its bytes. So a nested message is built in the buffer for its
 * depth, and then moved to the enclosing message's buffer: from `inner` to `outer` to `profile`. */
typedef struct {
    hs_text profile, outer, inner;
    hs_text text;       /* Pending text for put_pending_text. */
    hs_strings strings; /* Becomes pprof's string table, with the same ids. */
} encoder;

static void put_varint(hs_text *out, uint64_t value) {
    char bytes[10];
    size_t len = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[len++] = (char)(value | 0x80);
    bytes[len++] = (char)value;
    hs_text_append(out, (hs_slice){bytes, len});
}

static void put_number(hs_text *out, unsigned field, int64_t value) {
    put_varint(out, field << 3);
    put_varint(out, (uint64_t)value);
}

static void put_bytes(hs_text *out, unsigned field, hs_slice bytes) {
    put_varint(out, field << 3 | 2);
    put_varint(out, bytes.len);
    hs_text_append(out, bytes);
}

static void move_message(hs_text *out, unsigned field, hs_text *message) {
    put_bytes(out, field, hs_text_slice(message));
    hs_text_clear(message);
}

/* Interns `e->text`, writes its index in the string table, and clears it. */
static void put_pending_text(encoder *e, hs_text *out, unsigned field) {
    hs_str id = hs_intern(&e->strings, hs_text_slice(&e->text));
    out->failed |= id == HS_NONE;
    put_number(out, field, id);
    hs_text_clear(&e->text);
}

static void put_string(encoder *e, hs_text *out, unsigned field, const char *text) {
    hs_put_safe(&(hs_terminal){&e->text}, text, 0);
    put_pending_text(e, out, field);
}

/* Adds a label to the sample in `e->outer`, unless `text` is empty. */
static void put_text_label(encoder *e, const char *key, const char *text) {
    if (!*text)
        return;
    put_string(e, &e->inner, LABEL_KEY, key);
    put_string(e, &e->inner, LABEL_TEXT, text);
    move_message(&e->outer, SAMPLE_LABEL, &e->inner);
}

/* Adds a label to the sample in `e->outer`, unless `number` is HS_UNKNOWN. */
static void put_number_label(encoder *e, const char *key, int64_t number) {
    if (number == HS_UNKNOWN)
        return;
    put_string(e, &e->inner, LABEL_KEY, key);
    put_number(&e->inner, LABEL_NUMBER, number);
    move_message(&e->outer, SAMPLE_LABEL, &e->inner);
}

static void put_sample(encoder *e, const hs_flame *f, const hs_sample *sample, size_t types) {
    const hs_origin *origin = &f->origins.at[sample->origin];
    for (uint32_t node = sample->node; node; node = f->nodes.at[node].parent)
        put_varint(&e->inner, f->nodes.at[node].frame + 1);
    move_message(&e->outer, SAMPLE_LOCATIONS, &e->inner);
    for (size_t i = 0; i < types; i++)
        put_varint(&e->inner, (uint64_t)sample->weight[i]);
    move_message(&e->outer, SAMPLE_VALUES, &e->inner);
    put_text_label(e, "thread name", origin->thread);
    put_number_label(e, "thread id", origin->tid);
    put_text_label(e, "gpu device name", origin->device);
    if (origin->rank != HS_UNKNOWN) /* As text, because pprof drops a numeric label of 0. */
        put_text_label(e, "rank", hs_number(origin->rank).text);
    move_message(&e->profile, SAMPLE, &e->outer);
}

static void put_frame(encoder *e, const hs_frame *frame, int64_t id) {
    bool is_line = frame->kind == HS_FRAME_LINE || frame->kind == HS_FRAME_LIBRARY;
    put_number(&e->outer, FUNCTION_ID, id);
    hs_format_frame(&e->text, is_line ? &(hs_frame){.name = frame->name} : frame, 0);
    put_pending_text(e, &e->outer, FUNCTION_NAME);
    put_string(e, &e->outer, FUNCTION_FILE, is_line ? frame->file : "");
    move_message(&e->profile, FUNCTION, &e->outer);
    put_number(&e->outer, LOCATION_ID, id);
    put_number(&e->outer, LOCATION_MAPPING, 1);
    put_number(&e->inner, LINE_FUNCTION, id);
    put_number(&e->inner, LINE_NUMBER, frame->line);
    move_message(&e->outer, LOCATION_LINE, &e->inner);
    move_message(&e->profile, LOCATION, &e->outer);
}

/* A mapping that claims to be symbolized already stops pprof from looking for a binary. */
static void put_mapping(encoder *e) {
    put_number(&e->outer, MAPPING_ID, 1);
    put_string(e, &e->outer, MAPPING_FILE, "python");
    for (unsigned field = HAS_FUNCTIONS; field <= HAS_LINES; field++)
        put_number(&e->outer, field, true);
    move_message(&e->profile, MAPPING, &e->outer);
}

static bool gzip(const hs_text *plain, hs_text *out) {
    enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };
    z_stream z = {.next_in = (const Bytef *)plain->at, .avail_in = (uInt)plain->len};
    if (plain->len > UINT_MAX || deflateInit2(&z, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
                                              MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    int status = Z_OK;
    while (status == Z_OK) {
        char bytes[16384];
        z.next_out = (Bytef *)bytes;
        z.avail_out = sizeof bytes;
        status = deflate(&z, Z_FINISH);
        hs_text_append(out, (hs_slice){bytes, sizeof bytes - z.avail_out});
    }
    deflateEnd(&z);
    return status == Z_STREAM_END;
}

void hs_flame_pprof(const hs_flame *f, hs_weight weight, hs_interval profiled, hs_text *out) {
    assert(weight < HS_COUNT(sample_types));
    encoder e = {0};
    /* A trace has no whole run. */
    size_t types =
        f->nodes.at->total[HS_WEIGHT_RUN] || weight == HS_WEIGHT_RUN ? HS_COUNT(sample_types) : HS_WEIGHT_RUN;
    for (hs_weight w = 0; w < types; w++) {
        put_string(&e, &e.outer, TYPE_NAME, sample_types[w]);
        put_string(&e, &e.outer, TYPE_UNIT, w == HS_WEIGHT_MEMORY ? "bytes" : "nanoseconds");
        move_message(&e.profile, SAMPLE_TYPE, &e.outer);
    }
    for (const hs_sample *s = f->samples.at; s != hs_vec_end(&f->samples); s++)
        if (s->weight[HS_WEIGHT_CPU] || s->weight[HS_WEIGHT_DEVICE] || s->weight[HS_WEIGHT_MEMORY] ||
            s->weight[HS_WEIGHT_RUN])
            put_sample(&e, f, s, types);
    put_mapping(&e);
    for (size_t i = 0; i < f->frames.len; i++)
        put_frame(&e, &f->frames.at[i], (int64_t)i + 1);
    put_number(&e.profile, TIME, profiled.start_ns);
    put_number(&e.profile, DURATION, profiled.end_ns - profiled.start_ns);
    put_string(&e, &e.profile, DEFAULT_TYPE, sample_types[weight]);
    for (hs_str id = 0; id < hs_strings_count(&e.strings); id++)
        put_bytes(&e.profile, STRING, hs_slice_of(hs_string(&e.strings, id)));
    bool ok =
        !e.profile.failed && !e.outer.failed && !e.inner.failed && !e.text.failed && gzip(&e.profile, out);
    out->failed |= !ok;
    hs_text_free(&e.profile);
    hs_text_free(&e.outer);
    hs_text_free(&e.inner);
    hs_text_free(&e.text);
    hs_strings_free(&e.strings);
}
