/* procfs.h: the small text files of /proc and /sys. */
#pragma once

#include "base/base.h"

#include <stdio.h>

typedef struct {
    char text[8192];
} hs_page;

/* Reads as much of the file as fits. False if it cannot be read; the page is then empty. */
bool hs_page_read(hs_page *page, const char *path_format, ...) HS_PRINTF(2, 3);
/* What follows `key` on the line that begins with it, past any blanks, colon or equals sign; or NULL. */
const char *hs_page_find(const hs_page *page, const char *key);
/* The number there, times `unit`; HS_UNKNOWN if there is none. With a NULL key, the page's first. */
int64_t hs_page_number(const hs_page *page, const char *key, int64_t unit);
/* Reads blank-separated words as numbers, 0 for one that is none. Returns how many there were. */
size_t hs_read_numbers(const char *text, int64_t *numbers, size_t most);
