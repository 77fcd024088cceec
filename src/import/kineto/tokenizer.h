/* tokenizer.h: turns a block of the traceEvents array into plain structs. It uses no shared state, so any
 * number of blocks can be tokenized at once. The result for an event does not depend on where the block ends:
 * if the tokenizer needs more text to decide, it stops before that event. */
#pragma once

#include "base/vec.h"
#include "import/kineto/json_cursor.h"

/* An event's "cat". The host's categories come first, up to HS_CAT_FRAME. */
typedef enum {
    HS_CAT_OP, /* Also an event with no category, as the legacy exporter writes them. */
    HS_CAT_ANNOTATION,
    HS_CAT_CALL,
    HS_CAT_FRAME,
    HS_CAT_KERNEL,
    HS_CAT_COPY,
    HS_CAT_MEMSET,
    HS_CAT_DEVICE_ANNOTATION,
    HS_CAT_MTIA,          /* A kernel or a copy on Meta's accelerator. */
    HS_CAT_LEGACY_LAUNCH, /* The legacy profiler's arrow from an operator to the GPU. */
    HS_CAT_BOOKKEEPING,   /* Known, and of no use here. */
    HS_CAT_UNKNOWN,
} hs_category;

/* The numeric members of an event and of its "args". All before HS_FIELD_BLOCKS_PER_SM are integers. */
typedef enum {
    HS_FIELD_TS, /* This and the next are in nanoseconds. */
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

/* One event. The slices point into the tokenized text, and still hold their escapes. */
typedef struct {
    int64_t field[HS_FIELD_COUNT]; /* Valid only where `present` says so. */
    hs_slice name, shapes, values, stack, group, grid, block;
    uint32_t name_hash, shapes_hash; /* From hs_hash_bytes. */
    uint32_t present;                /* One bit for each field that was read. */
    char phase;                      /* The event's "ph", or 0. */
    uint8_t category;                /* hs_category */
    /* The first input's type: 'f' for float, 'd' for double, 'h' for Half or BFloat16; or 0. */
    char type_letter;
} hs_raw_event;

/* Returns `field`, or `otherwise` if the event lacks it. */
static inline int64_t hs_raw_field(const hs_raw_event *event, hs_field field, int64_t otherwise) {
    return event->present >> field & 1 ? event->field[field] : otherwise;
}

/* Converts a pid or tid that is a string to a number: its value if it is numeric, or else a hash that is
 * above every real id, as for "CPU functions". */
int64_t hs_raw_id_from_text(hs_slice text);

/* Why the tokenizer stopped. */
typedef enum {
    HS_BATCH_MORE,      /* The text from `used_bytes` on must be passed again, with what follows it. */
    HS_BATCH_ARRAY_END, /* The trailer begins at `used_bytes`. */
    HS_BATCH_TOO_DEEP,
    HS_BATCH_NO_MEMORY,
} hs_batch_end;

/* The result for one block. Zero-initialise it; the caller frees `events`. */
typedef struct {
    HS_VEC(hs_raw_event) events; /* Complete events ("X") and instants. */
    int64_t event_count;         /* Of all events, including the flows and metadata that are dropped. */
    int64_t import_stats[HS_STAT_KINDS];
    size_t used_bytes;
    hs_batch_end end;
} hs_batch;

/* Overwrites `batch` with the events in `text`, which is padded (hs_json_pad) and begins between two events.
 * `last` says that no text follows. */
typedef void hs_tokenizer(hs_slice text, bool last, hs_batch *batch);
hs_tokenizer hs_tokenize_portable, hs_tokenize_avx2;

/* Returns the fastest tokenizer that this processor supports and HOTSTEP_SCANNER allows. */
hs_tokenizer *hs_best_tokenizer(void);
