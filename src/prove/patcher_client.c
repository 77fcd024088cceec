#include "prove/patcher_client.h"

#include "base/suggest.h"
#include "format/json_writer.h"
#include "format/options.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* By path, so that it is the hotstep that was run, whatever that Python has installed. */
static const char program[] = "import os, sys; sys.path.insert(0, os.path.dirname(sys.argv.pop(1)));"
                              "from hotstep._fixes.main import main; main(*sys.argv[1:])";
/* In the scratch folder, by their descriptors. */
static const char *const streams[] = {"request", "answer", "complaint"};

typedef struct {
    char text[24];
} digits;

static digits digits_of(hs_patches patches) {
    digits spelled;
    snprintf(spelled.text, sizeof spelled.text, "%" PRIu64, patches);
    return spelled;
}

static hs_status spawn(const hs_patcher *p, const char *const *argv, pid_t *pid, hs_error *err) {
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return hs_fail_memory(err);
    int cause = 0;
    for (int fd = 0; !cause && fd < (int)HS_COUNT(streams); fd++)
        cause = posix_spawn_file_actions_addopen(&actions, fd, hs_path_in(p->scratch, streams[fd]).text,
                                                 O_CREAT | (fd ? O_WRONLY | O_TRUNC : O_RDONLY), 0600);
    cause = cause ? cause : posix_spawnp(pid, p->python, &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return (errno = cause) ? hs_fail_os(err, p->python) : HS_OK;
}

static hs_status complain(const hs_patcher *p, hs_error *err) {
    hs_text said = {0};
    if (hs_path_read(hs_path_in(p->scratch, streams[STDERR_FILENO]).text, sizeof err->message, &said, err) ==
        HS_OK) {
        const char *line = said.len ? memrchr(said.at, '\n', said.len - 1) : NULL;
        line = line ? line + 1 : said.len ? said.at : "the program that writes patches was killed";
        hs_error_set(err, HS_ERR_IO, "%.*s", (int)strcspn(line, "\n"), line);
    }
    hs_text_free(&said);
    return HS_ERR_IO;
}

/* `more` and `answer` may be NULL. */
static hs_status call(const hs_patcher *p, const char *command, hs_patches patches, const char *more,
                      hs_text *answer, hs_error *err) {
    digits bits = digits_of(patches);
    const char *argv[] = {p->python,  "-I",    "-S",      "-c", program, p->package,
                          p->scratch, command, bits.text, more, NULL};
    pid_t pid = 0;
    int status = 0;
    HS_TRY(spawn(p, argv, &pid, err));
    if (waitpid(pid, &status, 0) != pid || status != 0)
        return complain(p, err);
    return answer ? hs_path_read(hs_path_in(p->scratch, streams[STDOUT_FILENO]).text, INT32_MAX, answer, err)
                  : HS_OK;
}

static hs_status keep(const hs_patcher *p, hs_slice text, const char **kept, hs_error *err) {
    hs_str id = hs_intern(p->strings, text);
    if (id == HS_NONE)
        return hs_fail_memory(err);
    *kept = hs_string(p->strings, id);
    return HS_OK;
}

hs_status hs_patcher_keep(const hs_patcher *p, const hs_text *text, const char **kept, hs_error *err) {
    return text->failed ? hs_fail_memory(err) : keep(p, hs_text_slice(text), kept, err);
}

static void write_places(hs_writer *w, const char *key, const hs_place *places, size_t len) {
    hs_write_open(w, key, '[', true);
    for (const hs_place *place = places; place < places + len; place++) {
        if (!place->file)
            continue;
        hs_write_open(w, NULL, '{', true);
        hs_write_string(w, "file", place->file);
        hs_write_integer(w, "line", place->line);
        hs_write_string(w, "source", place->source);
        hs_write_close(w, '}');
    }
    hs_write_close(w, ']');
}

/* Offers are numbered in pairs, as hs_offers has them. */
static void write_remedy(hs_writer *w, size_t offer, const hs_remedy *remedy) {
    hs_write_open(w, NULL, '{', true);
    hs_write_integer(w, "offer", (int64_t)offer);
    hs_write_string(w, "name", remedy->name);
    write_places(w, "lines", remedy->lines, HS_COUNT(remedy->lines));
    write_places(w, "loop", remedy->loop, HS_COUNT(remedy->loop));
    hs_write_integer(w, "present", remedy->present);
    hs_write_integer(w, "wanted", remedy->wanted);
    hs_write_integer(w, "threads", remedy->threads);
    hs_write_flag(w, "by_trainer", remedy->by_trainer);
    hs_write_close(w, '}');
}

static void write_request(hs_writer *w, char **job, const hs_findings *findings) {
    hs_write_open(w, NULL, '{', true);
    hs_write_open(w, "job", '[', true);
    for (; *job; job++)
        hs_write_string(w, NULL, *job);
    hs_write_close(w, ']');
    hs_write_open(w, "remedies", '[', true);
    for (size_t i = 0; i < findings->len; i++) {
        const hs_remedy *remedy = &findings->at[i].remedy;
        if (remedy->name)
            write_remedy(w, 2 * i, remedy);
        if (remedy->sample.file)
            write_remedy(w, 2 * i + 1, &(hs_remedy){"cached_samples", {remedy->sample}});
    }
    hs_write_close(w, ']');
    hs_write_close(w, '}');
}

hs_status hs_patcher_read_offers(const hs_patcher *p, const hs_text *answer, hs_offers *offers, size_t len,
                                 hs_error *err) {
    static const char *const effects[HS_EFFECTS] = {"keeps", "rounds", "reshuffles", "alters"};
    enum { OFFER, NUMBER, EFFECT, GROWTH, WORKERS, TITLE, FIELDS };
    for (size_t at = 0, effect; at < answer->len;) {
        const char *fields[FIELDS], *title;
        for (int i = 0; i < FIELDS; i++)
            at += strlen(fields[i] = at < answer->len ? answer->at + at : "") + 1;
        size_t index = strtoul(fields[OFFER], NULL, 10), number = strtoul(fields[NUMBER], NULL, 10);
        HS_TRY(hs_choose("effect", fields[EFFECT], effects, HS_EFFECTS, &effect, err));
        HS_TRY(keep(p, hs_slice_of(fields[TITLE]), &title, err));
        if (index / 2 >= len)
            continue;
        hs_offer *offer = index % 2 ? &offers[index / 2].fallback : &offers[index / 2].first;
        if (number >= sizeof(hs_patches) * CHAR_BIT)
            offer->why_not = *fields[NUMBER] == '-' ? title : "too many patches have been written already";
        else if (offer->len < HS_MOST_CHOICES)
            offer->choices[offer->len++] =
                (hs_choice){title, (hs_patches)1 << number, (hs_effect)effect, strtod(fields[GROWTH], NULL),
                            strtol(fields[WORKERS], NULL, 10)};
    }
    return HS_OK;
}

hs_status hs_patcher_propose(const hs_patcher *p, hs_patches base, const hs_findings *findings,
                             hs_offers *offers, hs_error *err) {
    hs_text request = {0}, answer = {0};
    write_request(&(hs_writer){.out = &request}, p->job, findings);
    hs_status status = hs_text_save(&request, hs_path_in(p->scratch, streams[STDIN_FILENO]).text, err);
    if (status == HS_OK && (status = call(p, "propose", base, NULL, &answer, err)) == HS_OK)
        status = hs_patcher_read_offers(p, &answer, offers, findings->len, err);
    hs_text_free(&request);
    hs_text_free(&answer);
    return status;
}

hs_status hs_patcher_stage(const hs_patcher *p, hs_patches patches, const char *folder, hs_error *err) {
    return call(p, "stage", patches, folder, NULL, err);
}

hs_status hs_patcher_diff(const hs_patcher *p, hs_patches base, hs_patches more, const char **diff,
                          hs_error *err) {
    hs_text answer = {0};
    hs_status status = call(p, "diff", base, digits_of(base | more).text, &answer, err);
    if (status == HS_OK)
        status = hs_patcher_keep(p, &answer, diff, err);
    hs_text_free(&answer);
    return status;
}

hs_status hs_patcher_apply(const hs_patcher *p, hs_patches patches, hs_error *err) {
    return call(p, "apply", patches, NULL, NULL, err);
}
