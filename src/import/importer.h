/* importer.h: the interface that every input format implements. To add a format, give it a folder that
 * defines one hs_importer, and add a row to the table in registry.c. */
#pragma once

#include "base/error.h"
#include "import/io/stream.h"
#include "profile/profile.h"

/* `advance` is called, from any thread, with the number of bytes that were read since its last call. */
typedef struct {
    void (*advance)(void *context, uint64_t bytes);
    void *context;
} hs_progress;

/* Zero selects the default for each field. */
typedef struct {
    size_t block_bytes; /* How much text a thread takes at a time. */
    unsigned threads;   /* Default: every usable core. */
    bool portable;      /* Use no vector instructions. */
    hs_progress progress;
    int64_t shift_ns; /* Added to every time. */
} hs_read_options;

/* How sure an importer is that a file has its format. */
typedef enum {
    HS_MATCH_NONE,
    HS_MATCH_LIKELY, /* For example by its suffix. A file in a folder is loaded only if its name matches. */
    HS_MATCH_CERTAIN,
} hs_match;

/* How many of a file's first bytes an importer is shown, at most. */
enum { HS_IMPORT_HEAD_BYTES = 4096 };

/* The file that an importer is asked to read. Everything is borrowed for the call. */
typedef struct {
    const char *path;  /* "-" is standard input. */
    const char *label; /* What an error message calls the file. */
    /* Its bytes from the start, decompressed. NULL if the importer was certain from the path alone, and then
     * the importer opens the file itself. */
    hs_stream *stream;
    int64_t since_ns; /* For a recording: see hs_hslog_read. */
} hs_import_file;

/* Both functions may be called on several threads at once, for different files. */
typedef struct {
    /* Judges a file by its path and by `head`, its first bytes after decompression. It is first called with
     * an empty `head`, before the file is opened. It must not open the file, which may be a pipe. */
    hs_match (*recognise)(const char *path, hs_slice head);
    /* Fills `profile`, which is empty and not sealed. Damage that can be repaired or skipped is counted in
     * the profile. An error message names the file; HS_ERR_FORMAT means that it is not of this format after
     * all. */
    hs_status (*read)(const hs_import_file *file, const hs_read_options *options, hs_profile *profile,
                      hs_error *err);
} hs_importer;
