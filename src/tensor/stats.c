#include "tensor/stats.h"

#include "base/vec.h"
#include "tensor/moments_kernel.h"

#include <math.h>

/* What one thread takes at a time, and how many scattered values it gathers at a time. */
enum { PIECE = 4 * HS_BLOCK, GATHERED = 4096 };

void hs_moments_add(hs_moments *sum, const hs_moments *more) {
    sum->nans += more->nans;
    sum->infinities += more->infinities;
    if (!more->finite)
        return;
    if (sum->finite) { /* Chan, Golub and LeVeque's update. */
        long double apart = more->sum / more->finite - sum->sum / sum->finite;
        sum->scatter += apart * apart * sum->finite * more->finite / (sum->finite + more->finite);
    }
    sum->least = sum->finite && sum->least < more->least ? sum->least : more->least;
    sum->most = sum->finite && sum->most > more->most ? sum->most : more->most;
    sum->finite += more->finite;
    sum->zeros += more->zeros;
    sum->sum += more->sum;
    sum->magnitudes += more->magnitudes;
    sum->squares += more->squares;
    sum->scatter += more->scatter;
}

void hs_moments_add_zeros(hs_moments *sum, int64_t zeros) {
    hs_moments_add(sum, &(hs_moments){.finite = zeros, .zeros = zeros});
}

hs_stats hs_stats_of(const hs_moments *m) {
    if (!m->finite)
        return (hs_stats){0, NAN, NAN, NAN};
    return (hs_stats){(double)sqrtl(m->squares), (double)(m->sum / m->finite),
                      m->finite > 1 ? (double)sqrtl(m->scatter / (m->finite - 1)) : 0,
                      (double)(m->magnitudes / m->finite)};
}

/* The order of the values does not matter, so dimensions are walked in the order of memory, the shortest
 * stride first, and joined where one continues another. A transposed tensor is then a single run. */
typedef struct {
    int dimensions;
    int64_t sizes[HS_MOST_DIMENSIONS], strides[HS_MOST_DIMENSIONS];
} walk;

static void plan_walk(const hs_tensor *t, walk *w) {
    int sorted = 0;
    for (int d = 0; d < t->dimensions; d++) {
        if (t->sizes[d] == 1)
            continue;
        int at = sorted++; /* A stride of 0 repeats the rest, and goes last. */
        for (; at && (uint64_t)w->strides[at - 1] - 1 > (uint64_t)t->strides[d] - 1; at--) {
            w->sizes[at] = w->sizes[at - 1];
            w->strides[at] = w->strides[at - 1];
        }
        w->sizes[at] = t->sizes[d];
        w->strides[at] = t->strides[d];
    }
    if (!sorted)
        w->sizes[0] = w->strides[0] = 1;
    int last = 0;
    for (int d = 1; d < sorted; d++) {
        if (w->strides[d] == w->strides[last] * w->sizes[last]) {
            w->sizes[last] *= w->sizes[d];
        } else {
            w->sizes[++last] = w->sizes[d];
            w->strides[last] = w->strides[d];
        }
    }
    w->dimensions = last + 1;
}

static const char *address_of(const hs_tensor *t, const walk *w, int64_t index) {
    int64_t offset = 0;
    for (int d = 0; d < w->dimensions; index /= w->sizes[d++])
        offset += index % w->sizes[d] * w->strides[d];
    return (const char *)t->data + offset * (int64_t)hs_dtype_bytes(t->dtype);
}

HS_INLINE void gather_run(char *to, const char *from, int64_t len, int64_t stride, size_t bytes) {
    for (int64_t i = 0; i < len; i++)
        memcpy(to + (size_t)i * bytes, from + (size_t)(i * stride) * bytes, bytes);
}

static const void *gather(const hs_tensor *t, const walk *w, int64_t index, int64_t len, char *spare) {
    size_t bytes = hs_dtype_bytes(t->dtype);
    for (int64_t done = 0, run; done < len; done += run) {
        run = hs_min(len - done, w->sizes[0] - (index + done) % w->sizes[0]);
        char *to = spare + (size_t)done * bytes;
        const char *from = address_of(t, w, index + done);
        switch (bytes) {
        case 2: gather_run(to, from, run, w->strides[0], 2); break;
        case 4: gather_run(to, from, run, w->strides[0], 4); break;
        default: gather_run(to, from, run, w->strides[0], 8);
        }
    }
    return spare;
}

typedef struct {
    hs_moments moments;
    size_t tensor;
    int64_t first, end;
} piece;

typedef struct {
    const hs_tensor *tensors;
    hs_block_kernel *kernel;
    HS_VEC(piece) pieces;
    _Atomic size_t taken;
} job;

static void *measure_pieces(void *context) {
    job *j = context;
    double spare[GATHERED];
    walk w;
    for (size_t i; (i = j->taken++) < j->pieces.len;) {
        piece *p = &j->pieces.at[i];
        const hs_tensor *t = &j->tensors[p->tensor];
        hs_moments sum = {0};
        plan_walk(t, &w);
        for (int64_t index = p->first, len; index < p->end; index += len) {
            int64_t left = p->end - index, adjacent = w.strides[0] == 1 ? w.sizes[0] - index % w.sizes[0] : 0;
            bool in_place = adjacent >= hs_min(left, GATHERED);
            len = hs_min(left, in_place ? hs_min(adjacent, HS_BLOCK) : GATHERED);
            hs_moments block =
                j->kernel(in_place ? address_of(t, &w, index) : gather(t, &w, index, len, (char *)spare),
                          t->dtype, (size_t)len);
            hs_moments_add(&sum, &block);
        }
        p->moments = sum;
    }
    return NULL;
}

bool hs_tensors_measure(const hs_tensor *tensors, size_t count, hs_team *team, unsigned threads,
                        hs_moments *out) {
    job j = {tensors, hs_best_block_kernel()};
    int64_t all = 0;
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        int64_t len = 1;
        for (int d = 0; d < tensors[i].dimensions; d++)
            len *= tensors[i].sizes[d];
        for (int64_t first = 0; ok && first < len; first += PIECE)
            ok = hs_vec_push(&j.pieces,
                             (piece){.tensor = i, .first = first, .end = hs_min(len, first + PIECE)});
        all += len;
        out[i] = (hs_moments){0};
        hs_moments_add_zeros(&out[i], tensors[i].unstored_zeros);
    }
    if (ok) /* A thread takes about as long to start as a piece does to measure. */
        team((unsigned)hs_min(threads, all / PIECE / 2), measure_pieces, &j);
    for (size_t i = 0; ok && i < j.pieces.len; i++)
        hs_moments_add(&out[j.pieces.at[i].tensor], &j.pieces.at[i].moments);
    hs_vec_free(&j.pieces);
    return ok;
}
