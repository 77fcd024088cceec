/* What the recorder does for a job on a GPU. */
#include "binding/recorder/state.h"

static hs_guest *const g = &hs_the_guest;

int hs_gpu_end_step(int64_t end_ns) {
    hs_recorder *r = &g->recorder;
    /* A job on the CPU is asked ever more rarely. */
    if (g->blind || (!g->on_gpu && r->schedule.ends & (r->schedule.ends - 1)))
        return 0;
    PyObject *answer = hs_guest_ask("read_gpu", "()");
    int device;
    unsigned long long stream;
    long long counters[HS_GAUGE_KINDS - HS_GAUGE_ALLOCATED];
    if (!answer || answer == Py_None || !g->recording)
        return hs_guest_outcome(answer);
    bool parsed = PyArg_ParseTuple(answer, "iKLLLLL", &device, &stream, &counters[0], &counters[1],
                                   &counters[2], &counters[3], &counters[4]);
    Py_DECREF(answer);
    if (!parsed)
        return hs_guest_absorb();
    if (!g->on_gpu)
        hs_device_clock_open(&r->device, device, &r->log); /* The report tells if there are no lags. */
    g->on_gpu = true;
    r->device.stream = (void *)(uintptr_t)stream; /* NOLINT(performance-no-int-to-ptr): torch gives it so. */
    hs_device_clock_poll(&r->device);
    r->trends.device_bytes = counters[0];
    for (size_t i = 0; i < HS_COUNT(counters); i++)
        hs_log_gauge(&r->log, HS_GAUGE_ALLOCATED + i, (uint32_t)device, end_ns, counters[i]);
    return 0;
}

int hs_gpu_show_phase(void) {
    if (!g->shows_phases || !g->recording || g->blind)
        return 0;
    const hs_activity *top = hs_recorder_top(&g->recorder);
    return hs_guest_outcome(hs_guest_ask("show_phase", "(Li)", (long long)g->recorder.schedule.ends + 1,
                                         top ? (int)top->kind : -1));
}
