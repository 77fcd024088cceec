/* weights.c: embeds weights.bin in the engine. */
#include "classifier/weights.h"

enum { VERSION = 1 };

// NOLINTNEXTLINE(portability-no-assembler): these are directives, which every ELF target knows.
__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        "hs_weights_start: .incbin \"" HS_WEIGHTS_FILE "\"\n"
        "hs_weights_end:\n"
        ".popsection");
extern const char hs_weights_start[] __attribute__((visibility("hidden")));
extern const char hs_weights_end[] __attribute__((visibility("hidden")));

const hs_weights *hs_builtin_weights(void) {
    const hs_weights *weights = (const void *)hs_weights_start;
    bool fits = (uintptr_t)hs_weights_end - (uintptr_t)hs_weights_start == sizeof *weights;
    return fits && weights->header.version == VERSION ? weights : NULL;
}
