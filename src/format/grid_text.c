#include "format/grid_text.h"

#include "base/units.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

void hs_grid_json(hs_writer *w, const char *key, const hs_grid *grid) {
    hs_write_open(w, key, '[', false);
    for (size_t row = 0; row < grid->row_count; row++) {
        hs_write_open(w, NULL, '{', true);
        for (size_t i = 0; i < grid->column_count; i++) {
            const hs_grid_column *column = &grid->columns[i];
            hs_cell cell = hs_grid_cell(grid, row, i);
            switch (column->type) {
            case HS_CELL_TEXT: hs_write_string(w, column->key, cell.text); break;
            case HS_CELL_SHAPES: hs_write_raw(w, column->key, cell.text ? cell.text : "[]"); break;
            case HS_CELL_TIME: hs_write_microseconds(w, column->key, cell.number); break;
            default: hs_write_integer(w, column->key, cell.number);
            }
        }
        hs_write_close(w, '}');
    }
    hs_write_close(w, ']');
}

static void add_csv_text(hs_text *out, const char *text) {
    const char *lead = text + strspn(text, " ");
    hs_text_add(out, *lead && strchr("=+-@\t\r\n", *lead) ? "\"'" : "\"");
    for (; *text; text++) {
        if (*text == '"')
            hs_text_add(out, "\"\"");
        else if ((unsigned char)*text < ' ' && !strchr("\t\r\n", *text))
            hs_text_printf(out, "\\x%02x", *text); /* The file may be shown on a terminal. */
        else
            hs_text_append(out, (hs_slice){text, 1});
    }
    hs_text_add(out, "\"");
}

void hs_grid_csv(hs_text *out, const hs_grid *grid) {
    for (size_t i = 0; i < grid->column_count; i++)
        hs_text_printf(out, "%s%s", grid->columns[i].key, i + 1 < grid->column_count ? "," : "\n");
    for (size_t row = 0; row < grid->row_count; row++) {
        for (size_t i = 0; i < grid->column_count; i++) {
            hs_cell cell = hs_grid_cell(grid, row, i);
            if (hs_cell_is_text(grid->columns[i].type)) {
                if (cell.text)
                    add_csv_text(out, cell.text);
            } else if (cell.number != HS_UNKNOWN && grid->columns[i].type == HS_CELL_TIME) {
                hs_text_microseconds(out, cell.number);
            } else if (cell.number != HS_UNKNOWN) {
                hs_text_printf(out, "%" PRId64, cell.number);
            }
            hs_text_add(out, i + 1 < grid->column_count ? "," : "\n");
        }
    }
}

/* Row 0 is the headings. A number is worded into `words`. */
static const char *cell_text(const hs_grid *grid, size_t row, size_t column, hs_words *words) {
    hs_cell_type type = grid->columns[column].type;
    if (!row)
        return grid->columns[column].heading;
    hs_cell cell = hs_grid_cell(grid, row - 1, column);
    if (hs_cell_is_text(type))
        return cell.text ? cell.text : "";
    if (cell.number == HS_UNKNOWN)
        return "-";
    *words = type == HS_CELL_TIME    ? hs_duration(cell.number)
             : type == HS_CELL_BYTES ? hs_size(cell.number)
             : type == HS_CELL_RATE  ? hs_metric((double)cell.number)
                                     : hs_number(cell.number);
    if (type == HS_CELL_ID)
        snprintf(words->text, sizeof words->text, "%" PRId64, cell.number);
    return words->text;
}

enum { GAP = 2, WIDEST_TEXT = 120, WIDEST_PADDED_TEXT = 48, NARROWEST_NAME = 20, NARROWEST_TEXT = 8 };

/* The columns that are shown, from left to right. */
typedef struct {
    size_t order[HS_MOST_COLUMNS], count, left_out;
    int widths[HS_MOST_COLUMNS]; /* By the grid's own index. */
} layout;

static bool is_shown(const hs_grid *grid, size_t column, bool as_text) {
    return grid->columns[column].heading && hs_cell_is_text(grid->columns[column].type) == as_text;
}

static bool is_sorted_by(const hs_grid *grid, size_t column) {
    return grid->sorted_by && strcmp(grid->columns[column].key, grid->sorted_by) == 0;
}

static layout lay_out(const hs_grid *grid, int room) {
    layout l = {0};
    hs_words words;
    int name_width = 0;
    for (size_t i = 0; i < grid->column_count; i++) {
        for (size_t row = 0; grid->columns[i].heading && row <= grid->row_count; row++)
            l.widths[i] = (int)hs_max(l.widths[i], hs_safe_width(cell_text(grid, row, i, &words)));
        if (!name_width && is_shown(grid, i, true))
            name_width = GAP + (int)hs_min(l.widths[i], NARROWEST_NAME);
        if (is_shown(grid, i, false) && is_sorted_by(grid, i))
            room -= l.widths[i] + GAP;
    }
    room -= name_width - GAP;
    for (size_t i = 0; i < grid->column_count; i++) {
        if (!is_shown(grid, i, false))
            continue;
        if (is_sorted_by(grid, i) || (room -= l.widths[i] + GAP) >= 0)
            l.order[l.count++] = i;
        else
            l.left_out++;
    }
    for (size_t i = 0; i < grid->column_count; i++)
        if (is_shown(grid, i, true))
            l.order[l.count++] = i;
    return l;
}

size_t hs_grid_terminal(const hs_terminal *t, const hs_grid *grid, int indent) {
    layout l = lay_out(grid, t->width ? t->width - indent : INT_MAX);
    hs_words words;
    for (size_t row = 0; row <= grid->row_count; row++) {
        int column = 0, owed = indent; /* Spaces are written only when something follows them. */
        hs_put_style(t, row ? HS_PLAIN : HS_DIM);
        for (size_t i = 0; i < l.count; i++) {
            const char *text = cell_text(grid, row, l.order[i], &words);
            bool is_text = hs_cell_is_text(grid->columns[l.order[i]].type);
            int width = l.widths[l.order[i]];
            owed += is_text ? 0 : width - hs_safe_width(text);
            int room = t->width ? t->width - column - owed : WIDEST_TEXT;
            if (is_text && room < hs_min(width, NARROWEST_TEXT))
                break;
            if (*text) {
                hs_text_repeat(t->out, " ", owed);
                column += owed;
                owed = 0;
            }
            int written = hs_put_safe(t, text, is_text ? room : 0);
            column += written;
            owed += GAP + (is_text ? (int)hs_max(0, hs_min(width, WIDEST_PADDED_TEXT) - written) : 0);
        }
        hs_text_add(t->out, "\n");
    }
    hs_put_style(t, HS_PLAIN);
    return l.left_out;
}
