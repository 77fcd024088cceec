#include "binding/recorder/gpu.h"

#include "base/clock.h"
#include "binding/recorder/session.h"

/* torch builds a large dictionary for the allocator's gauges. So the gap between two readings is the number
 * of steps so far, divided by this. */
enum { GAUGE_GAP_DIVISOR = 48 };
/* The first window waits at most until this step has ended. */
enum { LAST_UNPROFILED_STEP = 6 };
/* It does not wait in a job that is told to stop before this step. */
enum { MIN_STEPS_TO_POSTPONE = 10 };
#define MAX_POSTPONEMENT_NS HS_SECOND

static hs_recorder *const recorder = &hs_state.recorder;

/* Logs the gauges from `first` on, if the job uses a GPU. */
static int log_gauges(hs_gauge_kind first, int64_t time_ns) {
    hs_gpu_reading gpu;
    int status = hs_session_read_gpu(&gpu);
    if (status <= 0)
        return status;
    if (!gpu.in_use || !hs_state.recording)
        return 0;
    if (!hs_state.on_gpu) /* If this fails, the report says that phases are timed on the host. */
        hs_cuda_timer_open(&recorder->cuda_timer, gpu.device, &recorder->log);
    hs_state.on_gpu = true;
    recorder->scheduler.on_gpu = true;
    recorder->trends.device_bytes = gpu.gauges[0];
    for (hs_gauge_kind kind = first; kind < HS_GAUGE_KINDS; kind++)
        hs_log_gauge(&recorder->log, kind, (uint32_t)gpu.device, time_ns,
                     gpu.gauges[kind - HS_GAUGE_ALLOCATED]);
    return 0;
}

int hs_gpu_follow_stream(void) {
    void *stream = NULL;
    int status = hs_state.recording && recorder->cuda_timer.cuda ? hs_session_find_stream(&stream) : 0;
    if (status > 0)
        recorder->cuda_timer.stream = stream;
    return status < 0 ? -1 : 0;
}

int hs_gpu_sample_step(int64_t end_ns) {
    if (hs_this_thread.compiled_depth)
        return 0;
    int64_t step = recorder->scheduler.steps_ended;
    /* Until the job uses a GPU, the session is asked only at steps 1, 2, 4, 8 and so on. */
    bool is_power_of_two = (step & (step - 1)) == 0;
    if (hs_state.on_gpu ? step > hs_state.gauge_step + step / GAUGE_GAP_DIVISOR : is_power_of_two) {
        hs_state.gauge_step = step;
        if (log_gauges(HS_GAUGE_ALLOCATED, end_ns) < 0)
            return -1;
    }
    hs_cuda_timer_end_step(&recorder->cuda_timer);
    recorder->trends.device_step_ns = recorder->cuda_timer.step_ns;
    return hs_gpu_follow_stream();
}

/* CUPTI stays attached after the first window, and may slow every later launch. That matters only where the
 * GPU keeps up with the host. There, a few more steps are timed first, so that the report can tell how much.
 */
bool hs_gpu_postpones_window(int64_t end_ns) {
    const hs_window_scheduler *s = &recorder->scheduler;
    bool keeps_up = recorder->cuda_timer.cuda && hs_cuda_timer_pending(&recorder->cuda_timer) <= 1;
    bool stops_soon = s->options.stop_after_steps && s->options.stop_after_steps < MIN_STEPS_TO_POSTPONE;
    return keeps_up && !stops_soon && !s->window_number && !s->options.user_chose_window &&
           s->steps_ended < LAST_UNPROFILED_STEP && end_ns - s->first_step_end_ns < MAX_POSTPONEMENT_NS;
}

int hs_gpu_show_phase(void) {
    if (!hs_state.shows_phases || !hs_state.recording || hs_this_thread.compiled_depth)
        return 0;
    return hs_session_show_phase(hs_state_current_step(), hs_recorder_top(recorder)) < 0 ? -1 : 0;
}

/* Functions for Python, which _engine.pyi describes. */

HS_FUNCTION_NOARGS(poll_gpu) {
    hs_cuda_timer_poll(&recorder->cuda_timer);
    hs_cuda_timer_flush(&recorder->cuda_timer);
    return PyLong_FromSize_t(hs_cuda_timer_pending(&recorder->cuda_timer));
}

HS_FUNCTION_NOARGS(log_gpu_totals) {
    return hs_py_none_or_error(hs_state.recording ? log_gauges(HS_GAUGE_RESERVED, hs_now_ns()) : 0);
}

int hs_gpu_register(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(poll_gpu, METH_NOARGS),
        HS_ENTRY(log_gpu_totals, METH_NOARGS),
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
