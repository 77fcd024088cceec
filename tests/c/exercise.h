/* exercise.h: what several tests do to an input. */
#pragma once

#include "import/kineto/reader.h"

/* Loads `path`, and appends its report, every table and the length of each Arrow stream to `out`. */
hs_status exercise_everything(const char *path, hs_text *out, hs_error *err);
/* Appends its page and its exports. */
hs_status exercise_pictures(const char *path, hs_text *out, hs_error *err);
/* Appends its comparison with itself. */
hs_status exercise_diff(const char *path, hs_text *out, hs_error *err);
/* Teaches it to a new school, which it then loads and resets. Appends the odds that it gets. */
hs_status exercise_school(const char *path, hs_text *out, hs_error *err);
/* Appends every row, notice and warning that the trace at `fd` gives with these options; or the error. */
void dump_trace(int fd, hs_read_options options, hs_text *out);
/* Calls `visit` with each file that matches; returns how many did. */
size_t each_file(const char *pattern, void (*visit)(const char *path));
