#include "binding/recorder/gpu.h"

#include "binding/recorder/session.h"

static hs_recorder *const recorder = &hs_state.recorder;

int hs_gpu_sample_step(int64_t end_ns) {
    /* Until the job uses a GPU, the session is asked only at steps 1, 2, 4, 8 and so on. */
    int64_t step = recorder->scheduler.steps_ended;
    bool is_power_of_two = (step & (step - 1)) == 0;
    if (hs_state.compiled_depth || (!hs_state.on_gpu && !is_power_of_two))
        return 0;
    hs_gpu_reading gpu;
    int status = hs_session_read_gpu(&gpu);
    if (status <= 0)
        return status;
    if (!gpu.in_use || !hs_state.recording)
        return 0;
    if (!hs_state.on_gpu) /* If this fails, the report says that queue delays are missing. */
        hs_cuda_timer_open(&recorder->cuda_timer, gpu.device, &recorder->log);
    hs_state.on_gpu = true;
    recorder->cuda_timer.stream = gpu.stream;
    hs_cuda_timer_poll(&recorder->cuda_timer);
    recorder->trends.device_bytes = gpu.gauges[0];
    for (size_t i = 0; i < HS_COUNT(gpu.gauges); i++)
        hs_log_gauge(&recorder->log, HS_GAUGE_ALLOCATED + i, (uint32_t)gpu.device, end_ns, gpu.gauges[i]);
    return 0;
}

int hs_gpu_show_phase(void) {
    if (!hs_state.shows_phases || !hs_state.recording || hs_state.compiled_depth)
        return 0;
    return hs_session_show_phase(hs_state_current_step(), hs_recorder_top(recorder)) < 0 ? -1 : 0;
}
