/* error.h: code branches on the status; people read the message.
 * A function that can fail only for lack of memory returns a plain bool instead. */
#pragma once

#include "base/base.h"

typedef enum {
    HS_OK,
    HS_ERR_MEMORY,
    HS_ERR_IO,     /* `os_error` holds errno. */
    HS_ERR_FORMAT, /* The input is not what it should be. */
    HS_ERR_LIMIT,  /* The input is past a documented limit. */
    HS_ERR_USAGE,  /* The caller asked for something that does not exist. */
} hs_status;

/* The caller's; nothing to free. */
typedef struct {
    hs_status code;
    int os_error;
    char message[1024];
} hs_error;

void hs_error_set(hs_error *err, hs_status code, const char *format, ...) HS_PRINTF(3, 4);
/* Puts "subject: " before the message. */
void hs_error_about(hs_error *err, const char *subject);
void hs_error_set_os(hs_error *err, const char *subject);

/* Each fills `err` and yields the code. */
#define hs_fail(err, code, ...) (hs_error_set(err, code, __VA_ARGS__), (code))
#define hs_fail_memory(err) hs_fail(err, HS_ERR_MEMORY, "out of memory")
#define hs_fail_os(err, subject) (hs_error_set_os(err, subject), HS_ERR_IO)

#define HS_TRY(call)              \
    do {                          \
        hs_status tried = (call); \
        if (tried != HS_OK)       \
            return tried;         \
    } while (0)
