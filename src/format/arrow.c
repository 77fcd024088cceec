#include "format/arrow.h"

#include "base/vec.h"

#include <errno.h>

/* A batch ends early once it holds this much text, which keeps its 32-bit offsets in range. */
enum { BATCH_ROWS = 65536, BATCH_TEXT_BYTES = 64 << 20, NULLABLE = 2 };

typedef struct {
    hs_grid grid;
    hs_grid_source source;
    size_t row;
    bool done;
    hs_error err;
} streamer;

/* A consumer may move a child out and release it after its parent, so each child owns all that it points to.
 */
typedef struct {
    struct ArrowSchema fields[HS_MOST_COLUMNS], *children[HS_MOST_COLUMNS];
} schema_block;

typedef struct {
    struct ArrowArray columns[HS_MOST_COLUMNS], *children[HS_MOST_COLUMNS];
    const void *no_nulls;
} batch_block;

static void release_schema(struct ArrowSchema *schema) {
    for (int64_t i = 0; i < schema->n_children; i++)
        schema->children[i]->release = NULL;
    free(schema->private_data);
    schema->release = NULL;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    const streamer *s = stream->private_data;
    schema_block *block = calloc(1, sizeof *block);
    if (!block)
        return ENOMEM;
    for (size_t i = 0; i < s->grid.column_count; i++) {
        const hs_grid_column *column = &s->grid.columns[i];
        const char *format = hs_cell_is_text(column->type) ? "u" : column->type == HS_CELL_TIME ? "g" : "l";
        block->fields[i] = (struct ArrowSchema){
            .format = format, .name = column->key, .flags = NULLABLE, .release = release_schema};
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

static bool fill_column(const streamer *s, size_t column, size_t len, struct ArrowArray *out) {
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
    uint8_t *valid = buffers[0] = hs_new(uint8_t, len / 8);
    void *values = buffers[1] = hs_new(int64_t, len);
    hs_text texts = {0};
    for (size_t i = 0; valid && values && i < len; i++) {
        hs_cell cell = hs_grid_cell(&s->grid, s->row + i, column);
        bool present = is_text ? cell.text != NULL : cell.number != HS_UNKNOWN;
        valid[i / 8] |= (uint8_t)(present << i % 8);
        out->null_count += !present;
        if (is_text) {
            hs_text_add(&texts, present ? cell.text : "");
            ((int32_t *)values)[i + 1] = (int32_t)texts.len;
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

static size_t batch_len(const streamer *s) {
    size_t len = 0;
    for (size_t bytes = 0; len < BATCH_ROWS && s->row + len < s->grid.row_count && bytes < BATCH_TEXT_BYTES;
         len++) {
        for (size_t i = 0; i < s->grid.column_count; i++) {
            const char *text = hs_cell_is_text(s->grid.columns[i].type)
                                   ? hs_grid_cell(&s->grid, s->row + len, i).text
                                   : NULL;
            bytes += text ? strlen(text) : 0;
        }
    }
    return len;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    streamer *s = stream->private_data;
    *out = (struct ArrowArray){0};
    for (; !s->done && s->row == s->grid.row_count; s->row = 0) {
        s->row = s->grid.row_count = 0;
        if (s->source.next(s->source.context, &s->grid, &s->done, &s->err) != HS_OK)
            return s->err.code == HS_ERR_MEMORY ? ENOMEM : EIO;
    }
    if (s->done)
        return 0;
    batch_block *block = calloc(1, sizeof *block);
    if (!block)
        return ENOMEM;
    size_t len = batch_len(s);
    *out = (struct ArrowArray){.length = (int64_t)len,
                               .n_buffers = 1,
                               .buffers = &block->no_nulls,
                               .children = block->children,
                               .release = release_array,
                               .private_data = block};
    for (size_t i = 0; i < s->grid.column_count; i++) {
        block->children[out->n_children++] = &block->columns[i];
        if (!fill_column(s, i, len, &block->columns[i])) {
            release_array(out);
            return ENOMEM;
        }
    }
    s->row += len;
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream) {
    const streamer *s = stream->private_data;
    return s->err.code == HS_OK ? NULL : s->err.message;
}

static void release_stream(struct ArrowArrayStream *stream) {
    streamer *s = stream->private_data;
    s->source.release(s->source.context);
    free(s);
    stream->release = NULL;
}

bool hs_arrow_stream(const hs_grid *first, hs_grid_source source, struct ArrowArrayStream *out) {
    streamer *s = malloc(sizeof *s);
    if (!s) {
        source.release(source.context);
        return false;
    }
    *s = (streamer){.grid = *first, .source = source};
    *out = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, s};
    return true;
}
