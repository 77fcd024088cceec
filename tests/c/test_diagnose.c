/* Diagnoses of profiles that are built in memory. */
#include "analyze/driver.h"
#include "check.h"
#include "diagnose/driver.h"
#include "diagnose/resolver.h"

enum { STEPS = 3, COLD_LINES = 100, HOT_LINE = 500 };

static hs_scope_id add_line(hs_profile *p, uint32_t line) {
    hs_scope scope = {
        .parent = HS_NONE,
        .kind = HS_SCOPE_LINE,
        .file = hs_profile_intern(p, hs_slice_of("train.py")),
        .line = line,
        .window = HS_NONE,
    };
    CHECK(hs_profile_add_scope(p, scope));
    return (hs_scope_id)p->scopes.len - 1;
}

static void add_span(hs_profile *p, hs_span_kind kind, int64_t *now_ns) {
    CHECK(hs_vec_push(&p->spans,
                      (hs_span){.start_ns = *now_ns, .dur_ns = HS_MS, .scope = HS_NONE, .kind = kind}));
    *now_ns += HS_MS;
}

/* Adds a call of empty_cache() on that line. Each call has a scope of its own, as if by another call path. */
static void add_stall(hs_profile *p, uint32_t line, int64_t dur_ns, int64_t *now_ns) {
    hs_stall_event stall = {
        .start_ns = *now_ns, .dur_ns = dur_ns, .scope = add_line(p, line), .kind = HS_STALL_EMPTY_CACHE};
    CHECK(hs_vec_push(&p->stall_events, stall));
    CHECK(hs_intervals_add(&p->stall_intervals[stall.kind], *now_ns, *now_ns + dur_ns));
    *now_ns += dur_ns;
}

/* The costliest line's calls are each the cheapest of all, and take turns with calls on ever new lines. */
static void test_a_finding_points_at_the_costliest_of_many_lines(void) {
    hs_profile *p = hs_profile_new();
    CHECK(p);
    p->recorded = true;
    int64_t now_ns = 0;
    for (int step = 0; step < STEPS; step++) {
        add_span(p, HS_SPAN_BACKWARD, &now_ns);
        for (uint32_t line = 1; line <= COLD_LINES; line++) {
            add_stall(p, line, 10 * HS_MS, &now_ns);
            if (line > COLD_LINES / 2)
                add_stall(p, HOT_LINE, HS_MS, &now_ns);
        }
        add_span(p, HS_SPAN_OPTIMIZER, &now_ns);
    }
    hs_analysis a = {.profile = p};
    hs_findings findings = {0};
    hs_rank_costs costs;
    CHECK(hs_analysis_run(&a, HS_STAGE_ALL));
    CHECK(hs_diagnose_rank(&a, NULL, NULL, &findings, &costs));
    const hs_finding *finding = hs_findings_by(&findings, &hs_rule_gc_stall);
    CHECK(finding);
    CHECK(finding->at.line == HOT_LINE);
    hs_findings_free(&findings);
    hs_analysis_free(&a);
}

int main(void) {
    CHECK(!hs_resolver_has_cycle());
    test_a_finding_points_at_the_costliest_of_many_lines();
    return 0;
}
