/* units.h: formats quantities for people to read. Results are returned by value: use `.text` within the same
 * expression, as in printf("%s", hs_duration(ns).text), or keep the struct in a variable. */
#pragma once

#include "base/base.h"

typedef struct {
    char text[40];
} hs_short_string;

hs_short_string hs_duration(int64_t ns);  /* 48.0 ms */
hs_short_string hs_size(int64_t bytes);   /* 412 MiB */
hs_short_string hs_number(int64_t n);     /* 12,400 */
hs_short_string hs_percent(double share); /* 62%, or <1% */
hs_short_string hs_rate(double rate);     /* 1,250, or 0.42 */
hs_short_string hs_metric(double value);  /* 1.25 G */

/* The ending of a regular English noun that counts `n` things. */
static inline const char *hs_plural(int64_t n) {
    return n == 1 ? "" : "s";
}
