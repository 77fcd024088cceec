/* python_code.h: what is known of the code objects that samples have met, read without the GIL.
 *
 * No reference is held, so a code object may be freed and its address reused. An entry is therefore compared
 * with the object again before use: always for a module's code, which is freed once it has run, and
 * otherwise after a moment. */
#pragma once

#include "base/map.h"
#include "base/strings.h"
#include "sample/code_owners.h"
#include "sample/memory_reader.h"
#include "sample/python_layout.h"

/* What tells two code objects at one address apart. */
typedef struct {
    uintptr_t file, name, line_table, length, first_line, is_resumable;
} hs_code_identity;

typedef struct {
    hs_code_identity identity;
    int64_t checked_ns;
    hs_code_owner owner;
    hs_str path, shown_path, name, line_table; /* In the cache's `strings`. */
    bool is_module;                            /* It is a module's top level. */
    bool is_importlib;                         /* It is a part of Python's import system. */
} hs_python_code;

/* Zero-initialise it, and set the three pointers, which must outlive it. */
typedef struct {
    const hs_python_layout *layout;
    const hs_code_owners *owners;
    hs_memory_reader *memory;

    HS_VEC(hs_python_code) codes;
    hs_map by_address; /* To an index into `codes`. */
    hs_map lines;      /* From such an index and an instruction to the line. */
    hs_strings strings;
    hs_code_file file; /* Scratch space, as is `text`. */
    hs_text text;
} hs_code_cache;

/* Returns the index in `codes` of the code object at `address`. HS_NONE if there is none there, or if out of
 * memory. Once the cache is full, all new code shares one entry without a name. */
uint32_t hs_code_cache_find(hs_code_cache *cache, uintptr_t address, int64_t now_ns);
uint32_t hs_code_cache_line(hs_code_cache *cache, uint32_t code, uint32_t instruction);
void hs_code_cache_free(hs_code_cache *cache);
