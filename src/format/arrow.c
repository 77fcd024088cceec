/* Implements Arrow's C stream interface over grids. Every column is nullable: utf8, float64 or int64. */
#include "format/arrow.h"

#include "base/vec.h"

#include <errno.h>

/* The limit on a batch's text keeps its 32-bit offsets in range. */
enum { MAX_BATCH_ROWS = 65536, MAX_BATCH_TEXT_BYTES = 64 << 20 };
enum { ARROW_FLAG_NULLABLE = 2 };

typedef struct {
    hs_grid grid;
    hs_grid_source source;
    size_t row; /* The first row of `grid` that is in no batch yet. */
    bool done;
    hs_error err;
} stream_state;

/* The private data of a schema and of a batch. A consumer may move a child out and release it after its
 * parent, so no child points into these blocks. */
typedef struct {
    struct ArrowSchema fields[HS_MAX_COLUMNS], *children[HS_MAX_COLUMNS];
} schema_block;

typedef struct {
    struct ArrowArray columns[HS_MAX_COLUMNS], *children[HS_MAX_COLUMNS];
    const void *no_nulls; /* The batch's only buffer: a NULL validity bitmap. */
} batch_block;

static void release_schema(struct ArrowSchema *schema) {
    for (int64_t i = 0; i < schema->n_children; i++)
        schema->children[i]->release = NULL;
    free(schema->private_data);
    schema->release = NULL;
}

static const char *arrow_format(hs_cell_type type) {
    if (hs_cell_is_text(type))
        return "u";
    return type == HS_CELL_TIME || type == HS_CELL_SHARE ? "g" : "l";
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    const stream_state *s = stream->private_data;
    schema_block *block = calloc(1, sizeof *block);
    if (!block)
        return ENOMEM;
    for (size_t i = 0; i < s->grid.column_count; i++) {
        const hs_grid_column *column = &s->grid.columns[i];
        block->fields[i] = (struct ArrowSchema){.format = arrow_format(column->type),
                                                .name = column->key,
                                                .flags = ARROW_FLAG_NULLABLE,
                                                .release = release_schema};
        block->children[i] = &block->fields[i];
    }
    *out = (struct ArrowSchema){.format = "+s",
                                .name = "",
                                .n_children = (int64_t)s->grid.column_count,
                                .children = block->children,
                                .release = release_schema,
                                .private_data = block};
    return 0;
}

static void release_array(struct ArrowArray *array) {
    for (int64_t i = 0; i < array->n_children; i++)
        if (array->children[i]->release)
            array->children[i]->release(array->children[i]);
    for (int64_t i = 0; i < array->n_buffers; i++)
        free((void *)array->buffers[i]);
    free(array->private_data);
    array->release = NULL;
}

/* Copies `len` cells into Arrow's buffers: a validity bitmap, the values or text offsets, and any text.
 * Returns false if out of memory; release_array frees whatever was allocated. */
static bool fill_column(const stream_state *s, size_t column, size_t len, struct ArrowArray *out) {
    hs_cell_type type = s->grid.columns[column].type;
    bool is_text = hs_cell_is_text(type);
    void **buffers = hs_new(void *, 3);
    if (!buffers)
        return false;
    *out = (struct ArrowArray){.length = (int64_t)len,
                               .n_buffers = is_text ? 3 : 2,
                               .buffers = (const void **)buffers,
                               .release = release_array,
                               .private_data = (void *)buffers};
    /* hs_new allocates one spare element, which covers the bitmap's last byte and the final text offset. */
    uint8_t *valid = hs_new(uint8_t, len / 8);
    void *values = hs_new(int64_t, len);
    buffers[0] = valid;
    buffers[1] = values;
    hs_text texts = {0};
    for (size_t i = 0; valid && values && i < len; i++) {
        hs_cell cell = hs_grid_cell(&s->grid, s->row + i, column);
        bool present = is_text ? cell.text != NULL : cell.number != HS_UNKNOWN;
        valid[i / 8] |= (uint8_t)(present << i % 8);
        out->null_count += !present;
        if (is_text) {
            hs_text_add(&texts, present ? cell.text : "");
            ((int32_t *)values)[i + 1] = (int32_t)texts.len;
        } else if (present && type == HS_CELL_SHARE) {
            ((double *)values)[i] = hs_cell_fraction(cell);
        } else if (present && type == HS_CELL_TIME) {
            ((double *)values)[i] = (double)cell.number / HS_US;
        } else if (present) {
            ((int64_t *)values)[i] = cell.number;
        }
    }
    if (is_text)
        buffers[2] = texts.at ? texts.at : hs_new(char, 0);
    return valid && values && !texts.failed && (!is_text || buffers[2]);
}

static size_t row_text_bytes(const hs_grid *grid, size_t row) {
    size_t bytes = 0;
    for (size_t i = 0; i < grid->column_count; i++) {
        const char *text = hs_cell_is_text(grid->columns[i].type) ? hs_grid_cell(grid, row, i).text : NULL;
        if (text)
            bytes += strlen(text);
    }
    return bytes;
}

static size_t next_batch_len(const stream_state *s) {
    size_t len = 0, text_bytes = 0;
    while (len < MAX_BATCH_ROWS && s->row + len < s->grid.row_count && text_bytes < MAX_BATCH_TEXT_BYTES) {
        text_bytes += row_text_bytes(&s->grid, s->row + len);
        len++;
    }
    return len;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    stream_state *s = stream->private_data;
    *out = (struct ArrowArray){0};
    while (!s->done && s->row == s->grid.row_count) {
        /* Fetching frees the old grid's data, so forget its rows even if the fetch fails. */
        s->row = 0;
        s->grid.row_count = 0;
        if (s->source.next(s->source.context, &s->grid, &s->done, &s->err) != HS_OK)
            return s->err.code == HS_ERR_MEMORY ? ENOMEM : EIO;
    }
    if (s->done)
        return 0;
    batch_block *block = calloc(1, sizeof *block);
    if (!block)
        return ENOMEM;
    size_t len = next_batch_len(s);
    *out = (struct ArrowArray){.length = (int64_t)len,
                               .n_buffers = 1,
                               .buffers = &block->no_nulls,
                               .children = block->children,
                               .release = release_array,
                               .private_data = block};
    for (size_t i = 0; i < s->grid.column_count; i++) {
        block->children[i] = &block->columns[i];
        out->n_children++;
        if (!fill_column(s, i, len, &block->columns[i])) {
            release_array(out);
            return ENOMEM;
        }
    }
    s->row += len;
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream) {
    const stream_state *s = stream->private_data;
    return s->err.code == HS_OK ? NULL : s->err.message;
}

static void release_stream(struct ArrowArrayStream *stream) {
    stream_state *s = stream->private_data;
    s->source.release(s->source.context);
    free(s);
    stream->release = NULL;
}

bool hs_arrow_stream(const hs_grid *first, hs_grid_source source, struct ArrowArrayStream *out) {
    stream_state *s = malloc(sizeof *s);
    if (!s) {
        source.release(source.context);
        return false;
    }
    *s = (stream_state){.grid = *first, .source = source};
    *out = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, s};
    return true;
}
