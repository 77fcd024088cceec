#include "prove/apply.h"

#include "launch/launch.h"
#include "render/report/report.h"

hs_status hs_deliver_apply(const hs_patcher *patcher, hs_proof *proof, hs_rule_set named, hs_error *err) {
    hs_patches wanted = proof->kept;
    for (const hs_trial *trial = proof->trials.at; trial != hs_vec_end(&proof->trials); trial++)
        if (trial->finding && trial->rules & named && trial->judgement.verdict != HS_FAILED)
            wanted |= trial->chosen.patches;
    HS_TRY(hs_patcher_apply(patcher, wanted, err));
    proof->applied = wanted;
    return HS_OK;
}

typedef struct {
    const hs_patcher *patcher;
    const char *job_name;
    const hs_terminal *t;
    hs_text folder, path, diff;
    int saved;
} shelf;

static hs_status save(shelf *s, const char *lead, const char *name, hs_patches base, hs_patches more,
                      hs_error *err) {
    const char *diff;
    if (!s->saved)
        HS_TRY(hs_make_run_folder(NULL, s->job_name, "-proof", &s->folder, err));
    HS_TRY(hs_patcher_diff(s->patcher, base, more, &diff, err));
    hs_text_clear(&s->path);
    hs_text_clear(&s->diff);
    hs_text_printf(&s->path, "%s/%d-%s.patch", s->folder.at, ++s->saved, name);
    hs_text_add(&s->diff, diff);
    HS_TRY(s->path.failed ? hs_fail_memory(err) : hs_text_save(&s->diff, s->path.at, err));
    hs_text_printf(s->t->out, "%s: patch -p1 %s< ", lead, strchr(diff, '\r') ? "--binary " : "");
    hs_put_shell_path(s->t, s->path.at);
    hs_text_add(s->t->out, "\n");
    return HS_OK;
}

static hs_status save_all(shelf *s, const hs_proof *proof, hs_error *err) {
    hs_patches base = proof->kept | proof->applied;
    if (proof->kept & ~proof->applied)
        HS_TRY(save(s, "To take what is faster", "faster", 0, proof->kept, err));
    const char *lead = s->saved ? "Then, if you accept its results" : "If you accept its results";
    for (const hs_trial *trial = proof->trials.at; trial != hs_vec_end(&proof->trials); trial++)
        if (trial->finding && trial->judgement.verdict == HS_CHANGES_RESULTS && !hs_trial_is_in(trial, base))
            HS_TRY(save(s, lead, hs_trial_name(trial), base, trial->chosen.patches, err));
    return HS_OK;
}

void hs_deliver_rest(const hs_patcher *patcher, const hs_proof *proof, const char *job_name,
                     const hs_terminal *t) {
    const char *lead = "Applied to the source: ";
    for (const hs_trial *trial = proof->trials.at; trial != hs_vec_end(&proof->trials); trial++) {
        if (trial->finding && hs_trial_is_in(trial, proof->applied)) {
            hs_text_add(t->out, lead);
            hs_put_safe(t, trial->chosen.title, 0);
            lead = "; ";
        }
    }
    hs_text_add(t->out, proof->applied ? "\n" : "");
    shelf s = {patcher, job_name, t};
    hs_error err;
    if (save_all(&s, proof, &err) != HS_OK) {
        hs_error_about(&err, "the patches were not saved");
        hs_put_notes(t, &(const char *){err.message}, 1);
    }
    hs_text_free(&s.folder);
    hs_text_free(&s.path);
    hs_text_free(&s.diff);
}
