/* The columns of a table of costs: their keys, types and headings, which sorting and every format share. */
#include "render/top/table_grid.h"

#include <math.h>

/* Column ids. An id below NAME is an hs_measure. */
enum {
    NAME = HS_MEASURES,
    KIND,
    SHAPES,
    FILE_NAME,
    LINE,
    FUNCTION,
    SOURCE,
    FLOP_RATE,
    NESTED,
    SHARE,
    TOTAL_SHARE,
    ACTIVITY
};

/* Sets of groupings, with one bit for each hs_by. */
enum {
    OPS = 1 << HS_BY_OP | 1 << HS_BY_SHAPE,
    CODE = 1 << HS_BY_FUNCTION | 1 << HS_BY_LINE,
    SCOPES = CODE | 1 << HS_BY_MODULE,
    HOST = OPS | SCOPES,
    ALL = HOST | 1 << HS_BY_KERNEL,
};

static const struct {
    hs_grid_column column;
    unsigned in_tables;   /* The groupings that have this column. */
    unsigned on_terminal; /* The groupings that also show it on a terminal. */
} columns[] = {
    {{"name", HS_CELL_TEXT, NAME, "name"}, ALL, ALL},
    {{"kind", HS_CELL_TEXT, KIND, NULL}, OPS, 0},
    {{"shapes", HS_CELL_SHAPES, SHAPES, "input shapes"}, 1 << HS_BY_SHAPE, ALL},
    {{"file", HS_CELL_TEXT, FILE_NAME, "file"}, CODE, 1 << HS_BY_FUNCTION},
    {{"type", HS_CELL_TEXT, FILE_NAME, "type"}, 1 << HS_BY_MODULE, ALL},
    {{"line", HS_CELL_INTEGER, LINE, NULL}, CODE, 0},
    {{"function", HS_CELL_TEXT, FUNCTION, NULL}, 1 << HS_BY_LINE, 0},
    {{"source", HS_CELL_TEXT, SOURCE, "source"}, 1 << HS_BY_LINE, ALL},
    {{"calls", HS_CELL_INTEGER, HS_CALLS, "calls"}, ALL, ALL},
    {{"cpu_us", HS_CELL_TIME, HS_CPU_NS, "CPU"}, ALL, HOST},
    {{"self_cpu_us", HS_CELL_TIME, HS_SELF_CPU_NS, "self CPU"}, ALL, HOST},
    {{"device_us", HS_CELL_TIME, HS_DEVICE_NS, "device"}, ALL, HOST},
    {{"self_device_us", HS_CELL_TIME, HS_SELF_DEVICE_NS, "self device"}, ALL, ALL},
    {{"cpu_bytes", HS_CELL_BYTES, HS_CPU_BYTES, NULL}, ALL, 0},
    {{"self_cpu_bytes", HS_CELL_BYTES, HS_SELF_CPU_BYTES, "self memory"}, ALL, HOST},
    {{"device_bytes", HS_CELL_BYTES, HS_DEVICE_BYTES, NULL}, ALL, 0},
    {{"self_device_bytes", HS_CELL_BYTES, HS_SELF_DEVICE_BYTES, "self device memory"}, ALL, HOST},
    {{"flops", HS_CELL_RATE, HS_FLOPS, NULL}, OPS, 0},
    {{"flops_per_s", HS_CELL_RATE, FLOP_RATE, "FLOP/s"}, OPS, ALL},
    {{"backward_us", HS_CELL_TIME, HS_BACKWARD_NS, "backward"}, SCOPES, 1 << HS_BY_MODULE},
    {{"self_python_us", HS_CELL_TIME, HS_PYTHON_NS, "self Python"}, SCOPES, CODE},
    /* The columns of the whole run come last in a file, and first on a terminal. */
    {{"share", HS_CELL_SHARE, SHARE, "share"}, ALL, ALL},
    {{"run_us", HS_CELL_TIME, HS_RUN_NS, "in the run"}, ALL, SCOPES},
    {{"total_share", HS_CELL_SHARE, TOTAL_SHARE, "with callees"}, SCOPES, SCOPES},
    {{"total_run_us", HS_CELL_TIME, HS_TOTAL_RUN_NS, NULL}, SCOPES, 0},
    {{"worker_us", HS_CELL_TIME, HS_WORKER_NS, "in a worker"}, CODE, CODE},
    {{"activity", HS_CELL_TEXT, ACTIVITY, NULL}, CODE, 0},
};

static hs_cell text_cell(const char *text) {
    return (hs_cell){.text = *text ? text : NULL};
}

static hs_cell share_cell(const hs_table *table, int64_t ns) {
    return (hs_cell){.number = llround(fmin(hs_share(hs_max(0, ns), table->life_ns), 1e6) * HS_WHOLE_SHARE)};
}

/* FLOP/s over the row's device time if it has any, and otherwise over its CPU time. */
static int64_t flop_rate(const hs_table *table, const hs_table_row *row) {
    bool on_device = table->has_device && row->value[HS_DEVICE_NS];
    int64_t ns = row->value[on_device ? HS_DEVICE_NS : HS_CPU_NS];
    if (row->value[HS_FLOPS] <= 0 || ns <= 0)
        return HS_UNKNOWN;
    return (int64_t)fmin(hs_share(row->value[HS_FLOPS], ns) * HS_SECOND, 0x1p62);
}

static hs_cell cell_of(const hs_table *table, const hs_table_row *row, int id) {
    static const char *const kinds[] = {"op",     "annotation",        "call", "frame", "memory",
                                        "kernel", "device_annotation", ""};
    switch (id) {
    case NAME: return (hs_cell){.text = row->key.name};
    case KIND: return text_cell(kinds[row->key.kind]);
    case SHAPES: return text_cell(row->key.shapes);
    case FILE_NAME: return text_cell(row->key.file);
    case FUNCTION: return text_cell(row->function);
    case SOURCE: return text_cell(row->source);
    case LINE: return (hs_cell){.number = row->key.line ? row->key.line : HS_UNKNOWN};
    case HS_FLOPS: return (hs_cell){.number = row->value[id] ? row->value[id] : HS_UNKNOWN};
    case ACTIVITY: return (hs_cell){.text = row->activity};
    case SHARE: return share_cell(table, row->value[HS_RUN_NS]);
    case TOTAL_SHARE: return share_cell(table, row->value[HS_TOTAL_RUN_NS]);
    case HS_RUN_NS: return (hs_cell){.number = hs_max(0, row->value[id])};
    case NESTED: return (hs_cell){.number = row->nested};
    case FLOP_RATE: return (hs_cell){.number = flop_rate(table, row)};
    default: return (hs_cell){.number = row->value[id]};
    }
}

static hs_cell grid_cell(const hs_grid *grid, size_t row, int id) {
    const hs_table *table = grid->data;
    return cell_of(table, &table->rows.at[row], id);
}

static bool is_blank(const hs_grid *grid, const hs_grid_column *column) {
    for (size_t row = 0; row < grid->row_count; row++) {
        hs_cell cell = grid_cell(grid, row, column->id);
        if (hs_cell_is_text(column->type) ? cell.text != NULL : cell.number && cell.number != HS_UNKNOWN)
            return false;
    }
    return true;
}

static bool is_of_run(int id) {
    return (id >= HS_RUN_NS && id < HS_MEASURES) || id >= SHARE;
}

hs_grid hs_table_grid(const hs_table *table, size_t limit) {
    hs_grid grid = {.data = table,
                    .cell = grid_cell,
                    .sorted_by = "share",
                    .row_count = limit && limit < table->rows.len ? limit : table->rows.len};
    for (size_t i = 0; i < HS_COUNT(columns); i++) {
        hs_grid_column column = columns[i].column;
        if (!(columns[i].on_terminal >> table->by & 1) || is_blank(&grid, &column))
            column.heading = NULL;
        if (columns[i].in_tables >> table->by & 1 && !(table->as_torch && is_of_run(column.id)))
            grid.columns[grid.column_count++] = column;
    }
    if (table->as_torch)
        grid.columns[grid.column_count++] = (hs_grid_column){"nested", HS_CELL_INTEGER, NESTED, NULL};
    return grid;
}

hs_grid hs_table_terminal_grid(const hs_table *table, size_t limit) {
    hs_grid all = hs_table_grid(table, limit), grid = all;
    grid.column_count = 0;
    for (size_t i = 0; i < all.column_count; i++)
        if (is_of_run(all.columns[i].id))
            grid.columns[grid.column_count++] = all.columns[i];
    /* Beside a line's time in the run, figures of a few profiled steps would only confuse. */
    bool hides_windows = table->has_recording && table->by > HS_BY_KERNEL;
    for (size_t i = 0; i < all.column_count; i++) {
        hs_grid_column column = all.columns[i];
        if (hides_windows && !hs_cell_is_text(column.type))
            column.heading = NULL;
        if (table->has_recording && column.id == HS_CALLS && column.heading)
            column.heading = "profiled calls";
        if (!is_of_run(column.id))
            grid.columns[grid.column_count++] = column;
    }
    return grid;
}

typedef struct {
    const hs_table *table;
    int id;
} ordering;

/* Ties go by self CPU time, then by name, then by shapes. */
static int largest_first(const void *left, const void *right, void *context) {
    const ordering *by = context;
    const hs_table_row *a = left, *b = right;
    int64_t first = cell_of(by->table, a, by->id).number, second = cell_of(by->table, b, by->id).number;
    if (first == second) {
        first = a->value[HS_SELF_CPU_NS];
        second = b->value[HS_SELF_CPU_NS];
    }
    if (first != second)
        return first > second ? -1 : 1;
    int names = strcmp(a->key.name, b->key.name);
    return names ? names : strcmp(a->key.shapes, b->key.shapes);
}

void hs_table_sort(hs_table *table, const char *key) {
    ordering by = {table, HS_RUN_NS};
    for (size_t i = 0; key && i < HS_COUNT(columns); i++)
        if (strcmp(columns[i].column.key, key) == 0 && !hs_cell_is_text(columns[i].column.type))
            by.id = columns[i].column.id;
    if (table->rows.len)
        qsort_r(table->rows.at, table->rows.len, sizeof *table->rows.at, largest_first, &by);
}
