#include "exercise.h"

#include "check.h"
#include "classifier/example_store.h"
#include "export/chrome.h"
#include "export/flame_formats.h"
#include "render/dashboard/dashboard.h"
#include "render/diff/diff.h"
#include "render/html/page.h"
#include "render/report/report.h"
#include "render/report_output.h"
#include "render/top/shared_top.h"

#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

/* Reads an Arrow stream to its end, and appends each batch's length. `opened` is false if out of memory. */
static hs_status drain_stream(bool opened, struct ArrowArrayStream *stream, hs_text *out, hs_error *err) {
    if (!opened)
        return hs_fail_memory(err);
    struct ArrowSchema schema;
    struct ArrowArray batch;
    int failure = stream->get_schema(stream, &schema);
    if (!failure)
        schema.release(&schema);
    while (!failure) {
        failure = stream->get_next(stream, &batch);
        if (failure || !batch.release)
            break;
        hs_text_printf(out, "%" PRId64 " rows\n", batch.length);
        batch.release(&batch);
    }
    stream->release(stream);
    return failure ? hs_fail_memory(err) : HS_OK;
}

static hs_status render_exports(const hs_analysis *a, hs_text *out, hs_error *err) {
    hs_flame flame = {.by_origin = true}, op_flame = {0};
    hs_chrome chrome = {tmpfile()};
    CHECK(chrome.file);
    bool ok = hs_flame_add(&flame, a, 0) && hs_flame_finish(&flame) &&
              hs_flame_operators(&flame, &op_flame) && hs_chrome_add(&chrome, a, 0);
    hs_text_printf(out, "%ld bytes\n", ftell(chrome.file));
    fclose(chrome.file);
    for (hs_weight weight = 0; ok && weight < HS_WEIGHT_CALLS; weight++)
        hs_flame_folded(weight % 2 ? &op_flame : &flame, weight, out);
    if (ok) {
        hs_flame_svg(&flame, HS_WEIGHT_CPU, "title", out);
        hs_flame_speedscope(&flame, HS_WEIGHT_CPU, "title", out);
        hs_flame_pprof(&flame, HS_WEIGHT_CPU, (hs_interval){0}, out);
    }
    hs_flame_free(&flame);
    hs_flame_free(&op_flame);
    return ok ? HS_OK : hs_fail_memory(err);
}

static hs_status render_queries(hs_loaded_job *results, hs_text *out, hs_error *err) {
    struct ArrowArrayStream stream;
    hs_terminal terminal = {out, true, 50};
    for (hs_report_format format = 0; format < HS_REPORT_HTML; format++)
        HS_TRY(hs_report_output(results, format, &terminal, err));
    /* An empty snapshot, so that the text is the same on every run. */
    static const hs_snapshot machine;
    hs_dashboard_render(&(hs_dashboard){&machine, "run", &results->report}, &terminal);
    for (hs_by by = 0; by < HS_BY_COUNT; by++) {
        hs_shared_top *shared;
        HS_TRY(hs_shared_top_of(results, hs_by_names[by], NULL, 0, &shared, err));
        for (hs_format format = 0; format < HS_FORMATS; format++)
            hs_top_render(&shared->top, format, &terminal);
        hs_status status = by == HS_BY_SHAPE
                               ? drain_stream(hs_shared_top_stream(shared, &stream), &stream, out, err)
                               : HS_OK;
        hs_shared_top_release(shared);
        HS_TRY(status);
    }
    HS_TRY(drain_stream(hs_loaded_job_stream(results, true, &stream), &stream, out, err));
    HS_TRY(drain_stream(hs_loaded_job_stream(results, false, &stream), &stream, out, err));
    return out->failed ? hs_fail_memory(err) : HS_OK;
}

hs_status exercise_queries(const char *path, hs_text *out, hs_error *err) {
    hs_loaded_job *results;
    HS_TRY(hs_loaded_job_load(path, 0, &results, err));
    hs_status status = render_queries(results, out, err);
    hs_loaded_job_release(results);
    return status;
}

hs_status exercise_html_and_exports(const char *path, hs_text *out, hs_error *err) {
    hs_loaded_job *results;
    HS_TRY(hs_loaded_job_load(path, 0, &results, err));
    hs_status status = hs_report_page(results, out, err);
    if (status == HS_OK && results->only.profile)
        status = render_exports(&results->only, out, err);
    hs_loaded_job_release(results);
    return status == HS_OK && out->failed ? hs_fail_memory(err) : status;
}

static hs_status compare(const char *path, hs_comparison *c, hs_text *out, hs_error *err) {
    for (hs_side side = 0; side < HS_SIDES; side++) {
        c->sides[side].wants_flame = true;
        HS_TRY(hs_run_list_add(&c->sides[side].runs, path, err));
        HS_TRY(hs_diff_side_read(&c->sides[side], (hs_progress){0}, err));
    }
    HS_TRY(hs_comparison_finish(c, err));
    c->series->direction = 1; /* Pretend that it is slower, so that the text lists the changes. */
    hs_comparison_page(c, 0.1, out);
    hs_comparison_text(c, 0.1, &(hs_terminal){out, true, 50});
    return out->failed ? hs_fail_memory(err) : HS_OK;
}

hs_status exercise_diff(const char *path, hs_text *out, hs_error *err) {
    hs_comparison c = {0};
    hs_status status = compare(path, &c, out, err);
    hs_comparison_free(&c);
    return status;
}

static void abort_on_skip(const hs_error *why) {
    CHECK(why == NULL);
}

static hs_status store_and_reload(const char *store, const hs_inference *inference, hs_head *head,
                                  hs_text *out, hs_error *err) {
    HS_TRY(hs_example_store_add(store, &inference->tokens, "+gc-stall", err));
    HS_TRY(hs_example_store_refit(store, head, abort_on_skip, err));
    hs_head_free(head);
    HS_TRY(hs_example_store_load(store, head, err));
    hs_text_printf(out, "%f", hs_probability(&head->classes[HS_CLASSES], &inference->output.embedding));
    return out->failed ? hs_fail_memory(err) : HS_OK;
}

hs_status exercise_example_store(const char *path, hs_text *out, hs_error *err) {
    hs_loaded_job *results;
    HS_TRY(hs_loaded_job_load(path, 0, &results, err));
    hs_status status = store_and_reload("store", &results->report.predictions->inference,
                                        &results->report.predictions->head, out, err);
    size_t example_count;
    hs_error unused;
    CHECK(hs_example_store_reset("store", &example_count, &unused) == HS_OK && access("store", F_OK) != 0);
    hs_loaded_job_release(results);
    return status;
}

static void dump_rows(const hs_rows *rows, const hs_column *layout, hs_text *out) {
    for (const hs_column *column = layout; column->item_size; column++) {
        const char *cells;
        memcpy((void *)&cells, (const char *)rows + column->offset, sizeof cells);
        hs_text_append(out, (hs_slice){cells, rows->len * column->item_size});
    }
}

void dump_trace(int fd, hs_read_options options, hs_text *out) {
    hs_profile *p = hs_profile_new();
    hs_error err;
    CHECK(p && lseek(fd, 0, SEEK_SET) == 0);
    if (hs_kineto_read(fd, &options, p, &err) == HS_OK) {
        dump_rows(&p->events.rows, hs_event_layout, out);
        dump_rows(&p->gpu_events.rows, hs_gpu_event_layout, out);
        dump_rows(&p->allocations.rows, hs_allocation_layout, out);
        hs_text_append(out, (hs_slice){(const char *)p->import_stats, sizeof p->import_stats});
        for (hs_str id = 0; id < hs_strings_count(&p->strings); id++)
            hs_text_printf(out, "%s\n", hs_name(p, id));
    } else {
        hs_text_add(out, "refused");
    }
    CHECK(!out->failed);
    hs_profile_free(p);
}

size_t each_file(const char *pattern, void (*visit)(const char *path)) {
    glob_t found = {0};
    size_t count = glob(pattern, GLOB_BRACE, NULL, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; i < count; i++)
        visit(found.gl_pathv[i]);
    globfree(&found);
    return count;
}
