/* check.h: what every C test uses. A test is a program that aborts at its first failed CHECK. Unlike assert,
 * CHECK is never compiled out, so its condition may have effects. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)   \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Returns a pseudo-random number in [0, limit). The sequence is the same on every run. */
static inline uint32_t random_below(uint32_t limit) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(state >> 33) % limit;
}
