/* The libFuzzer target. An input that begins as a log is read as one, and any other as a trace. Everything
 * is then asked of it, and a trace must give the same rows however it is cut up and scanned. */
#include "check.h"
#include "exercise.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void compare_readings(int fd, size_t size) {
    hs_text usual = {0}, other = {0};
    dump_trace(fd, (hs_read_options){.threads = 1}, &usual);
    dump_trace(
        fd, (hs_read_options){.threads = 1, .block_bytes = 40 + size % 300, .tokenize = hs_tokenize_portable},
        &other);
    CHECK(usual.len == other.len && memcmp(usual.at, other.at, usual.len) == 0);
    hs_text_free(&usual);
    hs_text_free(&other);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool is_log = size >= 8 && memcmp(data, HS_LOG_MAGIC, 8) == 0, is_gzip = size && data[0] == 0x1f;
    char path[64];
    snprintf(path, sizeof path, "%s/hotstep-fuzz-XXXXXX%s", P_tmpdir, is_log ? HS_LOG_SUFFIX : "");
    int fd = mkstemps(path, is_log ? (int)strlen(HS_LOG_SUFFIX) : 0);
    CHECK(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    hs_text out = {0};
    hs_error err;
    CHECK(exercise_everything(path, &out, &err) != HS_ERR_MEMORY);
    CHECK(exercise_pictures(path, &out, &err) != HS_ERR_MEMORY);
    CHECK(exercise_diff(path, &out, &err) != HS_ERR_MEMORY);
    unlink(path);
    if (!is_log && !is_gzip) /* Where corruption is noticed depends on how much is inflated at once. */
        compare_readings(fd, size);
    close(fd);
    hs_text_free(&out);
    return 0;
}
