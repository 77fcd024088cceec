#include "record/window_scheduler.h"

enum { WARM_UP_STEPS = 2, WINDOW_STEPS = 3, MOST_EXTRAS = 4, MOST_ADOPTED = 4 };

/* Closing a window costs about 30 us an event, and there are several events to a long stretch. Past the soft
 * limits it closes with the step; past the hard ones, at once. */
enum { SOFT_EFFORT = 2500 * HS_FULL_EFFORT, HARD_EFFORT = 10000 * HS_FULL_EFFORT, HARD_SEGMENTS = 1000000 };
#define SOFT_NS (300 * HS_MS)
#define HARD_NS (20 * HS_SECOND)
/* How much more a window gets when the user chose it, or when the stretches turned out to hold no operators.
 */
enum { LENIENCE = 20, FEW_OPERATORS_BYTES = 2 << 20 };

/* More than an adversarial attack makes before its first update. */
enum { MOST_DISCARDS = 50 };

/* One that only ever clears gradients is given up on. */
static bool goes_by_optimizer(const hs_schedule *s) {
    return s->cycles || (s->optimizers && s->discards < MOST_DISCARDS);
}

static int64_t updates(const hs_schedule *s) {
    return s->marks ? s->marks : goes_by_optimizer(s) ? s->cycles : s->backwards;
}

static bool is_inference(const hs_schedule *s) {
    return !s->marks && !s->cycles && !s->optimizers && !s->backwards;
}

static int64_t steps(const hs_schedule *s) {
    return is_inference(s) ? s->forwards : updates(s);
}

static bool ends_step(const hs_schedule *s, hs_span_kind kind) {
    if (s->marks)
        return kind == HS_SPAN_MARK;
    if (goes_by_optimizer(s))
        return kind == HS_SPAN_OPTIMIZER && s->cycle.len >= (s->cycles > 1 ? s->full_cycle : s->optimizers);
    return kind == (s->backwards ? HS_SPAN_BACKWARD : HS_SPAN_FORWARD);
}

static bool wants_extra(const hs_schedule *s, const hs_site *site) {
    return !s->plan.chosen && !s->open && s->extras < MOST_EXTRAS && !site->window && site->sightings;
}

static bool is_tired(const hs_schedule *s, const hs_lines_tracer *lines) {
    return lines->effort > SOFT_EFFORT || s->seen_nodes > HS_MOST_NODES / 4 ||
           lines->stamp_ns - lines->started_ns > SOFT_NS;
}

static bool is_chosen(const hs_schedule *s) {
    return s->plan.chosen && s->open == HS_WINDOW_MAIN;
}

static bool has_seen_enough(const hs_schedule *s, const hs_lines_tracer *lines) {
    return is_chosen(s) ? s->seen_steps >= s->plan.window_count
                        : s->seen_steps >= WINDOW_STEPS || s->open == HS_WINDOW_SCOUT || is_tired(s, lines);
}

static bool begins_pass(const hs_schedule *s, const hs_activity *forward) {
    return !(forward->flags & HS_SPAN_INNER) || !s->first_inner || forward->subject == s->first_inner;
}

static bool begins_step(const hs_schedule *s, const hs_activity *next) {
    switch (next->kind) {
    case HS_SPAN_OPTIMIZER: return !s->marks && hs_cycle_would_begin(&s->cycle, next->subject);
    case HS_SPAN_FETCH: return s->between_steps;
    case HS_SPAN_FORWARD: return s->between_steps && (!is_inference(s) || begins_pass(s, next));
    case HS_SPAN_BACKWARD: return s->between_steps && !is_inference(s);
    default: return false;
    }
}

hs_move hs_schedule_before(hs_schedule *s, const hs_lines_tracer *lines, const hs_activity *next) {
    hs_span_kind kind = next->kind;
    uint32_t scope = next->scope;
    if (kind == HS_SPAN_OPTIMIZER && !s->has_updated) {
        s->asked |= s->discards >= MOST_DISCARDS && !s->plan.chosen; /* All so far was set-up. */
        s->discards = 0;
        s->has_updated = true;
    }
    if (s->plan.stop_after && steps(s) >= s->plan.stop_after && begins_step(s, next))
        return HS_END_JOB;
    if (s->plan.chosen && !s->windows && s->plan.window_count && !s->plan.window_start &&
        !(next->flags & HS_SPAN_OPENING))
        return HS_OPEN_MAIN;
    const hs_site *site = kind == HS_SPAN_FORWARD && scope != HS_NONE ? &lines->nodes.at[scope].site : NULL;
    if (s->open == HS_WINDOW_EXTRA && (kind == HS_SPAN_BACKWARD || kind == HS_SPAN_OPTIMIZER ||
                                       (site && site->window && site->window != s->windows)))
        return HS_CLOSE;
    /* A call that comes once in a while would be over by the time that it ended twice in a row. */
    if (site && wants_extra(s, site) && s->main_done && site->last_update != updates(s)) {
        s->followed = scope;
        return HS_OPEN_EXTRA;
    }
    return HS_GO_ON;
}

static void count(hs_schedule *s, const hs_activity *ended) {
    hs_span_kind kind = ended->kind;
    uint32_t cycle_len = s->cycle.len;
    s->marks += kind == HS_SPAN_MARK;
    s->backwards += kind == HS_SPAN_BACKWARD;
    if (kind == HS_SPAN_ZERO_GRAD && !s->has_updated) {
        s->discards += s->backwards > s->discarded;
        s->discarded = s->backwards;
    }
    s->forwards += kind == HS_SPAN_FORWARD && begins_pass(s, ended);
    if (kind == HS_SPAN_FORWARD && ended->flags & HS_SPAN_INNER && !s->first_inner)
        s->first_inner = ended->subject;
    if (kind == HS_SPAN_OPTIMIZER && hs_cycle_update(&s->cycle, ended->subject)) {
        s->cycles++;
        s->full_cycle = cycle_len;
    }
    s->seen_work |= kind == HS_SPAN_FORWARD || kind == HS_SPAN_BACKWARD || kind == HS_SPAN_MARK;
    if (kind != HS_SPAN_ZERO_GRAD)
        s->between_steps = ends_step(s, kind);
}

/* Whether this call opens an extra window. Passes that will be trained on are the main window's. */
static bool follow_site(hs_schedule *s, hs_site *site, uint32_t scope, unsigned flags) {
    bool trains = (flags & (HS_SPAN_GRAPH | HS_SPAN_EVAL_MODE)) == HS_SPAN_GRAPH && !is_inference(s);
    bool opens = wants_extra(s, site) && site->last_update == updates(s) && (s->main_done || !trains);
    if (opens)
        s->followed = scope;
    if (s->open >= HS_WINDOW_EXTRA && !site->window)
        site->window = s->windows;
    site->sightings += site->sightings < UINT32_MAX;
    site->last_update = updates(s);
    return opens;
}

hs_move hs_schedule_after(hs_schedule *s, hs_lines_tracer *lines, const hs_activity *ended) {
    hs_span_kind kind = ended->kind;
    uint32_t scope = ended->scope;
    count(s, ended);
    bool is_call = kind == HS_SPAN_FORWARD && scope != HS_NONE,
         at_end = s->between_steps && kind != HS_SPAN_ZERO_GRAD;
    s->ends += at_end;
    if (is_call && follow_site(s, &lines->nodes.at[scope].site, scope, ended->flags))
        return HS_OPEN_EXTRA;
    switch (s->open) {
    case HS_WINDOW_NONE: break;
    case HS_WINDOW_ADOPTED: s->seen_steps += at_end; return HS_GO_ON;
    case HS_WINDOW_PRELUDE:
        /* Several models may make up one pass, so inference is over its warm-up only when a call comes round
         * again. */
        s->seen_steps += at_end && (!is_inference(s) || !is_call || !s->seen_steps ||
                                    lines->nodes.at[scope].site.sightings > 1);
        return s->seen_steps >= WARM_UP_STEPS ? HS_CLOSE : HS_GO_ON;
    default:
        at_end = s->open == HS_WINDOW_EXTRA ? is_call && scope == s->followed : at_end;
        s->seen_steps += at_end;
        return at_end && has_seen_enough(s, lines) ? HS_CLOSE : HS_GO_ON;
    }
    if (at_end && s->asked)
        return HS_OPEN_ASKED;
    if (!at_end || s->main_done)
        return HS_GO_ON;
    if (s->plan.chosen)
        return s->plan.window_count && steps(s) >= s->plan.window_start ? HS_OPEN_MAIN : HS_GO_ON;
    if (s->backwards && s->ends == 1 && steps(s) < WARM_UP_STEPS)
        return HS_OPEN_SCOUT;
    return (!is_inference(s) || scope == HS_NONE) && steps(s) >= WARM_UP_STEPS ? HS_OPEN_MAIN : HS_GO_ON;
}

void hs_schedule_step_ended(hs_schedule *s, int64_t end_ns) {
    s->first_end_ns = s->first_end_ns ? s->first_end_ns : end_ns;
    if (s->plan.stop_after_ns && end_ns - s->first_end_ns >= s->plan.stop_after_ns &&
        steps(s) >= 2 * (WARM_UP_STEPS + WINDOW_STEPS))
        s->plan.stop_after = steps(s);
}

/* Backward passes before the first optimizer were set-up, so a window that they opened only stands in. */
void hs_schedule_optimizer_made(hs_schedule *s) {
    if (s->open == HS_WINDOW_MAIN && !s->plan.chosen && !s->optimizers && !s->cycles && !s->marks)
        s->open = HS_WINDOW_PRELUDE;
    s->optimizers++;
    s->cycle.renewed = true;
}

bool hs_schedule_spent(const hs_schedule *s, const hs_lines_tracer *lines) {
    int64_t granted = is_chosen(s) ? LENIENCE : 1,
            lenience = s->retried && s->open == HS_WINDOW_MAIN ? LENIENCE : granted;
    return lines->effort > HARD_EFFORT * lenience || lines->timeline.len > HARD_SEGMENTS ||
           s->seen_nodes > HS_MOST_NODES * granted || lines->stamp_ns - lines->started_ns > HARD_NS * granted;
}

bool hs_schedule_adopts(const hs_schedule *s) {
    bool is_due = s->plan.window_count && steps(s) >= s->plan.window_start && !s->main_done;
    return !s->open && (s->asked || (s->plan.chosen ? is_due : s->adopted < MOST_ADOPTED));
}

void hs_schedule_opened(hs_schedule *s, hs_window_kind kind) {
    s->open = kind;
    s->set_aside = HS_WINDOW_NONE;
    s->windows++;
    s->extras += kind == HS_WINDOW_EXTRA;
    s->adopted += kind == HS_WINDOW_ADOPTED;
    s->asked &= kind < HS_WINDOW_ASKED;
    s->seen_steps = s->seen_nodes = 0;
    s->seen_work = false;
}

void hs_schedule_set_aside(hs_schedule *s) {
    s->set_aside = s->seen_steps ? HS_WINDOW_NONE : s->open;
    s->extras -= s->set_aside == HS_WINDOW_EXTRA;
}

bool hs_schedule_closed(hs_schedule *s, bool cut, int64_t trace_bytes) {
    bool retry = s->open == HS_WINDOW_MAIN && cut && !s->seen_steps && !s->retried && !s->plan.chosen &&
                 trace_bytes < FEW_OPERATORS_BYTES;
    bool provisional = retry || s->open < HS_WINDOW_EXTRA;
    bool was_main = s->open == HS_WINDOW_ADOPTED ? s->seen_steps || s->plan.chosen
                                                 : s->open == HS_WINDOW_MAIN && !s->set_aside;
    s->retried |= retry;
    s->main_done = !provisional && (s->main_done || was_main);
    s->open = HS_WINDOW_NONE;
    return provisional;
}
