/* format.h: the event log on disk. docs/run-folder.md describes it for other readers.
 *
 * A log is a header followed by 32-byte little-endian records. Its writer stores each record's type last,
 * and the file is zero beyond the last one, so a killed process leaves whole records only.
 * Released numbers keep their meaning. Readers skip types and facts that they do not know, so adding one
 * needs no new version. Times are on the writer's monotonic clock. */
#pragma once

#include "log/observations.h"

#define HS_LOG_MAGIC "HOTSTEP\n"
#define HS_LOG_SUFFIX ".hslog"
#define HS_JOB_LOG "job" HS_LOG_SUFFIX       /* Written by `hotstep run` itself. */
#define HS_SYSTEM_LOG "system" HS_LOG_SUFFIX /* Likewise. */
#define HS_WORKER_SUFFIX ".hsworker"         /* The log of a DataLoader's worker, which is no rank. */
/* Empty files, made by a Python that could not load the recorder, and by any that imports torch. */
#define HS_FAILED_MARK "not-attached"
#define HS_TORCH_MARK "torch-imported"
/* An empty file, made by a process that has taken the last step that was asked of it. */
#define HS_LAST_STEP_MARK "steps-reached"
/* Asks a running job for a window. It is ignored by default, and no scheduler or trainer has a use for it. */
#define HS_WINDOW_SIGNAL SIGURG
enum { HS_LOG_VERSION = 1 };

typedef struct {
    char magic[8];
    uint32_t version, pid;
    int64_t epoch_ns;    /* Add it to a time to get nanoseconds since 1970. */
    uint32_t stopped_by; /* Set later, in place: the errno with which the log could not grow. */
    uint32_t reserved;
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
    HS_RECORD_EPISODE,
    HS_RECORD_LAGS,
    HS_RECORD_GAUGE,
    HS_RECORD_STALL,
    HS_RECORD_WORKER,
    HS_RECORD_LOSS,
    HS_RECORD_LAYER,
    HS_RECORD_MODEL,
    HS_RECORD_SETTING,
    HS_RECORD_CLUE,
    HS_RECORD_LEVEL,
    HS_RECORD_YARDSTICK,
} hs_record_type;

typedef enum {
    HS_FACT_WARNING, /* Text. May repeat. */
    HS_FACT_RANK,
    HS_FACT_CORES,
    HS_FACT_PEAK_RSS,
    HS_FACT_TORCH_VERSION, /* Text. */
    HS_FACT_EXIT_STATUS,
    HS_FACT_SIGNAL,
    HS_FACT_STARTED, /* When the process began. */
    HS_FACT_ALIVE,   /* When it was last known to run. */
    HS_FACT_WORLD_SIZE,
    HS_FACT_HOST, /* Text. */
    HS_FACT_OOM_KILLS,
    HS_FACT_GPU,         /* NVML's index, and the name as text. May repeat. */
    HS_FACT_HEALTH_COST, /* The nanoseconds that went on losses and gradients. */
    HS_FACT_SHARED_RSS,  /* The part of its resident memory that is libraries and other files. */
    HS_FACT_COUNT,
} hs_fact;

/* A gauge keeps its value until its next record. Counters only grow, and matter by how much. */
typedef enum {
    HS_GAUGE_JOB_CPU,  /* Counts nanoseconds, over the job's processes. */
    HS_GAUGE_JOB_RSS,  /* From here on, the unit is bytes unless another is named. */
    HS_GAUGE_CPU_BUSY, /* This and the next count the kernel's ticks, over all cores. */
    HS_GAUGE_CPU_TOTAL,
    HS_GAUGE_MEMORY,
    HS_GAUGE_AVAILABLE,
    HS_GAUGE_SWAP_USED,
    HS_GAUGE_SWAPPED, /* This and the next four are counters. */
    HS_GAUGE_DISK_READ,
    HS_GAUGE_DISK_WRITTEN,
    HS_GAUGE_RECEIVED,
    HS_GAUGE_SENT,
    HS_GAUGE_QUOTA,     /* The control group's, in thousandths of a core. */
    HS_GAUGE_THROTTLED, /* Counts nanoseconds. */
    HS_GAUGE_LIMIT,     /* The control group's. */
    HS_GAUGE_LIMIT_USED,
    /* For each GPU, by NVML's index. */
    HS_GAUGE_GPU_LOAD, /* Percent. */
    HS_GAUGE_GPU_MEMORY,
    HS_GAUGE_GPU_USED,
    HS_GAUGE_GPU_JOB, /* What the job's processes hold. */
    HS_GAUGE_GPU_CELSIUS,
    HS_GAUGE_GPU_POWER,     /* Milliwatts. */
    HS_GAUGE_GPU_THROTTLES, /* NVML's bits. */
    /* torch's allocator at the end of each step, by CUDA's index. */
    HS_GAUGE_ALLOCATED,
    HS_GAUGE_RESERVED,
    HS_GAUGE_PEAK_ALLOCATED,
    HS_GAUGE_RETRIES,  /* Counts the times that it emptied its cache and tried again. */
    HS_GAUGE_REFUSALS, /* Counts the times that this did not help. */
    HS_GAUGE_KINDS,
} hs_gauge_kind;

/* Something that the training thread does inside a span or between two. It stays a part of that phase. */
typedef enum {
    HS_EPISODE_COMPILE,
    HS_EPISODE_CHECKPOINT,
    HS_EPISODE_WAIT,             /* For a collective, and so for the other ranks. */
    HS_EPISODE_PROFILER,         /* The script's own. Only this kind can overlap others. */
    HS_EPISODE_COLLECTION,       /* Of garbage, when Python saw fit. Short ones are left out. */
    HS_EPISODE_ASKED_COLLECTION, /* By gc.collect(). */
    HS_EPISODE_EMPTY_CACHE,
    HS_EPISODE_KINDS,
} hs_episode_kind;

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
    HS_SPAN_RENEWED = 1 << 7, /* An optimizer was made since the latest update. */
};

typedef enum {
    HS_SCOPE_LINE,     /* A line of one of the user's functions. */
    HS_SCOPE_MODULE,   /* A call of the module numbered `line`. */
    HS_SCOPE_ACTIVITY, /* A span of the kind numbered `line`. */
} hs_scope_kind;

/* What the source says about a range of lines. */
typedef enum {
    HS_LINES_SOURCE,     /* `text` is the line itself. */
    HS_LINES_FREE_LOOP,  /* A loop whose passes do not depend on each other. It has a `text` if it is inside a
                            function such as map(). */
    HS_LINES_MAKE_BATCH, /* The model's input comes from here. */
    HS_LINES_PREPARE_BATCH,
    HS_LINES_BESIDE_BATCH,   /* In a function that leads to the model, but no part of its input. */
    HS_LINES_SET_BATCH_SIZE, /* Gives the batch size used at line `last`; `text` names the constant that it
                                defines, if any. */
    HS_LINES_FEEDS_BACK,     /* A model's call whose next input comes of its own output, as in generation or a
                                rollout. */
    HS_LINES_IGNORE,         /* A comment silences the rule that `text` names; all, if that is empty. */
    HS_LINES_LISTING,        /* `text` is all of a function or a top-level statement in which a line ran. */
} hs_lines_kind;

enum {
    HS_LOADER_STREAM = 1 << 0,     /* Of an IterableDataset, which every worker would read whole. */
    HS_LOADER_RESTARTS = 1 << 1,   /* Its workers are not persistent. */
    HS_LOADER_BY_LIBRARY = 1 << 2, /* Such as a trainer, in a call from the user's line. */
    HS_LOADER_PINS = 1 << 3,
};

typedef enum {
    HS_WINDOW_NONE,    /* Or unknown. */
    HS_WINDOW_PRELUDE, /* The start of a profile() block, in case that is all there is to it. */
    HS_WINDOW_SCOUT,   /* Lines alone, to learn whether a huge step can be cut short. */
    HS_WINDOW_EXTRA,   /* For model calls that no window has seen yet, such as validation. */
    HS_WINDOW_MAIN,    /* This and those after it all look at ordinary steps. */
    HS_WINDOW_ASKED,   /* For, by a signal. */
    HS_WINDOW_ADOPTED, /* The script's own profile, whose trace may go on after the window's end. */
} hs_window_kind;

enum {
    HS_WINDOW_CUT = 1 << 0,      /* It ran out of events or time in the middle of a step. */
    HS_WINDOW_NO_TRACE = 1 << 1, /* It has lines alone. */
};

enum { HS_LAGS_IN_RECORD = 3 };

enum { HS_LOSS_SCALED = 1 << 0 }; /* A scaler multiplied it afterwards, and skips a step that goes wrong. */

enum {
    HS_LAYER_NAN = 1 << 0,
    HS_LAYER_INFINITE = 1 << 1,
    HS_LAYER_WEIGHTS = 1
        << 2, /* Not of the gradient, but of weights that were found spoiled after an update. */
};

typedef enum {
    HS_SETTING_NUMBER,
    HS_SETTING_PAIR,
    HS_SETTING_FLAG,
    HS_SETTING_TEXT,
    HS_SETTING_KINDS
} hs_setting_kind;

/* Texts are numbered from 1 and scopes from 0, in the order of their records. Text 0 is empty. */
typedef struct {
    uint8_t type;
    uint8_t kind;
    uint8_t flags;
    uint8_t used; /* Set later, in place: a backward pass reached this forward pass, or a better window
                     replaced this one. */
    uint32_t id;  /* The scope of a span, tally, segment or loader; the number of a window or module, or of a
                     worker's loader; a gauge's device; an episode's scope plus 1; a clue's number. */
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
        } span;                      /* An episode too. */
        /* At the end of a step. `id` counts the training thread's page faults so far. */
        struct {
            int64_t time_ns, dur_ns;
            int64_t kernel_ns; /* That thread's time in the kernel so far. */
        } yardstick;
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
        /* How far the GPU was behind at `kind` moments, in signed microseconds from an arbitrary origin. The
         * first lag is in `id`. */
        struct {
            int64_t first_ns;
            struct {
                uint32_t after_ns, lag_us;
            } later[HS_LAGS_IN_RECORD - 1];
        } lags;
        struct {
            int64_t time_ns, value;
        } gauge;
        /* Where the training thread was, after seconds in which no pass had ended. `kind` is the span that it
         * was in and `flags` the episode, each plus 1; or 0. */
        struct {
            int64_t time_ns;
            uint32_t file, line, function, source;
        } stall;
        struct {
            int64_t time_ns;
            double value;
        } loss;
        /* Of the finite values of one parameter's gradient; NaN is unknown. `id` is the text of its name, and
         * `kind` its share of zeros in 255ths. */
        struct {
            int64_t time_ns;
            float norm, mean, deviation, largest;
        } layer;
        struct {
            int64_t parameters, trainable;
            uint32_t name, family;
        } model; /* `id` counts its layers. */
        /* `id` numbers the optimizer, and a group of HS_NONE stands for the whole of it. */
        struct {
            uint32_t group, key;
            union {
                double numbers[2];
                uint32_t text;
            };
        } setting;
        struct {
            uint32_t file, line, name, text;
            double value;
        } clue;
        /* At the end of a step. `kind` is 1 for the memory of the job's GPU, and 0 for the heap. `id` is how
         * many steps old the autograd graphs are that pile up, or 0 if none do. */
        struct {
            int64_t time_ns, bytes;
            uint32_t ran_ms, queued_ms; /* The training thread so far: on a core, and waiting for one. */
        } level;
        char payload[24];
    };
} hs_record;

_Static_assert(sizeof(hs_record) == 32 && sizeof(hs_log_header) == 32, "the format is fixed");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are stored as they lie in memory");
