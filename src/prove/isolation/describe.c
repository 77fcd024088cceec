/* describe.c: tells the user what isolation guards, and what it does not. */
#include "prove/isolation/isolation.h"

#include "prove/isolation/landlock.h"

#include <inttypes.h>

static void describe_overlay(const hs_isolation *isolation, hs_text *out) {
    hs_text_printf(out, "What it and its programs write goes to %s and is thrown away",
                   isolation->in_memory ? "memory, since TMPDIR cannot hold an overlay," : "an overlay");
    if (isolation->read_only.count == 1)
        hs_text_printf(out, "; %s can have no overlay, and is read-only", isolation->read_only.first.text);
    if (isolation->read_only.count > 1)
        hs_text_printf(out, "; %s and %" PRId64 " more can have no overlay, and are read-only",
                       isolation->read_only.first.text, isolation->read_only.count - 1);
    hs_text_add(out, ". Not guarded: compiler and model caches, and the network.");
}

void hs_isolation_describe(const hs_isolation *isolation, hs_text *out) {
    switch (isolation->kind) {
    case HS_ISOLATION_OVERLAY: describe_overlay(isolation, out); break;
    case HS_ISOLATION_LANDLOCK:
        hs_text_printf(
            out,
            "There is no overlay here (%s), so what it writes through Python goes to a scratch folder, "
            "and Landlock refuses other writes. Not guarded: compiler and model caches, the network, "
            "and what native code does to /dev/shm or to a file's mode, owner%s.",
            isolation->why_not.message,
            isolation->landlock_abi < HS_LANDLOCK_ABI_TRUNCATE ? ", times or length" : " or times");
        break;
    case HS_ISOLATION_NONE:
        hs_text_printf(
            out,
            "There is no overlay here (%s) and no Landlock, so only what it writes through Python goes "
            "to a scratch folder. Not guarded: programs that it starts and native libraries, such as "
            "HDF5, Arrow and OpenCV, WILL CHANGE YOUR REAL FILES; also caches and the network.",
            isolation->why_not.message);
        break;
    }
}
