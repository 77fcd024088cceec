/* The columns and cells of the event and allocation grids. */
#include "export/event_grid.h"

#include "analyze/attribution.h"
#include "analyze/call_tree.h"

/* Column ids of both grids. */
enum {
    RANK,
    ID,
    PARENT,
    KIND,
    NAME,
    START,
    DUR,
    PID,
    TID,
    DEVICE,
    STREAM,
    OP,
    SHAPES,
    MODULE,
    FILE_NAME,
    LINE,
    FUNCTION,
    BYTES,
    TOTAL,
    ADDRESS
};

static hs_cell number(int64_t value) {
    return (hs_cell){.number = value};
}

static hs_cell row_id(hs_row row) {
    return number(row == HS_NONE ? HS_UNKNOWN : row);
}

static hs_cell text(const hs_profile *p, hs_str id) {
    return (hs_cell){.text = id ? hs_name(p, id) : NULL};
}

/* The MODULE, FILE_NAME, LINE or FUNCTION cell, from the nearest module or line at or above `scope`. */
static hs_cell scope_cell(const hs_profile *p, hs_scope_id scope, int id) {
    assert(id == MODULE || id == FILE_NAME || id == LINE || id == FUNCTION);
    hs_scope_id nearest = hs_scope_nearest(p, scope, id == MODULE ? HS_SCOPE_MODULE : HS_SCOPE_LINE);
    if (nearest == HS_NONE)
        return id == LINE ? number(HS_UNKNOWN) : text(p, 0);
    if (id == LINE)
        return row_id(p->scopes.at[nearest].line);
    return text(p, id == FILE_NAME ? p->scopes.at[nearest].file : p->scopes.at[nearest].name);
}

static hs_cell host_cell(const hs_analysis *a, hs_row row, int id) {
    static const char *const kinds[HS_EVENT_KINDS] = {"op", "op", "annotation", "call", "frame"};
    const hs_profile *p = a->profile;
    switch (id) {
    case PARENT: return row_id(a->parent[row]);
    case KIND: return (hs_cell){.text = kinds[p->events.kind[row]]};
    case NAME: return (hs_cell){.text = hs_name(p, p->events.name[row])};
    case START: return number(p->events.start_ns[row]);
    case DUR: return number(p->events.dur_ns[row]);
    case PID: return number(p->threads.at[p->events.thread[row]].pid);
    case TID: return number(p->threads.at[p->events.thread[row]].tid);
    case DEVICE:
    case STREAM: return number(HS_UNKNOWN);
    case OP: return text(p, a->outer_op[row] == HS_NONE ? 0 : p->events.name[a->outer_op[row]]);
    case SHAPES: return text(p, p->op_args.at[p->events.op_args[row]].shapes);
    default: return scope_cell(p, hs_event_scope(a, row), id);
    }
}

static hs_cell gpu_cell(const hs_analysis *a, hs_row row, int id) {
    static const char *const kinds[] = {"kernel", "copy", "memset", "device_annotation"};
    const hs_profile *p = a->profile;
    switch (id) {
    case PARENT: return row_id(a->launch[row]);
    case KIND: return (hs_cell){.text = kinds[p->gpu_events.kind[row]]};
    case NAME: return (hs_cell){.text = hs_name(p, p->gpu_events.name[row])};
    case START: return number(p->gpu_events.start_ns[row]);
    case DUR: return number(p->gpu_events.dur_ns[row]);
    case PID:
    case TID: return number(HS_UNKNOWN);
    case DEVICE: return number(p->gpu_events.device[row]);
    case STREAM: return number(p->gpu_events.stream[row]);
    case OP:
    case SHAPES: return a->launch[row] == HS_NONE ? text(p, 0) : host_cell(a, hs_gpu_event_owner(a, row), id);
    default: return scope_cell(p, hs_event_scope(a, a->launch[row]), id);
    }
}

static hs_cell event_cell(const hs_grid *grid, size_t row, int id) {
    const hs_analysis *a = grid->data;
    hs_row host_rows = a->profile->events.rows.len;
    if (id == RANK)
        return number(grid->rank);
    if (id == ID)
        return number((int64_t)row);
    return row < host_rows ? host_cell(a, (hs_row)row, id) : gpu_cell(a, (hs_row)(row - host_rows), id);
}

static hs_cell allocation_cell(const hs_grid *grid, size_t row, int id) {
    const hs_analysis *a = grid->data;
    const hs_allocations *all = &a->profile->allocations;
    switch (id) {
    case RANK: return number(grid->rank);
    case START: return number(all->time_ns[row]);
    case DEVICE: return number(all->device[row] == HS_HOST ? HS_UNKNOWN : all->device[row]);
    case BYTES: return number(all->bytes[row]);
    case TOTAL: return number(all->total_bytes[row]);
    case ADDRESS: return number(all->address[row] ? (int64_t)all->address[row] : HS_UNKNOWN);
    case PARENT: return row_id(a->allocator[row]);
    case OP: return a->allocator[row] == HS_NONE ? text(a->profile, 0) : host_cell(a, a->allocator[row], OP);
    default: return scope_cell(a->profile, hs_allocation_scope(a, (hs_row)row), id);
    }
}

#define NUMBER(key, id) {key, HS_CELL_INTEGER, id, NULL}
#define TEXT(key, id) {key, HS_CELL_TEXT, id, NULL}

/* Counts the grid's columns, and appends the ones that say which operator, module and line a row
 * belongs to. */
static hs_grid with_attribution_columns(hs_grid grid) {
    static const hs_grid_column attribution[] = {TEXT("op", OP), TEXT("module", MODULE),
                                                 TEXT("file", FILE_NAME), NUMBER("line", LINE),
                                                 TEXT("function", FUNCTION)};
    while (grid.columns[grid.column_count].key)
        grid.column_count++;
    assert(grid.column_count + HS_COUNT(attribution) <= HS_MAX_COLUMNS);
    for (size_t i = 0; i < HS_COUNT(attribution); i++)
        grid.columns[grid.column_count++] = attribution[i];
    return grid;
}

hs_grid hs_event_grid(const hs_analysis *a, int64_t rank) {
    return with_attribution_columns((hs_grid){
        .columns = {NUMBER("rank", RANK), NUMBER("id", ID), NUMBER("parent", PARENT), TEXT("kind", KIND),
                    TEXT("name", NAME), NUMBER("start_ns", START), NUMBER("dur_ns", DUR), NUMBER("pid", PID),
                    NUMBER("tid", TID), NUMBER("device", DEVICE), NUMBER("stream", STREAM),
                    TEXT("shapes", SHAPES)},
        .row_count = a ? (size_t)a->profile->events.rows.len + a->profile->gpu_events.rows.len : 0,
        .data = a,
        .rank = rank,
        .cell = event_cell,
    });
}

hs_grid hs_allocation_grid(const hs_analysis *a, int64_t rank) {
    return with_attribution_columns((hs_grid){
        .columns = {NUMBER("rank", RANK), NUMBER("time_ns", START), NUMBER("device", DEVICE),
                    NUMBER("bytes", BYTES), NUMBER("total_bytes", TOTAL), NUMBER("address", ADDRESS),
                    NUMBER("event", PARENT)},
        .row_count = a ? a->profile->allocations.rows.len : 0,
        .data = a,
        .rank = rank,
        .cell = allocation_cell,
    });
}
