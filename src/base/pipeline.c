/* pipeline.c: schedules the stages under one lock. Item n uses slot n % slots, which goes through:
 *
 *   free --fill--> filled --work--> ready --commit--> free
 *
 * An idle thread prefers to commit, since that frees a slot. The thread that fills an item also works
 * on it. */
#include "base/pipeline.h"

#include <pthread.h>

typedef struct {
    const hs_pipeline *stages;
    pthread_mutex_t lock; /* Guards the fields below. It is released while a stage runs. */
    pthread_cond_t changed;
    uint64_t filled, committed; /* Counts of items. */
    bool ready[HS_MAX_SLOTS];
    bool filling, committing; /* A thread is in that stage. */
    bool all_filled, done;
    hs_status status;
    hs_error *err;
} scheduler;

/* Keeps the first failure, and wakes the idle threads. */
static void finish_stage(scheduler *s, hs_status status, const hs_error *err) {
    if (status != HS_OK && !s->done) {
        s->status = status;
        *s->err = *err;
        s->done = true;
    }
    pthread_cond_broadcast(&s->changed);
}

/* Called, and returns, with the lock held. */
static void commit(scheduler *s, unsigned slot) {
    assert(s->committed < s->filled);
    hs_error err;
    bool stop = false;
    s->committing = true;
    pthread_mutex_unlock(&s->lock);
    hs_status status = s->stages->commit(s->stages->context, slot, &stop, &err);
    pthread_mutex_lock(&s->lock);
    s->committing = false;
    s->ready[slot] = false;
    s->committed++;
    finish_stage(s, status, &err);
    if (stop || (s->all_filled && s->committed == s->filled))
        s->done = true;
}

/* Called, and returns, with the lock held. */
static void fill_and_work(scheduler *s, unsigned slot) {
    assert(!s->ready[slot]);
    hs_error err;
    bool last = false;
    s->filling = true;
    pthread_mutex_unlock(&s->lock);
    hs_status status = s->stages->fill(s->stages->context, slot, &last, &err);
    pthread_mutex_lock(&s->lock);
    s->filling = false;
    s->all_filled = last;
    s->filled++;
    finish_stage(s, status, &err);
    if (s->done)
        return;
    pthread_mutex_unlock(&s->lock);
    s->stages->work(s->stages->context, slot);
    pthread_mutex_lock(&s->lock);
    s->ready[slot] = true;
}

static void *run_stages(void *context) {
    scheduler *s = context;
    unsigned slots = s->stages->slots;
    pthread_mutex_lock(&s->lock);
    while (!s->done) {
        if (!s->committing && s->ready[s->committed % slots])
            commit(s, (unsigned)(s->committed % slots));
        else if (!s->filling && !s->all_filled && s->filled - s->committed < slots)
            fill_and_work(s, (unsigned)(s->filled % slots));
        else
            pthread_cond_wait(&s->changed, &s->lock);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

hs_status hs_pipeline_run(const hs_pipeline *pipeline, hs_error *err) {
    assert(pipeline->slots >= 1 && pipeline->slots <= HS_MAX_SLOTS);
    scheduler s = {.stages = pipeline,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .changed = PTHREAD_COND_INITIALIZER,
                   .err = err};
    hs_run_threads(pipeline->threads, run_stages, &s);
    pthread_cond_destroy(&s.changed);
    pthread_mutex_destroy(&s.lock);
    return s.status;
}
