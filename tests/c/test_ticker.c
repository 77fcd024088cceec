/* The ticker must keep its pace when the wall clock is set, and stop without waiting for its next tick. */
#include "base/clock.h"
#include "base/ticker.h"
#include "check.h"

#include <stdatomic.h>

#define HOUR_NS (3600 * HS_SECOND)

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap sets these names. */
int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

/* The wall clock reads an hour ahead, as if it were set back just after each reading. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    int status = __real_clock_gettime(clock, now);
    if (clock == CLOCK_REALTIME)
        now->tv_sec += HOUR_NS / HS_SECOND;
    return status;
}

/* NOLINTEND(bugprone-reserved-identifier) */

enum { QUICK_TICKS = 3 };

static int64_t count_tick(void *context) {
    atomic_int *ticks = context;
    int count = atomic_fetch_add(ticks, 1) + 1;
    return count < QUICK_TICKS ? HS_MS : HOUR_NS;
}

int main(void) {
    atomic_int ticks = 0;
    hs_ticker ticker = {0};
    hs_ticker_stop(&ticker);
    CHECK(hs_ticker_start(&ticker, count_tick, &ticks));
    int64_t give_up_ns = hs_now_ns() + 20 * HS_SECOND;
    while (ticks < QUICK_TICKS && hs_now_ns() < give_up_ns)
        nanosleep(&(struct timespec){0, HS_MS}, NULL);
    hs_ticker_stop(&ticker);
    CHECK(ticks == QUICK_TICKS);
    return 0;
}
