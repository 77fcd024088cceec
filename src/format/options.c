/* The names that --format accepts. */
#include "format/options.h"

#include "base/suggest.h"

hs_status hs_choose_report_format(const char *name, hs_report_format *format, hs_error *err) {
    static const char *const names[HS_REPORT_FORMATS] = {"text", "json", "sarif", "lines", "html"};
    size_t index;
    HS_TRY(hs_choose("format", name, names, HS_COUNT(names), &index, err));
    *format = (hs_report_format)index;
    return HS_OK;
}

hs_status hs_choose_format(const char *name, size_t count, hs_format *format, hs_error *err) {
    static const char *const names[HS_FORMATS] = {"text", "json", "csv"};
    assert(count <= HS_FORMATS);
    size_t index;
    HS_TRY(hs_choose("format", name, names, count, &index, err));
    *format = (hs_format)index;
    return HS_OK;
}
