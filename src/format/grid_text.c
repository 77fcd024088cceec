/* The JSON, CSV and terminal forms of a grid. */
#include "format/grid_text.h"

#include "base/units.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

void hs_grid_write_json(hs_json_writer *w, const char *key, const hs_grid *grid) {
    hs_json_write_open(w, key, '[', false);
    for (size_t row = 0; row < grid->row_count; row++) {
        hs_json_write_open(w, NULL, '{', true);
        for (size_t i = 0; i < grid->column_count; i++) {
            const hs_grid_column *column = &grid->columns[i];
            hs_cell cell = hs_grid_cell(grid, row, i);
            switch (column->type) {
            case HS_CELL_TEXT: hs_json_write_string(w, column->key, cell.text); break;
            case HS_CELL_SHAPES: hs_json_write_raw(w, column->key, cell.text ? cell.text : "[]"); break;
            case HS_CELL_TIME: hs_json_write_microseconds(w, column->key, cell.number); break;
            case HS_CELL_SHARE: hs_json_write_real(w, column->key, hs_cell_fraction(cell)); break;
            default: hs_json_write_integer(w, column->key, cell.number);
            }
        }
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
}

static void add_csv_text(hs_text *out, const char *text) {
    char first = text[strspn(text, " ")];
    bool looks_like_formula = first && strchr("=+-@\t\r\n", first);
    hs_text_add(out, looks_like_formula ? "\"'" : "\"");
    for (hs_slice rest = hs_slice_of(text); rest.len;) {
        uint32_t point = hs_utf8_next(&rest);
        if (point == '"')
            hs_text_add(out, "\"\"");
        else
            hs_add_safe_character(out, point); /* The file may be shown on a terminal. */
    }
    hs_text_add(out, "\"");
}

void hs_grid_format_csv(hs_text *out, const hs_grid *grid) {
    for (size_t i = 0; i < grid->column_count; i++)
        hs_text_printf(out, "%s%s", grid->columns[i].key, i + 1 < grid->column_count ? "," : "\n");
    for (size_t row = 0; row < grid->row_count; row++) {
        for (size_t i = 0; i < grid->column_count; i++) {
            hs_cell cell = hs_grid_cell(grid, row, i);
            if (hs_cell_is_text(grid->columns[i].type)) {
                if (cell.text)
                    add_csv_text(out, cell.text);
            } else if (cell.number != HS_UNKNOWN && grid->columns[i].type == HS_CELL_TIME) {
                hs_format_microseconds(out, cell.number);
            } else if (cell.number != HS_UNKNOWN && grid->columns[i].type == HS_CELL_SHARE) {
                hs_text_printf(out, "%" PRId64 ".%06" PRId64, cell.number / HS_WHOLE_SHARE,
                               cell.number % HS_WHOLE_SHARE);
            } else if (cell.number != HS_UNKNOWN) {
                hs_text_printf(out, "%" PRId64, cell.number);
            }
            hs_text_add(out, i + 1 < grid->column_count ? "," : "\n");
        }
    }
}

static hs_short_string format_number(hs_cell_type type, int64_t number) {
    switch (type) {
    case HS_CELL_TIME: return hs_duration(number);
    case HS_CELL_SHARE: return hs_percent(hs_share(number, HS_WHOLE_SHARE));
    case HS_CELL_BYTES: return hs_size(number);
    case HS_CELL_RATE: return hs_metric((double)number);
    case HS_CELL_ID: {
        hs_short_string digits;
        snprintf(digits.text, sizeof digits.text, "%" PRId64, number);
        return digits;
    }
    default: return hs_number(number);
    }
}

/* Returns a cell's text on the terminal, where line 0 holds the headings and line n holds row n - 1.
 * The text of a number is stored in `buffer`. */
static const char *cell_text(const hs_grid *grid, size_t line, size_t column, hs_short_string *buffer) {
    hs_cell_type type = grid->columns[column].type;
    if (line == 0)
        return grid->columns[column].heading;
    hs_cell cell = hs_grid_cell(grid, line - 1, column);
    if (hs_cell_is_text(type))
        return cell.text ? cell.text : "";
    if (cell.number == HS_UNKNOWN)
        return "-";
    *buffer = format_number(type, cell.number);
    return buffer->text;
}

/* All in characters. */
enum {
    GAP = 2,
    MAX_TEXT_WIDTH = 120,  /* Applies when the output is not a terminal. */
    MAX_PADDED_WIDTH = 48, /* Longer text pushes the rest of its own line to the right. */
    MIN_NAME_WIDTH = 20,   /* Reserved for the first text column. */
    MIN_TEXT_WIDTH = 8,    /* With less space left than this, a line ends instead of truncating a text. */
};

typedef struct {
    size_t order[HS_MAX_COLUMNS], count; /* Indexes of the columns that are shown, from left to right. */
    size_t dropped;                      /* Numeric columns that did not fit. */
    int widths[HS_MAX_COLUMNS];          /* By index in the grid. */
} column_layout;

static bool is_shown(const hs_grid *grid, size_t column, bool as_text) {
    return grid->columns[column].heading && hs_cell_is_text(grid->columns[column].type) == as_text;
}

static bool is_sorted_by(const hs_grid *grid, size_t column) {
    return grid->sorted_by && strcmp(grid->columns[column].key, grid->sorted_by) == 0;
}

static int column_width(const hs_grid *grid, size_t column) {
    if (!grid->columns[column].heading)
        return 0;
    hs_short_string buffer;
    int width = 0;
    for (size_t line = 0; line <= grid->row_count; line++)
        width = (int)hs_max(width, hs_safe_width(cell_text(grid, line, column, &buffer)));
    return width;
}

/* Reserves space for the sort column and the first text column, then gives the rest to the numeric columns
 * from left to right. */
static column_layout lay_out(const hs_grid *grid, int max_width) {
    column_layout layout = {0};
    int free_width = max_width, name_width = 0;
    for (size_t i = 0; i < grid->column_count; i++) {
        layout.widths[i] = column_width(grid, i);
        if (!name_width && is_shown(grid, i, true))
            name_width = GAP + (int)hs_min(layout.widths[i], MIN_NAME_WIDTH);
        if (is_shown(grid, i, false) && is_sorted_by(grid, i))
            free_width -= layout.widths[i] + GAP;
    }
    free_width -= name_width - GAP;
    for (size_t i = 0; i < grid->column_count; i++) {
        if (!is_shown(grid, i, false))
            continue;
        bool is_reserved = is_sorted_by(grid, i);
        if (!is_reserved)
            free_width -= layout.widths[i] + GAP;
        if (is_reserved || free_width >= 0)
            layout.order[layout.count++] = i;
        else
            layout.dropped++;
    }
    for (size_t i = 0; i < grid->column_count; i++)
        if (is_shown(grid, i, true))
            layout.order[layout.count++] = i;
    return layout;
}

/* Numbers are aligned right and text left. Padding is held back until some text follows, so that no line ends
 * in spaces. */
static void put_line(const hs_terminal *t, const hs_grid *grid, const column_layout *layout, size_t line,
                     int indent) {
    hs_short_string buffer;
    int cursor = 0, padding = indent;
    hs_put_style(t, line ? HS_PLAIN : HS_DIM);
    for (size_t i = 0; i < layout->count; i++) {
        size_t column = layout->order[i];
        const char *text = cell_text(grid, line, column, &buffer);
        bool is_text = hs_cell_is_text(grid->columns[column].type);
        int width = layout->widths[column];
        if (!is_text)
            padding += width - hs_safe_width(text);
        int free_width = t->width ? t->width - cursor - padding : MAX_TEXT_WIDTH;
        if (is_text && free_width < hs_min(width, MIN_TEXT_WIDTH))
            break;
        if (*text) {
            hs_text_repeat(t->out, " ", padding);
            cursor += padding;
            padding = 0;
        }
        int written = hs_put_safe(t, text, is_text ? free_width : 0);
        cursor += written;
        padding += GAP;
        if (is_text)
            padding += (int)hs_max(0, hs_min(width, MAX_PADDED_WIDTH) - written);
    }
    hs_text_add(t->out, "\n");
}

size_t hs_grid_put(const hs_terminal *t, const hs_grid *grid, int indent) {
    assert(grid->column_count <= HS_MAX_COLUMNS);
    column_layout layout = lay_out(grid, t->width ? t->width - indent : INT_MAX);
    for (size_t line = 0; line <= grid->row_count; line++)
        put_line(t, grid, &layout, line, indent);
    hs_put_style(t, HS_PLAIN);
    return layout.dropped;
}
