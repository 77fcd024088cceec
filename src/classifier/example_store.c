/* example_store.c: reads and writes the files in .hotstep/. Each example is a `.lesson` file, named after the
 * checksum of its tokens. */
#include "classifier/example_store.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER ".hotstep"
#define LAYER_FILE "last-layer.bin"
#define EXAMPLE_SUFFIX ".lesson"

static const hs_file_header layer_header = {{'H', 'S', 'L', 'A', 'Y', 'E', 'R'}, 1};
static const hs_file_header example_header = {{'H', 'S', 'L', 'E', 'S', 'S', 'O', 'N'}, 1};

static bool has_entry(const char *folder, const char *name) {
    return access(hs_path_in(folder, name).text, F_OK) == 0;
}

hs_path hs_example_store_find(void) {
    hs_path ancestor;
    if (!getcwd(ancestor.text, sizeof ancestor.text))
        return (hs_path){FOLDER};
    while (*ancestor.text) {
        if (has_entry(ancestor.text, FOLDER) || has_entry(ancestor.text, ".git"))
            return hs_path_in(ancestor.text, FOLDER);
        char *slash = strrchr(ancestor.text, '/');
        if (!slash)
            break;
        *slash = '\0';
    }
    return (hs_path){FOLDER};
}

static int is_example_file(const struct dirent *entry) {
    return entry->d_name[0] != '.' && hs_ends_with(entry->d_name, EXAMPLE_SUFFIX);
}

typedef struct {
    struct dirent **at;
    size_t len;
} listing;

/* Lists the examples by name. A missing folder has none. */
static hs_status list_examples(const char *folder, listing *out, hs_error *err) {
    int len = scandir(folder, &out->at, is_example_file, alphasort);
    out->len = (size_t)hs_max(0, len);
    return len >= 0 || errno == ENOENT ? HS_OK : hs_fail_os(err, folder);
}

static void free_listing(listing *files) {
    for (size_t i = 0; i < files->len; i++)
        free(files->at[i]);
    free((void *)files->at);
}

hs_status hs_example_store_add(const char *folder, const hs_tokens *tokens, const char *labels,
                               hs_error *err) {
    hs_slice bytes = {(const char *)tokens, offsetof(hs_tokens, at) + tokens->len * sizeof(hs_token)};
    char name[32];
    snprintf(name, sizeof name, "%08x" EXAMPLE_SUFFIX, hs_checksum(bytes));
    hs_path path = hs_path_in(folder, name);
    listing files = {0};
    HS_TRY(list_examples(folder, &files, err));
    free_listing(&files);
    if (files.len >= HS_MAX_EXAMPLES && access(path.text, F_OK) != 0)
        return hs_fail(err, HS_ERR_LIMIT, "%s holds %d lessons, which is the limit; remove some", folder,
                       HS_MAX_EXAMPLES);
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return hs_fail_os(err, folder);
    hs_text body = {0};
    hs_text_append(&body, bytes);
    hs_text_add(&body, labels);
    hs_status status = hs_file_header_save(example_header, &body, path.text, err);
    hs_text_free(&body);
    return status;
}

hs_status hs_example_parse(hs_slice file, hs_tokens *tokens, hs_text *labels, hs_error *err) {
    hs_slice body;
    HS_TRY(hs_file_header_check(example_header, file, &body, err));
    if (!hs_take(&body, &tokens->len, sizeof tokens->len) || tokens->len > HS_MAX_TOKENS ||
        !hs_take(&body, tokens->at, tokens->len * sizeof(hs_token)) || !hs_tokens_are_valid(tokens))
        return hs_fail(err, HS_ERR_FORMAT, "it is damaged");
    hs_text_append(labels, body);
    return labels->failed ? hs_fail_memory(err) : HS_OK;
}

/* Reads an example's file, and runs the network on its tokens. */
static hs_status embed_example(const char *path, const hs_weights *weights, hs_example *out, hs_error *err) {
    hs_text file = {0};
    hs_tokens tokens;
    hs_network_output output;
    hs_status status = hs_path_read(path, HS_MIB, &file, err);
    if (status == HS_OK) {
        status = hs_example_parse(hs_text_slice(&file), &tokens, &out->labels, err);
        if (status != HS_OK)
            hs_error_about(err, path);
    }
    hs_text_free(&file);
    HS_TRY(status);
    if (!hs_network_run(weights, &tokens, &output))
        return hs_fail_memory(err);
    out->embedding = output.embedding;
    return HS_OK;
}

/* A head that was taught nothing is the built-in one, so its file is removed instead. */
static hs_status save_layer(const char *folder, const hs_head *head, hs_error *err) {
    hs_path path = hs_path_in(folder, LAYER_FILE);
    if (!head->taught.len)
        return unlink(path.text) == 0 || errno == ENOENT ? HS_OK : hs_fail_os(err, path.text);
    hs_text body = {0};
    hs_head_pack(head, &body);
    hs_status status = hs_file_header_save(layer_header, &body, path.text, err);
    hs_text_free(&body);
    return status;
}

static hs_status fit_to_examples(const char *folder, hs_head *head, void (*skip)(const hs_error *why),
                                 hs_error *err) {
    listing files = {0};
    HS_TRY(list_examples(folder, &files, err));
    hs_example *examples = hs_new(hs_example, files.len);
    hs_status status = examples ? HS_OK : hs_fail_memory(err);
    if (files.len > HS_MAX_EXAMPLES)
        status =
            hs_fail(err, HS_ERR_LIMIT, "%s holds more than %d lessons; remove some", folder, HS_MAX_EXAMPLES);
    size_t len = 0;
    for (size_t i = 0; status == HS_OK && i < files.len; i++) {
        hs_status read_status =
            embed_example(hs_path_in(folder, files.at[i]->d_name).text, head->weights, &examples[len], err);
        if (read_status == HS_OK)
            len++;
        else if (read_status == HS_ERR_MEMORY)
            status = read_status;
        else if (skip)
            skip(err);
    }
    if (status == HS_OK && !hs_head_refit(head, examples, len))
        status = hs_fail_memory(err);
    for (size_t i = 0; examples && i < files.len; i++)
        hs_text_free(&examples[i].labels);
    free(examples);
    free_listing(&files);
    return status;
}

hs_status hs_example_store_refit(const char *folder, hs_head *head, void (*skip)(const hs_error *why),
                                 hs_error *err) {
    HS_TRY(fit_to_examples(folder, head, skip, err));
    return save_layer(folder, head, err);
}

/* A layer for other weights is fitted again from its examples, in memory. */
static hs_status parse_layer(const char *folder, hs_slice file, hs_head *head, hs_error *err) {
    hs_slice body;
    HS_TRY(hs_file_header_check(layer_header, file, &body, err));
    if (hs_head_is_for_other_weights(head, body)) {
        HS_TRY(fit_to_examples(folder, head, NULL, err));
        if (head->taught.len)
            return HS_OK;
    }
    return hs_head_unpack(head, body, err);
}

hs_status hs_example_store_load(const char *folder, hs_head *head, hs_error *err) {
    assert(head->weights);
    if (!has_entry(folder, LAYER_FILE))
        return HS_OK;
    hs_path path = hs_path_in(folder, LAYER_FILE);
    hs_text file = {0};
    hs_status status = hs_path_read(path.text, HS_MIB, &file, err);
    if (status == HS_OK) {
        status = parse_layer(folder, hs_text_slice(&file), head, err);
        if (status != HS_OK)
            hs_error_about(err, path.text);
    }
    hs_text_free(&file);
    return status;
}

hs_status hs_example_store_reset(const char *folder, size_t *count, hs_error *err) {
    listing files = {0};
    HS_TRY(list_examples(folder, &files, err));
    hs_status status = save_layer(folder, &(hs_head){0}, err);
    size_t tried = 0;
    for (; status == HS_OK && tried < files.len; tried++) {
        hs_path path = hs_path_in(folder, files.at[tried]->d_name);
        if (unlink(path.text) != 0)
            status = hs_fail_os(err, path.text);
    }
    *count = tried;
    free_listing(&files);
    rmdir(folder); /* Fails, as it should, if the user keeps other files there. */
    return status;
}
