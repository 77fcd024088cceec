/* Inputs that once broke the fuzz target, and the seeds that it starts from. */
#include "check.h"
#include "exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void replay(const char *path) {
    static uint8_t data[1 << 20];
    FILE *file = fopen(path, "rb");
    CHECK(file);
    size_t size = fread(data, 1, sizeof data, file);
    fclose(file);
    fprintf(stderr, "%s\n", path);
    LLVMFuzzerTestOneInput(data, size);
}

int main(void) {
    CHECK(each_file(FIXTURES "/{fuzz,traces,run-v1,run-v1-full,school-v1}/*", replay) > 0);
    return 0;
}
