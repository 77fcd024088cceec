/* input_phases.c: gives each scope a role, adds up the windows' gaps between spans by role, and applies the
 * resulting proportions to every step. */
#include "analyze/steps/input_phases.h"

#include "analyze/attribution.h"
#include "base/stats.h"

#include <math.h>

/* No source note covers the scope, so it inherits its parent's role. Lower than every hs_input_role. */
enum { NOT_NOTED = -1 };

static int role_of_note(const hs_source_note *note) {
    if (note->kind == HS_SOURCE_MAKES_BATCH)
        return HS_INPUT_MAKES;
    return note->kind == HS_SOURCE_PREPARES_BATCH ? HS_INPUT_PREPARES : HS_INPUT_NONE;
}

/* The role that the source notes give a line, or NOT_NOTED. A line may have several notes, one for each
 * model; making a batch then outranks preparing one. */
static int noted_role(const hs_source_note *notes, size_t len, const hs_scope *line) {
    int role = NOT_NOTED;
    for (size_t i = 0; i < len; i++)
        if (notes[i].file == line->file && line->line >= notes[i].first && line->line <= notes[i].last)
            role = (int)hs_max(role, role_of_note(&notes[i]));
    return role;
}

/* What a scope calls, directly or not. */
enum { CALLS_MODEL = 1 << 0, CALLS_LOADER = 1 << 1 };

static void mark_with_ancestors(const hs_profile *p, hs_scope_id id, uint8_t *marks, uint8_t mark) {
    for (; id != HS_NONE && !(marks[id] & mark); id = p->scopes.at[id].parent)
        marks[id] |= mark;
}

/* The role of one scope, or NOT_NOTED. `calls` has its CALLS_* bits. */
static int own_role(const hs_scope *scope, uint8_t calls, const hs_source_note *notes, size_t len) {
    if (scope->kind == HS_SCOPE_SPAN)
        return scope->line == HS_SPAN_OVERHEAD ? HS_INPUT_OVERHEAD : HS_INPUT_NONE;
    if (calls == CALLS_LOADER)
        return HS_INPUT_WRAPS;
    int role = scope->kind == HS_SCOPE_LINE ? noted_role(notes, len, scope) : NOT_NOTED;
    if (role > HS_INPUT_NONE && calls & CALLS_MODEL)
        return role == HS_INPUT_MAKES ? HS_INPUT_MAKES_INLINE : HS_INPUT_PREPARES_INLINE;
    return role;
}

uint8_t *hs_input_roles_find(const hs_profile *p) {
    uint8_t *roles = hs_new(uint8_t, p->scopes.len);
    hs_source_note *notes = hs_new(hs_source_note, p->source_notes.len);
    if (!roles || !notes) {
        free(roles);
        free(notes);
        return NULL;
    }
    size_t note_count = 0;
    for (size_t i = 0; i < p->source_notes.len; i++)
        if (p->source_notes.at[i].kind >= HS_SOURCE_MAKES_BATCH &&
            p->source_notes.at[i].kind <= HS_SOURCE_LEADS_TO_MODEL)
            notes[note_count++] = p->source_notes.at[i];

    /* The array first holds each scope's CALLS_* bits. */
    for (size_t i = 0; i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        if (span->kind == HS_SPAN_FORWARD)
            mark_with_ancestors(p, span->scope, roles, CALLS_MODEL);
        else if (span->kind == HS_SPAN_FETCH && span->scope != HS_NONE)
            mark_with_ancestors(p, p->scopes.at[span->scope].parent, roles, CALLS_LOADER);
    }
    /* Parents come first, so a parent's bits have been replaced by its role when a child inherits it. */
    for (size_t i = 0; i < p->scopes.len; i++) {
        const hs_scope *scope = &p->scopes.at[i];
        int role = own_role(scope, roles[i], notes, note_count);
        if (role == NOT_NOTED)
            role = scope->parent != HS_NONE ? roles[scope->parent] : HS_INPUT_NONE;
        roles[i] = (uint8_t)role;
    }
    free(notes);
    return roles;
}

/* The part of a gap that lies in one segment. It also serves as an iterator; zero-initialise one to start. */
typedef struct {
    size_t next_segment;
    hs_scope_id scope;
    int64_t dur_ns, end_ns;
} gap_part;

/* Moves to the gap's next part, skipping hotstep's own work and time in no scope. False at the end of the
 * gap. */
static bool next_gap_part(const hs_profile *p, const uint8_t *roles, const hs_gap *gap, gap_part *part) {
    size_t i = part->next_segment ? part->next_segment : hs_segment_at(p, gap->start_ns);
    for (; i < p->segments.len; i++) {
        if (i > 0 && p->segments.at[i - 1].end_ns >= gap->end_ns)
            break;
        hs_segment segment = p->segments.at[i];
        if (segment.scope == HS_NONE || roles[segment.scope] == HS_INPUT_OVERHEAD)
            continue;
        *part = (gap_part){.next_segment = i + 1,
                           .scope = segment.scope,
                           .dur_ns = hs_segment_overlap(p, i, gap->start_ns, gap->end_ns),
                           .end_ns = hs_min(gap->end_ns, segment.end_ns)};
        return true;
    }
    return false;
}

double hs_input_python_prep_share(const hs_analysis *a, const uint8_t *roles, hs_series_id series,
                                  hs_scope_id fetch_line) {
    int64_t python_ns = 0, total_ns = 0;
    for (const hs_gap *gap = a->steps.gaps.at; gap != hs_vec_end(&a->steps.gaps); gap++) {
        if (gap->series != series || gap->phase != HS_PHASE_PREP)
            continue;
        for (gap_part part = {0}; next_gap_part(a->profile, roles, gap, &part);) {
            const hs_cost *cost = &a->costs[part.scope];
            total_ns += part.dur_ns;
            if (part.scope != fetch_line && hs_input_role_makes_batch(roles[part.scope]))
                python_ns += hs_scale(part.dur_ns, hs_share(cost->self_ns - cost->op_ns, cost->self_ns));
        }
    }
    return fmin(1, hs_share(python_ns, total_ns));
}

/* How the windows' gaps of one series and phase were spent. */
typedef struct {
    int64_t total_ns;
    int64_t fetch_ns; /* On making batches. */
    int64_t prep_ns;  /* On moving and casting them. */
} gap_split;

/* Adds one gap to `split`, and the times in which it made batches to `manual_fetches`. */
static bool split_gap(hs_analysis *a, const uint8_t *roles, const hs_gap *gap, gap_split *split) {
    const hs_profile *p = a->profile;
    /* An unattributed gap can begin on the line of the model's call, which is then still finishing the
     * previous step. That line works on the next batch only after another line has run. */
    bool in_next_iteration = false;
    for (gap_part part = {0}; next_gap_part(p, roles, gap, &part);) {
        hs_input_role role = roles[part.scope];
        bool is_inline = role == HS_INPUT_PREPARES_INLINE || role == HS_INPUT_MAKES_INLINE;
        if (gap->phase == HS_PHASE_UNATTRIBUTED && !is_inline &&
            hs_scope_nearest(p, part.scope, HS_SCOPE_SPAN) == HS_NONE)
            in_next_iteration = true;
        split->total_ns += part.dur_ns;
        if (in_next_iteration && (role == HS_INPUT_PREPARES || role == HS_INPUT_PREPARES_INLINE))
            split->prep_ns += part.dur_ns;

        bool is_fetch;
        if (gap->phase == HS_PHASE_PREP)
            is_fetch = role == HS_INPUT_WRAPS;
        else
            is_fetch = role == HS_INPUT_MAKES || (role == HS_INPUT_MAKES_INLINE && in_next_iteration);
        if (!is_fetch)
            continue;
        split->fetch_ns += part.dur_ns;
        if (!hs_intervals_add(&a->steps.manual_fetches, part.end_ns - part.dur_ns, part.end_ns))
            return false;
    }
    return true;
}

/* Moves the share of a phase that was spent on making batches to the fetch phase. Returns the time moved. */
static int64_t move_to_fetch(hs_step *step, hs_phase from, const gap_split *splits) {
    int64_t moved_ns = hs_scale(step->phase_ns[from], hs_share(splits[from].fetch_ns, splits[from].total_ns));
    step->phase_ns[from] -= moved_ns;
    step->phase_ns[HS_PHASE_FETCH] += moved_ns;
    return moved_ns;
}

/* A step with more unattributed time than this many times the median holds something that the windows did not
 * see, such as a checkpoint. The excess goes to the phase "other". */
enum { MAX_RATIO_TO_MEDIAN = 4 };

/* `splits` is indexed by phase. At most `max_input_ns` of the unattributed time is divided by its split. */
static void assign_step(hs_step *step, int64_t max_input_ns, const gap_split *splits) {
    step->wrapper_ns = move_to_fetch(step, HS_PHASE_PREP, splits);
    move_to_fetch(step, HS_PHASE_LOSS, splits);
    const gap_split *split = &splits[HS_PHASE_UNATTRIBUTED];
    int64_t input_ns = hs_min(step->unattributed_ns, max_input_ns);
    int64_t fetch_ns = hs_scale(input_ns, hs_share(split->fetch_ns, split->total_ns));
    int64_t prep_ns = hs_scale(input_ns, hs_share(split->prep_ns, split->total_ns));
    step->phase_ns[HS_PHASE_FETCH] += fetch_ns;
    step->phase_ns[HS_PHASE_PREP] += prep_ns;
    step->phase_ns[HS_PHASE_OTHER] += step->unattributed_ns - fetch_ns - prep_ns;
    step->unattributed_ns = 0;
}

/* `scratch` needs room for one value for each step. */
static void assign_series(hs_steps *steps, hs_series_id id, gap_split *splits, int64_t *scratch) {
    hs_step_stats *stats = &steps->series[id];
    size_t len = 0;
    for (size_t i = 0; stats->manual_input && i < steps->list.len; i++)
        if (steps->list.at[i].series == id && steps->list.at[i].unattributed_ns)
            scratch[len++] = steps->list.at[i].unattributed_ns;
    int64_t median_ns = hs_quantile(scratch, len, 0.5);
    int64_t max_input_ns = MAX_RATIO_TO_MEDIAN * hs_min(median_ns, INT64_MAX / MAX_RATIO_TO_MEDIAN);
    /* With no window to say otherwise, all of the time counts as fetching. */
    if (stats->manual_input && !splits[HS_PHASE_UNATTRIBUTED].total_ns) {
        splits[HS_PHASE_UNATTRIBUTED] = (gap_split){.total_ns = 1, .fetch_ns = 1};
        stats->guessed_fetch = len > 0;
    }
    for (size_t i = 0; i < steps->list.len; i++)
        if (steps->list.at[i].series == id)
            assign_step(&steps->list.at[i], max_input_ns, splits);
}

/* A series has manual input if most of its steps fetch nothing from a DataLoader. Only a
 * recording can tell. */
static void detect_manual_input(const hs_profile *p, hs_steps *steps) {
    int64_t majority[HS_SERIES_COUNT] = {0}; /* The steps without a loader, less those with one. */
    for (size_t i = 0; i < steps->list.len; i++)
        majority[steps->list.at[i].series] += steps->list.at[i].has_fetch ? -1 : 1;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        steps->series[id].manual_input = p->recorded && majority[id] > 0;
}

bool hs_input_phases_assign(hs_analysis *a) {
    hs_steps *steps = &a->steps;
    detect_manual_input(a->profile, steps);
    uint8_t *roles = hs_input_roles_find(a->profile);
    int64_t *scratch = hs_new(int64_t, steps->list.len);
    gap_split splits[HS_SERIES_COUNT][HS_PHASE_UNATTRIBUTED + 1] = {0};
    bool ok = roles && scratch;
    for (size_t i = 0; ok && i < steps->gaps.len; i++) {
        const hs_gap *gap = &steps->gaps.at[i];
        assert(gap->series < HS_SERIES_COUNT && gap->phase <= HS_PHASE_UNATTRIBUTED);
        /* A generator around a loader runs in the prep phase. Manual input is made in the other gaps. */
        bool is_prep = gap->phase == HS_PHASE_PREP;
        bool may_make_batch = steps->series[gap->series].manual_input ? !is_prep : is_prep;
        if (may_make_batch)
            ok = split_gap(a, roles, gap, &splits[gap->series][gap->phase]);
    }
    for (hs_series_id id = 0; ok && id < HS_SERIES_COUNT; id++)
        assign_series(steps, id, splits[id], scratch);
    free(roles);
    free(scratch);
    return ok;
}
