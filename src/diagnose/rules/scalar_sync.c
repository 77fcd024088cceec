#include "analyze/attribution.h"
#include "diagnose/rule.h"

#include <math.h>

#define MIN_SHARE 0.15
#define MIN_GPU_SHARE 0.10
#define READ_LATENCY_NS (50 * HS_US)
enum { MIN_READS_PER_STEP = 16, MAX_OPS_PER_READ = 4, MIN_SYNCS = 3 };

/* An optimizer reads its step counts, and a loader collates numbers; neither is the script's doing. */
static bool is_scripts_own(const hs_rule_context *c, hs_row row) {
    hs_row outer = c->a->outer_op[row];
    return (outer == HS_NONE || !hs_event_is_backward(c->a, outer)) &&
           !hs_context_in_span(c, row, HS_SPAN_OPTIMIZER) && !hs_context_in_span(c, row, HS_SPAN_FETCH);
}

/* ---- On a CPU, the cost is that of the calls. ---- */

typedef struct {
    hs_str file;
    uint32_t first, last, window;
    int64_t ns, ops, reads, writes, prints;
} line_range;

/* The line, or the outermost loop around it whose passes are independent and take no step. */
static line_range range_around(const hs_rule_context *c, hs_scope_id scope) {
    const hs_profile *p = c->profile;
    const hs_scope *line = &p->scopes.at[scope];
    line_range s = {line->file, line->line, line->line, line->window};
    for (const hs_source_note *loop = p->source_notes.at; loop != hs_vec_end(&p->source_notes); loop++) {
        bool widens = loop->kind == HS_SOURCE_INDEPENDENT_LOOP && loop->file == s.file &&
                      loop->first <= s.first && loop->last >= s.last;
        for (size_t id = 0; widens && id < p->scopes.len; id++)
            if (p->scopes.at[id].kind == HS_SCOPE_SPAN && p->scopes.at[id].line != HS_SPAN_OVERHEAD)
                widens = !hs_scope_under_lines(p, (hs_scope_id)id, loop->file, loop->first, loop->last);
        if (widens)
            s = (line_range){s.file, loop->first, loop->last, s.window};
    }
    return s;
}

static void measure(const hs_rule_context *c, line_range *s) {
    const hs_profile *p = c->profile;
    for (hs_scope_id id = 0; id < p->scopes.len; id++)
        s->ns +=
            p->scopes.at[id].window == s->window && hs_scope_under_lines(p, id, s->file, s->first, s->last)
                ? c->a->costs[id].self_ns
                : 0;
    for (hs_row row = 0; row < p->events.rows.len; row++) {
        if (c->a->outer_op[row] != row || hs_event_is_backward(c->a, row) ||
            !hs_scope_under_lines(p, c->a->scope[row], s->file, s->first, s->last))
            continue;
        s->ops++;
        s->reads += hs_event_is(c->a, row, HS_IS_READ);
        s->writes += hs_event_is(c->a, row, HS_IS_WRITE);
        s->prints += strcmp(hs_name(p, p->events.name[row]), "aten::masked_select") == 0;
    }
}

static bool report_on_host(hs_rule_context *c, hs_line_costs *reads, double share, int64_t steps,
                           bool prints) {
    hs_finding f = {
        .severity = HS_WARNING,
        .saving = share,
        .evidence = {{"reads_per_step", hs_share(reads->all.count, steps)}, {"run_share", share}},
    };
    hs_line_costs_locate(reads, c, &f);
    hs_format_function(&f.message, c->profile, hs_line_costs_top(reads).scope, "the loop");
    hs_text_printf(&f.message, " spends %s of the run %s", hs_percent(share).text,
                   prints ? "turning tensors into text" : "reading tensors one number at a time");
    hs_text_printf(&f.detail, "each step brings %s values to Python, by %s",
                   hs_number(reads->all.count / steps).text,
                   prints ? "printing or formatting" : ".item(), float() or a branch on a tensor");
    hs_text_add(
        &f.fix,
        prints ? "log a number or two instead, or only once in many steps"
               : "reduce whole tensors and read the result once, or take all the values with one .tolist()");
    return hs_rule_add_finding(c, &f);
}

static bool check_lines(hs_rule_context *c, hs_line_costs *reads) {
    hs_line_costs wasteful = {0};
    double total = 0;
    int64_t steps = 1;
    bool prints = false;
    line_range *found = hs_new(line_range, reads->len);
    if (!found)
        return false;
    size_t len = 0;
    for (size_t index = 0; index < reads->len; index++) {
        const hs_line_cost *line = &reads->lines[index];
        if (line->scope == HS_NONE || c->profile->scopes.at[line->scope].window == HS_NONE || line->count < 4)
            continue;
        line_range s = range_around(c, line->scope);
        const hs_window_steps *seen = &c->a->steps.windows[s.window];
        bool is_known = false;
        for (size_t i = 0; i < len; i++)
            is_known |= found[i].file == s.file && found[i].first == s.first;
        measure(c, &s);
        /* A loop that also fills in a result is python-loop's. */
        if (s.reads < MIN_READS_PER_STEP * hs_max(1, seen->steps) && !s.prints)
            continue;
        if (!s.prints && (s.ops > MAX_OPS_PER_READ * s.reads + s.reads / 4 || s.writes * 4 > s.reads))
            continue;
        hs_line_costs_add_line(&wasteful, c, *line);
        if (is_known)
            continue;
        found[len++] = s;
        total += hs_cost_tiny_ops_share(c, s.window, s.ns, 0) * hs_cost_window_run_share(c, s.window);
        steps = len > 1 ? steps : hs_max(1, seen->steps);
        prints |= len == 1 && s.prints;
    }
    bool is_cheap = total < MIN_SHARE * c->active_share;
    for (size_t i = 0; !is_cheap && i < len; i++)
        hs_context_claim_lines(c, found[i].file, found[i].first, found[i].last);
    free(found);
    return is_cheap || report_on_host(c, &wasteful, fmin(total, 0.95), steps, prints);
}

static bool check_host(hs_rule_context *c) {
    const hs_events *events = &c->profile->events;
    hs_line_costs reads = {0};
    int64_t since_ns = 0, ops = 0;
    double in_runs = 0; /* The time from a read to the next, where next to nothing lies between them. */
    for (hs_row row = 0; row < events->rows.len; row++) {
        if (c->a->outer_op[row] != row || events->thread[row] != c->a->main_thread)
            continue;
        ops += hs_event_is(c->a, row, HS_IS_LAYER | HS_IS_WRITE) ? MAX_OPS_PER_READ : 1;
        if (!hs_event_is(c->a, row, HS_IS_READ) || !is_scripts_own(c, row))
            continue;
        hs_line_costs_add(&reads, c, hs_event_scope(c->a, row), events->dur_ns[row],
                          hs_cost_share(c, events->start_ns[row], events->dur_ns[row]));
        int64_t gap_ns = hs_event_end(events, row) - since_ns;
        in_runs += reads.all.count > 1 && ops <= MAX_OPS_PER_READ && gap_ns < 200 * HS_US
                       ? hs_cost_share(c, since_ns, gap_ns)
                       : 0;
        since_ns = hs_event_end(events, row);
        ops = 0;
    }
    hs_line_costs_top(&reads);
    if (c->profile->recorded)
        return check_lines(c, &reads);
    return in_runs < MIN_SHARE || reads.all.count < MIN_READS_PER_STEP * hs_cost_profiled_steps(c) ||
           report_on_host(c, &reads, in_runs, hs_cost_profiled_steps(c), false);
}

/* ---- On a GPU, the host loses its lead. ---- */

/* Adds to the set `downloads` each outermost operator that copies to the host, and each runtime call that
 * copies into pageable memory. False if out of memory. */
static bool find_downloads(const hs_rule_context *c, hs_map *downloads) {
    bool ok = true;
    for (hs_compute_event event = {0}; ok && hs_cost_next_compute_event(c, &event);) {
        if (event.op == HS_NONE || !hs_gpu_event_is(c->a, event.kernel, HS_KERNEL_D2H))
            continue;
        ok = hs_map_put(downloads, event.op, event.kernel);
        if (ok && hs_gpu_event_is(c->a, event.kernel, HS_KERNEL_TO_PAGEABLE))
            ok = hs_map_put(downloads, c->a->launch[event.kernel], event.kernel);
    }
    return ok;
}

/* A copy to the host waits as item() does. A call outside any operator is the script's own synchronize(). */
static bool waits_for_value(const hs_rule_context *c, hs_row call, const hs_map *downloads) {
    hs_row outer = c->a->outer_op[call];
    if (outer == HS_NONE || !hs_event_is(c->a, call, HS_IS_SYNC) ||
        hs_event_is(c->a, call, HS_IS_DEVICE_FREE))
        return false;
    if (hs_event_is(c->a, outer, HS_IS_READ))
        return true;
    /* An asynchronous copy blocks only if its target is pageable. A blocking copy into pinned memory waits in
     * a second call, which synchronizes the stream. */
    if (hs_event_is(c->a, call, HS_IS_ASYNC))
        return hs_map_get(downloads, call) != HS_NONE;
    return hs_map_get(downloads, outer) != HS_NONE;
}

/* Whose code reads a value. Each needs another fix. */
typedef enum { BY_SCRIPT, BY_SCALER, BY_OPTIMIZER, READERS } reader;

static const struct {
    const char *name; /* NULL for the script, which is named by its function. */
    const char *examples, *fix;
} reader_texts[READERS] = {
    [BY_SCRIPT] = {NULL, ".item(), .cpu() or a branch on a tensor",
                   "sum on the GPU, and read the total once for each logging interval"},
    [BY_SCALER] = {"GradScaler.step()", "its check for overflowed gradients",
                   "give the optimizer fused=True, which leaves GradScaler's check on the GPU, or use "
                   "bfloat16, which needs no scaler"},
    [BY_OPTIMIZER] =
        {"the optimizer", ".item() on its state",
         "use a variant of the optimizer that reads nothing back, such as fused=True or capturable=True"},
};

/* Whether a backward pass runs inside an optimizer's range, which then holds the script's code too. */
static bool has_closure(const hs_rule_context *c, hs_row optimizer) {
    const hs_events *events = &c->profile->events;
    int64_t end_ns = hs_event_end(events, optimizer);
    for (hs_row row = optimizer + 1; row < events->rows.len && events->start_ns[row] < end_ns; row++)
        if (hs_event_is_backward(c->a, row))
            return true;
    return false;
}

/* Maps the reads that are not the script's to their reader. False if out of memory.
 *
 * GradScaler unscales, reads whether the gradients overflowed, calls the optimizer unless they did, and
 * updates its scale. The script may read values after unscaling too, as when it logs the clipped norm. So the
 * scaler's read is the one right before the optimizer, or the last before the update if the optimizer was
 * skipped. For a fused optimizer the scaler reads nothing, and runs other operators there. */
static bool find_readers(const hs_rule_context *c, hs_map *readers) {
    const hs_events *events = &c->profile->events;
    bool is_unscaled = false, has_stepped = false, runs_closure = false, ok = true;
    hs_row last_op = HS_NONE, last_read = HS_NONE;
    int64_t optimizer_end_ns = INT64_MIN;
    for (hs_row row = 0; ok && row < events->rows.len; row++) {
        if (events->thread[row] != c->a->main_thread)
            continue;
        bool in_range = events->start_ns[row] < optimizer_end_ns;
        if (hs_event_is(c->a, row, HS_IS_OPTIMIZER) && !in_range) {
            if (is_unscaled && last_read != HS_NONE && last_read == last_op)
                ok = hs_map_put(readers, last_read, BY_SCALER);
            optimizer_end_ns = hs_event_end(events, row);
            runs_closure = has_closure(c, row);
            has_stepped = true;
            last_read = HS_NONE;
            continue;
        }
        if (c->a->outer_op[row] != row)
            continue;
        last_op = row;
        if (hs_event_is(c->a, row, HS_IS_UNSCALE)) {
            is_unscaled = true;
            has_stepped = false;
            last_read = HS_NONE;
        } else if (hs_event_is(c->a, row, HS_IS_SCALE_UPDATE)) {
            if (is_unscaled && !has_stepped && last_read != HS_NONE)
                ok = hs_map_put(readers, last_read, BY_SCALER);
            is_unscaled = false;
        } else if (hs_event_is(c->a, row, HS_IS_READ) && in_range) {
            if (!runs_closure)
                ok = hs_map_put(readers, row, BY_OPTIMIZER);
        } else if (hs_event_is(c->a, row, HS_IS_READ)) {
            last_read = row;
            /* In a recording, the optimizer's span also covers the part of GradScaler.step() before torch's
             * range for the optimizer. */
            if (is_unscaled && hs_context_in_span(c, row, HS_SPAN_OPTIMIZER))
                ok = hs_map_put(readers, row, BY_SCALER);
        }
    }
    return ok;
}

typedef struct {
    hs_line_costs syncs;
    int64_t reads;
} reader_costs;

/* Fills one entry of `costs` for each reader. False if out of memory. */
static bool measure_syncs(const hs_rule_context *c, reader_costs *costs) {
    const hs_events *events = &c->profile->events;
    hs_map downloads = {0}, readers = {0};
    bool ok = find_readers(c, &readers) && find_downloads(c, &downloads);
    for (hs_row row = 0, latest = HS_NONE; ok && row < events->rows.len; row++) {
        hs_row outer = c->a->outer_op[row];
        if (events->kind[row] != HS_EVENT_CALL || !waits_for_value(c, row, &downloads) ||
            hs_event_is_backward(c->a, outer))
            continue;
        const hs_intervals *saves = &c->profile->stall_intervals[HS_STALL_CHECKPOINT];
        if (hs_intervals_overlap(saves, events->start_ns[row], hs_event_end(events, row)) > 0)
            continue; /* A checkpoint has to read its tensors, and has a rule of its own. */
        uint32_t by = hs_map_get(&readers, outer);
        reader_costs *cost = &costs[by == HS_NONE ? BY_SCRIPT : by];
        hs_line_costs_add(&cost->syncs, c, hs_event_scope(c->a, row), events->dur_ns[row],
                          hs_cost_share(c, events->start_ns[row], events->dur_ns[row]));
        cost->reads += outer != latest;
        latest = outer;
    }
    hs_map_free(&downloads);
    hs_map_free(&readers);
    return ok;
}

static bool check_device(hs_rule_context *c) {
    reader_costs costs[READERS] = {0};
    if (!measure_syncs(c, costs))
        return false;
    int top = BY_SCRIPT;
    int64_t reads = 0;
    double blocked_share = 0;
    for (int by = 0; by < READERS; by++) {
        reads += costs[by].reads;
        blocked_share += costs[by].syncs.all.share;
        if (costs[by].syncs.all.share > costs[top].syncs.all.share)
            top = by;
    }
    /* A host that did not wait would be that far ahead, and could fill that much of the GPU's idle time. */
    const int64_t *idle = c->device->idle_by_ns;
    /* A GPU that seems idle for long while the host waits for it is running something that the
     * trace lacks. */
    double idle_share = hs_cost_host_bound_share(c) +
                        hs_share(hs_min(idle[HS_IDLE_SYNC], reads * READ_LATENCY_NS), c->device->span_ns),
           saving = fmin(blocked_share, idle_share);
    if (reads < MIN_SYNCS || saving < MIN_GPU_SHARE || c->device->idle_ns == HS_UNKNOWN)
        return true;
    int64_t steps = hs_cost_profiled_steps(c);
    hs_finding f = {
        .severity = HS_WARNING,
        .saving = saving,
        .evidence = {{"reads_per_step", hs_share(reads, steps)},
                     {"blocked_share", blocked_share},
                     {"idle_share", idle_share}},
    };
    hs_line_costs_locate(&costs[top].syncs, c, &f);
    if (top == BY_SCRIPT)
        hs_format_function(&f.message, c->profile, hs_line_costs_top(&costs[top].syncs).scope, "the loop");
    else
        hs_text_add(&f.message, reader_texts[top].name);
    hs_text_add(&f.message, " waits for values from the GPU, which then has nothing queued");
    hs_text_printf(&f.detail,
                   "%s read%s a step, such as %s, hold%s the host for "
                   "%s of the time; the GPU then waits for it for %s",
                   hs_number(hs_max(1, reads / steps)).text, hs_plural(hs_max(1, reads / steps)),
                   reader_texts[top].examples, reads / steps > 1 ? "" : "s",
                   hs_percent(fmin(blocked_share, 1)).text, hs_percent(idle_share).text);
    hs_text_add(&f.fix, reader_texts[top].fix);
    for (size_t i = 0; i < costs[top].syncs.len; i++) {
        const hs_line_cost *line = &costs[top].syncs.lines[i];
        if (line->scope != HS_NONE && line->count >= MIN_READS_PER_STEP * steps) /* A loop of reads. */
            c->claimed[line->scope] = true;
    }
    /* The first read of a step takes all the wait. Once it is gone, the next one would. */
    for (int by = 0; by < READERS; by++)
        if (by != top && costs[by].reads >= MIN_SYNCS)
            hs_text_printf(&f.fix, "; also %s", reader_texts[by].fix);
    return hs_rule_add_finding(c, &f);
}

static bool check(hs_rule_context *c) {
    return c->device ? check_device(c) : check_host(c);
}

const hs_rule hs_rule_scalar_sync = {
    .name = "scalar-sync",
    .category = HS_CATEGORY_COMPUTE,
    .summary = "`.item()`, printing or a branch on a tensor costs real time, or drains the GPU's queue.",
    .why = "Reading a GPU's value stalls the host until the queue is empty, and the GPU then waits for new "
           "work. On a CPU a read takes "
           "microseconds, which matters only by the hundred.",
    .evidence = "With a GPU, the saving is the lesser of the time that reads hold the host and the time that "
                "the GPU idles. It is at least 10% "
                "of the run, over at least 3 reads. Reads by `GradScaler` or by the optimizer are named as "
                "theirs, and get their own advice.\n"
                "On a CPU, a line or its loop prints tensors, or reads 16 values a step with at most four "
                "operators to each, and takes 15% of "
                "the run. One `loss.item()` a step stays quiet.",
    .before = "for guess, label in zip(guesses, labels):\n    correct += (guess == label).item()",
    .after = "correct += (guesses == labels).sum()",
    .check = check,
};
