#include "classifier/example_store.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER ".hotstep"
#define LAYER "last-layer.bin"
#define LESSON ".lesson"

static const hs_seal layer_seal = {{'H', 'S', 'L', 'A', 'Y', 'E', 'R'}, 1},
                     lesson_seal = {{'H', 'S', 'L', 'E', 'S', 'S', 'O', 'N'}, 1};

hs_path hs_school_find(void) {
    hs_path place;
    for (char *end = getcwd(place.text, sizeof place.text); end && *place.text;) {
        if (access(hs_path_in(place.text, FOLDER).text, F_OK) == 0 ||
            access(hs_path_in(place.text, ".git").text, F_OK) == 0)
            return hs_path_in(place.text, FOLDER);
        if ((end = strrchr(place.text, '/')))
            *end = '\0';
    }
    return (hs_path){FOLDER};
}

hs_status hs_school_load(const char *school, hs_head *head, hs_error *err) {
    hs_path path = hs_path_in(school, LAYER);
    hs_text file = {0};
    hs_slice body;
    if (access(path.text, F_OK) != 0)
        return HS_OK;
    hs_status status = hs_path_read(path.text, HS_MIB, &file, err);
    if (status == HS_OK &&
        ((status = hs_sealed_open(layer_seal, hs_text_slice(&file), &body, err)) != HS_OK ||
         (status = hs_head_unpack(head, body, err)) != HS_OK))
        hs_error_about(err, path.text);
    hs_text_free(&file);
    return status;
}

static int is_lesson(const struct dirent *entry) {
    return entry->d_name[0] != '.' && hs_ends_with(entry->d_name, LESSON);
}

typedef struct {
    struct dirent **at;
    size_t len;
} listing;

static hs_status list_lessons(const char *school, listing *out, hs_error *err) {
    int len = scandir(school, &out->at, is_lesson, alphasort);
    out->len = (size_t)hs_max(0, len);
    return len >= 0 || errno == ENOENT ? HS_OK : hs_fail_os(err, school);
}

static void free_listing(listing *lessons) {
    for (size_t i = 0; i < lessons->len; i++)
        free(lessons->at[i]);
    free((void *)lessons->at);
}

hs_status hs_school_keep(const char *school, const hs_tokens *tokens, const char *labels, hs_error *err) {
    hs_slice bytes = {(const char *)tokens, offsetof(hs_tokens, at) + tokens->len * sizeof(hs_token)};
    char name[32];
    snprintf(name, sizeof name, "%08x" LESSON, hs_checksum(bytes));
    hs_path path = hs_path_in(school, name);
    listing lessons = {0};
    HS_TRY(list_lessons(school, &lessons, err));
    free_listing(&lessons);
    if (lessons.len >= HS_MOST_LESSONS && access(path.text, F_OK) != 0)
        return hs_fail(err, HS_ERR_LIMIT, "%s holds %d lessons, which is the limit; remove some", school,
                       HS_MOST_LESSONS);
    if (mkdir(school, 0777) != 0 && errno != EEXIST)
        return hs_fail_os(err, school);
    hs_text body = {0};
    hs_text_append(&body, bytes);
    hs_text_add(&body, labels);
    hs_status status = hs_sealed_save(lesson_seal, &body, path.text, err);
    hs_text_free(&body);
    return status;
}

hs_status hs_lesson_parse(hs_slice file, hs_tokens *tokens, hs_text *labels, hs_error *err) {
    hs_slice body;
    HS_TRY(hs_sealed_open(lesson_seal, file, &body, err));
    if (!hs_take(&body, &tokens->len, sizeof tokens->len) || tokens->len > HS_MOST_TOKENS ||
        !hs_take(&body, tokens->at, tokens->len * sizeof(hs_token)) || !hs_tokens_are_sound(tokens))
        return hs_fail(err, HS_ERR_FORMAT, "it is damaged");
    hs_text_append(labels, body);
    return labels->failed ? hs_fail_memory(err) : HS_OK;
}

static hs_status study(const char *path, const hs_weights *weights, hs_example *out, hs_error *err) {
    hs_text file = {0};
    hs_tokens tokens;
    hs_reading reading;
    hs_status status = hs_path_read(path, HS_MIB, &file, err);
    if (status == HS_OK &&
        (status = hs_lesson_parse(hs_text_slice(&file), &tokens, &out->labels, err)) != HS_OK)
        hs_error_about(err, path);
    hs_text_free(&file);
    HS_TRY(status);
    if (!hs_network_read(weights, &tokens, &reading))
        return hs_fail_memory(err);
    out->summary = reading.summary;
    return HS_OK;
}

static hs_status store(const char *school, const hs_head *head, hs_error *err) {
    hs_path path = hs_path_in(school, LAYER);
    if (!head->taught.len)
        return unlink(path.text) == 0 || errno == ENOENT ? HS_OK : hs_fail_os(err, path.text);
    hs_text body = {0};
    hs_head_pack(head, &body);
    hs_status status = hs_sealed_save(layer_seal, &body, path.text, err);
    hs_text_free(&body);
    return status;
}

hs_status hs_school_refit(const char *school, hs_head *head, void (*skip)(const hs_error *why),
                          hs_error *err) {
    listing lessons = {0};
    HS_TRY(list_lessons(school, &lessons, err));
    hs_example *examples = hs_new(hs_example, lessons.len);
    hs_status status = examples ? HS_OK : hs_fail_memory(err);
    if (lessons.len > HS_MOST_LESSONS)
        status =
            hs_fail(err, HS_ERR_LIMIT, "%s holds more than %d lessons; remove some", school, HS_MOST_LESSONS);
    size_t len = 0;
    for (size_t i = 0; status == HS_OK && i < lessons.len; i++) {
        hs_status read =
            study(hs_path_in(school, lessons.at[i]->d_name).text, head->weights, &examples[len], err);
        if (read == HS_OK)
            len++;
        else if (read == HS_ERR_MEMORY)
            status = read;
        else
            skip(err);
    }
    if (status == HS_OK)
        status = hs_head_refit(head, examples, len) ? store(school, head, err) : hs_fail_memory(err);
    for (size_t i = 0; examples && i < lessons.len; i++)
        hs_text_free(&examples[i].labels);
    free(examples);
    free_listing(&lessons);
    return status;
}

hs_status hs_school_reset(const char *school, size_t *count, hs_error *err) {
    listing lessons = {0};
    HS_TRY(list_lessons(school, &lessons, err));
    hs_status status = store(school, &(hs_head){0}, err);
    for (*count = 0; status == HS_OK && *count < lessons.len; ++*count) {
        hs_path path = hs_path_in(school, lessons.at[*count]->d_name);
        status = unlink(path.text) == 0 ? HS_OK : hs_fail_os(err, path.text);
    }
    free_listing(&lessons);
    rmdir(school); /* It stays if the user keeps other things there. */
    return status;
}
