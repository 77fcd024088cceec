#include "analyze/costs/recurrence.h"

/* With fewer samples in the mean run, many runs have none. */
enum { MIN_SAMPLES_PER_RUN = 2, MIN_RUNS_FOR_GROWTH = 6 };
#define MIN_GROWTH 1.6

typedef struct {
    int64_t ns;
    bool follows_training;
} run;

static double growth_of(const run *runs, size_t len) {
    int64_t thirds_ns[3] = {0};
    size_t third = len / 3;
    for (size_t i = 0; len >= MIN_RUNS_FOR_GROWTH && i < 3 * third; i++)
        thirds_ns[i / third] += runs[len - 3 * third + i].ns;
    double growth = hs_share(thirds_ns[2], thirds_ns[0]);
    bool is_steady = thirds_ns[1] * 10 > thirds_ns[0] * 11 && thirds_ns[2] * 10 > thirds_ns[1] * 11;
    return is_steady && growth >= MIN_GROWTH ? growth : 0;
}

/* The lowest growth of the rounds between training steps, if there are several and all grow. */
static double growth_within_rounds(const run *runs, size_t len) {
    double lowest = 0;
    for (size_t first = 0, end = 1; end <= len; end++) {
        if (end < len && !runs[end].follows_training)
            continue;
        double growth = growth_of(runs + first, end - first);
        if (growth <= 0 && (end < len || !first))
            return 0;
        if (growth > 0 && (lowest <= 0 || growth < lowest))
            lowest = growth;
        first = end;
    }
    return lowest;
}

/* Spans are exact, so they say whether the model ran between two samples, however briefly. */
typedef struct {
    const hs_analysis *a;
    bool counts_evaluation; /* The cells include its forward passes, which therefore end no run. */
    size_t next_span;
    bool model_ran, model_trained;
} sweep;

static void advance(sweep *s, int64_t time_ns) {
    const hs_profile *p = s->a->profile;
    for (; s->next_span < p->spans.len; s->next_span++) {
        const hs_span *span = &p->spans.at[s->next_span];
        if (span->start_ns + span->dur_ns >= time_ns)
            return;
        bool trains = span->kind == HS_SPAN_BACKWARD || span->kind == HS_SPAN_OPTIMIZER;
        s->model_trained |= trains;
        s->model_ran |= trains || (span->kind == HS_SPAN_FORWARD && !s->counts_evaluation);
    }
}

bool hs_recurrence_measure(const hs_analysis *a, const int64_t *cell_ns, hs_recurrence *out) {
    const hs_stack_samples *all = &a->profile->stacks;
    sweep s = {a};
    for (size_t i = 0; i < a->table.cells.len; i++)
        s.counts_evaluation |= cell_ns[i] && a->table.cells.at[i].part.phase == HS_PHASE_FORWARD &&
                               a->table.cells.at[i].part.activity == HS_ACTIVITY_EVALUATION;
    HS_VEC(run) runs = {0};
    size_t samples = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < all->samples.len; i++) {
        uint32_t cell = a->table.sample_cells[i];
        if (cell == HS_NONE || !cell_ns[cell])
            continue;
        advance(&s, all->samples.at[i].time_ns);
        if (s.model_ran || !runs.len)
            ok = hs_vec_push(&runs, (run){.follows_training = s.model_trained});
        if (ok)
            hs_vec_last(&runs)->ns += hs_sample_ns(all, i);
        s.model_ran = false;
        s.model_trained = false;
        samples++;
    }
    *out = (hs_recurrence){0};
    if (ok && samples >= MIN_SAMPLES_PER_RUN * runs.len) {
        out->count = (int64_t)runs.len;
        out->growth = growth_of(runs.at, runs.len);
        out->restarts = out->growth <= 0;
        if (out->restarts)
            out->growth = growth_within_rounds(runs.at, runs.len);
    }
    hs_vec_free(&runs);
    return ok;
}
