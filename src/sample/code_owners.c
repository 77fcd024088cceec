#include "sample/code_owners.h"

/* Folders that say whose code they hold, wherever they are. */
static const struct {
    const char *text;
    hs_code_owner owner;
} markers[] = {
    {"/site-packages/", HS_OWNER_PACKAGE},    {"/dist-packages/", HS_OWNER_PACKAGE},
    {"/.local/bin/", HS_OWNER_PACKAGE},       {"/modules/transformers_modules/", HS_OWNER_PACKAGE},
    {"/.cache/torch/hub/", HS_OWNER_PACKAGE}, {"/torchinductor_", HS_OWNER_GENERATED},
    {"/.triton/cache/", HS_OWNER_GENERATED},
};

/* Appends each component of `path` to an absolute path, and resolves "." and "..". */
static void append_components(hs_text *out, const char *path) {
    for (const char *at = path; *at; at += strspn(at, "/")) {
        hs_slice component = {at, strcspn(at, "/")};
        at += component.len;
        if (hs_slice_is(component, "..") && out->len) {
            out->len = (size_t)(strrchr(out->at, '/') - out->at);
            out->at[out->len] = '\0';
        } else if (component.len && !hs_slice_is(component, ".") && !hs_slice_is(component, "..")) {
            hs_text_add(out, "/");
            hs_text_append(out, component);
        }
        if (out->failed)
            return;
    }
}

static void make_absolute(const hs_code_owners *owners, const char *path, hs_text *out) {
    if (path[0] != '/')
        append_components(out, hs_text_string(&owners->root));
    append_components(out, path);
}

bool hs_code_owners_add_folder(hs_code_owners *owners, const char *path, hs_code_owner owner) {
    hs_text folder = {0};
    make_absolute(owners, path, &folder);
    hs_text_add(&folder, "/");
    if (!folder.failed && hs_vec_push(&owners->folders, (hs_owned_folder){folder.at, owner}))
        return true;
    hs_text_free(&folder);
    return false;
}

static hs_code_owner owner_of_name(const hs_code_owners *owners, const char *name) {
    if (hs_starts_with(name, "<frozen "))
        return HS_OWNER_PYTHON;
    bool is_interactive = strcmp(name, "<stdin>") == 0 || hs_starts_with(name, "<ipython-input") ||
                          hs_starts_with(name, "<python-input");
    bool is_command = owners->runs_command && strcmp(name, "<string>") == 0;
    return is_interactive || is_command ? HS_OWNER_USER : HS_OWNER_GENERATED;
}

/* Whether `path`, which is relative to where packages are installed, lies in that package or module. pip's
 * name for a package may have a dash in place of an underscore. */
static bool lies_in_package(const char *path, hs_slice package) {
    for (size_t i = 0; i < package.len; i++) {
        char wanted = package.at[i];
        if (path[i] != (wanted == '.' ? '/' : wanted == '-' ? '_' : wanted))
            return false;
    }
    return package.len && (path[package.len] == '/' || strcmp(path + package.len, ".py") == 0);
}

static bool is_included(const hs_code_owners *owners, const char *path) {
    for (const char *at = hs_text_string(&owners->included); *at; at += strspn(at, ",")) {
        hs_slice package = {at, strcspn(at, ",")};
        if (lies_in_package(path, package))
            return true;
        at += package.len;
    }
    return false;
}

/* Returns the owner that the innermost folder or marker gives. `*shown` is the path from there on. */
static hs_code_owner owner_of_path(const hs_code_owners *owners, const char *path, const char **shown) {
    hs_code_owner owner = HS_OWNER_USER;
    const char *rest = path;
    for (size_t i = 0; i < HS_COUNT(markers); i++) {
        const char *found = strstr(path, markers[i].text);
        if (found && found + strlen(markers[i].text) > rest) {
            rest = found + strlen(markers[i].text);
            owner = markers[i].owner;
        }
    }
    *shown = rest;
    for (const hs_owned_folder *folder = owners->folders.at; folder != hs_vec_end(&owners->folders);
         folder++) {
        if (!hs_starts_with(path, folder->path) || path + strlen(folder->path) <= rest)
            continue;
        rest = path + strlen(folder->path);
        owner = folder->owner;
        bool is_package = owner == HS_OWNER_TORCH || owner == HS_OWNER_HOTSTEP;
        *shown = is_package ? rest - 1 - hs_basename(folder->path).len : rest;
    }
    if (owner == HS_OWNER_GENERATED)
        *shown = hs_basename(path).at;
    return owner;
}

static const char *relative_to_root(const hs_code_owners *owners, const char *path) {
    size_t len = strcmp(hs_text_string(&owners->root), "/") == 0 ? 0 : owners->root.len;
    return strncmp(path, hs_text_string(&owners->root), len) == 0 && path[len] == '/' ? path + len + 1 : path;
}

static void append_escaped(hs_text *out, hs_slice bytes) {
    while (bytes.len) {
        const char *start = bytes.at;
        if (hs_utf8_next(&bytes) == HS_NONE)
            hs_text_printf(out, "\\x%02x", (unsigned char)*start);
        else
            hs_text_append(out, hs_slice_between(start, bytes.at));
    }
}

bool hs_code_owners_find(const hs_code_owners *owners, const char *name, hs_code_file *file) {
    hs_text_clear(&file->path);
    hs_text_clear(&file->shown);
    const char *shown = name;
    if (name[0] == '<') {
        hs_text_add(&file->path, name);
        file->owner = owner_of_name(owners, name);
    } else {
        make_absolute(owners, name, &file->path);
        const char *path = hs_text_string(&file->path);
        file->owner = owner_of_path(owners, path, &shown);
        bool is_installed = file->owner == HS_OWNER_PACKAGE || file->owner == HS_OWNER_TORCH;
        if (is_installed && is_included(owners, shown))
            file->owner = HS_OWNER_USER;
        if (file->owner == HS_OWNER_USER)
            shown = relative_to_root(owners, path);
    }
    append_escaped(&file->shown, hs_slice_of(shown));
    return !file->path.failed && !file->shown.failed;
}

void hs_code_owners_free(hs_code_owners *owners) {
    for (size_t i = 0; i < owners->folders.len; i++)
        free(owners->folders.at[i].path);
    hs_vec_free(&owners->folders);
    hs_text_free(&owners->root);
    hs_text_free(&owners->included);
}

void hs_code_file_free(hs_code_file *file) {
    hs_text_free(&file->path);
    hs_text_free(&file->shown);
}
