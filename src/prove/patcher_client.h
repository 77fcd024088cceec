/* patcher_client.h: calls of hotstep/_fixes/main.py, which reads and writes the user's source. Each takes a
 * process, and some tens of milliseconds. */
#pragma once

#include "base/strings.h"
#include "compare/proof.h"
#include "prove/scratch.h"

/* It borrows these. */
typedef struct {
    const char *python, *package, *scratch;
    char **job;
    hs_strings *strings; /* Keeps the titles, reasons and diffs. */
} hs_patcher;

typedef struct {
    hs_choice choices[HS_MOST_CHOICES]; /* The likeliest first. */
    size_t len;
    const char *why_not; /* If there are none, though the finding has a remedy. */
} hs_offer;

/* A finding's own remedy, and then the keeping of its samples. */
typedef struct {
    hs_offer first, fallback;
} hs_offers;

/* Fills one zeroed item of `offers` for each finding of the code that has `base`. */
hs_status hs_patcher_propose(const hs_patcher *p, hs_patches base, const hs_findings *findings,
                             hs_offers *offers, hs_error *err);
/* Its second half: what the patcher answered about `len` findings. */
hs_status hs_patcher_read_offers(const hs_patcher *p, const hs_text *answer, hs_offers *offers, size_t len,
                                 hs_error *err);
/* Lays the patched files into a trial's folder. */
hs_status hs_patcher_stage(const hs_patcher *p, hs_patches patches, const char *folder, hs_error *err);
hs_status hs_patcher_diff(const hs_patcher *p, hs_patches base, hs_patches more, const char **diff,
                          hs_error *err);
hs_status hs_patcher_apply(const hs_patcher *p, hs_patches patches, hs_error *err);
/* A copy that lasts as long as the strings. */
hs_status hs_patcher_keep(const hs_patcher *p, const hs_text *text, const char **kept, hs_error *err);
