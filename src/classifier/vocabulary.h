/* vocabulary.h: the classifier's vocabulary. Each word is a number that stands for a group of torch's
 * operators, so a script's own names, and kernels' names, never reach the model. Stored examples hold these
 * numbers: add words only at the end. */
#pragma once

#include "base/base.h"

enum {
    HS_WORD_UNKNOWN,
    HS_WORD_EDGE, /* No operator, but the end of a phase. */
    HS_WORDS = 64,
};

/* Returns the word for an operator, or HS_WORD_UNKNOWN. Tries each pattern in turn, so cache the result. */
uint8_t hs_vocabulary_word(const char *op_name);
