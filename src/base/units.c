/* units.c: picks a unit and a precision for each kind of quantity. */
#include "base/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* How many decimals give three significant digits after rounding. */
static int decimals_for(double value) {
    if (fabs(value) >= 99.95)
        return 0;
    return fabs(value) >= 9.995 ? 1 : 2;
}

/* Formats `value` in the first unit that keeps it under a thousand. Each unit is `ratio` times the one
 * before, and the first unit gets no decimals. */
static hs_short_string format_scaled(double value, double ratio, const char *const *units,
                                     size_t unit_count) {
    size_t unit = 0;
    for (; fabs(value) >= 999.5 && unit + 1 < unit_count; unit++)
        value /= ratio;
    int decimals = unit == 0 ? 0 : decimals_for(value);
    hs_short_string result;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, value, units[unit]);
    return result;
}

hs_short_string hs_duration(int64_t ns) {
    static const char *const units[] = {"ns", "us", "ms", "s"};
    return ns ? format_scaled((double)ns, 1000, units, HS_COUNT(units)) : (hs_short_string){"0"};
}

hs_short_string hs_size(int64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    return bytes ? format_scaled((double)bytes, 1024, units, HS_COUNT(units)) : (hs_short_string){"0"};
}

hs_short_string hs_metric(double value) {
    static const char *const units[] = {"", "k", "M", "G", "T", "P", "E"};
    return format_scaled(value, 1000, units, HS_COUNT(units));
}

hs_short_string hs_number(int64_t n) {
    char digits[24];
    int len = snprintf(digits, sizeof digits, "%" PRId64, n);
    int sign_len = n < 0;
    hs_short_string result = {0};
    for (int i = 0, at = 0; i < len; i++) {
        if (i > sign_len && (len - i) % 3 == 0)
            result.text[at++] = ',';
        result.text[at++] = digits[i];
    }
    return result;
}

hs_short_string hs_rate(double rate) {
    if (rate >= 10)
        return hs_number(llround(fmin(rate, 1e15)));
    hs_short_string result;
    snprintf(result.text, sizeof result.text, "%.2g", rate);
    return result;
}

hs_short_string hs_percent(double share) {
    hs_short_string result = {"<1%"};
    if (share <= 0 || share >= 0.005)
        snprintf(result.text, sizeof result.text, "%.0f%%", share * 100);
    return result;
}
