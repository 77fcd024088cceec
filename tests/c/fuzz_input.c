/* fuzz_input.c: the libFuzzer target for files. An input's first bytes decide whether it is read as an event
 * log, as a file of the example store, or as a trace. A log or a trace then goes through every renderer. */
#include "check.h"
#include "classifier/example_store.h"
#include "exercise.h"

#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A trace must give the same rows with small blocks and the portable tokenizer as with the defaults. */
static void check_block_size_independence(int fd, size_t size) {
    hs_text usual = {0}, other = {0};
    dump_trace(fd, (hs_read_options){.threads = 1}, &usual);
    dump_trace(fd, (hs_read_options){.threads = 1, .block_bytes = 40 + size % 300, .portable = true}, &other);
    CHECK(usual.len == other.len && memcmp(usual.at, other.at, usual.len) == 0);
    hs_text_free(&usual);
    hs_text_free(&other);
}

/* Parses an example, or else a refitted head. Corrects the checksum first, to reach the parsers. */
static void read_store_file(hs_slice body) {
    static hs_head head;
    static hs_tokens tokens;
    static hs_network_output output;
    hs_file_header header;
    hs_text file = {0};
    hs_example example = {0};
    hs_error err;
    CHECK(hs_take(&body, &header, sizeof header));
    header.checksum = hs_checksum(body);
    hs_text_append(&file, (hs_slice){(const char *)&header, sizeof header});
    hs_text_append(&file, body);
    hs_head_start(&head, hs_builtin_weights());
    if (hs_example_parse(hs_text_slice(&file), &tokens, &example.labels, &err) == HS_OK) {
        CHECK(hs_network_run(head.weights, &tokens, &output));
        example.embedding = output.embedding;
        CHECK(hs_head_refit(&head, &example, 1));
    } else {
        CHECK(hs_head_unpack(&head, body, &err) != HS_ERR_MEMORY);
    }
    for (size_t i = 0; i < head.len; i++)
        CHECK(hs_probability(&head.classes[i], head.weights->reference_embeddings) <= 1);
    hs_head_free(&head);
    hs_text_free(&example.labels);
    hs_text_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size >= sizeof(hs_file_header) && memcmp(data, "HSL", 3) == 0) {
        read_store_file((hs_slice){(const char *)data, size});
        return 0;
    }
    bool is_log = size >= 8 && memcmp(data, HS_LOG_MAGIC, 8) == 0;
    bool is_gzip = size && data[0] == 0x1f;
    char path[64];
    snprintf(path, sizeof path, "%s/hotstep-fuzz-XXXXXX%s", P_tmpdir, is_log ? HS_LOG_SUFFIX : "");
    int fd = mkstemps(path, is_log ? (int)strlen(HS_LOG_SUFFIX) : 0);
    CHECK(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    hs_text out = {0};
    hs_error err;
    CHECK(exercise_queries(path, &out, &err) != HS_ERR_MEMORY);
    CHECK(exercise_html_and_exports(path, &out, &err) != HS_ERR_MEMORY);
    CHECK(exercise_diff(path, &out, &err) != HS_ERR_MEMORY);
    unlink(path);
    /* In a gzip file, the block size decides how many rows are read before corruption is noticed. */
    if (!is_log && !is_gzip)
        check_block_size_independence(fd, size);
    close(fd);
    hs_text_free(&out);
    return 0;
}
