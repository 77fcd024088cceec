/* patcher_client.h: calls the patcher, hotstep/_fixes/main.py, which alone reads and writes the user's
 * source. Each call starts a Python process, and takes some tens of milliseconds. Between calls the patcher
 * keeps its numbered patches in the scratch folder; an hs_patches has one bit for each number. */
#pragma once

#include "base/strings.h"
#include "base/text.h"
#include "compare/trials/proof.h"

/* Borrows everything that it points to. */
typedef struct {
    const char *python;  /* The job's interpreter, whose version the job's source is written for. */
    const char *package; /* The folder of hotstep's Python package. */
    const char *scratch;
    char **job_argv;
    hs_strings *strings; /* Owns the titles, reasons and diffs that these functions return. */
} hs_patcher;

/* Alternative patches for one fix, such as several worker counts. */
typedef struct {
    hs_candidate at[HS_MAX_CANDIDATES]; /* The likeliest to help comes first. */
    size_t len;
    const char *why_none; /* Why the patcher could write none. NULL if it was not asked to. */
} hs_candidates;

typedef struct {
    hs_candidates primary;  /* For the fix that the finding's rule asks for. */
    hs_candidates fallback; /* For caching the dataset's samples. */
} hs_proposal;

/* Asks for patches for `findings`, which were found in the source with the `base` patches. `proposals` must
 * have one zeroed item for each finding. */
hs_status hs_patcher_propose(const hs_patcher *patcher, hs_patches base, const hs_findings *findings,
                             hs_proposal *proposals, hs_error *err);
/* The parser behind hs_patcher_propose, exposed for fuzzing. Fills `len` zeroed proposals from `reply`. */
hs_status hs_patcher_parse_proposals(const hs_patcher *patcher, const hs_text *reply, hs_proposal *proposals,
                                     size_t len, hs_error *err);
/* Sets `*clash` to NULL if `patches` can be combined, or else to a sentence that names two of them and the
 * line that both edit. The three functions below fail on patches that clash. */
hs_status hs_patcher_find_clash(const hs_patcher *patcher, hs_patches patches, const char **clash,
                                hs_error *err);
/* Writes the source with `patches` into the overlay under a run's `folder`, not to the user's files. */
hs_status hs_patcher_stage(const hs_patcher *patcher, hs_patches patches, const char *folder, hs_error *err);
/* Gives the unified diff from the source with `base` to the source with both `base` and `added`. */
hs_status hs_patcher_diff(const hs_patcher *patcher, hs_patches base, hs_patches added, const char **diff,
                          hs_error *err);
/* Writes `patches` to the user's files. Writes nothing if any of them has changed since it was read. */
hs_status hs_patcher_apply(const hs_patcher *patcher, hs_patches patches, hs_error *err);
/* Copies `text` into `patcher->strings`. Fails if an append to `text` ran out of memory. */
hs_status hs_patcher_intern(const hs_patcher *patcher, const hs_text *text, const char **copy, hs_error *err);
