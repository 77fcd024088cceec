/* exercise.h: drives large parts of the engine over one input, for the fuzzer and the allocation test. Each
 * exercise_* function loads `path`, and appends all that it renders to `out`, so two runs can be compared. */
#pragma once

#include "import/kineto/reader.h"

/* Renders the report in each format but HTML, the dashboard and every table, and reads the Arrow streams. */
hs_status exercise_queries(const char *path, hs_text *out, hs_error *err);
/* Renders the HTML page; and, for a single rank, every export format. */
hs_status exercise_html_and_exports(const char *path, hs_text *out, hs_error *err);
/* Compares the input with itself, and renders that as HTML and as text. */
hs_status exercise_diff(const char *path, hs_text *out, hs_error *err);
/* Adds the input to a new example store in the working directory, refits and reloads the classifier's head,
 * appends the new class's probability, and deletes the store. */
hs_status exercise_example_store(const char *path, hs_text *out, hs_error *err);
/* Reads the trace at `fd` with `options`. Appends the bytes of its rows, its import counters and its strings;
 * or "refused" if it cannot be read. */
void dump_trace(int fd, hs_read_options options, hs_text *out);
/* Calls `visit` with each path that matches a glob pattern, which may have braces. Returns their number. */
size_t each_file(const char *pattern, void (*visit)(const char *path));
