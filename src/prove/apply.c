#include "prove/apply.h"

#include "launch/run_folder.h"
#include "render/report/report.h"

hs_status hs_apply_patches(const hs_patcher *patcher, hs_proof *proof, hs_rule_set forced_rules,
                           hs_error *err) {
    hs_patches patches = proof->kept;
    for (const hs_trial *trial = proof->trials.at; trial != hs_vec_end(&proof->trials); trial++)
        if (trial->finding && (trial->rules & forced_rules) && trial->result.verdict != HS_FAILED)
            patches |= trial->chosen.patches;
    HS_TRY(hs_patcher_apply(patcher, patches, err));
    proof->applied = patches;
    return HS_OK;
}

typedef struct {
    const hs_patcher *patcher;
    const char *job_name;
    const hs_terminal *terminal;
    hs_text folder;     /* Created with the first file. */
    hs_text path, diff; /* Buffers for the current file. */
    int file_count;
} patch_writer;

/* Saves the diff that adds `added` to `base` as the next NUMBER-NAME.patch. Prints `label` and the command
 * that applies the file. If the patches clash, it prints a note instead. */
static hs_status save_patch(patch_writer *writer, const char *label, const char *name, hs_patches base,
                            hs_patches added, hs_error *err) {
    const char *clash;
    HS_TRY(hs_patcher_find_clash(writer->patcher, base | added, &clash, err));
    if (clash) {
        hs_error refusal;
        hs_error_set(&refusal, HS_ERR_USAGE, "the patch for %s was not saved: %s", name, clash);
        const char *note = refusal.message;
        hs_put_notes(writer->terminal, &note, 1);
        return HS_OK;
    }
    if (!writer->file_count)
        HS_TRY(hs_run_folder_create(NULL, writer->job_name, "-proof", &writer->folder, err));
    const char *diff;
    HS_TRY(hs_patcher_diff(writer->patcher, base, added, &diff, err));
    writer->file_count++;
    hs_text_clear(&writer->path);
    hs_text_clear(&writer->diff);
    hs_text_printf(&writer->path, "%s/%d-%s.patch", writer->folder.at, writer->file_count, name);
    hs_text_add(&writer->diff, diff);
    if (writer->path.failed)
        return hs_fail_memory(err);
    HS_TRY(hs_text_save(&writer->diff, writer->path.at, err));
    /* Without --binary, `patch` strips carriage returns, and the diff no longer matches a CRLF file. */
    hs_text_printf(writer->terminal->out, "%s: patch -p1 %s< ", label, strchr(diff, '\r') ? "--binary " : "");
    hs_put_shell_path(writer->terminal, writer->path.at);
    hs_text_add(writer->terminal->out, "\n");
    return HS_OK;
}

/* Saves one file for the kept patches; then, on top of those, one for each that is left to the user. */
static hs_status save_patches(patch_writer *writer, const hs_proof *proof, hs_error *err) {
    if (proof->kept & ~proof->applied)
        HS_TRY(save_patch(writer, "To take what is faster", "faster", 0, proof->kept, err));
    hs_patches base = proof->kept | proof->applied;
    bool follows_kept = writer->file_count > 0;
    const char *const labels[HS_VERDICTS] = {
        [HS_CHANGES_RESULTS] = follows_kept ? "Then, if you accept its results" : "If you accept its results",
        [HS_UNDECIDED] = follows_kept ? "Then, to take it unchecked" : "To take it unchecked",
    };
    for (const hs_trial *trial = proof->trials.at; trial != hs_vec_end(&proof->trials); trial++) {
        const char *label = labels[trial->result.verdict];
        if (trial->finding && label && !hs_trial_is_in(trial, base))
            HS_TRY(save_patch(writer, label, hs_trial_name(trial), base, trial->chosen.patches, err));
    }
    return HS_OK;
}

static void list_applied(const hs_proof *proof, const hs_terminal *terminal) {
    const char *prefix = "Applied to the source: ";
    for (const hs_trial *trial = proof->trials.at; trial != hs_vec_end(&proof->trials); trial++) {
        if (trial->finding && hs_trial_is_in(trial, proof->applied)) {
            hs_text_add(terminal->out, prefix);
            hs_put_safe(terminal, trial->chosen.title, 0);
            prefix = "; ";
        }
    }
    if (proof->applied)
        hs_text_add(terminal->out, "\n");
}

void hs_apply_save_remaining(const hs_patcher *patcher, const hs_proof *proof, const char *job_name,
                             const hs_terminal *terminal) {
    list_applied(proof, terminal);
    patch_writer writer = {.patcher = patcher, .job_name = job_name, .terminal = terminal};
    hs_error err;
    if (save_patches(&writer, proof, &err) != HS_OK) {
        hs_error_about(&err, "the patches were not saved");
        const char *note = err.message;
        hs_put_notes(terminal, &note, 1);
    }
    hs_text_free(&writer.folder);
    hs_text_free(&writer.path);
    hs_text_free(&writer.diff);
}
