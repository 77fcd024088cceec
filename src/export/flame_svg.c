/* A flame graph as an SVG image. It contains no script, so it can be embedded wherever images are allowed. */
#include "base/units.h"
#include "export/flame_formats.h"
#include "export/frame_label.h"
#include "format/terminal.h"

enum { WIDTH_PX = 1200, MARGIN_PX = 10, TOP_PX = 36, ROW_PX = 18, CHAR_PX = 7, MAX_NAME_CHARS = 400 };
/* Narrower nodes are not drawn. */
#define MIN_NODE_PX 0.2

typedef struct {
    const hs_flame *f;
    hs_weight weight;
    hs_text *out;
    hs_text text; /* Pending text for put_escaped. Its control characters are already escaped. */
    double px_per_unit;
} painter;

static void put_xml_char(hs_text *out, uint32_t point) {
    switch (point) {
    case '<': hs_text_add(out, "&lt;"); break;
    case '>': hs_text_add(out, "&gt;"); break;
    case '&': hs_text_add(out, "&amp;"); break;
    case 0xfffe: /* XML forbids these two. */
    case 0xffff: hs_text_code_point(out, HS_REPLACEMENT); break;
    default: hs_text_code_point(out, point);
    }
}

/* Moves `p->text` to the output, escaped for XML and cut to `max_chars` unless that is 0. */
static void put_escaped(painter *p, int max_chars) {
    bool is_cut = max_chars && hs_safe_width(hs_text_string(&p->text)) > max_chars;
    hs_slice rest = hs_text_slice(&p->text);
    for (int written = 0; rest.len && (!is_cut || written < max_chars - 1); written++)
        put_xml_char(p->out, hs_utf8_next(&rest));
    if (is_cut)
        hs_text_add(p->out, "…");
    hs_text_clear(&p->text);
}

static hs_short_string format_weight(const painter *p, int64_t value) {
    return p->weight == HS_WEIGHT_MEMORY ? hs_size(value) : hs_duration(value);
}

/* Writes `number` with two decimals. Avoids %f, whose decimal point depends on the locale. */
static void put_hundredths(hs_text *out, const char *before, double number, const char *after) {
    int64_t hundredths = (int64_t)(number * 100 + 0.5);
    hs_text_printf(out, "%s%d.%02d%s", before, (int)(hundredths / 100), (int)(hundredths % 100), after);
}

static void put_node(painter *p, const hs_flame_node *node, double x) {
    static const char *const fills[HS_FRAME_KINDS] = {"#dfe3e8", "#b9d4f2", "#bfe3cb", "#dfe3e8", "#d9c9f0",
                                                      "#e9e2c6", "#f8d3a8", "#e6d5cc", "#f3b8b0", "#c9e3e8"};
    const hs_frame *frame = node->depth ? &p->f->frames.at[node->frame] : &(hs_frame){HS_FRAME_GROUP, "all"};
    int64_t total = node->total[p->weight];
    double width = (double)total * p->px_per_unit;
    unsigned y = TOP_PX + node->depth * ROW_PX;
    hs_text_add(p->out, "<g><title>");
    hs_format_frame(&p->text, frame, MAX_NAME_CHARS);
    put_escaped(p, 0);
    hs_text_printf(p->out, " (%s, ", format_weight(p, total).text);
    put_hundredths(p->out, "", 100 * hs_share(total, p->f->nodes.at->total[p->weight]), "%)</title>");
    put_hundredths(p->out, "<rect x=\"", MARGIN_PX + x, "\"");
    put_hundredths(p->out, " width=\"", width, "\"");
    hs_text_printf(p->out, " y=\"%u\" height=\"%d\" fill=\"%s\"/>", y, ROW_PX - 1, fills[frame->kind]);
    if (width >= 4 * CHAR_PX) {
        put_hundredths(p->out, "<text x=\"", MARGIN_PX + x + 3, "\"");
        hs_text_printf(p->out, " y=\"%u\">", y + ROW_PX - 6);
        hs_format_frame(&p->text, frame, MAX_NAME_CHARS);
        put_escaped(p, (int)(width - 4) / CHAR_PX);
        hs_text_add(p->out, "</text>");
    }
    hs_text_add(p->out, "</g>\n");
}

/* Ties go to the lower index, so a parent always sorts before its children. */
static int widest_first(const void *left, const void *right, void *context) {
    const painter *p = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int64_t first = p->f->nodes.at[a].total[p->weight], second = p->f->nodes.at[b].total[p->weight];
    if (first != second)
        return first > second ? -1 : 1;
    return (a > b) - (a < b);
}

static void put_header(painter *p, const char *title, uint32_t rows) {
    hs_text_printf(
        p->out,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %u\" font-family=\"monospace\" "
        "font-size=\"11.5\" fill=\"#1c2430\">\n<style>g rect{stroke:#fff;stroke-width:.4}</style>\n"
        "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n<text x=\"%d\" y=\"23\" font-size=\"15\">",
        WIDTH_PX, TOP_PX + rows * ROW_PX + MARGIN_PX, MARGIN_PX);
    hs_put_safe(&(hs_terminal){&p->text}, title, 120);
    put_escaped(p, 0);
    hs_text_add(p->out, "</text>\n");
}

/* `shown` and `next_x` are zeroed scratch arrays with one element for each node. While nodes are selected,
 * next_x is 1 for a selected node. While they are drawn, it is where the node's next child starts. */
static void put_picture(painter *p, const char *title, uint32_t *shown, double *next_x) {
    const hs_flame_node *nodes = p->f->nodes.at;
    size_t len = 0;
    uint32_t max_depth = 0;
    for (uint32_t i = 0; i < p->f->nodes.len; i++) {
        int64_t total = nodes[i].total[p->weight];
        uint32_t parent = nodes[i].parent;
        /* In a damaged trace, sums can overflow and leave a child wider than its parent. */
        bool fits = i == 0 || (next_x[parent] > 0 && total <= nodes[parent].total[p->weight]);
        if (fits && (double)total * p->px_per_unit >= MIN_NODE_PX) {
            shown[len++] = i;
            next_x[i] = 1;
            max_depth = (uint32_t)hs_max(max_depth, nodes[i].depth);
        }
    }
    qsort_r(shown, len, sizeof *shown, widest_first, p);
    assert(len == 0 || shown[0] == 0);
    put_header(p, title, max_depth + 1);
    for (size_t i = 0; i < len; i++) {
        const hs_flame_node *node = &nodes[shown[i]];
        double x = i > 0 ? next_x[node->parent] : 0;
        put_node(p, node, x);
        next_x[shown[i]] = x;
        if (i > 0)
            next_x[node->parent] += (double)node->total[p->weight] * p->px_per_unit;
    }
    hs_text_add(p->out, "</svg>\n");
}

void hs_flame_svg(const hs_flame *f, hs_weight weight, const char *title, hs_text *out) {
    painter p = {f, weight, out,
                 .px_per_unit = hs_share(WIDTH_PX - 2 * MARGIN_PX, f->nodes.at->total[weight])};
    uint32_t *shown = hs_new(uint32_t, f->nodes.len);
    double *next_x = hs_new(double, f->nodes.len);
    if (shown && next_x)
        put_picture(&p, title, shown, next_x);
    out->failed |= !shown || !next_x || p.text.failed;
    hs_text_free(&p.text);
    free(shown);
    free(next_x);
}
