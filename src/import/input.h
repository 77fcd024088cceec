/* input.h: expands the PATHs of a command into sources, one file for each process, and loads a source into a
 * profile. */
#pragma once

#include "import/importer.h"
#include "import/launcher_log.h"

typedef struct {
    const char *path; /* "-" is standard input. */
    /* It was picked from a folder of traces by its name, so it may turn out to be an unrelated file. */
    bool found_in_folder;
} hs_source;

/* Zero-initialise it. */
typedef struct {
    hs_arena arena;               /* Owns the texts. */
    HS_VEC(hs_source) sources;    /* A folder's files are in natural order: rank2 before rank10. */
    HS_VEC(const char *) skipped; /* Which files of the folders are no sources, and why. */
    uint64_t total_bytes;         /* The sources' size on disk; a pipe counts as 0. */
    int64_t since_ns;             /* The caller may set it; see hs_hslog_read. */
    bool is_run;                  /* A run folder was added. The fields below describe run folders. */
    bool torch_imported;          /* Some process of the job imported torch. */
    bool not_attached;            /* Some Python process could not load the recorder. */
    bool log_failed;              /* Some process could not create its log. */
    hs_launcher_logs launcher_logs;
} hs_input;

/* Adds one file, a folder of traces, or a run folder. Of all these, only a run's launcher logs are
 * read yet. */
hs_status hs_input_add(hs_input *input, const char *path, hs_error *err);
/* Loads source `index`. The caller owns `*out`, which is sealed, or NULL on failure. Several sources may be
 * loaded at once. */
hs_status hs_input_load(const hs_input *input, size_t index, const hs_read_options *options, hs_profile **out,
                        hs_error *err);
/* Leaves the input empty and usable. */
void hs_input_free(hs_input *input);
