/* sampler.c: the sampler's thread. A sample's state comes from three looks at the thread:
 *
 *   blocked in the kernel?  -- yes -->  I/O, or waiting, by the system call
 *   holds the GIL?          -- no  -->  native code; or I/O, if it turns out to have moved enough bytes
 *   still at the same instruction after the stack has been read?  -- yes --> native code; else Python */
#include "sample/sampler.h"

#include "base/clock.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MIN_PAUSE_NS HS_MS
#define MAX_PAUSE_NS (50 * HS_MS)
enum { AGE_PER_PAUSE = 4000, PAUSE_PER_COST = 125, SLEEP_PER_PAUSE = 64 };
/* A short run needs more samples for each second. So after its imports, they come faster until they have cost
 * this much. */
#define EARLY_ALLOWANCE_NS (150 * HS_MS)
enum { EARLY_PAUSE_PER_COST = 40 };
enum { MAX_ATTEMPTS = 3, SAMPLES_PER_THREAD_TIME = 96 };
/* Samples without the GIL are held back until their call ends, when its bytes are known; but for no longer.
 */
enum { MAX_HELD_SAMPLES = 256 };
#define MAX_HELD_NS (250 * HS_MS)

struct hs_sampler {
    hs_ticker ticker;
    int pauses;
    bool is_new_thread;
    hs_sampled_thread main, thread;
    hs_memory_reader memory;
    hs_code_cache codes;
    hs_stack_log log;
    hs_python_stack stack;

    int64_t started_ns, samples;
    int64_t own_cpu_ns, cost_ns; /* This thread's CPU time at its latest sample, and a sample's mean cost. */
    int64_t early_cost_ns;
    uint64_t random;

    /* The latest sample. */
    int64_t time_ns, cpu_ns;
    int64_t ran_ns; /* When the thread was last seen to have run. */
    uint32_t frame;
    uintptr_t position;
    hs_run_state state;

    int64_t held_ns[MAX_HELD_SAMPLES]; /* Their frame is `frame`. */
    size_t held;
    int64_t io_ns, io_read_ns; /* The latest hs_thread_probe_io_ns, and when it was read. */
};

/* Where all cores are busy, the scheduler would let this thread wait until another sleeps, and sleeping would
 * be sampled too often. From Linux 6.12 on, a thread that asks for a short time slice runs at once. */
static void ask_for_short_slices(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0)
        return;
    attributes.runtime_ns = 100 * HS_US;
    if (attributes.policy == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void set_up_thread(hs_sampler *s) {
    prctl(PR_SET_NAME, "hotstep-stacks");
    ask_for_short_slices();
    hs_thread_probe_open(&s->thread.probe);
    s->io_ns = hs_thread_probe_io_ns(&s->thread.probe);
    s->io_read_ns = hs_now_ns();
    s->own_cpu_ns = hs_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    s->is_new_thread = false;
}

/* Logs the held samples: as I/O if reading and writing account for a tenth of the time since the last look.
 */
static void release_held(hs_sampler *s, int64_t now_ns, bool can_probe) {
    if (!s->held)
        return;
    int64_t io_ns = can_probe ? hs_thread_probe_io_ns(&s->thread.probe) : s->io_ns;
    bool is_io = (io_ns - s->io_ns) * 10 > now_ns - s->io_read_ns;
    for (size_t i = 0; i < s->held; i++)
        hs_stack_log_add(&s->log, s->held_ns[i], s->frame, is_io ? HS_STATE_IO : HS_STATE_NATIVE);
    s->held = 0;
    s->io_ns = io_ns;
    s->io_read_ns = now_ns;
}

static hs_run_state blocked_state(const hs_sampler *s, hs_blocked_on blocked, uintptr_t lock) {
    const hs_python_layout *layout = s->codes.layout;
    if (blocked == HS_BLOCKED_ON_LOCK && lock - layout->gil.address < layout->gil.size)
        return HS_STATE_WAITING_FOR_GIL;
    return blocked == HS_BLOCKED_ON_IO ? HS_STATE_IO : HS_STATE_WAITING;
}

static bool read_stack(hs_sampler *s, int64_t now_ns) {
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++)
        if (hs_python_stack_read(&s->codes, s->thread.state, now_ns, &s->stack))
            return true;
    return false;
}

/* `cpu_ns` is the thread's CPU time from before its stack was read. */
static hs_run_state find_state(hs_sampler *s, int64_t cpu_ns, bool holds_gil) {
    bool is_unchanged = holds_gil && hs_python_stack_is_unchanged(&s->codes, &s->stack);
    s->cpu_ns = hs_thread_probe_cpu_ns(&s->thread.probe);
    if (s->cpu_ns == cpu_ns) {
        uintptr_t lock = 0;
        hs_blocked_on blocked = hs_thread_probe_blocked(&s->thread.probe, &lock);
        bool was_displaced = s->thread.probe.syscall_fd < 0 && s->ran_ns > s->time_ns;
        if (blocked != HS_NOT_BLOCKED && !was_displaced)
            return blocked_state(s, blocked, lock);
        /* This thread has taken its core, so it had no chance to move on. The previous sample must tell. */
        is_unchanged = s->stack.position == s->position;
    }
    return !holds_gil || is_unchanged ? HS_STATE_NATIVE : HS_STATE_PYTHON;
}

static void take_sample(hs_sampler *s) {
    int64_t cpu_ns = hs_thread_probe_cpu_ns(&s->thread.probe), now_ns = hs_now_ns();
    if (cpu_ns == HS_UNKNOWN) {
        s->cpu_ns = HS_UNKNOWN;
        return;
    }
    uint32_t frame = s->frame;
    hs_run_state state = s->state;
    bool is_held = s->held;
    if (cpu_ns != s->cpu_ns) { /* A thread that has not run is where it was. */
        s->ran_ns = now_ns;
        if (!read_stack(s, now_ns))
            return;
        bool holds_gil = hs_python_holds_gil(&s->codes, s->thread.state);
        frame = hs_stack_log_frame(&s->log, &s->codes, &s->stack);
        state = find_state(s, cpu_ns, holds_gil);
        is_held = state == HS_STATE_NATIVE && !holds_gil;
    } else if (s->thread.probe.syscall_fd < 0) {
        state = HS_STATE_WAITING;
        is_held = false;
    }
    if (s->held && (!is_held || frame != s->frame || s->held == MAX_HELD_SAMPLES ||
                    now_ns - s->held_ns[0] > MAX_HELD_NS))
        release_held(s, now_ns, true);
    if (is_held)
        s->held_ns[s->held++] = now_ns;
    else
        hs_stack_log_add(&s->log, now_ns, frame, state);
    if (frame != HS_NONE)
        s->log.frames.at[frame].self_ns += now_ns - s->time_ns;
    s->time_ns = now_ns;
    s->frame = frame;
    s->state = state;
    s->position = s->stack.position;
    s->samples++;
}

static void log_thread_time(hs_sampler *s) {
    hs_record record = {.type = HS_RECORD_RESOURCE_SAMPLE, .resource_sample = {s->time_ns}};
    record.resource_sample.ran_ms = (uint32_t)(s->cpu_ns / HS_MS);
    record.resource_sample.queued_ms = (uint32_t)(hs_thread_probe_queued_ns(&s->thread.probe) / HS_MS);
    hs_log_append(&s->log.log, &record);
}

static bool is_importing(const hs_sampler *s) {
    for (size_t i = 0; i < s->stack.len; i++)
        if (s->codes.codes.at[s->stack.frames[i].code].is_importlib)
            return true;
    return false;
}

/* A pause is drawn from 3/4 to 5/4 of the mean, so that samples do not keep in step with the job's loop. */
static int64_t next_pause_ns(hs_sampler *s) {
    enum { COST_WEIGHT = 32 };
    int64_t own_cpu_ns = hs_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    s->cost_ns += (own_cpu_ns - s->own_cpu_ns - s->cost_ns) / COST_WEIGHT;
    s->own_cpu_ns = own_cpu_ns;
    bool is_early = s->early_cost_ns < EARLY_ALLOWANCE_NS && !is_importing(s);
    s->early_cost_ns += is_early ? s->cost_ns : 0;
    int64_t mean_ns = hs_max(MIN_PAUSE_NS, s->cost_ns * (is_early ? EARLY_PAUSE_PER_COST : PAUSE_PER_COST));
    mean_ns = hs_max(mean_ns, (s->time_ns - s->started_ns) / AGE_PER_PAUSE);
    mean_ns = hs_min(MAX_PAUSE_NS, hs_max(mean_ns, (s->time_ns - s->ran_ns) / SLEEP_PER_PAUSE));
    s->random = s->random * 6364136223846793005u + 1442695040888963407u;
    return mean_ns * 3 / 4 + (int64_t)(s->random >> 33) % (mean_ns / 2);
}

static void switch_thread(hs_sampler *s, hs_sampled_thread thread) {
    s->thread = thread;
    s->cpu_ns = 0;
    s->is_new_thread = true;
}

static int64_t tick(void *context) {
    hs_sampler *s = context;
    if (s->cpu_ns == HS_UNKNOWN && s->thread.state != s->main.state)
        switch_thread(s, s->main);
    if (s->is_new_thread) { /* The thread that started this one is busy with that, so it is not sampled yet.
                             */
        set_up_thread(s);
        return next_pause_ns(s);
    }
    if (hs_log_failed(&s->log.log) || s->cpu_ns == HS_UNKNOWN)
        return 3600 * HS_SECOND;
    take_sample(s);
    if (s->samples % SAMPLES_PER_THREAD_TIME == 1)
        log_thread_time(s);
    return next_pause_ns(s);
}

void hs_sampler_pause(hs_sampler *s) {
    if (s->pauses++)
        return;
    hs_ticker_stop(&s->ticker);
    release_held(s, s->time_ns, false);
    hs_stack_log_flush(&s->log);
}

void hs_sampler_resume(hs_sampler *s) {
    if (!s->pauses)
        return;
    s->pauses--;
    if (s->pauses)
        return;
    s->is_new_thread = true;
    hs_ticker_start(&s->ticker, tick, s); /* If there is no thread to be had, the samples end. */
}

bool hs_sampler_is_paused(const hs_sampler *s) {
    return s->pauses;
}

void hs_sampler_skip_frames(hs_sampler *s, size_t count) {
    assert(s->pauses);
    s->log.skipped_frames = count;
}

void hs_sampler_follow(hs_sampler *s, hs_sampled_thread thread) {
    assert(s->pauses);
    switch_thread(s, thread);
}

hs_status hs_sampler_open(const char *path, const hs_python_layout *layout, const hs_code_owners *owners,
                          hs_sampled_thread main, hs_sampler **out, hs_error *err) {
    *out = NULL;
    hs_sampler *s = calloc(1, sizeof *s);
    if (!s)
        return hs_fail_memory(err);
    s->memory.pid = getpid();
    char byte;
    hs_status status = hs_memory_read(&s->memory, main.state, &byte, 1)
                           ? hs_log_create(&s->log.log, path, err)
                           : hs_fail_os(err, "process_vm_readv");
    if (status != HS_OK) {
        free(s);
        return status;
    }
    hs_log_process(&s->log.log);
    s->codes = (hs_code_cache){layout, owners, &s->memory};
    s->main = s->thread = main;
    s->started_ns = s->time_ns = s->ran_ns = hs_now_ns();
    s->random = (uint64_t)s->started_ns;
    s->frame = HS_NONE;
    s->pauses = 1;
    *out = s;
    return HS_OK;
}

bool hs_sampler_user_lines(const hs_sampler *s, hs_sampled_lines *lines) {
    assert(s->pauses);
    int64_t *total_ns = hs_new(int64_t, s->log.frames.len);
    bool ok = total_ns;
    for (size_t i = s->log.frames.len; ok && i-- > 0;) {
        const hs_logged_frame *frame = &s->log.frames.at[i];
        const hs_python_code *code = &s->codes.codes.at[frame->code];
        total_ns[i] += frame->self_ns;
        if (frame->parent != HS_NONE)
            total_ns[frame->parent] += total_ns[i];
        hs_sampled_line line = {hs_string(&s->codes.strings, code->path), frame->line,
                                hs_share(total_ns[i], s->time_ns - s->started_ns)};
        ok = code->owner != HS_OWNER_USER || hs_vec_push(lines, line);
    }
    free(total_ns);
    return ok;
}

void hs_sampler_close(hs_sampler *s, hs_log_fate fate) {
    hs_sampler_pause(s);
    if (fate == HS_DELETE_LOG)
        unlink(s->log.log.path);
    if (fate == HS_KEEP_LOG)
        hs_log_close(&s->log.log);
    else
        hs_log_abandon(&s->log.log);
    hs_stack_log_free(&s->log);
    hs_code_cache_free(&s->codes);
    free(s);
}
