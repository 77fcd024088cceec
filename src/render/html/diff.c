/* The data of the page of `hotstep diff`: the command's JSON, its headlines, and each side's median flame. */
#include "render/diff/diff.h"
#include "render/html/page.h"
#include "render/html/parts.h"

enum { MAX_FLAME_NODES = 6000 };

/* The factor that turns the flame's CPU times into those of one step. The profiler slows the steps that it
 * sees, so in a recorded run the flame is scaled to add up to the mean step of the whole run. */
static double cpu_weight(const hs_diff_run *run) {
    const hs_flame *f = &run->flame;
    int64_t profiled_ns = 0;
    for (size_t i = 1; i < f->nodes.len; i++)
        if (f->nodes.at[i].depth == 1 && f->frames.at[f->nodes.at[i].frame].kind != HS_FRAME_GROUP)
            profiled_ns += f->nodes.at[i].total[HS_WEIGHT_CPU];
    if (run->listed->input.is_run && profiled_ns > 0)
        return hs_block_ns(&run->timings->whole) / (double)profiled_ns;
    return run->costs->weight;
}

/* The page multiplies the flame's totals by "weights", to get the costs of one step at the batch size and
 * machine speed of the earlier side. */
static void write_side(hs_json_writer *w, const hs_comparison *c, hs_side side) {
    const hs_diff_run *run = &c->sides[side].median;
    hs_step_change change =
        side == HS_AFTER ? c->series->change : (hs_step_change){.machine_ratio = 1, .batch_ratio = 1};
    hs_json_write_open(w, NULL, '{', true);
    hs_html_write_name(w, "path", run->listed->path);
    hs_json_write_open(w, "weights", '{', true);
    hs_json_write_significant(w, "cpu", cpu_weight(run) / change.batch_ratio / change.machine_ratio);
    hs_json_write_significant(w, "device", run->costs->weight / change.batch_ratio);
    hs_json_write_significant(w, "memory", run->costs->weight / change.batch_ratio);
    hs_json_write_close(w, '}');
    hs_html_write_flame(w, "flame", &run->flame, MAX_FLAME_NODES);
    hs_json_write_close(w, '}');
}

void hs_comparison_page(const hs_comparison *c, double gate, hs_text *out) {
    hs_text json = {0}, part = {0};
    hs_json_writer w = {.out = &json};
    hs_json_write_open(&w, NULL, '{', true);
    hs_json_write_string(&w, "version", HS_VERSION);
    hs_comparison_json(c, gate, &part);
    hs_json_write_raw(&w, "comparison", hs_text_string(&part));
    hs_json_write_open(&w, "headlines", '[', true);
    for (hs_series_id id = 0; id < HS_SERIES_COUNT && c->series[id].exists; id++) {
        hs_text_clear(&part);
        hs_format_series_diff(&part, c, id);
        hs_json_write_string(&w, NULL, hs_text_string(&part));
    }
    hs_json_write_close(&w, ']');
    hs_json_write_open(&w, "sides", '[', true);
    for (hs_side side = 0; side < HS_SIDES; side++)
        write_side(&w, c, side);
    hs_json_write_close(&w, ']');
    hs_json_write_close(&w, '}');
    json.failed |= part.failed;
    hs_text_free(&part);
    hs_html_embed_data(&json, out);
}
