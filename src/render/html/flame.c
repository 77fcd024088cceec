/* The page's flame graphs, pruned to their largest nodes. */
#include "render/html/parts.h"

#include <math.h>

/* The nodes to write, and their new numbering. */
typedef struct {
    double *shares;        /* By node: its share of the root, in the weight where that is largest. */
    uint32_t *order;       /* The nodes that have any weight, largest first. */
    uint32_t *node_index;  /* By node: its index in the output. */
    uint32_t *frame_index; /* By frame: its index in the output, or HS_NONE. */
} selection;

static double largest_share(const hs_flame *f, size_t node) {
    double share = 0;
    for (hs_weight weight = 0; weight < HS_WEIGHT_CALLS; weight++)
        share = fmax(share, hs_share(f->nodes.at[node].total[weight], f->nodes.at->total[weight]));
    return share;
}

static int largest_first(const void *left, const void *right, void *shares) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    double first = ((const double *)shares)[a], second = ((const double *)shares)[b];
    if (first != second)
        return first > second ? -1 : 1;
    return (a > b) - (a < b);
}

/* Fills `s.shares` and `s.order`, and returns the length of the order. A node's share is capped at its
 * parent's, and ties go to the lower index, so every prefix of the order is a tree. */
static size_t sort_nodes(const hs_flame *f, selection s) {
    size_t len = 0;
    for (uint32_t i = 0; i < f->nodes.len; i++) {
        s.shares[i] = i ? fmin(largest_share(f, i), s.shares[f->nodes.at[i].parent]) : 1;
        if (s.shares[i] > 0)
            s.order[len++] = i;
    }
    qsort_r(s.order, len, sizeof *s.order, largest_first, s.shares);
    return len;
}

/* Writes each frame that the first `len` nodes use, once. The root has no frame. */
static void write_frames(hs_json_writer *w, const hs_flame *f, selection s, size_t len) {
    uint32_t count = 0;
    hs_json_write_open(w, "frames", '[', true);
    for (uint32_t i = 1; i < len; i++) {
        uint32_t frame = f->nodes.at[s.order[i]].frame;
        if (s.frame_index[frame] != HS_NONE)
            continue;
        s.frame_index[frame] = count;
        count++;
        hs_html_write_frame(w, &f->frames.at[frame]);
    }
    hs_json_write_close(w, ']');
}

static void write_nodes(hs_json_writer *w, const hs_flame *f, selection s, size_t len) {
    hs_json_write_open(w, "nodes", '[', true);
    for (uint32_t i = 0; i < len; i++) {
        const hs_flame_node *node = &f->nodes.at[s.order[i]];
        assert(i == 0 || s.node_index[node->parent] < i);
        s.node_index[s.order[i]] = i;
        hs_json_write_open(w, NULL, '[', true);
        hs_json_write_integer(w, NULL, i ? s.node_index[node->parent] : HS_UNKNOWN);
        hs_json_write_integer(w, NULL, i ? s.frame_index[node->frame] : HS_UNKNOWN);
        hs_json_write_microseconds(w, NULL, node->total[HS_WEIGHT_CPU]);
        hs_json_write_microseconds(w, NULL, node->total[HS_WEIGHT_DEVICE]);
        hs_json_write_integer(w, NULL, node->total[HS_WEIGHT_MEMORY]);
        hs_json_write_integer(w, NULL, node->self[HS_WEIGHT_CALLS]);
        hs_json_write_microseconds(w, NULL, node->total[HS_WEIGHT_RUN]);
        hs_json_write_close(w, ']');
    }
    hs_json_write_close(w, ']');
}

void hs_html_write_flame(hs_json_writer *w, const char *key, const hs_flame *f, size_t max_items) {
    selection s = {hs_new(double, f->nodes.len), hs_new_ids(f->nodes.len), hs_new_ids(f->nodes.len),
                   hs_new_ids(f->frames.len)};
    hs_json_write_open(w, key, '{', true);
    if (s.shares && s.order && s.node_index && s.frame_index) {
        size_t len = sort_nodes(f, s);
        size_t kept = len < max_items ? len : max_items;
        hs_json_write_integer(w, "omitted", (int64_t)(len - kept));
        write_frames(w, f, s, kept);
        write_nodes(w, f, s, kept);
    } else {
        w->out->failed = true;
    }
    hs_json_write_close(w, '}');
    free(s.shares);
    free(s.order);
    free(s.node_index);
    free(s.frame_index);
}
