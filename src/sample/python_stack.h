/* python_stack.h: reads a Python thread's stack while the thread runs on, with no GIL and no signal. Frames
 * may come and go during the microseconds that this takes. A chain that leads to anything but code is
 * refused; otherwise the innermost frames can be off by that much time. */
#pragma once

#include "sample/python_code.h"

/* Above Python's default recursion limit. Of a deeper stack, the innermost frames are read. */
enum { HS_MAX_PYTHON_FRAMES = 1024 };

typedef struct {
    uint32_t code; /* An index into the cache's `codes`. */
    uint32_t instruction;
} hs_python_frame;

typedef struct {
    size_t len;
    hs_python_frame frames[HS_MAX_PYTHON_FRAMES]; /* The innermost first. */
    uintptr_t innermost, position;                /* That frame's address, and its instruction as stored. */
} hs_python_stack;

/* `thread` is the address of a PyThreadState. False if the stack changed under the reader. */
bool hs_python_stack_read(hs_code_cache *codes, uintptr_t thread, int64_t now_ns, hs_python_stack *stack);
/* Whether the thread is still at the instruction that `stack` ends with. */
bool hs_python_stack_is_unchanged(const hs_code_cache *codes, const hs_python_stack *stack);
/* Whether the thread holds the GIL; true if that cannot be told. */
bool hs_python_holds_gil(const hs_code_cache *codes, uintptr_t thread);
