/* suggest.h: matches a word that the user typed against the valid words, and finds a "did you mean". */
#pragma once

#include "base/error.h"

/* A search for the candidate nearest to a mistyped word. Set `typed`, and zero the rest. */
typedef struct {
    const char *typed;
    const char *best; /* Borrowed. NULL while no candidate is near enough. */
    size_t distance;  /* The edit distance from `typed` to `best`. */
} hs_suggestion;

/* Makes `candidate` the best if it is near enough, and nearer than the best so far. Near enough is at most
 * one edit for every three typed characters, or containing the typed word. */
void hs_suggestion_consider(hs_suggestion *suggestion, const char *candidate);

/* Sets `*index` to the position of `word` in `choices`. If it is not there, fails with HS_ERR_USAGE and the
 * message "unknown <what> '<word>'", a suggestion if there is one, and the list of choices. */
hs_status hs_choose(const char *what, const char *word, const char *const *choices, size_t count,
                    size_t *index, hs_error *err);
