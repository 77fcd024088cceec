/* stack_log.h: writes stack samples to a log. A stack is a node in a tree of frames, which is logged when it
 * is first met, so a sample takes 11 bytes. Only the frames that reports show are kept:
 *
 * - All of the user's frames.
 * - Below the last of those, the frames of installed packages; and below these, those of torch, Python and
 *   generated code, without their lines.
 * - In place of a library's import, one frame for each package on the way. */
#pragma once

#include "log/writer.h"
#include "sample/python_stack.h"

typedef struct {
    uint32_t parent, code, line;
    int64_t self_ns;
} hs_logged_frame;

/* Zero-initialise it, and create `log`. A failed allocation makes the log fail. */
typedef struct {
    hs_log log;
    HS_VEC(hs_logged_frame) frames; /* A parent comes before its children. */
    hs_map places;                  /* From a code's index and a line to a dense id. */
    hs_map children;                /* From a parent frame and such an id to the frame. */
    size_t skipped_frames;          /* The caller may set this many of the outermost to be left out. */
    hs_record pending;              /* Samples that do not fill a record yet. */
} hs_stack_log;

/* Returns the innermost kept frame of `stack`, or HS_NONE if none is kept. */
uint32_t hs_stack_log_frame(hs_stack_log *log, hs_code_cache *codes, const hs_python_stack *stack);
/* Adds a sample. Times must ascend. */
void hs_stack_log_add(hs_stack_log *log, int64_t time_ns, uint32_t frame, hs_run_state state);
/* Writes the pending samples. */
void hs_stack_log_flush(hs_stack_log *log);
/* Frees all but `log->log`. */
void hs_stack_log_free(hs_stack_log *log);
