/* tokenizer.h: a stretch of the traceEvents array in, plain structs out. It touches nothing shared, so any
 * number of stretches can be tokenized at once. What it makes of an event does not depend on where the
 * stretch ends: when it cannot tell yet, it stops before that event. */
#pragma once

#include "base/vec.h"
#include "import/kineto/json_cursor.h"

typedef enum {
    HS_CAT_OP, /* Also an event with no category, as the legacy exporter writes them. */
    HS_CAT_ANNOTATION,
    HS_CAT_CALL,
    HS_CAT_FRAME,
    HS_CAT_KERNEL,
    HS_CAT_COPY,
    HS_CAT_MEMSET,
    HS_CAT_DEVICE_ANNOTATION,
    HS_CAT_MTIA,
    HS_CAT_LEGACY_LAUNCH,
    HS_CAT_BOOKKEEPING,
    HS_CAT_UNKNOWN,
} hs_category;

typedef enum {
    HS_FIELD_TS,
    HS_FIELD_DUR,
    HS_FIELD_PID,
    HS_FIELD_TID,
    HS_FIELD_SEQUENCE,
    HS_FIELD_FORWARD_THREAD,
    HS_FIELD_CORRELATION,
    HS_FIELD_DEVICE,
    HS_FIELD_DEVICE_TYPE,
    HS_FIELD_STREAM,
    HS_FIELD_BYTES,
    HS_FIELD_TOTAL_BYTES,
    HS_FIELD_ADDRESS,
    HS_FIELD_OCCUPANCY,
    HS_FIELD_REGISTERS,
    HS_FIELD_SHARED_BYTES,
    HS_FIELD_BLOCKS_PER_SM, /* In thousandths. */
    HS_FIELD_COUNT,
} hs_field;

/* The slices point into the tokenized text, and still hold their escapes. */
typedef struct {
    int64_t field[HS_FIELD_COUNT];
    hs_slice name, shapes, values, stack, group, grid, block;
    uint32_t name_hash, shapes_hash;
    uint32_t present; /* One bit for each field that was read. */
    char phase;
    uint8_t category;
    char type_letter; /* Tells the first input's type: float, double, or c10's Half and BFloat16. Else 0. */
} hs_raw_event;

static inline int64_t hs_raw_field(const hs_raw_event *event, hs_field field, int64_t otherwise) {
    return event->present >> field & 1 ? event->field[field] : otherwise;
}

/* A pid or tid that is text, such as "CPU functions", stands for this number. */
int64_t hs_raw_label(hs_slice text);

typedef enum {
    HS_BATCH_MORE,      /* The text from `used` on must be offered again, with what follows it. */
    HS_BATCH_ARRAY_END, /* The trailer begins at `used`. */
    HS_BATCH_TOO_DEEP,
    HS_BATCH_NO_MEMORY,
} hs_batch_end;

typedef struct {
    HS_VEC(hs_raw_event) events; /* Spans and instants. Flows and metadata are only counted. */
    int64_t seen;
    int64_t notices[HS_NOTICE_KINDS];
    size_t used;
    hs_batch_end end;
} hs_batch;

/* Refills `batch` from `text`, which is padded and begins between two events. `last`: nothing follows it. */
typedef void hs_tokenizer(hs_slice text, bool last, hs_batch *batch);
hs_tokenizer hs_tokenize_portable, hs_tokenize_avx2;

/* The fastest that this processor can run. HOTSTEP_SCANNER=portable overrules that. */
hs_tokenizer *hs_best_tokenizer(void);

/* Guesses, by their look, where the first or last event after text.at[0] starts. NULL if none does. */
const char *hs_first_event_start(hs_slice text);
const char *hs_last_event_start(hs_slice text);
