#include "base/suggest.h"

#include "base/text.h"

#include <ctype.h>

enum { LONGEST = 48, LEAST_PART = 3 };

static int plain(char letter) {
    return letter == '_' || letter == ' ' ? '-' : tolower((unsigned char)letter);
}

/* How many letters must be added, dropped, changed or swapped with a neighbour. */
static size_t edits(const char *a, size_t a_len, const char *b, size_t b_len) {
    uint8_t cost[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            int64_t least = (int64_t)(i + j);
            if (i && j)
                least = hs_min(hs_min(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + (plain(a[i - 1]) != plain(b[j - 1])));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = hs_min(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)least;
        }
    }
    return cost[a_len][b_len];
}

void hs_guess_offer(hs_guess *guess, const char *word) {
    size_t typed_len = strlen(guess->typed), len = strlen(word);
    if (typed_len > LONGEST || len > LONGEST)
        return;
    size_t distance = edits(guess->typed, typed_len, word, len);
    bool is_near = distance <= typed_len / 3 || (typed_len >= LEAST_PART && strcasestr(word, guess->typed));
    if (is_near && (!guess->best || distance < guess->distance))
        *guess = (hs_guess){guess->typed, word, distance};
}

hs_status hs_choose(const char *what, const char *word, const char *const *choices, size_t count,
                    size_t *index, hs_error *err) {
    for (*index = 0; *index < count; ++*index)
        if (strcmp(word, choices[*index]) == 0)
            return HS_OK;
    hs_text list = {0};
    for (size_t i = 0; i < count; i++)
        hs_text_printf(&list, "%s%s", !i ? "" : i + 1 < count ? ", " : " or ", choices[i]);
    hs_guess guess = {word};
    for (size_t i = 0; i < count; i++)
        hs_guess_offer(&guess, choices[i]);
    if (guess.best)
        hs_error_set(err, HS_ERR_USAGE, "unknown %s '%s' (did you mean %s?); choose %s", what, word,
                     guess.best, hs_text_string(&list));
    else
        hs_error_set(err, HS_ERR_USAGE, "unknown %s '%.80s'; choose %s", what, word, hs_text_string(&list));
    hs_text_free(&list);
    return HS_ERR_USAGE;
}
