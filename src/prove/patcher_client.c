#include "prove/patcher_client.h"

#include "base/path.h"
#include "base/suggest.h"
#include "format/json_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Imports the patcher from this hotstep's package, whichever hotstep the job's Python has installed. */
static const char bootstrap[] = "import os, sys; sys.path.insert(0, os.path.dirname(sys.argv.pop(1)));"
                                "from hotstep._fixes.main import main; main(*sys.argv[1:])";

/* The request numbers each fix that it asks for, and the reply repeats the number: the finding's index times
 * FIXES_PER_FINDING, plus one of the first two. */
enum { PRIMARY_FIX, FALLBACK_FIX, FIXES_PER_FINDING };

/* The reply is a list of records, each of these NUL-terminated fields. A PATCH_NUMBER of -1 means that there
 * is no candidate, and TITLE then says why. */
enum { FIX_NUMBER, PATCH_NUMBER, EFFECT, BATCH_RATIO, WORKERS, TITLE, FIELDS_PER_RECORD };

typedef struct {
    char text[24];
} decimal;

static decimal format_patches(hs_patches patches) {
    decimal number;
    snprintf(number.text, sizeof number.text, "%" PRIu64, patches);
    return number;
}

/* The patcher's standard input, output and error are files in the scratch folder. */
static hs_path stream_path(const hs_patcher *patcher, int fd) {
    static const char *const names[] = {"request", "answer", "complaint"};
    assert(fd >= STDIN_FILENO && fd <= STDERR_FILENO);
    return hs_path_in(patcher->scratch, names[fd]);
}

static hs_status spawn_patcher(const hs_patcher *patcher, const char *const *argv, pid_t *pid,
                               hs_error *err) {
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return hs_fail_memory(err);
    int os_error = 0;
    for (int fd = STDIN_FILENO; !os_error && fd <= STDERR_FILENO; fd++) {
        int flags = O_CREAT | (fd == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_TRUNC);
        os_error = posix_spawn_file_actions_addopen(&actions, fd, stream_path(patcher, fd).text, flags, 0600);
    }
    if (!os_error)
        os_error = posix_spawnp(pid, patcher->python, &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = os_error;
    return os_error ? hs_fail_os(err, patcher->python) : HS_OK;
}

static const char *last_line(const hs_text *text) {
    assert(text->len);
    const char *newline = memrchr(text->at, '\n', text->len - 1);
    return newline ? newline + 1 : text->at;
}

/* Makes the last line of the patcher's standard error the message of `err`. */
static hs_status fail_with_stderr(const hs_patcher *patcher, hs_error *err) {
    hs_text output = {0};
    if (hs_path_read(stream_path(patcher, STDERR_FILENO).text, sizeof err->message, &output, err) == HS_OK) {
        const char *line = output.len ? last_line(&output) : "the program that writes patches was killed";
        hs_error_set(err, HS_ERR_IO, "%.*s", (int)strcspn(line, "\n"), line);
    }
    hs_text_free(&output);
    return HS_ERR_IO;
}

/* Runs `COMMAND PATCHES [ARGUMENT]` to its end, and appends its output to `reply`. `argument` and `reply` may
 * be NULL. */
static hs_status run_patcher(const hs_patcher *patcher, const char *command, hs_patches patches,
                             const char *argument, hs_text *reply, hs_error *err) {
    decimal bits = format_patches(patches);
    const char *argv[] = {patcher->python,  "-I",    "-S",      "-c",     bootstrap, patcher->package,
                          patcher->scratch, command, bits.text, argument, NULL};
    pid_t pid = 0;
    int wait_status = 0;
    HS_TRY(spawn_patcher(patcher, argv, &pid, err));
    if (waitpid(pid, &wait_status, 0) != pid || wait_status != 0)
        return fail_with_stderr(patcher, err);
    if (!reply)
        return HS_OK;
    return hs_path_read(stream_path(patcher, STDOUT_FILENO).text, INT32_MAX, reply, err);
}

static hs_status intern_slice(const hs_patcher *patcher, hs_slice text, const char **copy, hs_error *err) {
    hs_str id = hs_intern(patcher->strings, text);
    if (id == HS_NONE)
        return hs_fail_memory(err);
    *copy = hs_string(patcher->strings, id);
    return HS_OK;
}

hs_status hs_patcher_intern(const hs_patcher *patcher, const hs_text *text, const char **copy,
                            hs_error *err) {
    return text->failed ? hs_fail_memory(err) : intern_slice(patcher, hs_text_slice(text), copy, err);
}

static void write_locations(hs_json_writer *w, const char *key, const hs_location *locations, size_t len) {
    hs_json_write_open(w, key, '[', true);
    for (const hs_location *location = locations; location < locations + len; location++) {
        if (!location->file)
            continue;
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_string(w, "file", location->file);
        hs_json_write_integer(w, "line", location->line);
        hs_json_write_string(w, "source", location->source);
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
}

static void write_fix_request(hs_json_writer *w, size_t fix_number, const hs_fix_request *fix) {
    hs_json_write_open(w, NULL, '{', true);
    hs_json_write_integer(w, "id", (int64_t)fix_number);
    hs_json_write_string(w, "name", fix->name);
    write_locations(w, "lines", fix->lines, HS_COUNT(fix->lines));
    write_locations(w, "loop", fix->loop, HS_COUNT(fix->loop));
    hs_json_write_integer(w, "current", fix->current);
    hs_json_write_integer(w, "wanted", fix->wanted);
    hs_json_write_integer(w, "threads", fix->threads);
    hs_json_write_bool(w, "by_trainer", fix->by_trainer);
    hs_json_write_close(w, '}');
}

static void write_request(hs_json_writer *w, char **job_argv, const hs_findings *findings) {
    hs_json_write_open(w, NULL, '{', true);
    hs_json_write_open(w, "job", '[', true);
    for (char **arg = job_argv; *arg; arg++)
        hs_json_write_string(w, NULL, *arg);
    hs_json_write_close(w, ']');
    hs_json_write_open(w, "requests", '[', true);
    for (size_t i = 0; i < findings->len; i++) {
        const hs_fix_request *fix = &findings->at[i].fix_request;
        if (fix->name)
            write_fix_request(w, i * FIXES_PER_FINDING + PRIMARY_FIX, fix);
        if (fix->sample.file) {
            hs_fix_request caching = {.name = "cached_samples", .lines = {fix->sample}};
            write_fix_request(w, i * FIXES_PER_FINDING + FALLBACK_FIX, &caching);
        }
    }
    hs_json_write_close(w, ']');
    hs_json_write_close(w, '}');
}

/* Adds one record of the reply to its proposal. Skips a record for a finding that does not exist. */
static hs_status parse_record(const hs_patcher *patcher, const char *const fields[FIELDS_PER_RECORD],
                              hs_proposal *proposals, size_t len, hs_error *err) {
    static const char *const effect_names[HS_EFFECTS] = {"keeps", "rounds", "reshuffles", "alters"};
    size_t effect;
    const char *title;
    HS_TRY(hs_choose("effect", fields[EFFECT], effect_names, HS_EFFECTS, &effect, err));
    HS_TRY(intern_slice(patcher, hs_slice_of(fields[TITLE]), &title, err));

    size_t fix_number = strtoul(fields[FIX_NUMBER], NULL, 10);
    size_t finding = fix_number / FIXES_PER_FINDING;
    if (finding >= len)
        return HS_OK;
    bool is_fallback = fix_number % FIXES_PER_FINDING == FALLBACK_FIX;
    hs_candidates *candidates = is_fallback ? &proposals[finding].fallback : &proposals[finding].primary;

    size_t patch_number = strtoul(fields[PATCH_NUMBER], NULL, 10); /* -1 wraps to the largest value. */
    if (patch_number >= sizeof(hs_patches) * CHAR_BIT) {
        bool is_refusal = fields[PATCH_NUMBER][0] == '-';
        candidates->why_none = is_refusal ? title : "too many patches have been written already";
    } else if (candidates->len < HS_MAX_CANDIDATES) {
        candidates->at[candidates->len++] = (hs_candidate){
            .title = title,
            .patches = (hs_patches)1 << patch_number,
            .effect = (hs_effect)effect,
            .batch_ratio = strtod(fields[BATCH_RATIO], NULL),
            .workers = strtol(fields[WORKERS], NULL, 10),
        };
    }
    return HS_OK;
}

hs_status hs_patcher_parse_proposals(const hs_patcher *patcher, const hs_text *reply, hs_proposal *proposals,
                                     size_t len, hs_error *err) {
    size_t offset = 0;
    while (offset < reply->len) {
        const char *fields[FIELDS_PER_RECORD];
        for (int i = 0; i < FIELDS_PER_RECORD; i++) {
            fields[i] = offset < reply->len ? reply->at + offset : "";
            offset += strlen(fields[i]) + 1;
        }
        HS_TRY(parse_record(patcher, fields, proposals, len, err));
    }
    return HS_OK;
}

hs_status hs_patcher_propose(const hs_patcher *patcher, hs_patches base, const hs_findings *findings,
                             hs_proposal *proposals, hs_error *err) {
    hs_text request = {0}, reply = {0};
    write_request(&(hs_json_writer){.out = &request}, patcher->job_argv, findings);
    hs_status status = hs_text_save(&request, stream_path(patcher, STDIN_FILENO).text, err);
    if (status == HS_OK)
        status = run_patcher(patcher, "propose", base, NULL, &reply, err);
    if (status == HS_OK)
        status = hs_patcher_parse_proposals(patcher, &reply, proposals, findings->len, err);
    hs_text_free(&request);
    hs_text_free(&reply);
    return status;
}

hs_status hs_patcher_find_clash(const hs_patcher *patcher, hs_patches patches, const char **clash,
                                hs_error *err) {
    hs_text reply = {0};
    *clash = NULL;
    hs_status status = run_patcher(patcher, "clash", patches, NULL, &reply, err);
    if (status == HS_OK && reply.len)
        status = hs_patcher_intern(patcher, &reply, clash, err);
    hs_text_free(&reply);
    return status;
}

hs_status hs_patcher_stage(const hs_patcher *patcher, hs_patches patches, const char *folder, hs_error *err) {
    return run_patcher(patcher, "stage", patches, folder, NULL, err);
}

hs_status hs_patcher_diff(const hs_patcher *patcher, hs_patches base, hs_patches added, const char **diff,
                          hs_error *err) {
    hs_text reply = {0};
    hs_status status = run_patcher(patcher, "diff", base, format_patches(base | added).text, &reply, err);
    if (status == HS_OK)
        status = hs_patcher_intern(patcher, &reply, diff, err);
    hs_text_free(&reply);
    return status;
}

hs_status hs_patcher_apply(const hs_patcher *patcher, hs_patches patches, hs_error *err) {
    return run_patcher(patcher, "apply", patches, NULL, NULL, err);
}
