/* health.h: reads the job's losses, and has the session sample gradients and check their usage when
 * record/health_sampler.h says so.
 *
 * `call` is the hooked backward call. `time_ns` must lie within `step`. Each function
 * returns 0 or -1. */
#pragma once

#include "binding/recorder/intercept.h"

/* Gives the sampler the value of `loss`, if it is a plain scalar tensor. A loss on a GPU arrives later. */
int hs_health_read_loss(PyObject *loss, int64_t step, int64_t time_ns);
/* Checks, if that is due, whether the gradients were cleared before this backward pass. */
int hs_health_before_backward(const hs_call *call);
/* Reads the loss, and probes its graph and checks its gradients if that is due. In a job without an
 * optimizer, it also does the work of hs_health_after_update. */
int hs_health_after_backward(const hs_call *call, int64_t step, int64_t time_ns);
/* Samples the optimizer's gradients and checks their usage, if that is due. `optimizer` is None for weights
 * that the script updates by hand. */
int hs_health_after_update(PyObject *optimizer, int64_t step, int64_t time_ns);

/* Adds the functions through which Python hands over losses to the module. */
int hs_health_register(PyObject *module);
