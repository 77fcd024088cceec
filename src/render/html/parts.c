/* Embeds data in the page's template, and writes the values that several views share. */
#include "render/html/parts.h"

#include "format/terminal.h"

/* Generated from web/ by web/embed.cmake. */
extern const char hs_html_template[];

#define DATA_MARK "@DATA@"
enum { MAX_NAME_CHARS = 400 };

void hs_html_embed_data(hs_text *json, hs_text *out) {
    const char *mark = strstr(hs_html_template, DATA_MARK);
    assert(mark);
    hs_text_append(out, hs_slice_between(hs_html_template, mark));
    /* Escape every '<', so that the data cannot close its script element. In JSON, '<' occurs only in
     * strings, where the escape is valid. */
    for (const char *at = hs_text_string(json); *at;) {
        size_t len = strcspn(at, "<");
        hs_text_append(out, (hs_slice){at, len});
        at += len;
        if (*at == '<') {
            hs_text_add(out, "\\u003c");
            at++;
        }
    }
    hs_text_add(out, mark + strlen(DATA_MARK));
    out->failed |= json->failed;
    hs_text_free(json);
}

void hs_html_write_name(hs_json_writer *w, const char *key, const char *text) {
    if (!text || strlen(text) <= MAX_NAME_CHARS) {
        hs_json_write_string(w, key, text ? text : "");
        return;
    }
    hs_text cut = {0};
    hs_put_safe(&(hs_terminal){&cut}, text, MAX_NAME_CHARS);
    hs_json_write_string(w, key, hs_text_string(&cut));
    w->out->failed |= cut.failed;
    hs_text_free(&cut);
}

void hs_html_write_frame(hs_json_writer *w, const hs_frame *frame) {
    static const char *const kinds[HS_FRAME_KINDS] = {"group", "line", "module", "phase",  "backward",
                                                      "range", "op",   "call",   "kernel", "library"};
    hs_json_write_open(w, NULL, '[', true);
    hs_json_write_string(w, NULL, kinds[frame->kind]);
    hs_html_write_name(w, NULL, frame->name);
    if (frame->file && *frame->file) {
        hs_html_write_name(w, NULL, frame->file);
        hs_json_write_integer(w, NULL, frame->line);
        hs_html_write_name(w, NULL, frame->source);
    }
    hs_json_write_close(w, ']');
}
