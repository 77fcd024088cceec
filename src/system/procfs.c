#include "system/procfs.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

bool hs_page_read(hs_page *page, const char *path_format, ...) {
    char path[PATH_MAX];
    va_list args;
    va_start(args, path_format);
    vsnprintf(path, sizeof path, path_format, args);
    va_end(args);
    FILE *file = fopen(path, "re");
    size_t len = file ? fread(page->text, 1, sizeof page->text - 1, file) : 0;
    page->text[len] = '\0';
    if (file)
        fclose(file);
    return len > 0;
}

const char *hs_page_find(const hs_page *page, const char *key) {
    size_t len = strlen(key);
    for (const char *at = page->text; (at = strstr(at, key)); at += len) {
        size_t gap = strspn(at + len, " \t:=");
        if (gap && (at == page->text || at[-1] == '\n'))
            return at + len + gap;
    }
    return NULL;
}

int64_t hs_page_number(const hs_page *page, const char *key, int64_t unit) {
    const char *at = key ? hs_page_find(page, key) : page->text;
    return at && isdigit((unsigned char)*at) ? strtoll(at, NULL, 10) * unit : HS_UNKNOWN;
}

size_t hs_read_numbers(const char *text, int64_t *numbers, size_t most) {
    size_t len = 0;
    for (; len < most && *(text += strspn(text, " \t\n")); text += strcspn(text, " \t\n"))
        numbers[len++] = strtoll(text, NULL, 10);
    return len;
}
