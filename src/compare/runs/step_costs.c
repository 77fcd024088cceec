/* A window is a few steps under a profiler, so its times are both noisy and too long. It only gives shares:
 * of the time that the whole run spent in each kind of span, and between spans. */
#include "compare/runs/step_costs.h"

#include "analyze/attribution.h"

#include <math.h>

/* Where the run took longer than this many times the window, the rest was something that no window saw. */
#define MOST_STRETCH 1.5

enum { BETWEEN_SPANS = HS_SPAN_KINDS, SETTINGS };

typedef struct {
    hs_ledger *ledger;
    const hs_analysis *a;
    const hs_profile *p;
    hs_series_id series;
    hs_map index[HS_ACCOUNTS], sources;
    uint8_t *setting;       /* For each scope, the kind of span that it is in. */
    double weight;          /* Of what the windows saw, in one step. */
    double worth[SETTINGS]; /* Likewise, for time on the host. */
} clerk;

/* NULL for lack of memory. `scope` is NULL but for a line. */
static hs_expense *expense_of(clerk *c, hs_account account, hs_str name, const hs_scope *scope) {
    uint64_t key = scope ? hs_key(scope->file, scope->line) : name;
    hs_entry *entry = hs_map_item(&c->index[account], key, &c->ledger->accounts[account]);
    bool failed = !entry;
    if (entry && !entry->name) {
        hs_strings *pool = &c->ledger->strings;
        hs_str source = scope ? hs_map_get(&c->sources, key) : HS_NONE;
        const char *text = hs_name(c->p, source == HS_NONE ? 0 : source);
        *entry = (hs_entry){hs_keep(pool, hs_name(c->p, name), &failed),
                            hs_keep(pool, hs_name(c->p, scope ? scope->file : 0), &failed),
                            hs_keep(pool, text + strspn(text, " \t"), &failed), scope ? scope->line : 0,
                            scope ? scope->first_line : 0};
    }
    return failed ? NULL : &entry->expense;
}

static bool is_seen(const clerk *c, size_t window) {
    return hs_window_shows(c->a, window, c->series);
}

static bool scope_is_seen(const clerk *c, hs_scope_id id) {
    const hs_scope *scope = &c->p->scopes.at[id];
    return is_seen(c, scope->window) && !scope->worker_of && c->setting[id] != HS_SPAN_OVERHEAD;
}

static void weigh(clerk *c) {
    const hs_profile *p = c->p;
    const hs_series *series = &c->a->steps.series[c->series];
    double run_ns[SETTINGS] = {[BETWEEN_SPANS] = (double)series->mean_ns}, seen_ns[SETTINGS] = {0},
           all_ns = 0;
    for (size_t i = 0; i < p->spans.len; i++) {
        const hs_step *step = hs_step_of(&c->a->steps, i);
        double ns = step && step->timed && step->series == c->series
                        ? hs_share(p->spans.at[i].dur_ns, series->timed)
                        : 0;
        run_ns[p->spans.at[i].kind] += ns;
        run_ns[BETWEEN_SPANS] -= ns;
    }
    for (hs_scope_id id = 0; id < p->scopes.len; id++) {
        const hs_cost *cost = scope_is_seen(c, id) ? &c->a->costs[id] : &(hs_cost){0};
        seen_ns[c->setting[id]] += (double)hs_max(0, cost->self_ns - cost->backward_ns);
        seen_ns[HS_SPAN_BACKWARD] += (double)cost->backward_ns;
        all_ns += (double)cost->self_ns;
    }
    int64_t steps = p->recorded ? 0 : hs_max(1, series->count);
    for (size_t i = 0; p->recorded && i < p->windows.len; i++)
        steps += is_seen(c, i) ? c->a->steps.windows[i].steps : 0;
    c->weight = steps ? 1 / (double)steps : all_ns > 0 ? (double)series->mean_ns / all_ns : 0;
    for (int setting = 0; setting < SETTINGS; setting++)
        c->worth[setting] = p->recorded && seen_ns[setting] > 0
                                ? fmin(fmax(0, run_ns[setting]) / seen_ns[setting], MOST_STRETCH * c->weight)
                                : c->weight;
}

static bool add_scopes(clerk *c, hs_account account, hs_scope_kind kind) {
    hs_scope_id *owners = hs_new_ids(c->p->scopes.len);
    bool ok = owners;
    for (hs_scope_id id = 0; ok && id < c->p->scopes.len; id++) {
        const hs_scope *scope = &c->p->scopes.at[id];
        owners[id] = scope->kind == kind ? id : scope->parent == HS_NONE ? HS_NONE : owners[scope->parent];
        if (owners[id] == HS_NONE || !scope_is_seen(c, id))
            continue;
        const hs_scope *owner = &c->p->scopes.at[owners[id]];
        const hs_cost *cost = &c->a->costs[id];
        hs_expense *expense = expense_of(c, account, owner->name, kind == HS_SCOPE_LINE ? owner : NULL);
        if (!(ok = expense))
            break;
        expense->cpu_ns += c->worth[c->setting[id]] * (double)hs_max(0, cost->self_ns - cost->backward_ns) +
                           c->worth[HS_SPAN_BACKWARD] * (double)cost->backward_ns;
        expense->device_ns += c->weight * (double)cost->device_ns;
        expense->bytes += c->weight * (double)(cost->host_bytes + cost->device_bytes);
        expense->calls += owner == scope ? c->weight * (double)scope->hits : 0;
    }
    free(owners);
    return ok;
}

/* A checkpoint or a collection may come too seldom for a window, but each is timed all through the run. */
static bool add_pauses(clerk *c) {
    const hs_steps *steps = &c->a->steps;
    double *paused_ns = hs_new(double, c->p->scopes.len);
    for (size_t i = 0; paused_ns && i < c->p->pauses.len; i++) {
        const hs_pause *pause = &c->p->pauses.at[i];
        size_t begun = hs_steps_until(steps, pause->start_ns);
        const hs_step *step = begun ? &steps->list.at[begun - 1] : NULL;
        hs_scope_id line = hs_scope_nearest(c->p, pause->scope, HS_SCOPE_LINE);
        if (line != HS_NONE && step && step->timed && step->series == c->series &&
            pause->start_ns < step->end_ns)
            paused_ns[line] += hs_share(pause->dur_ns, steps->series[c->series].timed);
    }
    bool ok = paused_ns;
    for (hs_scope_id id = 0; ok && id < c->p->scopes.len; id++) {
        const hs_scope *scope = &c->p->scopes.at[id];
        hs_expense *expense =
            paused_ns[id] > 0 ? expense_of(c, HS_OF_LINES, scope->name, scope) : &(hs_expense){0};
        if ((ok = expense))
            expense->cpu_ns = fmax(expense->cpu_ns, paused_ns[id]);
    }
    free(paused_ns);
    return ok;
}

static bool is_listed(const clerk *c, hs_row row) {
    return row != HS_NONE && c->p->events.kind[row] != HS_EVENT_FRAME &&
           !hs_event_is(c->a, row, HS_IS_STEP | HS_IS_HIDDEN);
}

static bool add_op_time(clerk *c, hs_row row, double ns, double calls) {
    hs_expense *expense =
        is_listed(c, row) ? expense_of(c, HS_OF_OPS, c->p->events.name[row], NULL) : &(hs_expense){0};
    if (expense) {
        expense->cpu_ns += ns;
        expense->calls += calls;
    }
    return expense;
}

static double worth_of_event(const clerk *c, hs_row row) {
    hs_row outer = c->a->outer_op[row];
    hs_scope_id scope = hs_event_scope(c->a, row);
    return outer != HS_NONE && hs_event_is_backward(c->a, outer) ? c->worth[HS_SPAN_BACKWARD]
           : scope != HS_NONE                                    ? c->worth[c->setting[scope]]
                                                                 : c->weight;
}

static bool add_ops(clerk *c) {
    const hs_events *events = &c->p->events;
    for (hs_row row = 0; row < events->rows.len; row++) {
        hs_row parent = c->a->parent[row];
        double ns = (double)events->dur_ns[row];
        if (is_seen(c, hs_windows_until(c->p, events->start_ns[row]) - 1) &&
            !(add_op_time(c, row, ns * worth_of_event(c, row), c->weight) &&
              (parent == HS_NONE || add_op_time(c, parent, -ns * worth_of_event(c, parent), 0))))
            return false;
    }
    return true;
}

static bool add_kernels(clerk *c) {
    const hs_work *work = &c->p->work;
    for (hs_row row = 0; row < work->rows.len; row++) {
        if (work->kind[row] == HS_WORK_ANNOTATION ||
            !is_seen(c, hs_windows_until(c->p, work->start_ns[row]) - 1))
            continue;
        hs_expense *expense = expense_of(c, HS_OF_KERNELS, work->name[row], NULL);
        if (!expense)
            return false;
        expense->device_ns += c->weight * (double)work->dur_ns[row];
        expense->calls += c->weight;
    }
    return true;
}

bool hs_ledger_fill(hs_ledger *ledger, const hs_analysis *a, hs_series_id id) {
    const hs_profile *p = a->profile;
    clerk c = {ledger, a, p, id, .setting = hs_new(uint8_t, p->scopes.len)};
    bool ok = c.setting && hs_profile_sources(p, &c.sources);
    for (size_t i = 0; ok && i < p->scopes.len; i++) {
        const hs_scope *scope = &p->scopes.at[i];
        c.setting[i] = scope->kind == HS_SCOPE_ACTIVITY && scope->line < HS_SPAN_KINDS ? (uint8_t)scope->line
                       : scope->parent == HS_NONE ? BETWEEN_SPANS
                                                  : c.setting[scope->parent];
    }
    if (ok)
        weigh(&c);
    ledger->weight = c.weight;
    ok = ok && add_scopes(&c, HS_OF_LINES, HS_SCOPE_LINE) && add_scopes(&c, HS_OF_MODULES, HS_SCOPE_MODULE) &&
         add_pauses(&c) && add_ops(&c) && add_kernels(&c);
    for (hs_account account = 0; account < HS_ACCOUNTS; account++)
        hs_map_free(&c.index[account]);
    hs_map_free(&c.sources);
    free(c.setting);
    return ok;
}

void hs_ledger_free(hs_ledger *ledger) {
    for (hs_account account = 0; account < HS_ACCOUNTS; account++)
        hs_vec_free(&ledger->accounts[account]);
    hs_strings_free(&ledger->strings);
    *ledger = (hs_ledger){0};
}
