/* A flame graph as a picture. It has no script, so it is safe wherever images are. */
#include "base/units.h"
#include "export/flame_formats.h"
#include "format/terminal.h"

enum { WIDTH = 1200, MARGIN = 10, TOP = 36, ROW = 18, LETTER = 7, LONGEST_NAME = 400 };
#define NARROWEST 0.2

typedef struct {
    const hs_flame *f;
    hs_weight weight;
    hs_text *out, text;
    double scale;
} painter;

/* Writes the painter's text, which is safe for a terminal, and clears it. */
static void put_markup(painter *p, int room) {
    int written = 0;
    bool is_cut = room && hs_safe_width(hs_text_string(&p->text)) > room;
    for (hs_slice rest = hs_text_slice(&p->text); rest.len && !(is_cut && ++written == room);) {
        uint32_t point = hs_utf8_next(&rest);
        if (point == '<' || point == '>' || point == '&')
            hs_text_add(p->out, point == '<' ? "&lt;" : point == '>' ? "&gt;" : "&amp;");
        else /* XML has no U+FFFE or U+FFFF. */
            hs_text_code_point(p->out, point >> 1 == 0x7fff ? HS_REPLACEMENT : point);
    }
    hs_text_add(p->out, is_cut ? "…" : "");
    hs_text_clear(&p->text);
}

static hs_words amount(const painter *p, int64_t value) {
    return p->weight == HS_WEIGHT_MEMORY ? hs_size(value) : hs_duration(value);
}

/* No number passes through the locale. */
static void put_hundredths(hs_text *out, const char *before, double number, const char *after) {
    int64_t hundredths = (int64_t)(number * 100 + 0.5);
    hs_text_printf(out, "%s%d.%02d%s", before, (int)(hundredths / 100), (int)(hundredths % 100), after);
}

static void put_node(painter *p, const hs_flame_node *node, double x) {
    static const char *const fills[HS_FRAME_KINDS] = {"#dfe3e8", "#b9d4f2", "#bfe3cb", "#dfe3e8", "#d9c9f0",
                                                      "#e9e2c6", "#f8d3a8", "#e6d5cc", "#f3b8b0"};
    const hs_frame *frame = node->depth ? &p->f->frames.at[node->frame] : &(hs_frame){HS_FRAME_GROUP, "all"};
    int64_t total = node->total[p->weight];
    double width = (double)total * p->scale;
    unsigned y = TOP + node->depth * ROW;
    hs_text_add(p->out, "<g><title>");
    hs_say_frame(&p->text, frame, LONGEST_NAME);
    put_markup(p, 0);
    hs_text_printf(p->out, " (%s, ", amount(p, total).text);
    put_hundredths(p->out, "", 100 * hs_share(total, p->f->nodes.at->total[p->weight]), "%)</title>");
    put_hundredths(p->out, "<rect x=\"", MARGIN + x, "\"");
    put_hundredths(p->out, " width=\"", width, "\"");
    hs_text_printf(p->out, " y=\"%u\" height=\"%d\" fill=\"%s\"/>", y, ROW - 1, fills[frame->kind]);
    if (width >= 4 * LETTER) {
        put_hundredths(p->out, "<text x=\"", MARGIN + x + 3, "\"");
        hs_text_printf(p->out, " y=\"%u\">", y + ROW - 6);
        hs_say_frame(&p->text, frame, LONGEST_NAME);
        put_markup(p, (int)(width - 4) / LETTER);
        hs_text_add(p->out, "</text>");
    }
    hs_text_add(p->out, "</g>\n");
}

/* So a parent comes before its children, and of those the widest first. */
static int widest_first(const void *left, const void *right, void *context) {
    const painter *p = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int64_t first = p->f->nodes.at[a].total[p->weight], second = p->f->nodes.at[b].total[p->weight];
    return first != second ? (first < second) - (first > second) : (a > b) - (a < b);
}

static void put_picture(painter *p, const char *title, uint32_t *shown, double *next_x) {
    const hs_flame_node *nodes = p->f->nodes.at;
    size_t len = 0;
    uint32_t deepest = 0;
    for (uint32_t i = 0; i < p->f->nodes.len; i++) {
        /* Sums that overflowed, in a damaged trace, leave a child wider than its parent. */
        bool fits = !i || (next_x[nodes[i].parent] > 0 &&
                           nodes[i].total[p->weight] <= nodes[nodes[i].parent].total[p->weight]);
        if (fits && (double)nodes[i].total[p->weight] * p->scale >= NARROWEST) {
            shown[len++] = i;
            next_x[i] = 1;
            deepest = (uint32_t)hs_max(deepest, nodes[i].depth);
        }
    }
    qsort_r(shown, len, sizeof *shown, widest_first, p);
    hs_text_printf(
        p->out,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %u\" font-family=\"monospace\" "
        "font-size=\"11.5\" fill=\"#1c2430\">\n<style>g rect{stroke:#fff;stroke-width:.4}</style>\n"
        "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n<text x=\"%d\" y=\"23\" font-size=\"15\">",
        WIDTH, TOP + (deepest + 1) * ROW + MARGIN, MARGIN);
    hs_put_safe(&(hs_terminal){&p->text}, title, 120);
    put_markup(p, 0);
    hs_text_add(p->out, "</text>\n");
    for (size_t i = 0; i < len; i++) {
        const hs_flame_node *node = &nodes[shown[i]];
        next_x[shown[i]] = i ? next_x[node->parent] : 0;
        put_node(p, node, next_x[shown[i]]);
        if (i)
            next_x[node->parent] += (double)node->total[p->weight] * p->scale;
    }
    hs_text_add(p->out, "</svg>\n");
}

void hs_flame_svg(const hs_flame *f, hs_weight weight, const char *title, hs_text *out) {
    painter p = {f, weight, out, .scale = hs_share(WIDTH - 2 * MARGIN, f->nodes.at->total[weight])};
    uint32_t *shown = hs_new(uint32_t, f->nodes.len);
    double *next_x = hs_new(double, f->nodes.len);
    if (shown && next_x)
        put_picture(&p, title, shown, next_x);
    out->failed |= !shown || !next_x || p.text.failed;
    hs_text_free(&p.text);
    free(shown);
    free(next_x);
}
