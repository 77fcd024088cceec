/* parser.h: turns tokenized events into the profile's rows, in the order of the file. One thread at
 * a time. */
#pragma once

#include "base/error.h"
#include "import/kineto/tokenizer.h"
#include "profile/profile.h"

/* Remembers what each distinct raw text was normalized to, so that it is unescaped and checked only once. */
typedef struct {
    hs_strings raw;
    HS_VEC(struct hs_normalized) results; /* The result for raw id 1 is at index 0. */
} hs_normalize_cache;

/* Zero-initialise it, and set `profile`, which it borrows. */
typedef struct {
    hs_profile *profile;
    hs_normalize_cache names, shapes;
    hs_map op_args, launch_configs, threads; /* From the hash of an item to its index in the profile. */
    hs_thread last_thread;                   /* Consecutive events are usually on the same thread. */
    uint32_t last_thread_number;             /* Its index plus 1; 0 before the first event. */
    hs_text scratch;
} hs_parser;

/* Appends the rows for `batch` to the profile, and adds the batch's import stats. The batch's text must still
 * be in place. Fails if out of memory, or at the limit on threads or rows. */
hs_status hs_parser_add_batch(hs_parser *parser, const hs_batch *batch, hs_error *err);
/* Frees the caches. The rows stay in the profile. */
void hs_parser_free(hs_parser *parser);
