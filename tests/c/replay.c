/* replay.c: the main() of a fuzz target that is built without libFuzzer. It feeds the target every file in
 * the fixture folders that SEEDS names: the fuzzer's seeds, and the inputs that once broke the target. */
#include "check.h"
#include "exercise.h"

#include <fcntl.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void replay(const char *path) {
    static uint8_t data[1 << 20];
    int fd = open(path, O_RDONLY);
    CHECK(fd >= 0);
    ssize_t size = read(fd, data, sizeof data);
    CHECK(size >= 0 && close(fd) == 0);
    fprintf(stderr, "%s\n", path);
    LLVMFuzzerTestOneInput(data, (size_t)size);
}

int main(void) {
    CHECK(each_file(FIXTURES "/" SEEDS "/*", replay) > 0);
    return 0;
}
