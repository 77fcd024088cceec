#include "analyze/shapes.h"
#include "analyze/steps/boundaries.h"
#include "analyze/steps/input_phases.h"
#include "diagnose/rule.h"

#include <math.h>

/* A small batch is often chosen for how it trains, so it takes more to speak of one, and then only in
 * a note. */
enum { MAX_TINY_BATCH = 4, MAX_SMALL_BATCH = 16, SUGGESTED_BATCH = 32, MIN_STEPS = 3, MIN_SMALL_STEPS = 500 };
#define MIN_FIXED_SHARE 0.60
#define MIN_SMALL_FIXED_SHARE 0.80
#define MIN_RUN_SHARE 0.10
/* About where an operator's work on its input equals its fixed cost: dispatch, and one walk over
 * its weights. */
#define BREAK_EVEN_ELEMENTS 32768.0

typedef struct {
    hs_series_id id;
    const hs_span *forward; /* One that stands for all. */
    const hs_loader *loader;
    int64_t calls, tiny_calls, measured_ns;
    int64_t small_calls; /* Those with more than a tiny batch. */
    double scaling_ns;   /* The part of `watched_ns` that a larger batch would multiply. */
    int64_t backwards;
    bool fed, trains;
    bool large_input; /* Few samples, but large ones. */
} measurements;

/* No shape, as with a list of tensors or a compiled graph, must not pass for a small one. */
static double scaling_ns(int64_t dur_ns, double elements) {
    return elements > 0 ? (double)dur_ns * elements / (elements + BREAK_EVEN_ELEMENTS)
                        : (double)hs_max(0, dur_ns - 20 * HS_US);
}

static void measure_forward(const hs_rule_context *c, const hs_span *forward, measurements *s) {
    const hs_events *events = &c->profile->events;
    int64_t ops = 0;
    size_t row = hs_count_until(events->start_ns, events->rows.len, sizeof(int64_t), forward->start_ns - 1);
    for (; row < events->rows.len && events->start_ns[row] < forward->start_ns + forward->dur_ns; row++) {
        if (c->a->outer_op[row] == row && events->thread[row] == c->a->main_thread) {
            hs_dims data = hs_data_shape(c->profile, (hs_row)row);
            double elements = data.len ? hs_dims_product(&data, 0, data.len) : 0;
            s->scaling_ns += scaling_ns(events->dur_ns[row], elements);
            s->large_input |=
                !ops++ && hs_event_is(c->a, (hs_row)row, HS_IS_LAYER) && elements > BREAK_EVEN_ELEMENTS;
        }
    }
    s->measured_ns += ops ? forward->dur_ns : 0;
}

static bool feeds_back(const hs_profile *p, hs_scope_id scope) {
    for (; scope != HS_NONE; scope = p->scopes.at[scope].parent)
        if (hs_profile_source_note(p, HS_SOURCE_FEEDS_BACK, p->scopes.at[scope].file,
                                   p->scopes.at[scope].line))
            return true;
    return false;
}

static measurements take_measurements(const hs_rule_context *c, hs_series_id id) {
    const hs_profile *p = c->profile;
    measurements s = {.id = id};
    const hs_span *fetch = &(hs_span){.object_id = HS_NONE};
    for (size_t i = 0; i < p->spans.len; i++)
        s.trains |= id == HS_SERIES_MAIN && p->spans.at[i].kind == HS_SPAN_BACKWARD;
    for (size_t i = 0; i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        const hs_step *step = hs_step_of(&c->a->steps, i);
        if (!step || step->series != id)
            continue;
        s.backwards += hs_span_completes(span, HS_SPAN_BACKWARD);
        if (hs_span_completes(span, HS_SPAN_FETCH))
            fetch = span;
        if (!hs_span_completes(span, HS_SPAN_FORWARD) || (s.trains && !span->used))
            continue;
        s.calls++;
        s.small_calls += hs_max(span->batch, step->has_fetch ? fetch->batch : 0) > MAX_TINY_BATCH;
        if (!span->batch || hs_max(span->batch, step->has_fetch ? fetch->batch : 0) > MAX_SMALL_BATCH)
            continue;
        if (!s.tiny_calls++) {
            s.forward = span;
            s.fed = step->has_fetch;
            s.loader = step->has_fetch && p->recorded ? hs_context_loader(c, fetch->object_id) : NULL;
        }
        if (step->window != HS_NONE || !p->recorded)
            measure_forward(c, span, &s);
    }
    return s;
}

/* The share of forward and backward time that does not grow with the batch. */
static double fixed_share(const hs_rule_context *c, const measurements *s) {
    if (!c->on_gpu)
        return s->measured_ns && !s->large_input ? 1 - s->scaling_ns / (double)s->measured_ns : 0;
    const hs_device *device = c->device;
    if (!device || device->idle_ns == HS_UNKNOWN)
        return 0;
    int64_t host_bound_ns = device->idle_by_ns[HS_IDLE_LAUNCHING] + device->idle_by_ns[HS_IDLE_PYTHON];
    return fmin(hs_share(host_bound_ns, host_bound_ns + device->busy_ns), c->idle_shares[s->id]);
}

/* The line that gives the size, if the source shows it; else the one that makes the batch. */
static bool locate(const hs_rule_context *c, const measurements *s, hs_finding *f) {
    const hs_profile *p = c->profile;
    bool by_loader = s->loader && s->loader->created_at != HS_NONE && s->loader->batch == s->forward->batch;
    hs_scope_id user = by_loader ? s->loader->created_at : s->forward->scope;
    if (user == HS_NONE)
        return true;
    bool by_trainer;
    f->at = hs_locate_loader_option(c, s->loader, "per_device_train_batch_size", &by_trainer);
    f->fix_request.name = by_loader || by_trainer ? "loader_batch" : "sliced_batch";
    f->fix_request.lines[0] = f->at;
    if ((f->fix_request.by_trainer = by_trainer))
        return true;
    hs_location used = f->at = hs_location_of(p, user), defined = {0};
    for (size_t i = 0; i < p->source_notes.len; i++) {
        const hs_source_note *note = &p->source_notes.at[i];
        if (note->kind == HS_SOURCE_SETS_BATCH_SIZE && note->file == p->scopes.at[user].file &&
            note->last == used.line)
            *(note->text ? &defined : &f->at) = hs_location_at(p, note->file, note->first);
    }
    uint8_t *labels = hs_input_roles_find(p);
    hs_scope_id maker = HS_NONE;
    for (hs_scope_id id = 0; labels && !by_loader && id < p->scopes.len; id++)
        if (labels[id] == HS_INPUT_MAKES && p->scopes.at[id].parent == p->scopes.at[user].parent &&
            c->inclusive_costs[id].self_ns &&
            (maker == HS_NONE || c->inclusive_costs[id].ops > c->inclusive_costs[maker].ops))
            maker = id;
    hs_location made = hs_location_of(p, maker);
    if (!by_loader) {
        f->fix_request.lines[0] = f->at = defined.file ? defined : made.file ? made : used;
        f->fix_request.lines[1] = made;
    }
    hs_finding_relate(f, defined, "the size is set here");
    hs_finding_relate(f, made, "the batch is made here");
    hs_finding_relate(f, used, by_loader ? "the loader" : "the model's call");
    free(labels);
    return labels != NULL;
}

static bool check_series(hs_rule_context *c, hs_series_id id, hs_finding *f) {
    const hs_step_stats *series = &c->own_series[id];
    measurements s = take_measurements(c, id);
    /* Forward passes with no loader behind them may be generation or serving, where the batch is not a
     * choice. */
    if (series->count < MIN_STEPS || !s.forward || s.tiny_calls * 2 <= s.calls ||
        !(s.fed || (s.trains && !feeds_back(c->profile, s.forward->scope))))
        return true;
    double fixed = fixed_share(c, &s);
    int64_t model_ns = series->phase_ns[HS_PHASE_FORWARD] + series->phase_ns[HS_PHASE_LOSS] +
                       series->phase_ns[HS_PHASE_BACKWARD];
    int64_t fixed_ns = hs_scale(model_ns, fixed) + series->phase_ns[HS_PHASE_OPTIMIZER];
    bool is_small = s.small_calls * 2 > s.calls;
    uint32_t batch = s.forward->batch, suggested = is_small ? 8 * batch : SUGGESTED_BATCH;
    double saving =
        hs_share(fixed_ns, series->mean_ns) * series->run_share * (1 - hs_share(batch, suggested));
    if (fixed < (is_small ? MIN_SMALL_FIXED_SHARE : MIN_FIXED_SHARE) ||
        saving < MIN_RUN_SHARE * c->active_share ||
        (is_small && (series->count < MIN_SMALL_STEPS || batch <= MAX_TINY_BATCH)))
        return true;
    hs_claim claim = f->claim;
    hs_claim_cells(&claim, c, (hs_cell_filter){HS_BIT(id), .phases = HS_MODEL_PHASES}, 1);
    if (f->saving > 0) {
        f->saving += saving;
        hs_finding_relate(f, hs_location_of(c->profile, s.loader ? s.loader->created_at : HS_NONE),
                          "evaluation has a tiny batch too");
        if (s.loader && s.loader->batch == batch && !(s.loader->flags & HS_LOADER_BY_LIBRARY))
            f->fix_request.lines[2] = hs_location_of(c->profile, s.loader->created_at);
        return true;
    }
    *f = (hs_finding){
        .severity = is_small && (batch > 2 * MAX_TINY_BATCH || s.backwards > series->count + 1) ? HS_NOTE
                                                                                                : HS_WARNING,
        .saving = saving,
        .claim = claim,
        .fix_request = {.current = batch, .wanted = suggested},
        .evidence = {{"batch_size", batch}, {"fixed_share", fixed}, {"fixed_us", (double)fixed_ns / HS_US}},
    };
    hs_format_function(&f->message, c->profile, s.forward->scope,
                       id == HS_SERIES_MAIN ? "the loop" : "the evaluation loop");
    hs_text_printf(&f->message, " gives the model only %u sample%s at a time", batch, hs_plural(batch));
    if (c->a->devices.len)
        hs_text_printf(&f->detail, "the GPU waits for its next small kernel %s of the time",
                       hs_percent(fixed).text);
    else
        hs_text_printf(&f->detail,
                       "about %s of each %s step goes on overhead that a larger batch would pay only once",
                       hs_duration(fixed_ns).text, hs_duration(series->mean_ns).text);
    bool ok = locate(c, &s, f);
    const char *setting = f->fix_request.by_trainer ? "per_device_train_batch_size="
                          : s.fed                   ? "batch_size="
                                                    : "batches of ";
    hs_text_printf(&f->fix, "try %s%u%s", setting, suggested,
                   !s.trains ? ""
                   : s.backwards * batch >= suggested * series->count
                       ? ", and accumulate that many times fewer of them"
                       : " (this changes the optimisation, so check the learning rate and the loss)");
    return ok;
}

static bool check(hs_rule_context *c) {
    hs_finding f = {0};
    if (!check_series(c, HS_SERIES_MAIN, &f) || !check_series(c, HS_SERIES_EVALUATION, &f)) {
        hs_finding_free(&f);
        return false;
    }
    return !(f.saving > 0) || hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_tiny_batch = {
    .name = "tiny-batch",
    .category = HS_CATEGORY_COMPUTE,
    .summary = "The batch is so small that fixed costs rule, or the device is mostly empty.",
    .why = "A step pays for every operator call and for the whole update, however few samples it has. A "
           "larger batch changes the optimisation, so the learning rate may have to follow.",
    .evidence =
        "The batch has at most 4 samples, and at least 60% of the forward pass would not grow with it: time "
        "between operators, and the share 32,768 / (32,768 + n) of an operator whose input has n elements. "
        "That is a rule of thumb. With a GPU, the measure is the share of time that it waits for launches.\n"
        "Up to 16 samples it takes 80%, and 500 steps; above 8, or with accumulation, that is a note. The "
        "saving, to a batch of 32 or of eight times as many, is at least 10% of step time. Large inputs, "
        "generation, and rollouts that feed on the model's own output stay quiet.",
    .before = "loader = DataLoader(tones, batch_size=1)",
    .after = "loader = DataLoader(tones, batch_size=32)",
    .check = check,
};
