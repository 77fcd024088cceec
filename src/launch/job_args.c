#include "launch/job_args.h"

const char *hs_job_name(const hs_job_args *job) {
    if (job->is_command)
        for (char **arg = job->argv; *arg; arg++)
            if (hs_ends_with(*arg, ".py"))
                return *arg;
    return job->module ? job->module : job->argv[0];
}

bool hs_job_build_argv(const hs_job_args *job, char *python, hs_argv *argv) {
    assert(!(job->module && job->is_command));
    if (!job->is_command && !hs_vec_push(argv, python))
        return false;
    if (job->module && !(hs_vec_push(argv, "-m") && hs_vec_push(argv, (char *)job->module)))
        return false;
    for (char **arg = job->argv; *arg; arg++)
        if (!hs_vec_push(argv, *arg))
            return false;
    return hs_vec_push(argv, NULL);
}
