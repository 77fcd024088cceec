/* The parts of tokenize.h that are the same on every processor. */
#include "import/kineto/tokenizer.h"

#include "base/cpu_features.h"
#include "base/hash.h"

hs_tokenizer *hs_best_tokenizer(void) {
#ifdef HS_HAVE_AVX2
    if (hs_cpu_use_avx2())
        return hs_tokenize_avx2;
#endif
    return hs_tokenize_portable;
}

int64_t hs_raw_label(hs_slice text) {
    int64_t number = hs_json_decimal(text, 0);
    return number != HS_UNKNOWN ? number : (int64_t)(hs_hash_bytes(text) >> 2 | UINT64_C(1) << 62);
}

/* An event's brace follows a comma or a line break, and its first key is one that events have. */
static bool starts_event(const char *brace, hs_slice text) {
    static const char *const keys[] = {"\"ph\"",  "\"name\"", "\"cat\"", "\"args\"", "\"pid\"",
                                       "\"tid\"", "\"ts\"",   "\"dur\"", "\"id\"",   "\"bp\""};
    const char *before = brace - 1;
    while (before > text.at && (*before == ' ' || *before == '\t'))
        before--;
    if (*before != ',' && *before != '\n')
        return false;
    const char *key = brace + 1, *end = text.at + text.len;
    while (key < end && (unsigned char)*key <= ' ')
        key++;
    for (size_t i = 0; i < HS_COUNT(keys); i++)
        if ((size_t)(end - key) >= strlen(keys[i]) && memcmp(key, keys[i], strlen(keys[i])) == 0)
            return true;
    return false;
}

const char *hs_first_event_start(hs_slice text) {
    const char *end = text.at + text.len;
    for (const char *at = text.at + 1; at < end && (at = memchr(at, '{', (size_t)(end - at))); at++)
        if (starts_event(at, text))
            return at;
    return NULL;
}

const char *hs_last_event_start(hs_slice text) {
    const char *first = text.at + 1;
    for (const char *at = text.at + text.len; at > first && (at = memrchr(first, '{', (size_t)(at - first)));)
        if (starts_event(at, text))
            return at;
    return NULL;
}
