/* error.c: formats error messages. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void hs_error_set(hs_error *err, hs_status code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->code = code;
    err->os_error = 0;
}

void hs_error_about(hs_error *err, const char *subject) {
    hs_error inner = *err;
    hs_error_set(err, inner.code, "%.600s: %s", subject, inner.message);
    err->os_error = inner.os_error;
}

void hs_error_set_os(hs_error *err, const char *subject) {
    int os_error = errno;
    hs_error_set(err, HS_ERR_IO, "%.600s: %s", subject, strerror(os_error));
    err->os_error = os_error;
}
