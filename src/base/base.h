/* base.h: what every file uses: compiler attributes, sentinel values, units, and helpers for integers and
 * strings. */
#pragma once

#include <assert.h> /* On in test, sanitizer and fuzzing builds; a release is built with NDEBUG. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define HS_MUST_USE __attribute__((warn_unused_result))
#define HS_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define HS_INLINE static inline __attribute__((always_inline))
#define HS_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define HS_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define HS_COUNT(array) (sizeof(array) / sizeof *(array))

/* Stands for no row, id or index. */
#define HS_NONE UINT32_MAX
/* A quantity that was not measured. It is printed as null, never as zero. */
#define HS_UNKNOWN INT64_MIN

/* Units of time in nanoseconds, and of size in bytes. */
#define HS_US INT64_C(1000)
#define HS_MS INT64_C(1000000)
#define HS_SECOND INT64_C(1000000000)
#define HS_MIB ((size_t)1 << 20)

static inline int64_t hs_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t hs_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* part / whole, or 0 if `whole` is not positive. */
static inline double hs_share(int64_t part, int64_t whole) {
    return whole > 0 ? (double)part / (double)whole : 0;
}

/* value * factor, rounded toward zero. */
static inline int64_t hs_scale(int64_t value, double factor) {
    return (int64_t)((double)value * factor);
}

/* How much a counter grew: after - before, but at least 0. HS_UNKNOWN if either reading is. */
static inline int64_t hs_growth(int64_t before, int64_t after) {
    return before == HS_UNKNOWN || after == HS_UNKNOWN ? HS_UNKNOWN : hs_max(0, after - before);
}

/* Borrowed bytes, with no terminator and in any encoding. */
typedef struct {
    const char *at;
    size_t len;
} hs_slice;

static inline hs_slice hs_slice_of(const char *text) {
    return (hs_slice){text, strlen(text)};
}

static inline hs_slice hs_slice_between(const char *start, const char *end) {
    return (hs_slice){start, (size_t)(end - start)};
}

/* Whether `slice` equals `text`. Always inlined, so that the length of a literal is a constant. */
HS_INLINE bool hs_slice_is(hs_slice slice, const char *text) {
    return slice.len == strlen(text) && memcmp(slice.at, text, strlen(text)) == 0;
}

/* The last component of `path`, ignoring trailing slashes. */
static inline hs_slice hs_basename(const char *path) {
    const char *end = path + strlen(path);
    while (end > path + 1 && end[-1] == '/')
        end--;
    const char *start = end;
    while (start > path && start[-1] != '/')
        start--;
    return hs_slice_between(start, end);
}

static inline bool hs_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether a file's name ends in `suffix`, in any letter case. */
static inline bool hs_has_suffix(const char *name, const char *suffix) {
    size_t len = strlen(name), suffix_len = strlen(suffix);
    return len >= suffix_len && strcasecmp(name + len - suffix_len, suffix) == 0;
}

static inline bool hs_ends_with(const char *text, const char *suffix) {
    size_t len = strlen(text), suffix_len = strlen(suffix);
    return len >= suffix_len && strcmp(text + len - suffix_len, suffix) == 0;
}
