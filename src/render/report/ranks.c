/* The measurements at the top of a text report, for several ranks side by side. */
#include "base/units.h"
#include "format/grid_text.h"
#include "render/report/report.h"

/* Column ids. Ids below RANK are phases. Those from BUSY on come from profiled windows or traces. */
enum {
    RANK = HS_PHASES,
    STEPS,
    MEDIAN,
    MEAN,
    STEP_WAIT,
    EVALUATIONS,
    BUSY,
    IDLE,
    EXPOSED,
    PROFILED_WAIT,
    CAME_LAST
};

typedef struct {
    const hs_report *report;
    bool recent; /* Show the latest steps instead of the whole run. */
} rank_table;

static const hs_step_stats *steps_in(const rank_table *ranks, size_t row) {
    const hs_rank_summary *rank = &ranks->report->ranks.at[row];
    return ranks->recent ? &rank->status.recent : &rank->series[HS_SERIES_MAIN];
}

static hs_cell rank_cell(const hs_grid *grid, size_t row, int id) {
    const hs_rank_summary *rank = &((const rank_table *)grid->data)->report->ranks.at[row];
    const hs_step_stats *steps = steps_in(grid->data, row);
    const hs_device *device = rank->devices.len ? rank->devices.at : NULL;
    switch (id) {
    case RANK: return (hs_cell){.number = rank->rank};
    case STEPS: return (hs_cell){.number = steps->count};
    case MEDIAN: return (hs_cell){.number = steps->count ? steps->median_ns : HS_UNKNOWN};
    case MEAN: return (hs_cell){.number = steps->count ? steps->mean_ns : HS_UNKNOWN};
    case EVALUATIONS: return (hs_cell){.number = rank->series[HS_SERIES_EVALUATION].count};
    case STEP_WAIT: return (hs_cell){.number = steps->wait_ns ? steps->wait_ns : HS_UNKNOWN};
    case BUSY: return (hs_cell){.number = device ? device->busy_ns : HS_UNKNOWN};
    case IDLE: return (hs_cell){.number = device ? device->idle_ns : HS_UNKNOWN};
    case EXPOSED: return (hs_cell){.number = device ? device->exposed_ns : HS_UNKNOWN};
    case PROFILED_WAIT: return (hs_cell){.number = rank->wait.collectives ? rank->wait.wait_ns : HS_UNKNOWN};
    case CAME_LAST: return (hs_cell){.number = rank->wait.collectives ? rank->wait.late : HS_UNKNOWN};
    default: return (hs_cell){.number = steps->phase_ns[id] ? steps->phase_ns[id] : HS_UNKNOWN};
    }
}

/* Whether one rank's value justifies the column. */
static bool is_cell_notable(const hs_grid *grid, size_t row, int id) {
    const hs_step_stats *steps = steps_in(grid->data, row);
    int64_t value = rank_cell(grid, row, id).number;
    if (value == HS_UNKNOWN)
        return false;
    switch (id) {
    case MEAN: return hs_mean_differs_from_median(steps);
    case EVALUATIONS: return value != 0;
    case HS_PHASE_PREP:
    case HS_PHASE_LOSS:
    case HS_PHASE_OTHER: return hs_share(value, steps->mean_ns) >= 0.05;
    default: return true;
    }
}

static bool is_column_shown(const hs_grid *grid, int id) {
    const rank_table *ranks = grid->data;
    /* A recorded run has the waits of every step, which supersede the waits seen in its profiled windows. */
    if (id >= PROFILED_WAIT && steps_in(ranks, 0)->wait_ns)
        return false;
    if (id >= BUSY && ranks->recent)
        return false;
    for (size_t row = 0; row < grid->row_count; row++)
        if (is_cell_notable(grid, row, id))
            return true;
    return false;
}

void hs_report_put_rank_table(const hs_terminal *t, const hs_report *report, bool recent) {
    static const hs_grid_column columns[] = {
        {"", HS_CELL_INTEGER, RANK, "rank"},
        {"", HS_CELL_INTEGER, STEPS, "steps"},
        {"", HS_CELL_TIME, MEDIAN, "each"},
        {"", HS_CELL_TIME, MEAN, "mean"},
        {"", HS_CELL_TIME, HS_PHASE_FETCH, "fetch"},
        {"", HS_CELL_TIME, HS_PHASE_PREP, "prep"},
        {"", HS_CELL_TIME, HS_PHASE_FORWARD, "forward"},
        {"", HS_CELL_TIME, HS_PHASE_LOSS, "loss"},
        {"", HS_CELL_TIME, HS_PHASE_BACKWARD, "backward"},
        {"", HS_CELL_TIME, HS_PHASE_OPTIMIZER, "optimizer"},
        {"", HS_CELL_TIME, HS_PHASE_OTHER, "other"},
        {"", HS_CELL_TIME, STEP_WAIT, "waiting"},
        {"", HS_CELL_INTEGER, EVALUATIONS, "eval steps"},
        {"", HS_CELL_TIME, BUSY, "GPU busy"},
        {"", HS_CELL_TIME, IDLE, "GPU idle"},
        {"", HS_CELL_TIME, EXPOSED, "exposed comm"},
        {"", HS_CELL_TIME, PROFILED_WAIT, "waits"},
        {"", HS_CELL_INTEGER, CAME_LAST, "came last"},
    };
    hs_grid grid = {.data = &(rank_table){report, recent}, .row_count = report->ranks.len, .cell = rank_cell};
    for (size_t i = 0; i < HS_COUNT(columns); i++)
        if (is_column_shown(&grid, columns[i].id))
            grid.columns[grid.column_count++] = columns[i];
    hs_grid_put(t, &grid, 2);
}

/* Names the rank that caused the most waiting in the profiled collectives. */
static void put_profiled_straggler(const hs_terminal *t, const hs_report *report) {
    const hs_rank_summary *straggler = report->ranks.at;
    int64_t total_ns = 0;
    for (size_t i = 0; i < report->ranks.len; i++) {
        const hs_rank_summary *rank = &report->ranks.at[i];
        total_ns += rank->wait.caused_ns;
        if (rank->wait.caused_ns > straggler->wait.caused_ns)
            straggler = rank;
    }
    if (total_ns <= 0)
        return;
    hs_text sentence = {0};
    hs_text_printf(&sentence,
                   "The others wait most for rank %s: it came last to %s of %s collectives, and caused %s of "
                   "all the waiting.",
                   hs_number(straggler->rank).text, hs_number(straggler->wait.late).text,
                   hs_number(straggler->wait.collectives).text,
                   hs_percent(hs_share(straggler->wait.caused_ns, total_ns)).text);
    hs_put_paragraph(t, &sentence, HS_PLAIN);
}

/* Finds the straggler from the waits of every step. The rank that waits least is the last to reach the
 * collectives, so its wait is their own cost; what the others wait beyond that is spent waiting for it. */
static void put_step_straggler(const hs_terminal *t, const hs_report *report) {
    const hs_rank_summary *straggler = report->ranks.at;
    int64_t total_ns = 0;
    for (size_t i = 0; i < report->ranks.len; i++) {
        const hs_rank_summary *rank = &report->ranks.at[i];
        total_ns += rank->series->wait_ns;
        if (rank->series->wait_ns < straggler->series->wait_ns)
            straggler = rank;
    }
    int64_t own_ns = straggler->series->wait_ns;
    int64_t others_ns = (total_ns - own_ns) / hs_max(1, (int64_t)report->ranks.len - 1);
    hs_text sentence = {0};
    hs_text_add(&sentence, "Waiting is the part of those phases in which a rank is held up by collectives.");
    if (others_ns / 2 >= own_ns && hs_share(others_ns - own_ns, straggler->series->mean_ns) >= 0.1)
        hs_text_printf(&sentence, " The others wait for rank %s, by %s in the mean step.",
                       hs_number(straggler->rank).text, hs_duration(others_ns - own_ns).text);
    hs_put_paragraph(t, &sentence, HS_PLAIN);
}

void hs_report_put_ranks(const hs_terminal *t, const hs_report *report) {
    assert(report->ranks.len > 1);
    hs_put_style(t, HS_BOLD);
    hs_text_printf(t->out, "%zu ranks\n\n", report->ranks.len);
    hs_report_put_rank_table(t, report, false);
    hs_text_add(t->out, "\n");
    if (report->ranks.at->series->wait_ns)
        put_step_straggler(t, report);
    else
        put_profiled_straggler(t, report);
}
