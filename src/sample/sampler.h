/* sampler.h: a thread that samples the stack of one Python thread of this process, for as long as it runs. It
 * takes no GIL, sends no signal and holds no descriptor that the script could see.
 *
 * It begins at 1,000 samples a second. The pause between samples grows with the sampler's age, up to 50 ms,
 * so that a long run's log stays small; with the cost of a sample, which keeps it under 1% of a core after
 * 0.15 s; and while the thread sleeps.
 *
 * The functions are for one thread at a time. */
#pragma once

#include "base/ticker.h"
#include "sample/stack_log.h"
#include "sample/thread_probe.h"

typedef struct {
    hs_thread_probe probe;
    uintptr_t state; /* The address of its PyThreadState. */
} hs_sampled_thread;

typedef struct hs_sampler hs_sampler;

/* Creates the log at `path`, for a paused sampler of `main`, until that ends. Borrows
 * `layout` and `owners`, which may change only during a pause. `*out` is NULL on failure, which includes a
 * kernel that forbids reading memory. */
hs_status hs_sampler_open(const char *path, const hs_python_layout *layout, const hs_code_owners *owners,
                          hs_sampled_thread main, hs_sampler **out, hs_error *err);
/* Leaves that many of the outermost frames out of every stack. The sampler must be paused. */
void hs_sampler_skip_frames(hs_sampler *sampler, size_t count);
/* Ends the sampler's thread, and writes what is pending. Pauses nest. */
void hs_sampler_pause(hs_sampler *sampler);
void hs_sampler_resume(hs_sampler *sampler);
bool hs_sampler_is_paused(const hs_sampler *sampler);
/* Samples another thread, until that ends. The sampler must be paused. */
void hs_sampler_follow(hs_sampler *sampler, hs_sampled_thread thread);

/* One of the user's lines, and the share of the samples that it has with the code that it calls. */
typedef struct {
    const char *path; /* Lasts as long as the sampler. */
    uint32_t line;
    double share;
} hs_sampled_line;

typedef HS_VEC(hs_sampled_line) hs_sampled_lines;

/* Appends the lines, once for each way in which they were reached. The sampler must be paused. False if out
 * of memory. */
HS_MUST_USE bool hs_sampler_user_lines(const hs_sampler *sampler, hs_sampled_lines *lines);

typedef enum {
    HS_KEEP_LOG,
    HS_DELETE_LOG,
    HS_ABANDON_LOG, /* In the child of a fork that came during a pause. */
} hs_log_fate;

/* Stops and frees the sampler. */
void hs_sampler_close(hs_sampler *sampler, hs_log_fate fate);
