/* suggest.h: which of some words the user meant. */
#pragma once

#include "base/error.h"

/* Set `typed`, and zero the rest. */
typedef struct {
    const char *typed;
    const char *best; /* NULL while none is near enough. */
    size_t distance;
} hs_guess;

void hs_guess_offer(hs_guess *guess, const char *word);

/* The error lists the choices. */
hs_status hs_choose(const char *what, const char *word, const char *const *choices, size_t count,
                    size_t *index, hs_error *err);
