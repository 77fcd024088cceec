/* A flame as folded stacks, the input of flamegraph.pl: "outer;inner 123" on each line. */
#include "export/flame_formats.h"
#include "export/frame_label.h"

#include <inttypes.h>

/* The format cannot escape its separator, so a semicolon in a name becomes the full-width U+FF1B. */
static void add_frame(hs_text *out, const hs_frame *frame, hs_text *scratch) {
    hs_text_clear(scratch);
    hs_format_frame(scratch, frame, 0);
    for (const char *at = hs_text_string(scratch); *at;) {
        size_t len = strcspn(at, ";");
        hs_text_append(out, (hs_slice){at, len});
        at += len;
        if (*at == ';') {
            hs_text_add(out, "；");
            at++;
        }
    }
}

/* Each line's rounding error is carried over to the next line, so the total is right. */
void hs_flame_folded(const hs_flame *f, hs_weight weight, hs_text *out) {
    int64_t unit = weight == HS_WEIGHT_MEMORY ? 1 : HS_US;
    int64_t carried = unit / 2;
    hs_text scratch = {0};
    for (uint32_t node = 1; node < f->nodes.len; node++) {
        carried += f->nodes.at[node].self[weight];
        if (carried < unit)
            continue;
        uint32_t frames[HS_MAX_STACK_DEPTH];
        size_t depth = hs_flame_stack(f, node, frames);
        for (size_t i = 0; i < depth; i++) {
            if (i > 0)
                hs_text_add(out, ";");
            add_frame(out, &f->frames.at[frames[i]], &scratch);
        }
        hs_text_printf(out, " %" PRId64 "\n", carried / unit);
        carried %= unit;
    }
    out->failed |= scratch.failed;
    hs_text_free(&scratch);
}
