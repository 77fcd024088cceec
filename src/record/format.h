/* format.h: the event log on disk. docs/run-folder.md describes it for other readers.
 *
 * A log is a header followed by 32-byte little-endian records. Its writer stores each record's type last,
 * and the file is zero beyond the last one, so a killed process leaves whole records only.
 * Released numbers keep their meaning. Readers skip types and facts that they do not know, so adding one
 * needs no new version. Times are on the writer's monotonic clock. */
#pragma once

#include "base/base.h"

#define HS_LOG_MAGIC "HOTSTEP\n"
#define HS_LOG_SUFFIX ".hslog"
#define HS_JOB_LOG "job" HS_LOG_SUFFIX /* Written by `hotstep run` itself. */
#define HS_FAILED_MARK                                                                  \
    "not-attached" /* An empty file, made by a Python that could not load the recorder. \
                    */
#define HS_TORCH_MARK                                                                     \
    "torch-imported" /* An empty file, made by any process of the job that imports torch. \
                      */
enum { HS_LOG_VERSION = 1 };

typedef struct {
    char magic[8];
    uint32_t version, pid;
    int64_t epoch_ns; /* Add it to a time to get nanoseconds since 1970. */
    int64_t reserved;
} hs_log_header;

typedef enum {
    HS_RECORD_END,
    HS_RECORD_TEXT,
    HS_RECORD_FACT,
    HS_RECORD_SPAN,
    HS_RECORD_SCOPE,
    HS_RECORD_TALLY,
    HS_RECORD_SEGMENT,
    HS_RECORD_WINDOW,
    HS_RECORD_LINES,
    HS_RECORD_MODULE,
    HS_RECORD_LOADER,
} hs_record_type;

typedef enum {
    HS_FACT_WARNING, /* Text. May repeat. */
    HS_FACT_RANK,
    HS_FACT_CORES,
    HS_FACT_PEAK_RSS,
    HS_FACT_TORCH_VERSION, /* Text. */
    HS_FACT_EXIT_STATUS,
    HS_FACT_SIGNAL,
    HS_FACT_COUNT,
} hs_fact;

/* What the training thread was doing. Spans never overlap: one that another interrupts is cut in pieces. */
typedef enum {
    HS_SPAN_FETCH,   /* The subject is a loader. */
    HS_SPAN_FORWARD, /* The subject is a module, or HS_NONE for a compiled function. */
    HS_SPAN_BACKWARD,
    HS_SPAN_OPTIMIZER, /* The subject tells optimizers apart. */
    HS_SPAN_ZERO_GRAD,
    HS_SPAN_MARK,     /* Has no length: hotstep.step(), or either end of a trace's ProfilerStep. */
    HS_SPAN_OVERHEAD, /* hotstep's own work, which no step is charged for. */
    HS_SPAN_KINDS,
} hs_span_kind;

enum {
    HS_SPAN_PARTIAL = 1 << 0,   /* A later piece completes it. */
    HS_SPAN_OPENING = 1 << 1,   /* A fetch that made a new iterator; a mark that begins a step. */
    HS_SPAN_EVAL_MODE = 1 << 2, /* A forward pass of a module in eval mode. */
    HS_SPAN_GRAPH = 1 << 3,     /* A forward pass whose output carries an autograd graph. */
    HS_SPAN_UNWATCHED = 1 << 4, /* A forward pass whose output was not watched, so `used` says nothing. */
    HS_SPAN_RAISED = 1 << 5,    /* For a fetch, that is how an epoch ends. */
    HS_SPAN_INNER = 1
        << 6, /* A forward pass that is one of several in a forward() that was called directly. */
};

typedef enum {
    HS_SCOPE_LINE,     /* A line of one of the user's functions. */
    HS_SCOPE_MODULE,   /* A call of the module numbered `line`. */
    HS_SCOPE_ACTIVITY, /* A span of the kind numbered `line`. */
} hs_scope_kind;

/* What the source says about a range of lines. */
typedef enum {
    HS_LINES_SOURCE,     /* `text` is the line itself. */
    HS_LINES_FREE_LOOP,  /* A loop whose passes do not depend on each other. */
    HS_LINES_MAKE_BATCH, /* The model's input comes from here. */
    HS_LINES_PREPARE_BATCH,
    HS_LINES_BESIDE_BATCH,   /* In a function that leads to the model, but no part of its input. */
    HS_LINES_SET_BATCH_SIZE, /* Gives the batch size used at line `last`; `text` names the constant that it
                                defines, if any. */
    HS_LINES_FEEDS_BACK,     /* A model's call whose next input comes of its own output, as in generation or a
                                rollout. */
} hs_lines_kind;

enum { HS_LOADER_STREAM = 1 << 0 }; /* Of an IterableDataset, which every worker would read whole. */

enum { HS_WINDOW_CUT = 1 << 0 }; /* It ran out of events or time in the middle of a step. */

/* Texts are numbered from 1 and scopes from 0, in the order of their records. Text 0 is empty. */
typedef struct {
    uint8_t type;
    uint8_t kind;
    uint8_t flags;
    uint8_t used; /* Set later, in place: a backward pass reached this forward pass, or a better window
                     replaced this one. */
    uint32_t id;  /* The scope of a span, tally, segment or loader; the number of a window or module. */
    union {
        struct {
            uint32_t len; /* The UTF-8 bytes fill the next records, padded with zeros. */
        } text;
        struct {
            int64_t number;
            uint32_t text;
        } fact;
        struct {
            int64_t start_ns, dur_ns;
            uint32_t subject, batch; /* A batch of 0 is unknown. */
        } span;
        struct {
            uint32_t parent, file, function, first_line, line;
        } scope;
        struct {
            int64_t self_ns; /* All are for the latest window. */
            uint32_t hits, calls;
            uint32_t repeats; /* The hits that came from a jump back, as a loop's head gets them. */
        } tally;
        struct {
            int64_t end_ns; /* It began where the one before it ended, or with the latest window. */
        } segment;
        struct {
            int64_t start_ns, end_ns;
            int64_t epoch_ns; /* As in the header, but read when the window opened. */
        } window;
        struct {
            uint32_t file, first, last, text;
        } lines;
        struct {
            uint32_t path, type;
        } module;
        struct {
            uint32_t number, batch, workers;
        } loader;
        char payload[24];
    };
} hs_record;

_Static_assert(sizeof(hs_record) == 32 && sizeof(hs_log_header) == 32, "the format is fixed");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are stored as they lie in memory");
