/* registry.c: the table of importers. They are asked first about a file's path. Unless that makes one of them
 * certain, the file is opened and they are asked again, with its first bytes. */
#include "import/registry.h"

#include "import/hslog/reader.h"
#include "import/io/other_formats.h"
#include "import/kineto/reader.h"

#include <fcntl.h>
#include <unistd.h>

/* The earlier row wins a tie. So the first row also gets every file that no importer recognises: a trace may
 * come after a job's other output, and that importer's errors say what else the file seems to be. */
static const hs_importer *const importers[] = {
    &hs_kineto_importer,
    &hs_hslog_importer,
};

typedef struct {
    const hs_importer *importer;
    hs_match match;
} candidate;

static const hs_slice no_head = {"", 0};

static candidate best_candidate(const char *path, hs_slice head) {
    candidate best = {importers[0], HS_MATCH_NONE};
    for (size_t i = 0; i < HS_COUNT(importers); i++) {
        hs_match match = importers[i]->recognise(path, head);
        if (match > best.match)
            best = (candidate){importers[i], match};
    }
    return best;
}

bool hs_import_knows_name(const char *name) {
    return best_candidate(name, no_head).match != HS_MATCH_NONE || hs_is_packed_name(name);
}

static hs_status read_by_content(int fd, hs_import_file file, const hs_read_options *options,
                                 hs_profile *profile, hs_error *err) {
    hs_stream stream;
    char head[HS_IMPORT_HEAD_BYTES];
    size_t head_len = 0;
    hs_status status = hs_stream_open(&stream, fd, err);
    if (status == HS_OK)
        status = hs_stream_peek(&stream, head, sizeof head, &head_len, err);
    const char *other_format = status == HS_OK ? hs_other_format((hs_slice){head, head_len}) : NULL;
    if (other_format)
        status = hs_fail(err, HS_ERR_FORMAT, "not a torch.profiler trace: it is %s", other_format);
    if (status == HS_OK) {
        const hs_importer *importer = best_candidate(file.path, (hs_slice){head, head_len}).importer;
        file.stream = &stream;
        status = importer->read(&file, options, profile, err);
    } else {
        hs_error_about(err, file.label);
    }
    hs_stream_close(&stream);
    return status;
}

hs_status hs_import_read(const char *path, int64_t since_ns, const hs_read_options *options,
                         hs_profile *profile, hs_error *err) {
    bool is_stdin = strcmp(path, "-") == 0;
    hs_import_file file = {.path = path, .label = is_stdin ? "standard input" : path, .since_ns = since_ns};
    candidate by_path = best_candidate(path, no_head);
    if (by_path.match == HS_MATCH_CERTAIN)
        return by_path.importer->read(&file, options, profile, err);

    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return hs_fail_os(err, path);
    hs_status status = read_by_content(fd, file, options, profile, err);
    if (!is_stdin)
        close(fd);
    return status;
}
