/* error.h: how functions report failure: a status for code to branch on, and a message for people to read.
 * A function that can fail only by running out of memory returns a plain bool instead. */
#pragma once

#include "base/base.h"

typedef enum {
    HS_OK,
    HS_ERR_MEMORY,
    HS_ERR_IO,     /* `os_error` holds errno. */
    HS_ERR_FORMAT, /* The input is malformed, or of another format. */
    HS_ERR_LIMIT,  /* The input exceeds a documented limit. */
    HS_ERR_USAGE,  /* The caller asked for something that does not exist. */
} hs_status;

/* The caller provides it, and there is nothing to free. */
typedef struct {
    hs_status code;
    int os_error;
    char message[1024];
} hs_error;

/* Sets the code and the message, which is truncated to fit. */
void hs_error_set(hs_error *err, hs_status code, const char *format, ...) HS_PRINTF(3, 4);
/* Puts "subject: " before the message. */
void hs_error_about(hs_error *err, const char *subject);
/* Sets HS_ERR_IO from errno, with the message "subject: description of errno". */
void hs_error_set_os(hs_error *err, const char *subject);

/* Each fills `err` and evaluates to the status, for use in `return hs_fail(...)`. */
#define hs_fail(err, code, ...) (hs_error_set(err, code, __VA_ARGS__), (code))
#define hs_fail_memory(err) hs_fail(err, HS_ERR_MEMORY, "out of memory")
#define hs_fail_os(err, subject) (hs_error_set_os(err, subject), HS_ERR_IO)

/* Returns from the calling function with the status of `call`, unless that is HS_OK. */
#define HS_TRY(call)              \
    do {                          \
        hs_status tried = (call); \
        if (tried != HS_OK)       \
            return tried;         \
    } while (0)
