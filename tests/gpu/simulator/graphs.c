#include "graphs.h"

#include <pthread.h>
#include <stdlib.h>

#define NODE_GAP_NS (3 * US / 2)

/* Never freed, since events may point at it. An executable graph is the same object. */
struct CUgraph_st {
    enum cudaStreamCaptureStatus status;
    enum cudaStreamCaptureMode mode;
    pthread_t thread;
    unsigned long long id;
    work *nodes;
    size_t len;
};

static _Thread_local enum cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;
static int open_captures;

bool graphs_is_capturing(cudaGraph_t graph) {
    return graph->status != cudaStreamCaptureStatusNone;
}

cudaError_t graphs_add(cudaGraph_t graph, work item) {
    if (graph->status == cudaStreamCaptureStatusInvalidated)
        return device_fail(cudaErrorStreamCaptureInvalidated);
    work *nodes = reallocarray(graph->nodes, graph->len + 1, sizeof item);
    if (!nodes)
        machine_die("out of memory");
    graph->nodes = nodes;
    graph->nodes[graph->len++] = item;
    return cudaSuccess;
}

cudaError_t graphs_invalidate(cudaGraph_t graph, const char *what) {
    graph->status = cudaStreamCaptureStatusInvalidated;
    return device_misuse(cudaErrorStreamCaptureUnsupported, what);
}

static bool forbids_unsafe_calls(cudaGraph_t graph) {
    if (thread_mode == cudaStreamCaptureModeRelaxed)
        return false;
    if (pthread_equal(graph->thread, pthread_self()))
        return graph->mode != cudaStreamCaptureModeRelaxed;
    return graph->mode == cudaStreamCaptureModeGlobal && thread_mode == cudaStreamCaptureModeGlobal;
}

cudaError_t graphs_check_unsafe_call(void) {
    cudaStream_t stream;
    for (size_t i = 0; open_captures && (stream = device_stream_at(i)); i++)
        if (stream->capture && forbids_unsafe_calls(stream->capture))
            return graphs_invalidate(stream->capture, "not allowed during a capture");
    return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    ENTER(0, NO_CONTEXT);
    enum cudaStreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    ENTER(TRACED(cudaStreamBeginCapture_v10000), NEEDS_CONTEXT);
    if (!stream || stream->capture)
        return device_misuse(cudaErrorStreamCaptureUnsupported, "this stream cannot be captured");
    stream->capture = machine_allocate(sizeof *stream->capture);
    *stream->capture =
        (struct CUgraph_st){cudaStreamCaptureStatusActive, mode, pthread_self(), call.correlation};
    open_captures++;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    ENTER(TRACED(cudaStreamEndCapture_v10000), NEEDS_CONTEXT);
    cudaGraph_t graph = device_stream(stream)->capture;
    if (!graph)
        return device_misuse(cudaErrorIllegalState, "the stream is not being captured");
    for (size_t i = 0; (stream = device_stream_at(i)); i++)
        if (stream->capture == graph)
            stream->capture = NULL;
    open_captures--;
    bool is_valid = graph->status == cudaStreamCaptureStatusActive;
    graph->status = cudaStreamCaptureStatusNone;
    *pGraph = is_valid ? graph : NULL;
    return is_valid ? cudaSuccess : device_fail(cudaErrorStreamCaptureInvalidated);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *captureStatus_out,
                                     unsigned long long *id_out, cudaGraph_t *graph_out,
                                     const cudaGraphNode_t **dependencies_out,
                                     const cudaGraphEdgeData **edgeData_out, size_t *numDependencies_out) {
    ENTER(0, NEEDS_CONTEXT);
    cudaGraph_t graph = device_stream(stream)->capture;
    *captureStatus_out = graph ? graph->status : cudaStreamCaptureStatusNone;
    if (graph && id_out)
        *id_out = graph->id;
    if (graph_out)
        *graph_out = graph;
    if (numDependencies_out)
        *numDependencies_out = 0;
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *pCaptureStatus) {
    return cudaStreamGetCaptureInfo(stream, pCaptureStatus, NULL, NULL, NULL, NULL, NULL);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *numNodes) {
    *numNodes = graph->len;
    return nodes ? cudaErrorNotSupported : cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
    ENTER(0, NEEDS_CONTEXT);
    *pGraphExec = (cudaGraphExec_t)graph;
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    ENTER(0, NO_CONTEXT);
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    return cudaGraphDestroy((cudaGraph_t)graphExec);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    ENTER(TRACED(cudaGraphLaunch_v10000), NEEDS_CONTEXT);
    cudaGraph_t graph = (cudaGraph_t)graphExec;
    stream = device_stream(stream);
    if (stream->capture)
        return graphs_invalidate(stream->capture, "replays a graph into a capture");
    device_take_queue_slot(stream);
    for (size_t i = 0; i < graph->len; i++)
        device_queue(&call, stream, graph->nodes[i], NODE_GAP_NS);
    return cudaSuccess;
}
