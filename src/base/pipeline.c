#include "base/pipeline.h"

#include <pthread.h>

typedef struct {
    const hs_pipeline *stages;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t filled, committed;
    bool ready[HS_MAX_SLOTS];
    bool filling, committing, drained, over;
    hs_status status;
    hs_error *err;
} state;

static void finish_stage(state *s, hs_status status, const hs_error *err) {
    if (status != HS_OK && !s->over) {
        s->status = status;
        *s->err = *err;
        s->over = true;
    }
    pthread_cond_broadcast(&s->changed);
}

/* Both stages are entered and left with the lock held. */
static void commit(state *s, unsigned slot) {
    hs_error err;
    bool enough = false;
    s->committing = true;
    pthread_mutex_unlock(&s->lock);
    hs_status status = s->stages->commit(s->stages->context, slot, &enough, &err);
    pthread_mutex_lock(&s->lock);
    s->committing = s->ready[slot] = false;
    s->committed++;
    finish_stage(s, status, &err);
    s->over |= enough || (s->drained && s->committed == s->filled);
}

static void fill_and_work(state *s, unsigned slot) {
    hs_error err;
    bool last = false;
    s->filling = true;
    pthread_mutex_unlock(&s->lock);
    hs_status status = s->stages->fill(s->stages->context, slot, &last, &err);
    pthread_mutex_lock(&s->lock);
    s->filling = false;
    s->drained = last;
    s->filled++;
    finish_stage(s, status, &err);
    if (s->over)
        return;
    pthread_mutex_unlock(&s->lock);
    s->stages->work(s->stages->context, slot);
    pthread_mutex_lock(&s->lock);
    s->ready[slot] = true;
}

static void *take_turns(void *context) {
    state *s = context;
    unsigned slots = s->stages->slots;
    pthread_mutex_lock(&s->lock);
    while (!s->over) {
        if (!s->committing && s->ready[s->committed % slots])
            commit(s, (unsigned)(s->committed % slots));
        else if (!s->filling && !s->drained && s->filled - s->committed < slots)
            fill_and_work(s, (unsigned)(s->filled % slots));
        else
            pthread_cond_wait(&s->changed, &s->lock);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

hs_status hs_pipeline_run(const hs_pipeline *pipeline, hs_error *err) {
    state s = {.stages = pipeline,
               .lock = PTHREAD_MUTEX_INITIALIZER,
               .changed = PTHREAD_COND_INITIALIZER,
               .err = err};
    hs_run_threads(pipeline->threads, take_turns, &s);
    pthread_cond_destroy(&s.changed);
    pthread_mutex_destroy(&s.lock);
    return s.status;
}
