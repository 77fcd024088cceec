/* stats.c: splits tensors into tasks of a fixed size, which threads take in turn, and merges the tasks'
 * moments in order. A task gives the kernel long contiguous runs in place, and copies scattered values to a
 * buffer. */
#include "tensor/stats.h"

#include "base/vec.h"

#include <stdatomic.h>

enum { TASK_VALUES = 4 * HS_MAX_BLOCK_VALUES, GATHER_VALUES = 4096 };

/* The order in which a tensor's values are visited; dimension 0 varies fastest. Moments do not depend on the
 * order, so dimensions are sorted by stride and merged where one continues another. A transposed tensor is
 * then a single run. */
typedef struct {
    int dimensions;
    int64_t sizes[HS_MAX_TENSOR_DIMS], strides[HS_MAX_TENSOR_DIMS];
} traversal;

/* A stride of 0 repeats the other dimensions, so it wraps around to sort last. */
static uint64_t stride_order(int64_t stride) {
    return (uint64_t)stride - 1;
}

/* Copies the dimensions whose size is not 1 to `order`, by insertion sort. Returns how many there are. */
static int sort_dimensions(const hs_tensor *t, traversal *order) {
    int sorted = 0;
    for (int d = 0; d < t->dimensions; d++) {
        if (t->sizes[d] == 1)
            continue;
        int at = sorted;
        for (; at && stride_order(order->strides[at - 1]) > stride_order(t->strides[d]); at--) {
            order->sizes[at] = order->sizes[at - 1];
            order->strides[at] = order->strides[at - 1];
        }
        order->sizes[at] = t->sizes[d];
        order->strides[at] = t->strides[d];
        sorted++;
    }
    return sorted;
}

static void plan_traversal(const hs_tensor *t, traversal *order) {
    assert(t->dimensions <= HS_MAX_TENSOR_DIMS);
    int sorted = sort_dimensions(t, order);
    if (!sorted) {
        order->sizes[0] = 1;
        order->strides[0] = 1;
    }
    int last = 0;
    for (int d = 1; d < sorted; d++) {
        if (order->strides[d] == order->strides[last] * order->sizes[last]) {
            order->sizes[last] *= order->sizes[d];
        } else {
            last++;
            order->sizes[last] = order->sizes[d];
            order->strides[last] = order->strides[d];
        }
    }
    order->dimensions = last + 1;
}

/* The address of the value at position `index` of the traversal. */
static const char *address_of(const hs_tensor *t, const traversal *order, int64_t index) {
    int64_t offset = 0;
    for (int d = 0; d < order->dimensions; d++) {
        offset += index % order->sizes[d] * order->strides[d];
        index /= order->sizes[d];
    }
    return (const char *)t->data + offset * (int64_t)hs_dtype_bytes(t->dtype);
}

/* Inlined with a constant `bytes`, so that each copy is a single move. */
HS_INLINE void gather_run(char *to, const char *from, int64_t len, int64_t stride, size_t bytes) {
    for (int64_t i = 0; i < len; i++)
        memcpy(to + (size_t)i * bytes, from + (size_t)(i * stride) * bytes, bytes);
}

/* Copies `len` values, from position `index` of the traversal on, into `buffer`. */
static void gather(const hs_tensor *t, const traversal *order, int64_t index, int64_t len, char *buffer) {
    assert(len <= GATHER_VALUES);
    size_t bytes = hs_dtype_bytes(t->dtype);
    for (int64_t done = 0; done < len;) {
        int64_t run = hs_min(len - done, order->sizes[0] - (index + done) % order->sizes[0]);
        char *to = buffer + (size_t)done * bytes;
        const char *from = address_of(t, order, index + done);
        switch (bytes) {
        case 2: gather_run(to, from, run, order->strides[0], 2); break;
        case 4: gather_run(to, from, run, order->strides[0], 4); break;
        default: gather_run(to, from, run, order->strides[0], 8);
        }
        done += run;
    }
}

typedef struct {
    hs_moments moments; /* The result. */
    size_t tensor;
    int64_t first, end; /* Positions in the tensor's traversal. */
} task;

typedef struct {
    const hs_tensor *tensors;
    hs_moments_kernel *kernel;
    HS_VEC(task) tasks;
    atomic_size_t next_task;
} task_queue;

static hs_moments measure_range(const hs_tensor *t, int64_t first, int64_t end, hs_moments_kernel *kernel) {
    double buffer[GATHER_VALUES];
    traversal order;
    plan_traversal(t, &order);
    hs_moments total = {0};
    for (int64_t index = first; index < end;) {
        int64_t left = end - index;
        int64_t contiguous = order.strides[0] == 1 ? order.sizes[0] - index % order.sizes[0] : 0;
        int64_t len = hs_min(left, GATHER_VALUES);
        const void *values = buffer;
        if (contiguous >= len) {
            len = hs_min(left, hs_min(contiguous, HS_MAX_BLOCK_VALUES));
            values = address_of(t, &order, index);
        } else {
            gather(t, &order, index, len, (char *)buffer);
        }
        hs_moments block = kernel(values, t->dtype, (size_t)len);
        hs_moments_add(&total, &block);
        index += len;
    }
    return total;
}

static void *run_tasks(void *context) {
    task_queue *queue = context;
    for (;;) {
        size_t index = atomic_fetch_add(&queue->next_task, 1);
        if (index >= queue->tasks.len)
            return NULL;
        task *next = &queue->tasks.at[index];
        next->moments = measure_range(&queue->tensors[next->tensor], next->first, next->end, queue->kernel);
    }
}

static int64_t count_values(const hs_tensor *t) {
    int64_t count = 1;
    for (int d = 0; d < t->dimensions; d++)
        count *= t->sizes[d];
    return count;
}

bool hs_tensors_measure(const hs_tensor *tensors, size_t count, hs_thread_runner *run_threads,
                        unsigned threads, hs_moments *out) {
    task_queue queue = {tensors, hs_moments_best_kernel()};
    int64_t total_values = 0;
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        int64_t len = count_values(&tensors[i]);
        for (int64_t first = 0; ok && first < len; first += TASK_VALUES)
            ok = hs_vec_push(&queue.tasks,
                             (task){.tensor = i, .first = first, .end = hs_min(len, first + TASK_VALUES)});
        total_values += len;
        out[i] = (hs_moments){0};
        hs_moments_add_zeros(&out[i], tensors[i].unstored_zeros);
    }
    /* Starting a thread takes about as long as a task, so each thread must have two tasks' worth
     * of values. */
    if (ok)
        run_threads((unsigned)hs_min(threads, total_values / TASK_VALUES / 2), run_tasks, &queue);
    for (size_t i = 0; ok && i < queue.tasks.len; i++)
        hs_moments_add(&out[queue.tasks.at[i].tensor], &queue.tasks.at[i].moments);
    hs_vec_free(&queue.tasks);
    return ok;
}
