/* reader.h: a torch.profiler trace in, rows out. One pass, on several cores, holding a few blocks of text at
 * a time. The rows do not depend on the number of threads, the block size or the tokenizer. */
#pragma once

#include "base/error.h"
#include "import/kineto/tokenizer.h"
#include "profile/profile.h"

/* The most for one event, and so for any string in it; also for the text before and after the events. */
enum { HS_MAX_EVENT_MIB = 16 };

/* Told, from any thread, how many more bytes of a file were read. */
typedef struct {
    void (*advance)(void *context, uint64_t bytes);
    void *context;
} hs_progress;

/* Zero is the default for each. */
typedef struct {
    unsigned threads;
    size_t block_bytes;
    hs_tokenizer *tokenize;
    hs_progress progress;
    int64_t shift_ns; /* Added to every time. */
} hs_read_options;

/* Appends the trace at `fd`, plain or gzip, to a profile that is not sealed yet. Damage is repaired and
 * noted in the profile. Errors do not name the file. */
hs_status hs_trace_read(int fd, const hs_read_options *options, hs_profile *profile, hs_error *err);
