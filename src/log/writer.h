/* writer.h: appends records to a memory-mapped log file. What has been appended survives the death of the
 * process. Only the newest chunk is mapped, so memory use stays flat. One thread at a time.
 *
 * The log holds no descriptor, since the script could close it and reuse its number for a file of its own. It
 * opens its path again for each chunk, so a relative path needs a working folder that does not change.
 *
 * The first failure is kept in `err`, and nothing is written after it. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/strings.h"
#include "log/format.h"

typedef struct {
    char *path;
    uint64_t inode;
    hs_record *chunk;     /* The mapped part of the file. */
    uint64_t chunk_first; /* The index of the chunk's first record. The header is record 0. */
    uint64_t len;         /* Records written, including the header. */
    hs_strings texts;
    hs_map gauge_index;      /* From a gauge's kind and device to its index in `gauges`. */
    HS_VEC(uint64_t) gauges; /* Each gauge's latest value plus 1, or 0 before its first. */
    hs_error err;
} hs_log;

/* Creates the file and writes its header. Fails if the file exists. After a failure there is nothing to
 * close. */
hs_status hs_log_create(hs_log *log, const char *path, hs_error *err);
/* Takes over a file that exists. The caller then sets `len`, and interns the file's texts in `texts`. */
hs_status hs_log_reopen(hs_log *log, const char *path, hs_error *err);
/* Appends a record and returns its index, or 0 if the log has failed. */
uint64_t hs_log_append(hs_log *log, const hs_record *record);
/* Returns the number of `text`, and writes the text to the log if it is new. */
uint32_t hs_log_text(hs_log *log, hs_slice text);
/* Appends a metadata record. Pass "" if the key has no text. */
void hs_log_metadata(hs_log *log, hs_metadata_key key, int64_t number, const char *text);
/* Appends a gauge's value, unless it is negative (unknown) or has not changed. */
void hs_log_gauge(hs_log *log, hs_gauge_kind kind, uint32_t device, int64_t time_ns, int64_t value);
/* Appends the hostname, the number of usable cores and this process's start time. */
void hs_log_process(hs_log *log);
/* Sets `used` in the record at `index`. Does nothing for index 0. */
void hs_log_mark_used(hs_log *log, uint64_t index);
/* Makes the log fail with an out-of-memory error, unless it has failed already. */
void hs_log_out_of_memory(hs_log *log);
/* Trims the file to its records, and frees the log. */
void hs_log_close(hs_log *log);
/* Frees the log without touching the file, as a forked child must. */
void hs_log_abandon(hs_log *log);

static inline bool hs_log_failed(const hs_log *log) {
    return log->err.code != HS_OK;
}
