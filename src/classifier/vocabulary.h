/* vocabulary.h: the model's words. Each stands for a kind of torch's operators, so a script's own names, and
 * those of kernels, never reach the model. Stored lessons hold these numbers: add words only at the end. */
#pragma once

#include "base/base.h"

enum {
    HS_WORD_UNKNOWN,
    HS_WORD_EDGE, /* No operator: where a phase begins or ends. */
    HS_WORDS = 64,
};

uint8_t hs_word_of(const char *op_name);
