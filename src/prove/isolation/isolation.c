/* isolation.c: chooses the method, and enters it. */
#include "prove/isolation/isolation.h"

#include "prove/isolation/caches.h"
#include "prove/isolation/landlock.h"
#include "prove/isolation/namespaces.h"
#include "prove/isolation/unmapped.h"
#include "prove/scratch.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* HOTSTEP_ISOLATION names the method. HOTSTEP_REAL_FOLDERS has one folder on each line. */
static hs_status tell_python(hs_isolation_kind kind, const hs_paths *real_folders, hs_error *err) {
    static const char *const names[] = {"overlay", "landlock", "none"};
    hs_text lines = {0};
    for (size_t i = 0; i < real_folders->len; i++)
        hs_text_printf(&lines, "%s%s", i ? "\n" : "", real_folders->at[i]);
    bool ok = !lines.failed && setenv("HOTSTEP_REAL_FOLDERS", hs_text_string(&lines), 1) == 0 &&
              setenv("HOTSTEP_ISOLATION", names[kind], 1) == 0;
    hs_text_free(&lines);
    return ok ? HS_OK : hs_fail_memory(err);
}

/* Fills in `isolation->read_only`. */
static hs_status enter(hs_isolation *isolation, const char *scratch, const char *folder, hs_error *err) {
    hs_paths real_folders = {0};
    bool listed = hs_paths_add(&real_folders, "/dev") && hs_paths_add(&real_folders, "/proc") &&
                  hs_paths_add(&real_folders, "/sys") && hs_paths_add(&real_folders, scratch);
    hs_status status = listed ? hs_caches_set_up(scratch, folder, &real_folders, err) : hs_fail_memory(err);
    if (status == HS_OK)
        status = tell_python(isolation->kind, &real_folders, err);
    if (status == HS_OK && isolation->kind == HS_ISOLATION_LANDLOCK)
        status = hs_landlock_enter(&real_folders, err);
    if (status == HS_OK && isolation->kind == HS_ISOLATION_OVERLAY) {
        hs_view_options options = {scratch, folder, &real_folders, isolation->in_memory};
        status = hs_namespaces_enter(err);
        if (status == HS_OK)
            status = hs_view_enter(options, &isolation->read_only, err);
    }
    hs_paths_free(&real_folders);
    return status;
}

hs_status hs_isolation_enter(const hs_isolation *isolation, const char *scratch, const char *folder,
                             hs_error *err) {
    hs_isolation copy = *isolation;
    hs_status status = enter(&copy, scratch, folder, err);
    if (status != HS_OK)
        hs_error_about(err, "cannot isolate a trial");
    return status;
}

/* In memory that the probing child shares with its parent. */
typedef struct {
    hs_isolation isolation;
    hs_error err;
    bool entered;
} probe_result;

static void enter_in_child(probe_result *result, const char *scratch, const char *folder) {
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        result->entered = enter(&result->isolation, scratch, folder, &result->err) == HS_OK;
        _exit(0);
    }
    if (child < 0)
        hs_error_set_os(&result->err, "fork");
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
}

/* Returns whether a child could enter `isolation`. If so, `isolation` gets what the child found. */
static bool try_method(hs_isolation *isolation, const char *scratch, hs_error *err) {
    probe_result *result =
        mmap(NULL, sizeof *result, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (result == MAP_FAILED) {
        hs_error_set_os(err, "mmap");
        return false;
    }
    result->isolation = *isolation;
    /* This stands if the child dies, as it does under a seccomp filter that kills. */
    hs_error_set(&result->err, HS_ERR_IO, "the process that tried it was killed");
    hs_path folder = hs_path_under(scratch, "probe");
    if (mkdir(folder.text, 0700) == 0)
        enter_in_child(result, scratch, folder.text);
    else
        hs_error_set_os(&result->err, folder.text);
    hs_scratch_remove(folder.text);
    bool entered = result->entered;
    if (entered)
        *isolation = result->isolation;
    else
        *err = result->err;
    munmap(result, sizeof *result);
    return entered;
}

static bool try_overlay(hs_isolation *isolation, const char *scratch, hs_error *err) {
    if (geteuid() != 0 && hs_unmapped_save(scratch, err) != HS_OK)
        return false;
    if (try_method(isolation, scratch, err))
        return true;
    isolation->in_memory = true;
    return try_method(isolation, scratch, err);
}

hs_isolation hs_isolation_probe(const char *scratch) {
    hs_error why_not, err;
    hs_isolation isolation = {.kind = HS_ISOLATION_OVERLAY, .scratch = hs_path_under("/", scratch)};
    if (try_overlay(&isolation, scratch, &why_not))
        return isolation;
    isolation =
        (hs_isolation){.kind = HS_ISOLATION_LANDLOCK, .scratch = isolation.scratch, .why_not = why_not};
    /* A full disk is no reason to go unguarded. The first trial will report it. */
    if (try_method(&isolation, scratch, &err) || err.os_error == ENOSPC || err.os_error == EDQUOT)
        isolation.landlock_abi = hs_landlock_abi();
    else
        isolation.kind = HS_ISOLATION_NONE;
    return isolation;
}
