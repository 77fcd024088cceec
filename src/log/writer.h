/* writer.h: appends records to a memory-mapped file. What is appended survives the death of the process.
 * Memory stays flat: only the newest chunk is mapped. One thread at a time.
 *
 * The first failure is kept in `err` and turns every later call into a no-op. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/strings.h"
#include "log/format.h"

typedef struct {
    int fd;
    hs_record *chunk;
    uint64_t chunk_first; /* The index of the chunk's first record; the header is record 0. */
    uint64_t len;
    hs_strings texts;
    hs_map gauge_index;
    HS_VEC(uint64_t) gauges; /* The latest value of each, plus 1. */
    hs_error err;
} hs_log;

/* Refuses a file that exists. On failure there is nothing to close. */
hs_status hs_log_create(hs_log *log, const char *path, hs_error *err);
/* Returns the record's index. */
uint64_t hs_log_append(hs_log *log, const hs_record *record);
/* The id of `text`, which is written the first time that it is seen. */
uint32_t hs_log_text(hs_log *log, hs_slice text);
void hs_log_fact(hs_log *log, hs_fact fact, int64_t number, const char *text);
/* Leaves out a value that is unknown, or the same as before. */
void hs_log_gauge(hs_log *log, hs_gauge_kind kind, uint32_t device, int64_t time_ns, int64_t value);
/* Logs the host, the usable cores and when this process began. */
void hs_log_process(hs_log *log);
void hs_log_mark_used(hs_log *log, uint64_t index);
void hs_log_out_of_memory(hs_log *log);
/* Trims the file to its records, then frees the log. */
void hs_log_close(hs_log *log);
/* Frees the log and leaves the file alone, as a forked child must. */
void hs_log_abandon(hs_log *log);

static inline bool hs_log_failed(const hs_log *log) {
    return log->err.code != HS_OK;
}
