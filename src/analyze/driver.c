#include "analyze/driver.h"

#include "analyze/attribution.h"
#include "analyze/call_tree.h"
#include "analyze/python_frames.h"
#include "analyze/resources/gpu_timeline.h"
#include "analyze/resources/memory_timeline.h"
#include "analyze/steps/assembly.h"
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
    a->traits = hs_new(hs_op_class, hs_strings_count(&p->strings));
    a->deeds = hs_new(hs_kernel_class, hs_strings_count(&p->strings));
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
