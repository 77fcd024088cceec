/* nccl.c: collectives between the processes of one machine. A collective's kernel starts when its stream gets
 * to it, and ends on all ranks together, one transfer after the last has started.
 *
 * Unlike NCCL's, a call blocks until all ranks have made it, since only then is its end known. No data is
 * exchanged: each rank gets what it would if all had sent the same as it did, and a sum is its own term. */
#include "device_memory.h"

#include <nccl.h>
#include <stdlib.h>

#define LINK_BYTES_PER_NS 20.0
#define LATENCY_NS (20 * US)
#define POLL_NS (50 * US)
#define TIMEOUT_NS (60 * SECOND)

struct ncclComm {
    rank_progress *ranks;
    int rank, size;
};

static size_t bytes_of(size_t count, ncclDataType_t type) {
    switch (type) {
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64: return 8 * count;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32: return 4 * count;
    case ncclFloat16:
    case ncclBfloat16: return 2 * count;
    default: return count;
    }
}

/* Publishes when this rank's kernel starts, and returns when the last rank's does. */
static int64_t meet_other_ranks(ncclComm_t comm, int64_t start_ns) {
    rank_progress *own = &comm->ranks[comm->rank];
    int64_t number = own->calls + 1, deadline_ns = machine_now_ns() + TIMEOUT_NS;
    own->start_ns[number % 2] = start_ns;
    own->calls = number;
    for (int i = 0; i < comm->size; i++) {
        while (comm->ranks[i].calls < number) {
            if (machine_now_ns() > deadline_ns)
                machine_die("a rank never came to a collective");
            device_sleep_until(machine_now_ns() + POLL_NS);
        }
        if (comm->ranks[i].start_ns[number % 2] > start_ns)
            start_ns = comm->ranks[i].start_ns[number % 2];
    }
    return start_ns;
}

/* Each rank sends `bytes` to the others, and writes `copies` of them to `target`. */
static ncclResult_t exchange(ncclComm_t comm, cudaStream_t stream, const char *kernel, const void *source,
                             char *target, size_t bytes, int copies) {
    ENTER(TRACED(cudaLaunchKernelExC_v11060), NEEDS_CONTEXT);
    stream = device_stream(stream);
    int64_t start_ns = stream->done_ns > call.start_ns ? stream->done_ns : call.start_ns;
    int64_t end_ns =
        meet_other_ranks(comm, start_ns) + LATENCY_NS + (int64_t)((double)bytes * copies / LINK_BYTES_PER_NS);
    device_run(&call, stream, (work){WORK_KERNEL, end_ns - start_ns, kernel}, start_ns);
    for (int i = 0; i < copies; i++)
        memory_write(target + i * bytes, source, bytes);
    return ncclSuccess;
}

#define KERNEL(name) "ncclDevKernel_" name "_RING_LL(ncclDevKernelArgsStorage<4096ul>)"

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    return exchange(comm, stream, KERNEL("AllReduce_Sum"), sendbuff, recvbuff, bytes_of(count, datatype), 1);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
    return exchange(comm, stream, KERNEL("AllGather"), sendbuff, recvbuff, bytes_of(sendcount, datatype),
                    comm->size);
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
    return exchange(comm, stream, KERNEL("ReduceScatter_Sum"), sendbuff, recvbuff,
                    bytes_of(recvcount, datatype), 1);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream) {
    return exchange(comm, stream, KERNEL("Broadcast"), sendbuff, recvbuff, bytes_of(count, datatype), 1);
}

ncclResult_t ncclBcast(void *buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream) {
    return ncclBroadcast(buff, buff, count, datatype, root, comm, stream);
}

/* Communicators. An id is the index of its entry in the shared state. */

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    int index = machine()->communicators++;
    if (index >= MAX_COMMUNICATORS)
        machine_die("too many communicators");
    *uniqueId = (ncclUniqueId){{(char)index}};
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    if (nranks > MAX_RANKS)
        return ncclInvalidArgument;
    *comm = machine_allocate(sizeof **comm);
    **comm = (struct ncclComm){machine()->ranks[(unsigned char)commId.internal[0]], rank, nranks};
    return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count) {
    *count = comm->size;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) {
    *rank = comm->rank;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    *asyncError = ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void) {
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return ncclCommDestroy(comm);
}
