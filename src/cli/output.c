#include "cli/output.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

void hs_cli_print_message(const char *prefix, const char *text) {
    hs_text line = {0};
    hs_text_add(&line, prefix);
    hs_put_safe(&(hs_terminal){.out = &line}, text, 0);
    fprintf(stderr, "%s\n", line.failed ? "hotstep: out of memory" : line.at);
    hs_text_free(&line);
}

int hs_cli_fail(const hs_error *err) {
    hs_cli_print_message("hotstep: ", err->message);
    return HS_EXIT_ERROR;
}

static bool is_same_file(const char *path_a, const char *path_b) {
    struct stat a, b;
    return stat(path_a, &a) == 0 && stat(path_b, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

hs_status hs_cli_refuse_overwriting_input(const hs_input *input, const char *output_path, hs_error *err) {
    if (!output_path)
        return HS_OK;
    for (size_t i = 0; i < input->sources.len; i++)
        if (is_same_file(output_path, input->sources.at[i].path))
            return hs_fail(err, HS_ERR_USAGE, "%s is an input; the answer would overwrite it", output_path);
    return HS_OK;
}

hs_status hs_cli_refuse_terminal(const char *output_path, const char *format, hs_error *err) {
    if (!output_path && isatty(STDOUT_FILENO))
        return hs_fail(err, HS_ERR_USAGE, "%s is not for a terminal; name a file with -o", format);
    return HS_OK;
}

hs_terminal hs_cli_terminal(const char *output_path, hs_text *out) {
    return output_path ? (hs_terminal){.out = out} : hs_terminal_at(STDOUT_FILENO, out);
}

static hs_status write_stream(const hs_text *text, FILE *stream, hs_error *err) {
    if (text->failed)
        return hs_fail_memory(err);
    bool written = fwrite(hs_text_string(text), 1, text->len, stream) == text->len;
    bool flushed = fflush(stream) == 0;
    return written && flushed ? HS_OK : hs_fail_os(err, "cannot write the output");
}

hs_status hs_cli_write(const hs_text *text, const char *output_path, hs_error *err) {
    return output_path ? hs_text_save(text, output_path, err) : write_stream(text, stdout, err);
}

hs_status hs_cli_write_stderr(const hs_text *text, hs_error *err) {
    return write_stream(text, stderr, err);
}
