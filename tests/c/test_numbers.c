/* A trace's times, in decimal microseconds, must convert to nanoseconds exactly, which a double cannot do. */
#include "check.h"
#include "import/kineto/json_cursor.h"

#include <inttypes.h>

static int64_t nanoseconds(const char *text) {
    char padded[64 + HS_JSON_PADDING];
    int len = snprintf(padded, 64, "%s,", text);
    hs_json_pad(padded + len);
    hs_json json = {.at = padded, .end = padded + len};
    int64_t ns = hs_json_number(&json, 3);
    CHECK(*json.at == ',');
    return ns;
}

int main(void) {
    static const struct {
        const char *text;
        int64_t ns;
    } cases[] = {
        {"0", 0},
        {"7", 7000},
        {"-1.5", -1500},
        {"1712867402348628.123", INT64_C(1712867402348628123)},
        {"1712867402348628.1236", INT64_C(1712867402348628124)},
        {"\"1712867402348628.123\"", INT64_C(1712867402348628123)},
        {"26.700000000000003", 26700},
        {"102.95699890136719", 102957},
        {"0.0004", 0},
        {"0.0005", 1},
        {"1.7e+15", INT64_C(1700000000000000000)},
        {"25E-2", 250},
        {"1e-999999999999", 0},
        {"9223372036854775.807", INT64_MAX},
        {"9223372036854775.808", INT64_MAX},
        {"18446744073709551616", INT64_MAX},
        {"1e999999999999", INT64_MAX},
        {"nan", HS_UNKNOWN},
        {"-inf", HS_UNKNOWN},
        {"12abc", HS_UNKNOWN},
        {"", HS_UNKNOWN},
    };
    for (size_t i = 0; i < HS_COUNT(cases); i++) {
        puts(cases[i].text);
        CHECK(nanoseconds(cases[i].text) == cases[i].ns);
    }
    for (int round = 0; round < 100000; round++) {
        int64_t ns = ((int64_t)random_below(INT32_MAX) << 31 | random_below(INT32_MAX)) >> random_below(62);
        char text[32];
        snprintf(text, sizeof text, "%" PRId64 ".%03d", ns / 1000, (int)(ns % 1000));
        CHECK(nanoseconds(text) == ns);
    }
    return 0;
}
