/* procfs.c: reads "key: value" files and rows of numbers. */
#include "system/procfs.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

bool hs_procfs_read(hs_proc_file *file, const char *path_format, ...) {
    char path[PATH_MAX];
    va_list args;
    va_start(args, path_format);
    vsnprintf(path, sizeof path, path_format, args);
    va_end(args);
    size_t len = 0;
    FILE *stream = fopen(path, "re");
    if (stream) {
        len = fread(file->text, 1, sizeof file->text - 1, stream);
        fclose(stream);
    }
    file->text[len] = '\0';
    return len > 0;
}

const char *hs_procfs_find(const hs_proc_file *file, const char *key) {
    size_t key_len = strlen(key);
    assert(key_len > 0);
    for (const char *at = strstr(file->text, key); at; at = strstr(at + key_len, key)) {
        size_t separator_len = strspn(at + key_len, " \t:=");
        if (separator_len && (at == file->text || at[-1] == '\n'))
            return at + key_len + separator_len;
    }
    return NULL;
}

int64_t hs_procfs_number(const hs_proc_file *file, const char *key, int64_t unit) {
    const char *at = key ? hs_procfs_find(file, key) : file->text;
    return at && isdigit((unsigned char)*at) ? strtoll(at, NULL, 10) * unit : HS_UNKNOWN;
}

size_t hs_procfs_parse_numbers(const char *text, int64_t *numbers, size_t max_count) {
    static const char blanks[] = " \t\n";
    size_t count = 0;
    for (; count < max_count; count++) {
        text += strspn(text, blanks);
        if (!*text)
            break;
        numbers[count] = strtoll(text, NULL, 10);
        text += strcspn(text, blanks);
    }
    return count;
}
