#include "log/writer.h"

#include "base/clock.h"
#include "system/cgroup.h"
#include "system/processes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_BYTES = 256 * 1024, CHUNK_RECORDS = CHUNK_BYTES / sizeof(hs_record) };

static void unmap(hs_log *log) {
    if (log->chunk)
        munmap(log->chunk, CHUNK_BYTES);
    log->chunk = NULL;
}

/* Returns a descriptor for the log's file, or -1 and errno. Another file may have taken its name. */
static int open_file(const hs_log *log) {
    struct stat info;
    int fd = open(log->path, O_RDWR | O_CLOEXEC);
    if (fd < 0 || (fstat(fd, &info) == 0 && info.st_ino == log->inode))
        return fd;
    close(fd);
    errno = ENOENT;
    return -1;
}

/* Writes to a part of the file that may not be mapped. Keeps errno. */
static void overwrite(hs_log *log, uint64_t offset, const void *bytes, size_t len) {
    int saved_errno = errno;
    int fd = open_file(log);
    if ((fd < 0 || pwrite(fd, bytes, len, (off_t)offset) != (ssize_t)len) && !hs_log_failed(log))
        hs_error_set_os(&log->err, "cannot write the log");
    if (fd >= 0)
        close(fd);
    errno = saved_errno;
}

/* Allocates the disk blocks before mapping them: on a full disk, a store into an unbacked page would raise
 * SIGBUS. Returns MAP_FAILED and errno on failure. */
static void *allocate_and_map(int fd, off_t offset) {
    do
        errno = posix_fallocate(fd, offset, CHUNK_BYTES);
    while (errno == EINTR);
    return errno ? MAP_FAILED : mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
}

/* Maps the chunk that the next record goes into. Keeps errno, which belongs to the training script. */
static void map_next_chunk(hs_log *log) {
    int saved_errno = errno;
    unmap(log);
    log->chunk_first = log->len - log->len % CHUNK_RECORDS;
    int fd = open_file(log);
    void *chunk = fd < 0 ? MAP_FAILED : allocate_and_map(fd, (off_t)(log->chunk_first * sizeof(hs_record)));
    if (chunk == MAP_FAILED) {
        hs_error_set_os(&log->err, "cannot write the log");
        overwrite(log, offsetof(hs_log_header, stopped_by), &log->err.os_error, sizeof(uint32_t));
    } else {
        log->chunk = chunk;
    }
    if (fd >= 0)
        close(fd);
    errno = saved_errno;
}

uint64_t hs_log_append(hs_log *log, const hs_record *record) {
    if ((!log->chunk || log->len % CHUNK_RECORDS == 0) && !hs_log_failed(log))
        map_next_chunk(log);
    if (hs_log_failed(log))
        return 0;
    assert(log->chunk && log->len - log->chunk_first < CHUNK_RECORDS);
    hs_record *slot = &log->chunk[log->len - log->chunk_first];
    /* The type goes last, so that a reader never sees half a record. */
    memcpy(&slot->kind, &record->kind, sizeof *record - 1);
    __atomic_store_n(&slot->type, record->type, __ATOMIC_RELEASE);
    return log->len++;
}

/* Appends raw bytes, padded with zeros to whole records. */
static void append_bytes(hs_log *log, const void *bytes, size_t len) {
    for (size_t at = 0; at < len; at += sizeof(hs_record)) {
        hs_record record = {0};
        size_t piece_len = len - at < sizeof record ? len - at : sizeof record;
        memcpy(&record, (const char *)bytes + at, piece_len);
        hs_log_append(log, &record);
    }
}

/* Notes which file `path` is. `flags` are for open(). After a failure there is nothing to free. */
static hs_status attach(hs_log *log, const char *path, int flags, hs_error *err) {
    *log = (hs_log){.path = strdup(path)};
    if (!log->path)
        return hs_fail_memory(err);
    struct stat info;
    int fd = open(path, O_RDWR | O_CLOEXEC | flags, 0666);
    hs_status status = fd >= 0 && fstat(fd, &info) == 0 ? HS_OK : hs_fail_os(err, path);
    if (fd >= 0)
        close(fd);
    if (status == HS_OK)
        log->inode = info.st_ino;
    else
        hs_log_abandon(log);
    return status;
}

hs_status hs_log_reopen(hs_log *log, const char *path, hs_error *err) {
    return attach(log, path, 0, err);
}

hs_status hs_log_create(hs_log *log, const char *path, hs_error *err) {
    HS_TRY(attach(log, path, O_CREAT | O_EXCL, err));
    hs_log_header header = {
        .version = HS_LOG_VERSION,
        .pid = (uint32_t)getpid(),
        .epoch_ns = hs_clock_ns(CLOCK_REALTIME) - hs_now_ns(),
    };
    memcpy(header.magic, HS_LOG_MAGIC, sizeof header.magic);
    append_bytes(log, &header, sizeof header);
    if (!hs_log_failed(log))
        return HS_OK;
    *err = log->err;
    hs_log_abandon(log);
    unlink(path);
    return err->code;
}

uint32_t hs_log_text(hs_log *log, hs_slice text) {
    size_t next_id = hs_strings_count(&log->texts);
    hs_str id = hs_intern(&log->texts, text);
    if (id == HS_NONE) {
        hs_log_out_of_memory(log);
        return 0;
    }
    if (id == next_id) {
        hs_log_append(log, &(hs_record){.type = HS_RECORD_TEXT, .text = {(uint32_t)text.len}});
        append_bytes(log, text.at, text.len);
    }
    return id;
}

void hs_log_metadata(hs_log *log, hs_metadata_key key, int64_t number, const char *text) {
    uint32_t text_id = hs_log_text(log, hs_slice_of(text));
    hs_log_append(log, &(hs_record){.type = HS_RECORD_METADATA, .kind = key, .metadata = {number, text_id}});
}

void hs_log_gauge(hs_log *log, hs_gauge_kind kind, uint32_t device, int64_t time_ns, int64_t value) {
    uint64_t *latest = hs_map_item(&log->gauge_index, hs_key(kind, device), &log->gauges);
    if (!latest) {
        hs_log_out_of_memory(log);
    } else if (value >= 0 && *latest != (uint64_t)value + 1) {
        *latest = (uint64_t)value + 1;
        hs_log_append(
            log,
            &(hs_record){.type = HS_RECORD_GAUGE, .kind = kind, .id = device, .gauge = {time_ns, value}});
    }
}

void hs_log_process(hs_log *log) {
    char hostname[128] = "";
    gethostname(hostname, sizeof hostname - 1);
    hs_log_metadata(log, HS_META_HOST, 0, hostname);
    hs_log_metadata(log, HS_META_CORES, hs_usable_cores(), "");
    hs_process self;
    int64_t started_ns = hs_process_read(getpid(), &self) ? self.started_ns : hs_now_ns();
    hs_log_metadata(log, HS_META_STARTED, started_ns, "");
}

void hs_log_mark_used(hs_log *log, uint64_t index) {
    if (hs_log_failed(log) || index == 0)
        return;
    assert(index < log->len);
    if (index >= log->chunk_first)
        log->chunk[index - log->chunk_first].used = 1;
    else
        overwrite(log, index * sizeof(hs_record) + offsetof(hs_record, used), "\1", 1);
}

void hs_log_out_of_memory(hs_log *log) {
    if (!hs_log_failed(log))
        (void)hs_fail_memory(&log->err);
}

void hs_log_close(hs_log *log) {
    unmap(log);
    int fd = open_file(log);
    if (fd < 0 || ftruncate(fd, (off_t)(log->len * sizeof(hs_record))) != 0)
        hs_error_set_os(&log->err, "cannot trim the log"); /* Harmless: readers stop at the zeros. */
    if (fd >= 0)
        close(fd);
    hs_log_abandon(log);
}

void hs_log_abandon(hs_log *log) {
    unmap(log);
    free(log->path);
    log->path = NULL;
    hs_strings_free(&log->texts);
    hs_map_free(&log->gauge_index);
    hs_vec_free(&log->gauges);
}
