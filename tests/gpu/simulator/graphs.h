/* graphs.h: stream capture, by the rules that cuda_runtime_api.h gives for each capture mode. A graph is the
 * list of the work that was captured, and a replay queues that list on one stream. */
#pragma once

#include "device.h"

cudaError_t graphs_add(cudaGraph_t graph, work item);
bool graphs_is_capturing(cudaGraph_t graph);
/* Reports a misuse, and makes the capture fail when it ends. */
cudaError_t graphs_invalidate(cudaGraph_t graph, const char *what);
/* For what CUDA calls "potentially unsafe", such as cudaMalloc() or querying an event. Invalidates any
 * capture that forbids such a call to this thread. */
cudaError_t graphs_check_unsafe_call(void);
