#include "device_memory.h"

#include "graphs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PINNED_BYTES_PER_NS 25.0
#define PAGEABLE_BYTES_PER_NS 8.0
/* For each call of cudaMalloc() and cudaFree(). */
#define MAPPING_NS (200 * US)
/* The driver stages a pageable copy of up to this size without waiting for the stream. */
enum { SMALL_COPY_BYTES = 64 << 10 };

typedef struct block {
    struct block *next;
    char *start;
    size_t bytes;
    memory_kind kind;
    int device;
    int64_t due_ns; /* For a copy that is on its way to `start`. */
    char data[];
} block;

static block *allocations, *written, *undelivered;
static bool keeps_values;

void simulator_keep_values(void) {
    keeps_values = true;
}

static block *push_block(block **list, void *start, size_t bytes, size_t data_bytes) {
    block *added = machine_allocate(sizeof *added + data_bytes);
    *added = (block){*list, start, bytes};
    return *list = added;
}

static void pop_block(block **link) {
    block *removed = *link;
    *link = removed->next;
    free(removed);
}

/* The link to the block that holds `address`. It points at NULL if there is none. */
static block **find_block(block **list, const void *address) {
    while (*list && (uintptr_t)address - (uintptr_t)(*list)->start >= (*list)->bytes)
        list = &(*list)->next;
    return list;
}

static memory_kind kind_of(const void *address) {
    const block *found = *find_block(&allocations, address);
    return found ? found->kind : MEMORY_PAGEABLE;
}

/* Values. */

static bool carries_data(size_t bytes) {
    return keeps_values || bytes <= SMALL_COPY_BYTES;
}

void memory_write(void *target, const void *source, size_t bytes) {
    if (!carries_data(bytes))
        return;
    memmove(target, source, bytes);
    if (!keeps_values)
        push_block(&written, target, bytes, 0);
}

void memory_forget_values(void) {
    for (; written; pop_block(&written))
        if (!keeps_values && kind_of(written->start) == MEMORY_DEVICE)
            memset(written->start, 0, written->bytes);
}

void memory_deliver_copies(void) {
    int64_t now_ns = undelivered ? machine_now_ns() : 0;
    for (block **link = &undelivered; *link;) {
        block *copy = *link;
        if (copy->due_ns > now_ns) {
            link = &copy->next;
            continue;
        }
        memcpy(copy->start, copy->data, copy->bytes);
        pop_block(link);
    }
}

static void read_later(void *target, const void *source, size_t bytes, int64_t due_ns) {
    if (!carries_data(bytes))
        return;
    block **earlier = find_block(&undelivered, target);
    if (*earlier)
        pop_block(earlier);
    block *copy = push_block(&undelivered, target, bytes, bytes);
    copy->due_ns = due_ns;
    memcpy(copy->data, source, bytes);
    memset(target, 0xff, bytes);
}

/* Allocations. */

static cudaError_t allocate(void **address, size_t bytes, memory_kind kind) {
    cudaError_t status = graphs_check_unsafe_call();
    if (status != cudaSuccess)
        return status;
    *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*address == MAP_FAILED)
        return device_fail(cudaErrorMemoryAllocation);
    block *added = push_block(&allocations, *address, bytes, 0);
    added->kind = kind;
    added->device = device_current;
    return cudaSuccess;
}

/* Freeing waits for the device, which may still use the memory. */
static cudaError_t release(void *address) {
    cudaError_t status = graphs_check_unsafe_call();
    if (status != cudaSuccess || !address)
        return status;
    const block *found = *find_block(&allocations, address);
    if (!found)
        return device_misuse(cudaErrorInvalidValue, "frees what was not allocated");
    device_wait_until(device_done_ns(found->device));
    memory_forget_values();
    if (found->kind == MEMORY_DEVICE)
        machine_add_used_bytes(device_card(found->device), -(int64_t)found->bytes);
    munmap(address, found->bytes);
    pop_block(find_block(&allocations, address));
    return cudaSuccess;
}

static size_t free_bytes(void) {
    return (size_t)(machine_card_bytes() - machine_used_bytes(device_card(device_current)));
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    ENTER(TRACED(cudaMalloc_v3020), NEEDS_CONTEXT);
    device_mark_used(device_current);
    if (size > free_bytes())
        return device_fail(cudaErrorMemoryAllocation);
    cudaError_t status = allocate(devPtr, size, MEMORY_DEVICE);
    device_sleep_until(call.start_ns + MAPPING_NS);
    if (status == cudaSuccess)
        machine_add_used_bytes(device_card(device_current), (int64_t)size);
    return status;
}

cudaError_t cudaFree(void *devPtr) {
    ENTER(TRACED(cudaFree_v3020), NEEDS_CONTEXT);
    cudaError_t status = release(devPtr);
    device_sleep_until(machine_now_ns() + MAPPING_NS);
    return status;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags) {
    ENTER(TRACED(cudaHostAlloc_v3020), NEEDS_CONTEXT);
    return allocate(pHost, size, MEMORY_PINNED);
}

cudaError_t cudaFreeHost(void *ptr) {
    ENTER(TRACED(cudaFreeHost_v3020), NO_CONTEXT);
    return release(ptr);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    ENTER(0, NEEDS_CONTEXT);
    *free = free_bytes();
    *total = (size_t)machine_card_bytes();
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
    ENTER(0, NO_CONTEXT);
    const block *found = *find_block(&allocations, ptr);
    *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered};
    if (found) {
        attributes->type = found->kind == MEMORY_DEVICE ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
        attributes->device = found->device;
    }
    return cudaSuccess;
}

/* Copies, as under "API synchronization behavior" in cuda_runtime_api.h. */

static double copy_bytes_per_ns(const work *copy) {
    if (copy->source == MEMORY_PAGEABLE || copy->target == MEMORY_PAGEABLE)
        return PAGEABLE_BYTES_PER_NS;
    return copy->source == copy->target ? MEMORY_BYTES_PER_NS / 2 : PINNED_BYTES_PER_NS;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    ENTER(TRACED(cudaMemcpyAsync_v3020), NEEDS_CONTEXT);
    stream = device_stream(stream);
    work copy = {WORK_COPY, .bytes = (int64_t)count, .source = kind_of(src), .target = kind_of(dst)};
    copy.dur_ns = SHORTEST_KERNEL_NS + (int64_t)((double)count / copy_bytes_per_ns(&copy));
    bool blocks =
        copy.target == MEMORY_PAGEABLE || (copy.source == MEMORY_PAGEABLE && count > SMALL_COPY_BYTES);
    if (blocks && stream->capture)
        return graphs_invalidate(stream->capture, "a copy of pageable memory waits for the stream");
    cudaError_t status = device_submit(&call, stream, copy);
    if (status != cudaSuccess || stream->capture)
        return status;
    if (copy.target == MEMORY_DEVICE)
        memory_write(dst, src, count);
    else if (copy.target == MEMORY_PINNED)
        read_later(dst, src, count, stream->done_ns);
    else if (carries_data(count))
        memcpy(dst, src, count);
    if (blocks)
        device_wait_until(stream->done_ns);
    return cudaSuccess;
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice, size_t count,
                                cudaStream_t stream) {
    return cudaMemcpyAsync(dst, src, count, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    ENTER(TRACED(cudaMemsetAsync_v3020), NEEDS_CONTEXT);
    if (keeps_values)
        memset(devPtr, value, count);
    int64_t dur_ns = SHORTEST_KERNEL_NS + (int64_t)((double)count / MEMORY_BYTES_PER_NS);
    return device_submit(&call, stream, (work){WORK_MEMSET, dur_ns, .bytes = (int64_t)count});
}
