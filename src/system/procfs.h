/* procfs.h: reads and parses the small text files of /proc and /sys. Nothing here allocates a result. */
#pragma once

#include "base/base.h"

#include <stdio.h>

/* The start of one file, NUL-terminated. */
typedef struct {
    char text[8192];
} hs_proc_file;

/* Reads as much of the file as fits. If it is empty or cannot be read, returns false and leaves an empty
 * text. */
bool hs_procfs_read(hs_proc_file *file, const char *path_format, ...) HS_PRINTF(2, 3);
/* Finds the line that begins with `key`, and returns its value: the text after the blanks, colon or equals
 * sign that follow the key. NULL if there is no such line. */
const char *hs_procfs_find(const hs_proc_file *file, const char *key);
/* Returns the number that `key` has, times `unit`; with a NULL key, the number that begins the file.
 * HS_UNKNOWN if there is none, or if it is negative. */
int64_t hs_procfs_number(const hs_proc_file *file, const char *key, int64_t unit);
/* Parses up to `max_count` blank-separated words as integers; a word that is not a number gives 0. Returns
 * how many words were parsed. */
size_t hs_procfs_parse_numbers(const char *text, int64_t *numbers, size_t max_count);
