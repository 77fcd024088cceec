#include "query/flame.h"

static const char *keep(hs_flame *f, const char *text) {
    return hs_keep(&f->strings, text ? text : "", &f->failed);
}

/* Kept texts are unique, so their addresses can stand for them in a key. */
static uint32_t index_of(hs_flame *f, hs_strings *keys, const uint64_t words[4]) {
    hs_str id = hs_intern(keys, (hs_slice){(const char *)words, 4 * sizeof *words});
    f->failed |= id == HS_NONE;
    return id - 1;
}

static uint32_t frame_index(hs_flame *f, hs_frame frame) {
    frame =
        (hs_frame){frame.kind, keep(f, frame.name), keep(f, frame.file), keep(f, frame.source), frame.line};
    uint32_t index =
        index_of(f, &f->frame_keys,
                 (uint64_t[4]){(uintptr_t)frame.name, (uintptr_t)frame.file, frame.line, frame.kind});
    f->failed |= index == f->frames.len && !hs_vec_push(&f->frames, frame);
    return index;
}

uint32_t hs_flame_origin(hs_flame *f, hs_origin origin) {
    if (!f->by_origin)
        origin = (hs_origin){NULL, origin.device && *origin.device ? "device" : NULL, HS_UNKNOWN, HS_UNKNOWN};
    origin.thread = keep(f, origin.thread);
    origin.device = keep(f, origin.device);
    uint32_t index = index_of(f, &f->origin_keys,
                              (uint64_t[4]){(uintptr_t)origin.thread, (uintptr_t)origin.device,
                                            (uint64_t)origin.tid, (uint64_t)origin.rank});
    f->failed |= index == f->origins.len && !hs_vec_push(&f->origins, origin);
    return f->failed ? HS_NONE : index;
}

static bool has_root(hs_flame *f) {
    f->failed |= !f->nodes.len && !hs_vec_push(&f->nodes, (hs_flame_node){HS_NONE, HS_NONE});
    return !f->failed;
}

uint32_t hs_flame_child(hs_flame *f, uint32_t parent, hs_frame frame) {
    uint32_t index = frame_index(f, frame);
    if (!has_root(f) || parent == HS_NONE)
        return HS_NONE;
    uint32_t depth = f->nodes.at[parent].depth;
    if (depth == HS_DEEPEST_STACK || f->nodes.at[parent].frame == index)
        return parent;
    hs_flame_node *node = hs_map_item(&f->children, hs_key(parent, index), &f->nodes);
    if ((f->failed |= !node))
        return HS_NONE;
    *node = (hs_flame_node){parent, index, depth + 1};
    return (uint32_t)(node - f->nodes.at);
}

uint32_t hs_flame_sample(hs_flame *f, uint32_t node, uint32_t origin) {
    if (f->failed || node == HS_NONE)
        return HS_NONE;
    hs_sample *sample = hs_map_item(&f->sample_index, hs_key(node, origin), &f->samples);
    if ((f->failed |= !sample))
        return HS_NONE;
    sample->node = node;
    sample->origin = origin;
    return (uint32_t)(sample - f->samples.at);
}

bool hs_flame_finish(hs_flame *f) {
    if (!has_root(f))
        return false;
    for (hs_sample *sample = f->samples.at; sample != hs_vec_end(&f->samples); sample++) {
        for (hs_weight w = 0; w < HS_WEIGHTS; w++) {
            sample->weight[w] = hs_max(0, sample->weight[w]);
            f->nodes.at[sample->node].self[w] += sample->weight[w];
        }
    }
    for (size_t i = f->nodes.len; i-- > 0;) {
        hs_flame_node *node = &f->nodes.at[i];
        for (hs_weight w = 0; w < HS_WEIGHTS; w++) {
            node->total[w] += node->self[w];
            if (i)
                f->nodes.at[node->parent].total[w] += node->total[w];
        }
    }
    return true;
}

size_t hs_flame_stack(const hs_flame *f, uint32_t node, uint32_t frames[HS_DEEPEST_STACK]) {
    size_t len = f->nodes.at[node].depth;
    for (size_t i = len; i-- > 0; node = f->nodes.at[node].parent)
        frames[i] = f->nodes.at[node].frame;
    return len;
}

/* A sample counts for the innermost of its frames that is kept, if any is. */
static void copy_sample(const hs_flame *f, const hs_sample *sample, unsigned kinds, uint32_t root,
                        hs_flame *part) {
    uint32_t frames[HS_DEEPEST_STACK], node = root;
    bool is_kept = false;
    for (size_t i = 0, len = hs_flame_stack(f, sample->node, frames); i < len; i++) {
        hs_frame frame = f->frames.at[frames[i]];
        is_kept = kinds >> frame.kind & 1 && (frame.kind != HS_FRAME_BACKWARD || node != root);
        node = is_kept ? hs_flame_child(part, node, frame) : node;
    }
    if (node == root)
        return;
    uint32_t copy = hs_flame_sample(part, node, hs_flame_origin(part, f->origins.at[sample->origin]));
    for (hs_weight w = 0; w < (is_kept ? HS_WEIGHTS : HS_WEIGHT_CALLS); w++)
        hs_flame_charge(part, copy, w, sample->weight[w]);
}

bool hs_flame_operators(const hs_flame *f, hs_flame *part) {
    part->by_origin = f->by_origin;
    for (const hs_sample *sample = f->samples.at; sample != hs_vec_end(&f->samples); sample++) {
        const char *root =
            *f->origins.at[sample->origin].device ? "PYTORCH_DeviceType.CUDA" : "PYTORCH_DeviceType.CPU";
        copy_sample(f, sample, 1 << HS_FRAME_OP | 1 << HS_FRAME_KERNEL,
                    hs_flame_child(part, 0, (hs_frame){HS_FRAME_GROUP, root}), part);
    }
    return hs_flame_finish(part);
}

bool hs_flame_modules(const hs_flame *f, hs_flame *part) {
    for (const hs_sample *sample = f->samples.at; sample != hs_vec_end(&f->samples); sample++)
        copy_sample(f, sample, 1 << HS_FRAME_MODULE | 1 << HS_FRAME_BACKWARD, 0, part);
    return hs_flame_finish(part);
}

void hs_flame_free(hs_flame *f) {
    hs_vec_free(&f->frames);
    hs_vec_free(&f->nodes);
    hs_vec_free(&f->origins);
    hs_vec_free(&f->samples);
    hs_strings_free(&f->strings);
    hs_strings_free(&f->frame_keys);
    hs_strings_free(&f->origin_keys);
    hs_map_free(&f->children);
    hs_map_free(&f->sample_index);
    *f = (hs_flame){0};
}
