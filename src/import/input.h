/* input.h: what the user's PATHs stand for: one source for each process, to be loaded one by one. */
#pragma once

#include "import/hslog/reader.h"
#include "import/launcher_log.h"

typedef struct {
    const char *path; /* "-" is standard input. */
    bool is_log;
    bool found_in_folder; /* So it may be some other JSON file. */
} hs_source;

/* Zero-initialise it. */
typedef struct {
    hs_arena arena;
    HS_VEC(hs_source) sources; /* Those of one folder are in natural order: rank2 before rank10. */
    uint64_t total_bytes;      /* 0 for a pipe. */
    int64_t since_ns;          /* See hs_recording_read. */
    bool is_run;               /* It has a run folder; then the fields below mean something. */
    bool torch_imported, not_attached;
    hs_launches launches;
} hs_input;

/* Adds a trace, a folder of traces or a run folder. */
hs_status hs_input_add(hs_input *input, const char *path, hs_error *err);
/* The caller owns `*out`, which is sealed, or NULL on failure. Sources may be loaded at the same time. */
hs_status hs_input_load(const hs_input *input, size_t index, const hs_read_options *options, hs_profile **out,
                        hs_error *err);
void hs_input_free(hs_input *input);
