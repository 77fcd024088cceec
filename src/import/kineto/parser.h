/* parser.h: turns tokenized events into the profile's rows, in the order of the file. One thread at a time.
 */
#pragma once

#include "base/error.h"
#include "import/kineto/tokenizer.h"
#include "profile/profile.h"

/* Remembers what each distinct raw text became, so that it is unescaped and checked only once. */
typedef struct {
    hs_strings raw;
    HS_VEC(struct hs_spelled) spelled; /* Raw id 1 is at index 0. */
} hs_spellings;

/* Zero-initialise it, and set `profile`. */
typedef struct {
    hs_profile *profile;
    hs_spellings names, shapes;
    hs_map details, geometries, threads;
    hs_thread last_thread;
    uint32_t last_thread_number; /* Its index plus 1. */
    hs_text scratch;
} hs_ingest;

hs_status hs_ingest_batch(hs_ingest *ingest, const hs_batch *batch, hs_error *err);
void hs_ingest_free(hs_ingest *ingest);
