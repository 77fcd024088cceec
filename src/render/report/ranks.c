/* The measurements at the top of a text report, for several ranks side by side. */
#include "base/units.h"
#include "format/grid_text.h"
#include "render/report/report.h"

enum { RANK = HS_PHASES, STEPS, STEP, MEAN, HELD_UP, EVALUATIONS, BUSY, IDLE, EXPOSED, WAIT, LATE };

typedef struct {
    const hs_report *report;
    bool latest;
} table;

static const hs_series *steps_in(const table *ranks, size_t row) {
    const hs_rank_summary *rank = &ranks->report->ranks.at[row];
    return ranks->latest ? &rank->pulse.recent : &rank->series[HS_SERIES_MAIN];
}

static hs_cell rank_cell(const hs_grid *grid, size_t row, int id) {
    const hs_rank_summary *rank = &((const table *)grid->data)->report->ranks.at[row];
    const hs_series *steps = steps_in(grid->data, row);
    const hs_device *device = rank->devices.len ? rank->devices.at : NULL;
    switch (id) {
    case RANK: return (hs_cell){.number = rank->rank};
    case STEPS: return (hs_cell){.number = steps->count};
    case STEP: return (hs_cell){.number = steps->count ? steps->median_ns : HS_UNKNOWN};
    case MEAN: return (hs_cell){.number = steps->count ? steps->mean_ns : HS_UNKNOWN};
    case EVALUATIONS: return (hs_cell){.number = rank->series[HS_SERIES_EVALUATION].count};
    case HELD_UP: return (hs_cell){.number = steps->wait_ns ? steps->wait_ns : HS_UNKNOWN};
    case BUSY: return (hs_cell){.number = device ? device->busy_ns : HS_UNKNOWN};
    case IDLE: return (hs_cell){.number = device ? device->idle_ns : HS_UNKNOWN};
    case EXPOSED: return (hs_cell){.number = device ? device->exposed_ns : HS_UNKNOWN};
    case WAIT: return (hs_cell){.number = rank->wait.collectives ? rank->wait.wait_ns : HS_UNKNOWN};
    case LATE: return (hs_cell){.number = rank->wait.collectives ? rank->wait.late : HS_UNKNOWN};
    default: return (hs_cell){.number = steps->phase_ns[id] ? steps->phase_ns[id] : HS_UNKNOWN};
    }
}

/* A recording has the waits of all its steps, which say more than those of its windows. */
static bool is_worth_a_column(const hs_grid *grid, int id) {
    const table *ranks = grid->data;
    bool is_minor = id == HS_PHASE_PREP || id == HS_PHASE_LOSS || id == HS_PHASE_OTHER;
    if ((id >= WAIT && steps_in(ranks, 0)->wait_ns) || (id >= BUSY && ranks->latest))
        return false;
    for (size_t row = 0; row < grid->row_count; row++) {
        int64_t value = rank_cell(grid, row, id).number;
        if ((id == MEAN && !hs_mean_is_apart(steps_in(ranks, row))) || (id == EVALUATIONS && !value))
            continue;
        if (value != HS_UNKNOWN && (!is_minor || hs_share(value, steps_in(ranks, row)->mean_ns) >= 0.05))
            return true;
    }
    return false;
}

void hs_put_rank_table(const hs_terminal *t, const hs_report *report, bool latest) {
    static const hs_grid_column columns[] = {
        {"", HS_CELL_INTEGER, RANK, "rank"},
        {"", HS_CELL_INTEGER, STEPS, "steps"},
        {"", HS_CELL_TIME, STEP, "each"},
        {"", HS_CELL_TIME, MEAN, "mean"},
        {"", HS_CELL_TIME, HS_PHASE_FETCH, "fetch"},
        {"", HS_CELL_TIME, HS_PHASE_PREP, "prep"},
        {"", HS_CELL_TIME, HS_PHASE_FORWARD, "forward"},
        {"", HS_CELL_TIME, HS_PHASE_LOSS, "loss"},
        {"", HS_CELL_TIME, HS_PHASE_BACKWARD, "backward"},
        {"", HS_CELL_TIME, HS_PHASE_OPTIMIZER, "optimizer"},
        {"", HS_CELL_TIME, HS_PHASE_OTHER, "other"},
        {"", HS_CELL_TIME, HELD_UP, "waiting"},
        {"", HS_CELL_INTEGER, EVALUATIONS, "eval steps"},
        {"", HS_CELL_TIME, BUSY, "GPU busy"},
        {"", HS_CELL_TIME, IDLE, "GPU idle"},
        {"", HS_CELL_TIME, EXPOSED, "exposed comm"},
        {"", HS_CELL_TIME, WAIT, "waits"},
        {"", HS_CELL_INTEGER, LATE, "came last"},
    };
    hs_grid grid = {.data = &(table){report, latest}, .row_count = report->ranks.len, .cell = rank_cell};
    for (size_t i = 0; i < HS_COUNT(columns); i++)
        if (is_worth_a_column(&grid, columns[i].id))
            grid.columns[grid.column_count++] = columns[i];
    hs_grid_terminal(t, &grid, 2);
}

static void put_latest(const hs_terminal *t, const hs_report *report) {
    const hs_rank_summary *latest = report->ranks.at;
    int64_t all_ns = 0;
    for (size_t i = 0; i < report->ranks.len; i++) {
        all_ns += report->ranks.at[i].wait.caused_ns;
        latest = report->ranks.at[i].wait.caused_ns > latest->wait.caused_ns ? &report->ranks.at[i] : latest;
    }
    if (all_ns <= 0)
        return;
    hs_text sentence = {0};
    hs_text_printf(&sentence,
                   "The others wait most for rank %s: it came last to %s of %s collectives, and caused %s of "
                   "all the waiting.",
                   hs_number(latest->rank).text, hs_number(latest->wait.late).text,
                   hs_number(latest->wait.collectives).text,
                   hs_percent(hs_share(latest->wait.caused_ns, all_ns)).text);
    hs_put_paragraph(t, &sentence, HS_PLAIN);
}

/* The rank that is held up least comes last, and its wait is what the collectives themselves take. */
static void put_least_held_up(const hs_terminal *t, const hs_report *report) {
    const hs_rank_summary *least = report->ranks.at;
    int64_t all_ns = 0;
    for (size_t i = 0; i < report->ranks.len; i++) {
        const hs_rank_summary *rank = &report->ranks.at[i];
        all_ns += rank->series->wait_ns;
        least = rank->series->wait_ns < least->series->wait_ns ? rank : least;
    }
    int64_t own_ns = least->series->wait_ns,
            others_ns = (all_ns - own_ns) / hs_max(1, (int64_t)report->ranks.len - 1);
    hs_text sentence = {0};
    hs_text_add(&sentence, "Waiting is the part of those phases in which a rank is held up by collectives.");
    if (others_ns / 2 >= own_ns && hs_share(others_ns - own_ns, least->series->mean_ns) >= 0.1)
        hs_text_printf(&sentence, " The others wait for rank %s, by %s in the mean step.",
                       hs_number(least->rank).text, hs_duration(others_ns - own_ns).text);
    hs_put_paragraph(t, &sentence, HS_PLAIN);
}

void hs_put_ranks(const hs_terminal *t, const hs_report *report) {
    hs_put_style(t, HS_BOLD);
    hs_text_printf(t->out, "%zu ranks\n\n", report->ranks.len);
    hs_put_rank_table(t, report, false);
    hs_text_add(t->out, "\n");
    (report->ranks.at->series->wait_ns ? put_least_held_up : put_latest)(t, report);
}
