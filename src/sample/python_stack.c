#include "sample/python_stack.h"

static uintptr_t innermost_frame(const hs_code_cache *codes, uintptr_t thread) {
    const hs_python_layout *layout = codes->layout;
    uintptr_t holder = thread;
    if (layout->thread.cframe)
        holder = hs_memory_read_pointer(codes->memory, thread + layout->thread.cframe);
    return hs_memory_read_pointer(codes->memory, holder + layout->thread.frame);
}

static uintptr_t position_in(const hs_python_layout *layout, const char *frame) {
    return layout->minor_version < 11 ? (uintptr_t)hs_int_at(frame, layout->frame.instruction)
                                      : hs_pointer_at(frame, layout->frame.instruction);
}

/* A frame that has not begun is at instruction -1, which counts as 0. */
static uint32_t instruction_at(const hs_python_layout *layout, uintptr_t code, uintptr_t position) {
    intptr_t index = (intptr_t)position;
    if (layout->minor_version >= 11)
        index = (intptr_t)(position - code - layout->code.instructions) / 2;
    return index > 0 && index < INT32_MAX ? (uint32_t)index : 0;
}

bool hs_python_stack_read(hs_code_cache *codes, uintptr_t thread, int64_t now_ns, hs_python_stack *stack) {
    enum { TAG_BITS = 7 }; /* Python 3.14 marks references in their low bits. */
    const hs_python_layout *layout = codes->layout;
    hs_memory_forget(codes->memory);
    stack->len = 0;
    stack->innermost = 0;
    uintptr_t address = innermost_frame(codes, thread);
    for (int steps = 0; address && stack->len < HS_MAX_PYTHON_FRAMES; steps++) {
        char frame[HS_MAX_PYTHON_STRUCT_BYTES];
        if (steps == 3 * HS_MAX_PYTHON_FRAMES ||
            !hs_memory_read_cached(codes->memory, address, frame, layout->frame.size))
            return false;
        if (!layout->frame.owner || frame[layout->frame.owner] < layout->frame.first_marker) {
            uintptr_t code = hs_pointer_at(frame, layout->frame.code) & ~(uintptr_t)TAG_BITS;
            uint32_t index = hs_code_cache_find(codes, code, now_ns);
            if (index == HS_NONE)
                return false;
            if (!stack->len) {
                stack->innermost = address;
                stack->position = position_in(layout, frame);
            }
            stack->frames[stack->len++] =
                (hs_python_frame){index, instruction_at(layout, code, position_in(layout, frame))};
        }
        address = hs_pointer_at(frame, layout->frame.previous);
    }
    /* A generator that yields while it is being read loses its link to its caller. */
    return address || !stack->len ||
           !codes->codes.at[stack->frames[stack->len - 1].code].identity.is_resumable;
}

bool hs_python_stack_is_unchanged(const hs_code_cache *codes, const hs_python_stack *stack) {
    char frame[HS_MAX_PYTHON_STRUCT_BYTES];
    return !stack->len ||
           (hs_memory_read(codes->memory, stack->innermost, frame, codes->layout->frame.size) &&
            position_in(codes->layout, frame) == stack->position);
}

bool hs_python_holds_gil(const hs_code_cache *codes, uintptr_t thread) {
    const hs_python_layout *layout = codes->layout;
    char gil[HS_MAX_PYTHON_STRUCT_BYTES];
    if (!layout->gil.address ||
        !hs_memory_read(codes->memory, layout->gil.address, gil, layout->gil.locked + sizeof(int32_t)))
        return true;
    return hs_int_at(gil, layout->gil.locked) == 1 && hs_pointer_at(gil, layout->gil.holder) == thread;
}
