#include "prove/failure.h"

#include "system/machine.h"

#include <regex.h>

enum { MAX_LINE_BYTES = 300, FULL_DISK_BYTES = 1 << 20 };

static hs_slice shortened(hs_slice line) {
    return (hs_slice){line.at, (size_t)hs_min((int64_t)line.len, MAX_LINE_BYTES)};
}

/* Returns the last "SomeError: message" line of the job's output, or an empty slice. Skips torchrun's own
 * exception, which says only that a rank failed. */
static hs_slice find_last_exception(const char *output) {
    static const char pattern[] =
        "^(\\[rank[0-9]+\\]: )?([A-Za-z_.]*(Error|Exception)(: .+)?|hotstep: cannot (guard|observe) .+)$";
    enum { WHOLE_LINE, RANK_PREFIX, EXCEPTION, GROUPS };
    hs_slice last = {0};
    regex_t regex;
    regmatch_t groups[GROUPS];
    if (regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE) != 0)
        return last;
    for (; regexec(&regex, output, GROUPS, groups, 0) == 0; output += groups[WHOLE_LINE].rm_eo) {
        hs_slice found = hs_slice_between(output + groups[EXCEPTION].rm_so, output + groups[EXCEPTION].rm_eo);
        if (!hs_starts_with(found.at, "torch.distributed.elastic"))
            last = found;
    }
    regfree(&regex);
    return shortened(last);
}

void hs_format_failure(hs_text *out, const hs_runner *runner, const hs_job_run *run) {
    const hs_job *job = &run->supervisor.result.job;
    hs_slice exception = find_last_exception(hs_text_string(&run->output));
    if (job->signal > 0)
        hs_text_printf(out, "it crashed: %s",
                       job->oom_kills > 0 ? "out of memory" : strsignal((int)job->signal));
    else if (exception.len)
        hs_text_printf(out, "it crashed: %.*s", (int)exception.len, exception.at);
    else
        hs_text_printf(out, "it failed with status %d", (int)job->exit_status);
    int64_t free_bytes = hs_disk_space_read(runner->scratch.text).free_bytes;
    if (free_bytes != HS_UNKNOWN && free_bytes < FULL_DISK_BYTES)
        hs_text_add(out, "; the disk that holds TMPDIR, where trials write, is full");
    hs_text refusal = {0};
    if (hs_isolation_explain(&runner->isolation, hs_text_string(&run->output), &refusal))
        hs_text_printf(out, "; %s", hs_text_string(&refusal));
    out->failed |= refusal.failed;
    hs_text_free(&refusal);
}

/* Whether `line` has the name of `argument`: the "workers" of "--workers=2", or the "a.b" of "+a.b=2". */
static bool mentions(hs_slice line, const char *argument) {
    const char *name = argument + strspn(argument, "-+~");
    size_t len = strcspn(name, "=");
    bool is_value = name == argument && !name[len];
    return len && !is_value && memmem(line.at, line.len, name, len);
}

static bool is_complaint(hs_slice line) {
    static const char *const words[] = {"rror", "ERROR", "nvalid", "nknown", "nrecognized", "not "};
    for (size_t i = 0; i < HS_COUNT(words); i++)
        if (memmem(line.at, line.len, words[i], strlen(words[i])))
            return true;
    return false;
}

hs_slice hs_find_rejection(const char *output, hs_words arguments) {
    hs_slice last = {0};
    while (*output) {
        hs_slice line = {output, strcspn(output, "\n")};
        bool is_traceback = *output == ' ';
        for (size_t i = 0; i < arguments.len && !is_traceback && is_complaint(line); i++)
            if (mentions(line, arguments.at[i]) ||
                memmem(line.at, line.len, ": error: ", strlen(": error: ")))
                last = line;
        output += line.len + (output[line.len] == '\n');
    }
    return shortened(last);
}
