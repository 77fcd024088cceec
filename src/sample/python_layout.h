/* python_layout.h: where CPython keeps what a stack sample needs. binding/sampler/ fills it in from the
 * interpreter's own headers. A field that is not an address is an offset or a size, in bytes. */
#pragma once

#include "base/base.h"

/* No struct's fields lie further in than this. */
enum { HS_MAX_PYTHON_STRUCT_BYTES = 256 };

typedef struct {
    int minor_version;

    struct {
        size_t frame;  /* Of the innermost frame's address: in the thread state, or else in its C frame. */
        size_t cframe; /* 0 unless the thread state leads to the frame by way of a C frame. */
    } thread;

    struct {
        size_t size, code, previous;
        size_t instruction; /* An index before Python 3.11, and from then on an address. */
        size_t owner;       /* 0 unless the chain has entries that only mark a call from C. */
        char first_marker;  /* The lowest owner that such an entry has. */
    } frame;

    struct {
        uintptr_t type; /* The address of the type of code objects. */
        size_t size, file, name, first_line, line_table, instructions, flags;
        int resumable_flags; /* Those of generators and coroutines. */
    } code;

    struct {
        size_t type, length;          /* In any object; the length of bytes and code is also there. */
        size_t bytes_data;            /* In bytes. */
        size_t state, ascii, unicode; /* In a string: its flags, and its characters in either form. */
    } object;

    struct {
        uintptr_t address; /* 0 if it is not known. */
        size_t size, holder, locked;
    } gil;
} hs_python_layout;
