/* suggest.c: edit distance between words, and the error for an unknown choice. */
#include "base/suggest.h"

#include "base/text.h"

#include <ctype.h>

enum { MAX_WORD_LEN = 48, MIN_SUBSTRING_LEN = 3 };

/* Case does not count as a difference, nor does the choice of '-', '_' or ' '. */
static int fold(char letter) {
    return letter == '_' || letter == ' ' ? '-' : tolower((unsigned char)letter);
}

/* How many letters must be inserted, deleted, replaced or swapped with a neighbour to turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len) {
    assert(a_len <= MAX_WORD_LEN && b_len <= MAX_WORD_LEN);
    uint8_t cost[MAX_WORD_LEN + 1][MAX_WORD_LEN + 1]; /* Between the first i letters of a and j of b. */
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            int64_t best = (int64_t)(i + j);
            if (i && j) {
                int64_t insert_or_delete = hs_min(cost[i - 1][j], cost[i][j - 1]) + 1;
                int64_t replace = cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
                best = hs_min(insert_or_delete, replace);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = hs_min(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_len][b_len];
}

void hs_suggestion_consider(hs_suggestion *suggestion, const char *candidate) {
    const char *typed = suggestion->typed;
    size_t typed_len = strlen(typed), len = strlen(candidate);
    if (typed_len > MAX_WORD_LEN || len > MAX_WORD_LEN)
        return;
    size_t distance = edit_distance(typed, typed_len, candidate, len);
    bool is_near =
        distance <= typed_len / 3 || (typed_len >= MIN_SUBSTRING_LEN && strcasestr(candidate, typed));
    if (is_near && (!suggestion->best || distance < suggestion->distance))
        *suggestion = (hs_suggestion){typed, candidate, distance};
}

/* Appends "a, b or c". */
static void format_choices(hs_text *out, const char *const *choices, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            hs_text_add(out, i + 1 < count ? ", " : " or ");
        hs_text_add(out, choices[i]);
    }
}

hs_status hs_choose(const char *what, const char *word, const char *const *choices, size_t count,
                    size_t *index, hs_error *err) {
    for (*index = 0; *index < count; ++*index)
        if (strcmp(word, choices[*index]) == 0)
            return HS_OK;
    hs_text list = {0};
    format_choices(&list, choices, count);
    hs_suggestion suggestion = {word};
    for (size_t i = 0; i < count; i++)
        hs_suggestion_consider(&suggestion, choices[i]);
    if (suggestion.best)
        hs_error_set(err, HS_ERR_USAGE, "unknown %s '%s' (did you mean %s?); choose %s", what, word,
                     suggestion.best, hs_text_string(&list));
    else
        hs_error_set(err, HS_ERR_USAGE, "unknown %s '%.80s'; choose %s", what, word, hs_text_string(&list));
    hs_text_free(&list);
    return HS_ERR_USAGE;
}
