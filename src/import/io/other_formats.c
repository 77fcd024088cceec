#include "import/io/other_formats.h"

#include <stdlib.h>

/* Old tar formats have no magic number. Each header has the sum of its bytes in octal, where the sum's own
 * field counts as spaces. */
static bool is_tar(hs_slice head) {
    enum { HEADER_BYTES = 512, SUM_AT = 148, SUM_BYTES = 8 };
    if (head.len < HEADER_BYTES || !memchr(head.at, '\0', HEADER_BYTES))
        return false;
    long sum = 0;
    for (size_t i = 0; i < HEADER_BYTES; i++)
        sum += i >= SUM_AT && i < SUM_AT + SUM_BYTES ? ' ' : (unsigned char)head.at[i];
    char field[SUM_BYTES + 1] = "";
    memcpy(field, head.at + SUM_AT, SUM_BYTES);
    return strtol(field, NULL, 8) == sum;
}

const char *hs_other_format(hs_slice head) {
    static const struct {
        const char *magic, *description;
    } formats[] = {
        {"\xff\xfe", "UTF-16 text; save it as UTF-8"},
        {"\xfe\xff", "UTF-16 text; save it as UTF-8"},
        {"PK\3\4", "a zip archive or a torch checkpoint; if it holds traces, unpack it and name the folder"},
        {"7z\xbc\xaf", "a 7z archive; unpack it and name the folder"},
        {"Rar!\x1a", "a rar archive; unpack it and name the folder"},
        {"!<arch>\n", "an ar archive; unpack it and name the folder"},
        {"07070", "a cpio archive; unpack it and name the folder"},
        {"\xc7\x71", "a cpio archive; unpack it and name the folder"},
        {"\x28\xb5\x2f\xfd", "compressed with zstd; pipe it through `zstd -dc`"},
        {"\3757zXZ", "compressed with xz; pipe it through `xz -dc`"},
        {"BZh", "compressed with bzip2; pipe it through `bzip2 -dc`"},
        {"\x04\x22\x4d\x18", "compressed with lz4; pipe it through `lz4 -dc`"},
        {"\x1f\x8b", "compressed with gzip twice; pipe it through `gzip -dc`"},
    };
    for (size_t i = 0; i < HS_COUNT(formats); i++) {
        size_t len = strlen(formats[i].magic);
        if (head.len >= len && memcmp(head.at, formats[i].magic, len) == 0)
            return formats[i].description;
    }
    return is_tar(head) ? "a tar archive; unpack it and name the folder" : NULL;
}

bool hs_is_packed_name(const char *name) {
    static const char *const suffixes[] = {".tar", ".tgz", ".zip", ".7z", ".rar",
                                           ".zst", ".xz",  ".bz2", ".lz4"};
    for (size_t i = 0; i < HS_COUNT(suffixes); i++)
        if (hs_has_suffix(name, suffixes[i]))
            return true;
    return false;
}
