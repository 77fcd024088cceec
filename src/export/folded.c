/* The two formats that are lists of stacks. */
#include "export/flame_formats.h"

#include "format/json_writer.h"
#include "format/terminal.h"

#include <inttypes.h>

void hs_say_frame(hs_text *out, const hs_frame *frame, int room) {
    const hs_terminal t = {out};
    hs_put_safe(&t, *frame->name ? frame->name : "(unnamed)", room);
    if (!frame->file || !*frame->file || strcmp(frame->file, frame->name) == 0)
        return;
    hs_text_add(out, " (");
    hs_put_safe(&t, frame->file, room);
    hs_text_printf(out, frame->line ? ":%u)" : ")", frame->line);
}

/* The format has no escape for its separator, so a name gets the full-width form. */
static void add_folded_frame(hs_text *out, const hs_frame *frame, hs_text *name) {
    hs_text_clear(name);
    hs_say_frame(name, frame, 0);
    for (const char *at = hs_text_string(name); *at;) {
        size_t len = strcspn(at, ";");
        hs_text_append(out, (hs_slice){at, len});
        hs_text_add(out, at[len] ? "；" : "");
        at += len + (at[len] != '\0');
    }
}

/* What one line loses to rounding is carried to the next, so the total is right. */
void hs_flame_folded(const hs_flame *f, hs_weight weight, hs_text *out) {
    int64_t unit = weight == HS_WEIGHT_MEMORY ? 1 : HS_US, carried = unit / 2;
    hs_text name = {0};
    for (uint32_t node = 1; node < f->nodes.len; node++) {
        carried += f->nodes.at[node].self[weight];
        if (carried < unit)
            continue;
        uint32_t frames[HS_DEEPEST_STACK];
        for (size_t i = 0, len = hs_flame_stack(f, node, frames); i < len; i++) {
            hs_text_add(out, i ? ";" : "");
            add_folded_frame(out, &f->frames.at[frames[i]], &name);
        }
        hs_text_printf(out, " %" PRId64 "\n", carried / unit);
        carried %= unit;
    }
    out->failed |= name.failed;
    hs_text_free(&name);
}

static void write_frames(hs_writer *w, const hs_flame *f) {
    hs_text name = {0};
    hs_write_open(w, "frames", '[', false);
    for (const hs_frame *frame = f->frames.at; frame != hs_vec_end(&f->frames); frame++) {
        hs_text_clear(&name);
        hs_say_frame(&name, frame, 0);
        hs_write_open(w, NULL, '{', true);
        hs_write_string(w, "name", hs_text_string(&name));
        if (frame->kind == HS_FRAME_LINE) {
            hs_write_string(w, "file", frame->file);
            hs_write_integer(w, "line", frame->line);
        }
        hs_write_close(w, '}');
    }
    hs_write_close(w, ']');
    w->out->failed |= name.failed;
    hs_text_free(&name);
}

static void write_samples(hs_writer *w, const hs_flame *f, hs_weight weight) {
    hs_write_open(w, "samples", '[', false);
    for (uint32_t node = 1; node < f->nodes.len; node++) {
        if (!f->nodes.at[node].self[weight])
            continue;
        uint32_t frames[HS_DEEPEST_STACK];
        hs_write_open(w, NULL, '[', true);
        for (size_t i = 0, len = hs_flame_stack(f, node, frames); i < len; i++)
            hs_write_integer(w, NULL, frames[i]);
        hs_write_close(w, ']');
    }
    hs_write_close(w, ']');
    hs_write_open(w, "weights", '[', true);
    for (uint32_t node = 1; node < f->nodes.len; node++)
        if (f->nodes.at[node].self[weight])
            hs_write_integer(w, NULL, f->nodes.at[node].self[weight]);
    hs_write_close(w, ']');
}

void hs_flame_speedscope(const hs_flame *f, hs_weight weight, const char *title, hs_text *out) {
    hs_writer w = {.out = out};
    hs_write_open(&w, NULL, '{', false);
    hs_write_string(&w, "$schema", "https://www.speedscope.app/file-format-schema.json");
    hs_write_string(&w, "exporter", "hotstep@" HS_VERSION);
    hs_write_string(&w, "name", title);
    hs_write_open(&w, "shared", '{', false);
    write_frames(&w, f);
    hs_write_close(&w, '}');
    hs_write_open(&w, "profiles", '[', false);
    hs_write_open(&w, NULL, '{', false);
    hs_write_string(&w, "type", "sampled");
    hs_write_string(&w, "name", title);
    hs_write_string(&w, "unit", weight == HS_WEIGHT_MEMORY ? "bytes" : "nanoseconds");
    hs_write_integer(&w, "startValue", 0);
    hs_write_integer(&w, "endValue", f->nodes.at->total[weight]);
    write_samples(&w, f, weight);
    hs_write_close(&w, '}');
    hs_write_close(&w, ']');
    hs_write_close(&w, '}');
}
