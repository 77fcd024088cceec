/* cost_table.c: the table's names and accessors. */
#include "analyze/costs/cost_table.h"

const char *const hs_work_keys[HS_WORKS] = {
    "matrix_products", "other_operators", "native",          "python",   "io",
    "waiting",         "waiting_for_gil", "other_processes", "unsampled"};

const char *const hs_work_labels[HS_WORKS] = {
    "matrix products", "other operators",     "native code",     "Python",           "I/O",
    "waiting",         "waiting for the GIL", "other processes", "outside operators"};

const hs_work hs_work_of_state[HS_STATES] = {HS_WORK_PYTHON, HS_WORK_NATIVE, HS_WORK_IO, HS_WORK_WAITING,
                                             HS_WORK_WAITING_FOR_GIL};

const char *hs_activity_key(const hs_cost_totals *totals, hs_activity activity) {
    static const char *const keys[HS_ACTIVITIES] = {"startup",    "compilation", "rollout", "training",
                                                    "evaluation", "checkpoint",  "other",   "other"};
    return keys[activity == HS_ACTIVITY_TRAINING && !totals->trains ? HS_ACTIVITY_EVALUATION : activity];
}

const char *hs_activity_label(const hs_cost_totals *totals, hs_activity activity) {
    static const char *const labels[HS_ACTIVITIES] = {"start-up",           "compilation", "rollout",
                                                      "training",           "validation",  "checkpoints",
                                                      "hotstep's own work", "other"};
    return activity == HS_ACTIVITY_TRAINING && !totals->trains ? "inference" : labels[activity];
}

const hs_cost_cell *hs_cost_cell_at(const hs_cost_table *table, int64_t time_ns) {
    size_t begun = hs_count_until(table->pieces.at, table->pieces.len, sizeof *table->pieces.at, time_ns);
    uint32_t cell = begun ? table->pieces.at[begun - 1].cell : HS_NONE;
    return cell == HS_NONE ? NULL : &table->cells.at[cell];
}

double hs_cost_op_scale(const hs_cost_cell *cell) {
    if (!cell)
        return 0;
    return hs_cell_op_ns(cell) ? hs_share(hs_cell_op_ns(cell), cell->profiled.op_ns)
                               : hs_cost_rest_scale(cell);
}

double hs_cost_kernel_scale(const hs_cost_cell *cell) {
    return cell ? hs_share(cell->kernel_ns, cell->profiled.kernel_ns) : 0;
}

double hs_cost_rest_scale(const hs_cost_cell *cell) {
    if (!cell)
        return 0;
    int64_t op_ns = hs_cell_op_ns(cell);
    return hs_share(hs_cell_host_ns(cell) - op_ns, cell->profiled.ns - (op_ns ? cell->profiled.op_ns : 0));
}

void hs_cost_table_free(hs_cost_table *table) {
    hs_vec_free(&table->cells);
    hs_vec_free(&table->library);
    hs_vec_free(&table->pieces);
    free(table->sample_cells);
    free(table->scope_ns);
    free(table->backward_ns);
    *table = (hs_cost_table){0};
}
