/* The rows must not depend on the scanner, the block size or the number of threads. */
#include "check.h"
#include "exercise.h"

#include <fcntl.h>
#include <unistd.h>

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
        variants[i] = (hs_read_options){.threads = 1 + i % 3,
                                        .block_bytes = 1 + i * i / 8,
                                        .tokenize = i % 2 ? hs_tokenize_portable : NULL};
    check_same(path, variants, HS_COUNT(variants));
}

static void check_large(const char *path) {
    check_same(path, &(hs_read_options){.threads = 4, .block_bytes = 20011, .tokenize = hs_tokenize_portable},
               1);
}

static void check_corpus(const char *corpus, const char *pattern, void (*check)(const char *path)) {
    hs_text full = {0};
    hs_text_printf(&full, "%s/%s", corpus, pattern);
    CHECK(each_file(hs_text_string(&full), check) > 0);
    hs_text_free(&full);
}

int main(void) {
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
