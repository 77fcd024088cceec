#include "analyze/analysis.h"

#include "analyze/attribution.h"
#include "analyze/call_tree.h"
#include "analyze/python_frames.h"
#include "analyze/steps/infer_spans.h"

static void classify(hs_analysis *a, const hs_str *names, hs_row len, bool *done) {
    for (hs_row row = 0; row < len; row++) {
        if (!done[names[row]] && names == a->profile->work.name)
            a->deeds[names[row]] = hs_deeds_of(hs_name(a->profile, names[row]));
        if (!done[names[row]])
            a->traits[names[row]] = hs_traits_of(hs_name(a->profile, names[row]));
        done[names[row]] = true;
    }
}

static bool classify_names(hs_analysis *a) {
    const hs_profile *p = a->profile;
    bool *done = hs_new(bool, hs_strings_count(&p->strings));
    a->traits = hs_new(uint32_t, hs_strings_count(&p->strings));
    a->deeds = hs_new(uint8_t, hs_strings_count(&p->strings));
    bool ok = done && a->traits && a->deeds;
    if (ok) {
        classify(a, p->work.name, p->work.rows.len, done);
        classify(a, p->events.name, p->events.rows.len, done);
    }
    free(done);
    return ok;
}

static bool run_stage(hs_analysis *a, hs_stage stage) {
    bool recorded = a->profile->recorded;
    switch (stage) {
    case HS_STAGE_TREE: return classify_names(a) && hs_tree_build(a) && hs_tree_link_work(a);
    case HS_STAGE_SCOPES:
        return hs_tree_find_outer_ops(a) && hs_tree_find_allocators(a) &&
               (recorded || hs_frames_to_scopes(a)) && hs_attribute(a);
    default:
        return (recorded || hs_infer_spans(a)) && hs_steps_find(a) && hs_devices_measure(a) &&
               hs_memory_measure(a) && hs_vitals_measure(a->profile, &a->steps, &a->vitals);
    }
}

bool hs_analysis_reach(hs_analysis *a, hs_stage stage) {
    for (; a->stage < stage; a->stage++)
        if (!run_stage(a, a->stage + 1))
            return false;
    return true;
}

int64_t hs_operators_span_ns(const hs_analysis *a) {
    const hs_events *events = &a->profile->events;
    int64_t first_ns = INT64_MAX, last_ns = INT64_MIN;
    for (hs_row row = 0; row < events->rows.len; row++) {
        if (a->outer_op[row] == row) {
            first_ns = hs_min(first_ns, events->start_ns[row]);
            last_ns = hs_max(last_ns, hs_event_end(events, row));
        }
    }
    return last_ns > first_ns ? last_ns - first_ns : 0;
}

void hs_analysis_free(hs_analysis *a) {
    free(a->traits);
    free(a->deeds);
    free(a->parent);
    free(a->launch);
    free(a->outer_op);
    free(a->scope);
    free(a->allocator);
    free(a->costs);
    hs_vec_free(&a->lost_launches);
    hs_steps_free(&a->steps);
    hs_vec_free(&a->devices);
    hs_vec_free(&a->memories);
    hs_vec_free(&a->vitals.layers);
    hs_profile_free(a->profile);
    *a = (hs_analysis){0};
}
