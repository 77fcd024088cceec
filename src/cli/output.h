/* output.h: where a command's answer, messages and exit status go. Throughout, an `output_path` of NULL means
 * standard output. */
#pragma once

#include "format/terminal.h"
#include "import/input.h"

enum {
    HS_EXIT_OK,
    HS_EXIT_GATE,  /* The result tripped --fail-on or --fail-over. */
    HS_EXIT_ERROR, /* The command could not do its job. */
};

/* Prints `prefix` and `text` as one line on standard error. Control characters in `text` are escaped. */
void hs_cli_print_message(const char *prefix, const char *text);
/* Prints the error as one line on standard error, and returns HS_EXIT_ERROR. */
int hs_cli_fail(const hs_error *err);

/* Fails if the output is the same file as one of the inputs, under any name. */
hs_status hs_cli_refuse_overwriting_input(const hs_input *input, const char *output_path, hs_error *err);
/* Fails if the output is a terminal. For a `format` that is not meant to be read as text. */
hs_status hs_cli_refuse_terminal(const char *output_path, const char *format, hs_error *err);

/* Returns a terminal that appends to `out`, with the colour and width of the output; a file has neither. */
hs_terminal hs_cli_terminal(const char *output_path, hs_text *out);
/* Writes `text` to the output. Fails if an append to `text` ran out of memory. */
hs_status hs_cli_write(const hs_text *text, const char *output_path, hs_error *err);
/* Does the same for standard error. */
hs_status hs_cli_write_stderr(const hs_text *text, hs_error *err);
