#include "record/graph_retention.h"

/* A probe costs microseconds. The spacing is prime, so that it also meets a script's "every 100th step". */
enum { CLOSELY_WATCHED_STEPS = 500, SPACING = 13, MOST_IN_STEP = 4 };
/* A loop's variables hold a graph until the next step overwrites them. */
enum { OVERDUE_STEPS = 2, RECENT_STEPS = 16 };
/* A few old graphs are harmless: a check of shapes, or the last batch of validation. */
enum { HARMLESS = 2, LEAST_PILE = 6 };

bool hs_graphs_want(const hs_graphs *g, int64_t step) {
    return (step <= CLOSELY_WATCHED_STEPS || step % SPACING == 0 || g->suspicious) &&
           (step != g->latest_step || g->joined < MOST_IN_STEP);
}

uint32_t hs_graphs_join(hs_graphs *g, int64_t step) {
    if (step != g->latest_step) {
        g->latest_step = step;
        g->joined = 0;
        g->latest = HS_NONE;
        for (uint32_t i = 0; i < HS_COUNT(g->cohorts) && g->latest == HS_NONE; i++)
            g->latest = g->cohorts[i].probes ? HS_NONE : i;
    }
    g->joined++;
    if (g->latest != HS_NONE) {
        g->cohorts[g->latest].step = step;
        g->cohorts[g->latest].probes++;
    }
    return g->latest;
}

void hs_graphs_leave(hs_graphs *g, uint32_t cohort) {
    if (cohort != HS_NONE)
        g->cohorts[cohort].probes--;
}

int64_t hs_graphs_end_step(hs_graphs *g, int64_t step) {
    int64_t oldest[HARMLESS + 1] = {0};
    int overdue = 0;
    g->suspicious = false;
    for (size_t i = 0; i < HS_COUNT(g->cohorts); i++) {
        int64_t age = step - g->cohorts[i].step;
        if (!g->cohorts[i].probes || age < OVERDUE_STEPS)
            continue;
        overdue++;
        g->suspicious |= age < RECENT_STEPS;
        for (size_t rank = 0; rank < HS_COUNT(oldest); rank++) {
            int64_t younger = hs_min(age, oldest[rank]);
            oldest[rank] = hs_max(age, oldest[rank]);
            age = younger;
        }
    }
    return overdue >= LEAST_PILE ? oldest[HARMLESS] : 0;
}
