/* A trace's rows must not depend on the tokenizer, the block size or the number of threads; and importers
 * must be able to see the start of a file, even through gzip and a pipe, without consuming it. */
#include "check.h"
#include "exercise.h"
#include "import/hslog/reader.h"
#include "import/kineto/tokenizer.h"
#include "import/registry.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

static void check_same(const char *path, const hs_read_options *variants, size_t count) {
    int fd = open(path, O_RDONLY);
    CHECK(fd >= 0);
    fprintf(stderr, "%s\n", path);
    hs_text first = {0};
    dump_trace(fd, (hs_read_options){.threads = 1, .block_bytes = 128 * HS_MIB}, &first);
    CHECK(strcmp(hs_text_string(&first), "refused") != 0);
    for (size_t i = 0; i < count; i++) {
        hs_text again = {0};
        dump_trace(fd, variants[i], &again);
        CHECK(again.len == first.len &&
              memcmp(hs_text_string(&again), hs_text_string(&first), first.len) == 0);
        hs_text_free(&again);
    }
    hs_text_free(&first);
    close(fd);
}

static void check_small(const char *path) {
    hs_read_options variants[96];
    for (unsigned i = 0; i < HS_COUNT(variants); i++)
        variants[i] =
            (hs_read_options){.threads = 1 + i % 3, .block_bytes = 1 + i * i / 8, .portable = i % 2};
    check_same(path, variants, HS_COUNT(variants));
}

static void check_large(const char *path) {
    check_same(path, &(hs_read_options){.threads = 4, .block_bytes = 20011, .portable = true}, 1);
}

static void check_corpus(const char *corpus, const char *pattern, void (*check)(const char *path)) {
    hs_text full = {0};
    hs_text_printf(&full, "%s/%s", corpus, pattern);
    CHECK(each_file(hs_text_string(&full), check) > 0);
    hs_text_free(&full);
}

/* Writes `text` as one gzip member. */
static void write_gzip(int fd, const char *text) {
    gzFile file = gzdopen(dup(fd), "wb");
    CHECK(file && gzputs(file, text) >= 0 && gzclose(file) == Z_OK);
}

static void test_peek_consumes_nothing(bool compressed) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    if (compressed) {
        write_gzip(ends[1], "SQL");
        write_gzip(ends[1], "ite format 3");
    } else {
        CHECK(dprintf(ends[1], "SQLite format 3") > 0);
    }
    close(ends[1]);

    hs_stream stream;
    hs_error err;
    char bytes[64];
    size_t len;
    CHECK(hs_stream_open(&stream, ends[0], &err) == HS_OK);
    CHECK(hs_stream_peek(&stream, bytes, 6, &len, &err) == HS_OK);
    CHECK(hs_slice_is((hs_slice){bytes, len}, "SQLite"));
    CHECK(hs_stream_read(&stream, bytes, sizeof bytes, &len, &err) == HS_OK);
    CHECK(hs_slice_is((hs_slice){bytes, len}, "SQLite format 3"));
    hs_stream_close(&stream);
    close(ends[0]);
}

static void test_recognition(void) {
    hs_slice no_head = hs_slice_of(""), trace = hs_slice_of("{\"traceEvents\": [");
    CHECK(hs_kineto_importer.recognise("-", trace) == HS_MATCH_CERTAIN);
    CHECK(hs_kineto_importer.recognise("a.json.gz", no_head) == HS_MATCH_LIKELY);
    CHECK(hs_kineto_importer.recognise("a.sqlite", hs_slice_of("SQLite format 3")) == HS_MATCH_NONE);
    CHECK(hs_hslog_importer.recognise("1" HS_LOG_SUFFIX, no_head) == HS_MATCH_CERTAIN);
    CHECK(hs_hslog_importer.recognise("-", hs_slice_of(HS_LOG_MAGIC)) == HS_MATCH_NONE);
    CHECK(hs_import_knows_name("rank0.json") && !hs_import_knows_name("notes.txt"));
}

int main(void) {
    test_peek_consumes_nothing(false);
    test_peek_consumes_nothing(true);
    test_recognition();
    CHECK(setenv("HOTSTEP_SCANNER", "portable", 1) == 0 && hs_best_tokenizer() == hs_tokenize_portable);
    CHECK(unsetenv("HOTSTEP_SCANNER") == 0);
    check_corpus(FIXTURES, "traces/*", check_small);
    const char *corpus = getenv("HOTSTEP_CORPUS");
    if (corpus) {
        check_corpus(corpus, "damaged/*", check_small);
        check_corpus(corpus, "{public,torch}/*.gz", check_large);
    }
    return 0;
}
