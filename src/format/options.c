#include "format/options.h"

#include "base/suggest.h"
#include "base/text.h"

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

hs_status hs_choose_report_format(const char *word, hs_report_format *format, hs_error *err) {
    static const char *const names[HS_REPORT_FORMATS] = {"text", "json", "sarif", "lines", "html"};
    size_t index;
    HS_TRY(hs_choose("format", word, names, HS_COUNT(names), &index, err));
    *format = (hs_report_format)index;
    return HS_OK;
}

hs_status hs_choose_format(const char *word, size_t count, hs_format *format, hs_error *err) {
    static const char *const names[HS_FORMATS] = {"text", "json", "csv"};
    size_t index;
    HS_TRY(hs_choose("format", word, names, count, &index, err));
    *format = (hs_format)index;
    return HS_OK;
}
