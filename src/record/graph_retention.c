#include "record/graph_retention.h"

/* A probe costs microseconds, so after the first steps only one step in PROBE_INTERVAL gets any, and later
 * fewer. The intervals are prime, so that the probed steps also include some of a script's "every 100th
 * step". */
enum { ALWAYS_PROBED_STEPS = 500, PROBE_INTERVAL = 13, MAX_PROBES_PER_STEP = 4 };
enum { LATE_STEP = 1500, LATE_PROBE_INTERVAL = 97 };
/* A loop's variables hold a graph until the next step overwrites them, so a younger graph is not retained. */
enum { MIN_RETAINED_AGE = 2, RECENT_AGE = 16 };
/* A few old graphs are harmless: a check of shapes, or the last batch of validation. */
enum { HARMLESS_GENERATIONS = 2, MIN_RETAINED_GENERATIONS = 6 };

bool hs_graph_retention_wants_probe(const hs_graph_retention *g, int64_t step) {
    int64_t interval = step < LATE_STEP ? PROBE_INTERVAL : LATE_PROBE_INTERVAL;
    bool is_probed = step <= ALWAYS_PROBED_STEPS || step % interval == 0 || g->recently_retained;
    return is_probed && (step != g->latest_step || g->latest_probes < MAX_PROBES_PER_STEP);
}

static uint32_t find_free_generation(const hs_graph_retention *g) {
    for (uint32_t i = 0; i < HS_COUNT(g->generations); i++)
        if (!g->generations[i].live_probes)
            return i;
    return HS_NONE;
}

uint32_t hs_graph_retention_add_probe(hs_graph_retention *g, int64_t step) {
    assert(step >= 1);
    if (step != g->latest_step) {
        g->latest_step = step;
        g->latest_probes = 0;
        g->latest_generation = find_free_generation(g);
    }
    g->latest_probes++;
    if (g->latest_generation != HS_NONE) {
        g->generations[g->latest_generation].step = step;
        g->generations[g->latest_generation].live_probes++;
    }
    return g->latest_generation;
}

void hs_graph_retention_remove_probe(hs_graph_retention *g, uint32_t generation) {
    if (generation == HS_NONE)
        return;
    assert(generation < HS_COUNT(g->generations) && g->generations[generation].live_probes > 0);
    g->generations[generation].live_probes--;
}

/* Inserts `value` into an array in descending order. The smallest value drops out. */
static void insert_descending(int64_t *values, size_t len, int64_t value) {
    for (size_t i = 0; i < len; i++) {
        int64_t smaller = hs_min(value, values[i]);
        values[i] = hs_max(value, values[i]);
        value = smaller;
    }
}

int64_t hs_graph_retention_end_step(hs_graph_retention *g, int64_t step) {
    int64_t highest_ages[HARMLESS_GENERATIONS + 1] = {0};
    int retained = 0;
    g->recently_retained = false;
    for (size_t i = 0; i < HS_COUNT(g->generations); i++) {
        int64_t age = step - g->generations[i].step;
        if (!g->generations[i].live_probes || age < MIN_RETAINED_AGE)
            continue;
        retained++;
        if (age < RECENT_AGE)
            g->recently_retained = true;
        insert_descending(highest_ages, HS_COUNT(highest_ages), age);
    }
    return retained >= MIN_RETAINED_GENERATIONS ? highest_ages[HARMLESS_GENERATIONS] : 0;
}
