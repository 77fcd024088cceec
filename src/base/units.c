#include "base/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Three significant digits, in the first unit that keeps the value under a thousand. */
static hs_words scaled(double value, double ratio, const char *const *units, size_t unit_count) {
    size_t unit = 0;
    for (; fabs(value) >= 999.5 && unit + 1 < unit_count; unit++)
        value /= ratio;
    int decimals = unit == 0 || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    hs_words words;
    snprintf(words.text, sizeof words.text, "%.*f %s", decimals, value, units[unit]);
    return words;
}

hs_words hs_duration(int64_t ns) {
    static const char *const units[] = {"ns", "us", "ms", "s"};
    return ns ? scaled((double)ns, 1000, units, HS_COUNT(units)) : (hs_words){"0"};
}

hs_words hs_size(int64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    return bytes ? scaled((double)bytes, 1024, units, HS_COUNT(units)) : (hs_words){"0"};
}

hs_words hs_metric(double value) {
    static const char *const units[] = {"", "k", "M", "G", "T", "P", "E"};
    return scaled(value, 1000, units, HS_COUNT(units));
}

hs_words hs_number(int64_t n) {
    char digits[24];
    int len = snprintf(digits, sizeof digits, "%" PRId64, n);
    hs_words words = {0};
    for (int i = 0, at = 0; i < len; i++) {
        if (i > (n < 0) && (len - i) % 3 == 0)
            words.text[at++] = ',';
        words.text[at++] = digits[i];
    }
    return words;
}

hs_words hs_rate(double rate) {
    if (rate >= 10)
        return hs_number(llround(fmin(rate, 1e15)));
    hs_words words;
    snprintf(words.text, sizeof words.text, "%.2g", rate);
    return words;
}

hs_words hs_percent(double share) {
    hs_words words = {"<1%"};
    if (share <= 0 || share >= 0.005)
        snprintf(words.text, sizeof words.text, "%.0f%%", share * 100);
    return words;
}
