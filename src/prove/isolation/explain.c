/* explain.c: finds, in a failed job's output, an error that isolation caused. The kernel keeps no record
 * that a process can read, so this goes by how programs word errors, and checks the path that they name. */
#include "prove/isolation/isolation.h"

#include "prove/isolation/paths.h"

#include <errno.h>
#include <unistd.h>

typedef struct {
    hs_isolation_kind kind;
    const char *symptom; /* How a job words the error. */
    const char *reason;
} refusal;

#define ONLY_PYTHON \
    "without an overlay only Python's own file calls can be redirected, and Landlock stops the rest"

static const refusal refusals[] = {
    {HS_ISOLATION_LANDLOCK, "Permission denied", ONLY_PYTHON},
    {HS_ISOLATION_LANDLOCK, "attempt to write a readonly database", ONLY_PYTHON},
    {HS_ISOLATION_LANDLOCK, "unable to open database file", ONLY_PYTHON},
    {HS_ISOLATION_LANDLOCK, "Invalid cross-device link",
     "Landlock lets no file move to or from a real folder"},
    {HS_ISOLATION_OVERLAY, "Read-only file system", "it can have no overlay, and so is read-only in a trial"},
    {HS_ISOLATION_OVERLAY, "Value too large for defined data type",
     "an ordinary user's overlay cannot copy it, or a folder above it, from another owner or group"},
    {HS_ISOLATION_OVERLAY, "Invalid cross-device link",
     "native code cannot rename or link from one overlay to another, or rename a real folder"},
    {HS_ISOLATION_OVERLAY, "Device or resource busy", "it is a mount point in a trial"},
};

static const char *find(hs_slice line, const char *text) {
    return memmem(line.at, line.len, text, strlen(text));
}

/* Returns the first quoted text of the line, or an empty slice. An apostrophe within a word opens none. */
static hs_slice find_quoted(hs_slice line) {
    static const char *const quotes[][2] = {{" '", "'"}, {" \"", "\""}, {" ‘", "’"}};
    const char *end = line.at + line.len;
    for (size_t i = 0; i < HS_COUNT(quotes); i++) {
        const char *opening = find(line, quotes[i][0]);
        if (!opening)
            continue;
        const char *start = opening + strlen(quotes[i][0]);
        const char *closing = find(hs_slice_between(start, end), quotes[i][1]);
        if (closing)
            return hs_slice_between(start, closing);
    }
    return (hs_slice){"", 0};
}

/* Returns PATH from perror()'s "... PATH: symptom", or an empty slice. */
static hs_slice find_word_before(hs_slice line, const char *symptom) {
    const char *end = symptom - line.at >= 2 && hs_starts_with(symptom - 2, ": ") ? symptom - 2 : line.at;
    const char *start = end;
    while (start > line.at && start[-1] != ' ')
        start--;
    hs_slice word = hs_slice_between(start, end);
    return find(word, "Error") || find(word, "error") ? (hs_slice){"", 0} : word;
}

/* Returns the path that the line gives for `symptom`, made absolute, and sets `name` to it as it is written.
 * Both are empty if there is none. */
static hs_path find_path(hs_slice line, const char *symptom, hs_slice *name) {
    hs_path written = {0}, base = {"/"};
    *name = find_quoted(line);
    if (!name->len)
        *name = find_word_before(line, symptom);
    if (!name->len || name->len >= PATH_MAX || (*name->at != '/' && !getcwd(base.text, sizeof base.text))) {
        name->len = 0;
        return written;
    }
    memcpy(written.text, name->at, name->len);
    return hs_path_under(base.text, written.text);
}

/* Shortens `path` to the last of its components that really exists. */
static void cut_to_existing(hs_path *path) {
    while (access(path->text, F_OK) != 0 && errno == ENOENT && strchr(path->text, '/')) {
        char *slash = strrchr(path->text, '/');
        slash[slash == path->text ? 1 : 0] = '\0';
    }
}

static bool explain_refusal(const refusal *each, hs_slice line, hs_text *out) {
    const char *symptom = find(line, each->symptom);
    if (!symptom)
        return false;
    hs_slice name;
    hs_path path = find_path(line, symptom, &name);
    if (!name.len) {
        hs_text_printf(out, "isolation may have refused a write, because %s", each->reason);
        return true;
    }
    cut_to_existing(&path);
    if (access(path.text, W_OK) != 0) /* The write would have failed outside a trial too. */
        return false;
    hs_text_printf(out, "isolation refused a write to %.*s, because %s", (int)name.len, name.at,
                   each->reason);
    return true;
}

/* Whether the first component of `path` that does not really exist is one that a run's Python has made. */
static bool exists_only_in_a_run(const char *scratch, hs_path path) {
    hs_path existing = path;
    cut_to_existing(&existing);
    size_t existing_len = strlen(existing.text);
    if (!path.text[existing_len])
        return false;
    *strchrnul(path.text + existing_len + 1, '/') = '\0';
    hs_paths runs = {0};
    bool exists = false;
    bool listed = hs_paths_list(&runs, scratch);
    for (size_t i = 0; listed && !exists && i < runs.len; i++) {
        hs_path files = hs_path_under(hs_path_under(scratch, runs.at[i]).text, "files");
        exists = access(hs_path_under(files.text, path.text).text, F_OK) == 0;
    }
    hs_paths_free(&runs);
    return exists;
}

/* Without an overlay, native code does not see the files and folders that Python's redirected calls made. */
static bool explain_missing(const char *scratch, hs_slice line, hs_text *out) {
    const char *symptom = find(line, "No such file or directory");
    if (!symptom)
        symptom = find(line, "Directory nonexistent"); /* As dash words it. */
    bool is_pythons_own = find(line, "[Errno 2] No such file or directory: '") != NULL;
    if (!symptom || is_pythons_own)
        return false;
    hs_slice name;
    hs_path path = find_path(line, symptom, &name);
    if (!name.len || !exists_only_in_a_run(scratch, path))
        return false;
    hs_text_printf(out,
                   "isolation hid %.*s, because without an overlay only Python sees what a trial has made",
                   (int)name.len, name.at);
    return true;
}

static bool explain_line(const hs_isolation *isolation, hs_slice line, hs_text *out) {
    for (const refusal *each = refusals; each < refusals + HS_COUNT(refusals); each++)
        if (each->kind == isolation->kind && explain_refusal(each, line, out))
            return true;
    return isolation->kind != HS_ISOLATION_OVERLAY && explain_missing(isolation->scratch.text, line, out);
}

bool hs_isolation_explain(const hs_isolation *isolation, const char *job_output, hs_text *out) {
    /* The last error is the likeliest to have ended the job. */
    for (const char *end = job_output + strlen(job_output); end > job_output;) {
        const char *newline = memrchr(job_output, '\n', (size_t)(end - job_output));
        if (explain_line(isolation, hs_slice_between(newline ? newline + 1 : job_output, end), out))
            return true;
        end = newline ? newline : job_output;
    }
    return false;
}
