/* flame.c: the flame's data structure, and filtered copies of it. flame_build.c fills one from a profile. */
#include "query/flame.h"

/* The flame's own copy of `text`; empty for NULL. */
static const char *keep_text(hs_flame *f, const char *text) {
    return hs_strings_keep(&f->strings, text ? text : "", &f->failed);
}

/* Numbers the distinct keys from 0, in order of appearance. Kept texts are unique, so their addresses can
 * stand for them in a key. */
static uint32_t index_of_key(hs_flame *f, hs_strings *keys, const uint64_t key[4]) {
    hs_str id = hs_intern(keys, (hs_slice){(const char *)key, 4 * sizeof *key});
    if (id == HS_NONE)
        f->failed = true;
    return id - 1;
}

static uint32_t find_frame(hs_flame *f, hs_frame frame) {
    frame.name = keep_text(f, frame.name);
    frame.file = keep_text(f, frame.file);
    frame.source = keep_text(f, frame.source);
    uint64_t key[4] = {(uintptr_t)frame.name, (uintptr_t)frame.file, frame.line, frame.kind};
    uint32_t index = index_of_key(f, &f->frame_keys, key);
    if (index == f->frames.len && !hs_vec_push(&f->frames, frame))
        f->failed = true;
    return index;
}

uint32_t hs_flame_origin(hs_flame *f, hs_origin origin) {
    if (!f->by_origin) {
        bool on_device = origin.device && *origin.device;
        origin = (hs_origin){.device = on_device ? "device" : NULL, .tid = HS_UNKNOWN, .rank = HS_UNKNOWN};
    }
    origin.thread = keep_text(f, origin.thread);
    origin.device = keep_text(f, origin.device);
    uint64_t key[4] = {(uintptr_t)origin.thread, (uintptr_t)origin.device, (uint64_t)origin.tid,
                       (uint64_t)origin.rank};
    uint32_t index = index_of_key(f, &f->origin_keys, key);
    if (index == f->origins.len && !hs_vec_push(&f->origins, origin))
        f->failed = true;
    return f->failed ? HS_NONE : index;
}

/* Adds the root node if it is missing. False if the flame has failed. */
static bool ensure_root(hs_flame *f) {
    if (!f->nodes.len && !hs_vec_push(&f->nodes, (hs_flame_node){.parent = HS_NONE, .frame = HS_NONE}))
        f->failed = true;
    return !f->failed;
}

uint32_t hs_flame_child(hs_flame *f, uint32_t parent, hs_frame frame) {
    uint32_t frame_index = find_frame(f, frame);
    if (!ensure_root(f) || parent == HS_NONE)
        return HS_NONE;
    assert(parent < f->nodes.len);
    uint32_t depth = f->nodes.at[parent].depth;
    if (depth == HS_MAX_STACK_DEPTH || f->nodes.at[parent].frame == frame_index)
        return parent;
    hs_flame_node *node = hs_map_item(&f->children, hs_key(parent, frame_index), &f->nodes);
    if (!node) {
        f->failed = true;
        return HS_NONE;
    }
    *node = (hs_flame_node){.parent = parent, .frame = frame_index, .depth = depth + 1};
    return (uint32_t)(node - f->nodes.at);
}

uint32_t hs_flame_sample(hs_flame *f, uint32_t node, uint32_t origin) {
    if (f->failed || node == HS_NONE)
        return HS_NONE;
    assert(origin < f->origins.len);
    hs_sample *sample = hs_map_item(&f->sample_index, hs_key(node, origin), &f->samples);
    if (!sample) {
        f->failed = true;
        return HS_NONE;
    }
    sample->node = node;
    sample->origin = origin;
    return (uint32_t)(sample - f->samples.at);
}

bool hs_flame_finish(hs_flame *f) {
    if (!ensure_root(f))
        return false;
    for (hs_sample *sample = f->samples.at; sample != hs_vec_end(&f->samples); sample++) {
        for (hs_weight w = 0; w < HS_WEIGHTS; w++) {
            sample->weight[w] = hs_max(0, sample->weight[w]);
            f->nodes.at[sample->node].self[w] += sample->weight[w];
        }
    }
    /* Children come after their parents, so going backwards completes each total before it is passed up. */
    for (size_t i = f->nodes.len; i-- > 0;) {
        hs_flame_node *node = &f->nodes.at[i];
        assert(i == 0 || node->parent < i);
        for (hs_weight w = 0; w < HS_WEIGHTS; w++) {
            node->total[w] += node->self[w];
            if (i > 0)
                f->nodes.at[node->parent].total[w] += node->total[w];
        }
    }
    return true;
}

size_t hs_flame_stack(const hs_flame *f, uint32_t node, uint32_t frames[HS_MAX_STACK_DEPTH]) {
    size_t len = f->nodes.at[node].depth;
    assert(len <= HS_MAX_STACK_DEPTH);
    for (size_t i = len; i-- > 0; node = f->nodes.at[node].parent)
        frames[i] = f->nodes.at[node].frame;
    return len;
}

/* Copies a sample to `part`, under `root`, with only the frames whose kinds have a bit in `kept_kinds`. Its
 * cost goes to the innermost of those frames, and is dropped if there is none. */
static void copy_sample(const hs_flame *f, const hs_sample *sample, unsigned kept_kinds, uint32_t root,
                        hs_flame *part) {
    uint32_t frames[HS_MAX_STACK_DEPTH];
    size_t len = hs_flame_stack(f, sample->node, frames);
    uint32_t node = root;
    bool is_kept = false;
    for (size_t i = 0; i < len; i++) {
        hs_frame frame = f->frames.at[frames[i]];
        bool is_orphan_backward = frame.kind == HS_FRAME_BACKWARD && node == root;
        is_kept = (kept_kinds & 1u << frame.kind) && !is_orphan_backward;
        if (is_kept)
            node = hs_flame_child(part, node, frame);
    }
    if (node == root)
        return;
    uint32_t origin = hs_flame_origin(part, f->origins.at[sample->origin]);
    uint32_t copy = hs_flame_sample(part, node, origin);
    /* The calls are those of the sample's last frame, so they do not pass to an outer frame. */
    for (hs_weight w = 0; w < HS_WEIGHTS; w++)
        if (w != HS_WEIGHT_CALLS || is_kept)
            hs_flame_charge(part, copy, w, sample->weight[w]);
}

bool hs_flame_operators(const hs_flame *f, hs_flame *part) {
    part->by_origin = f->by_origin;
    for (const hs_sample *sample = f->samples.at; sample != hs_vec_end(&f->samples); sample++) {
        bool on_device = *f->origins.at[sample->origin].device;
        const char *name = on_device ? "PYTORCH_DeviceType.CUDA" : "PYTORCH_DeviceType.CPU";
        uint32_t root = hs_flame_child(part, 0, (hs_frame){HS_FRAME_GROUP, name});
        copy_sample(f, sample, 1 << HS_FRAME_OP | 1 << HS_FRAME_KERNEL, root, part);
    }
    return hs_flame_finish(part);
}

bool hs_flame_modules(const hs_flame *f, hs_flame *part) {
    for (const hs_sample *sample = f->samples.at; sample != hs_vec_end(&f->samples); sample++)
        if (!sample->weight[HS_WEIGHT_RUN]) /* Its stacks have only the innermost module. */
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
