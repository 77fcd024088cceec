#include "render/html/parts.h"

#include "format/terminal.h"

#include <math.h>

/* Made from web/ by its embed.cmake. */
extern const char hs_html_template[];

#define DATA_MARK "@DATA@"
enum { LONGEST_NAME = 400 };

void hs_html_embed_data(hs_text *json, hs_text *out) {
    const char *mark = strstr(hs_html_template, DATA_MARK);
    hs_text_append(out, hs_slice_between(hs_html_template, mark));
    /* A '<' can only be in a string, and without one nothing can end the script element. */
    for (const char *at = hs_text_string(json); *at;) {
        size_t len = strcspn(at, "<");
        hs_text_append(out, (hs_slice){at, len});
        hs_text_add(out, at[len] ? "\\u003c" : "");
        at += len + (at[len] != '\0');
    }
    hs_text_add(out, mark + strlen(DATA_MARK));
    out->failed |= json->failed;
    hs_text_free(json);
}

void hs_html_write_name(hs_writer *w, const char *key, const char *text) {
    hs_text cut = {0};
    if (text && strlen(text) > LONGEST_NAME)
        hs_put_safe(&(hs_terminal){&cut}, text, LONGEST_NAME);
    hs_write_string(w, key, cut.at ? cut.at : text ? text : "");
    w->out->failed |= cut.failed;
    hs_text_free(&cut);
}

void hs_html_write_frame(hs_writer *w, const hs_frame *frame) {
    static const char *const kinds[HS_FRAME_KINDS] = {"group", "line", "module", "phase", "backward",
                                                      "range", "op",   "call",   "kernel"};
    hs_write_open(w, NULL, '[', true);
    hs_write_string(w, NULL, kinds[frame->kind]);
    hs_html_write_name(w, NULL, frame->name);
    if (frame->file && *frame->file) {
        hs_html_write_name(w, NULL, frame->file);
        hs_write_integer(w, NULL, frame->line);
        hs_html_write_name(w, NULL, frame->source);
    }
    hs_write_close(w, ']');
}

/* A node's is never more than its parent's. */
static double largest_share(const hs_flame *f, size_t node) {
    double share = 0;
    for (hs_weight weight = 0; weight < HS_WEIGHT_CALLS; weight++)
        share = fmax(share, hs_share(f->nodes.at[node].total[weight], f->nodes.at->total[weight]));
    return share;
}

static int largest_first(const void *left, const void *right, void *shares) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    double first = ((const double *)shares)[a], second = ((const double *)shares)[b];
    return first != second ? (first < second) - (first > second) : (a > b) - (a < b);
}

typedef struct {
    double *shares;
    uint32_t *order, *node_index, *frame_index;
} selection;

static void write_selection(hs_writer *w, const hs_flame *f, selection s, size_t room) {
    size_t len = 0;
    for (uint32_t i = 0; i < f->nodes.len; i++) {
        s.shares[i] = i ? fmin(largest_share(f, i), s.shares[f->nodes.at[i].parent]) : 1;
        s.order[len] = i;
        len += s.shares[i] > 0;
    }
    qsort_r(s.order, len, sizeof *s.order, largest_first, s.shares);
    hs_write_integer(w, "omitted", (int64_t)(len > room ? len - room : 0));
    len = len > room ? room : len;
    hs_write_open(w, "frames", '[', true);
    for (uint32_t i = 1, count = 0; i < len; i++) {
        uint32_t frame = f->nodes.at[s.order[i]].frame;
        if (s.frame_index[frame] == HS_NONE) {
            s.frame_index[frame] = count++;
            hs_html_write_frame(w, &f->frames.at[frame]);
        }
    }
    hs_write_close(w, ']');
    hs_write_open(w, "nodes", '[', true);
    for (uint32_t i = 0; i < len; i++) {
        const hs_flame_node *node = &f->nodes.at[s.order[i]];
        s.node_index[s.order[i]] = i;
        hs_write_open(w, NULL, '[', true);
        hs_write_integer(w, NULL, i ? s.node_index[node->parent] : HS_UNKNOWN);
        hs_write_integer(w, NULL, i ? s.frame_index[node->frame] : HS_UNKNOWN);
        hs_write_microseconds(w, NULL, node->total[HS_WEIGHT_CPU]);
        hs_write_microseconds(w, NULL, node->total[HS_WEIGHT_DEVICE]);
        hs_write_integer(w, NULL, node->total[HS_WEIGHT_MEMORY]);
        hs_write_integer(w, NULL, node->self[HS_WEIGHT_CALLS]);
        hs_write_close(w, ']');
    }
    hs_write_close(w, ']');
}

void hs_html_write_flame(hs_writer *w, const char *key, const hs_flame *f, size_t room) {
    selection s = {hs_new(double, f->nodes.len), hs_new_ids(f->nodes.len + 1), hs_new_ids(f->nodes.len),
                   hs_new_ids(f->frames.len)};
    hs_write_open(w, key, '{', true);
    if (s.shares && s.order && s.node_index && s.frame_index)
        write_selection(w, f, s, room);
    else
        w->out->failed = true;
    hs_write_close(w, '}');
    free(s.shares);
    free(s.order);
    free(s.node_index);
    free(s.frame_index);
}
