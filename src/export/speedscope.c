/* A flame in speedscope's JSON format: one weighted sample for each stack that has a cost of its own. */
#include "export/flame_formats.h"
#include "export/frame_label.h"
#include "format/json_writer.h"

static void write_frames(hs_json_writer *w, const hs_flame *f) {
    hs_text name = {0};
    hs_json_write_open(w, "frames", '[', false);
    for (const hs_frame *frame = f->frames.at; frame != hs_vec_end(&f->frames); frame++) {
        hs_text_clear(&name);
        hs_format_frame(&name, frame, 0);
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_string(w, "name", hs_text_string(&name));
        if (frame->kind == HS_FRAME_LINE) {
            hs_json_write_string(w, "file", frame->file);
            hs_json_write_integer(w, "line", frame->line);
        }
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
    w->out->failed |= name.failed;
    hs_text_free(&name);
}

static void write_samples(hs_json_writer *w, const hs_flame *f, hs_weight weight) {
    hs_json_write_open(w, "samples", '[', false);
    for (uint32_t node = 1; node < f->nodes.len; node++) {
        if (!f->nodes.at[node].self[weight])
            continue;
        uint32_t frames[HS_MAX_STACK_DEPTH];
        size_t depth = hs_flame_stack(f, node, frames);
        hs_json_write_open(w, NULL, '[', true);
        for (size_t i = 0; i < depth; i++)
            hs_json_write_integer(w, NULL, frames[i]);
        hs_json_write_close(w, ']');
    }
    hs_json_write_close(w, ']');
    hs_json_write_open(w, "weights", '[', true);
    for (uint32_t node = 1; node < f->nodes.len; node++)
        if (f->nodes.at[node].self[weight])
            hs_json_write_integer(w, NULL, f->nodes.at[node].self[weight]);
    hs_json_write_close(w, ']');
}

void hs_flame_speedscope(const hs_flame *f, hs_weight weight, const char *title, hs_text *out) {
    hs_json_writer w = {.out = out};
    hs_json_write_open(&w, NULL, '{', false);
    hs_json_write_string(&w, "$schema", "https://www.speedscope.app/file-format-schema.json");
    hs_json_write_string(&w, "exporter", "hotstep@" HS_VERSION);
    hs_json_write_string(&w, "name", title);
    hs_json_write_open(&w, "shared", '{', false);
    write_frames(&w, f);
    hs_json_write_close(&w, '}');
    hs_json_write_open(&w, "profiles", '[', false);
    hs_json_write_open(&w, NULL, '{', false);
    hs_json_write_string(&w, "type", "sampled");
    hs_json_write_string(&w, "name", title);
    hs_json_write_string(&w, "unit", weight == HS_WEIGHT_MEMORY ? "bytes" : "nanoseconds");
    hs_json_write_integer(&w, "startValue", 0);
    hs_json_write_integer(&w, "endValue", f->nodes.at->total[weight]);
    write_samples(&w, f, weight);
    hs_json_write_close(&w, '}');
    hs_json_write_close(&w, ']');
    hs_json_write_close(&w, '}');
}
