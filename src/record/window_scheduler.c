#include "record/window_scheduler.h"

enum { WARM_UP_STEPS = 2, WINDOW_STEPS = 3, MAX_CALL_SITE_WINDOWS = 4, MAX_USER_PROFILER_WINDOWS = 4 };

/* Stopping torch's profiler and exporting its trace cost about 20 us and 4 KB for each operator, so the most
 * that a window may hold cost under 0.5 s and 100 MiB. A GPU's kernels are known only from a window, and a
 * large model's step has more operators than that. */
enum { MAX_OPERATORS = 21000, GPU_OPERATOR_SCALE = 4 };
/* Past a soft limit the window closes at the end of the step; past a hard limit, at once. */
enum { SOFT_OPERATORS = MAX_OPERATORS / 2, HARD_SEGMENTS = 1000000, HARD_NODES_FOR_LINES_ONLY = 20000 };
#define SOFT_NS (300 * HS_MS)
#define HARD_NS (20 * HS_SECOND)
/* The hard limits are multiplied by this for a window that the user chose. */
enum { CHOSEN_WINDOW_SCALE = 40 };

/* More backward passes than an adversarial attack discards before the job's first update. */
enum { MAX_DISCARDS = 50 };

/* Counting steps */

/* Steps are counted by optimizer updates, unless MAX_DISCARDS backward passes were discarded with no update.
 * Then they are counted by backward passes. */
static bool counts_by_optimizer(const hs_window_scheduler *s) {
    return s->cycles || (s->optimizers && s->discards < MAX_DISCARDS);
}

static int64_t training_steps(const hs_window_scheduler *s) {
    if (s->marks)
        return s->marks;
    return counts_by_optimizer(s) ? s->cycles : s->backwards;
}

static bool is_inference(const hs_window_scheduler *s) {
    return !s->marks && !s->cycles && !s->optimizers && !s->backwards;
}

static int64_t step_count(const hs_window_scheduler *s) {
    return is_inference(s) ? s->forwards : training_steps(s);
}

/* Whether a span of this kind, which has just been counted, ends a step. */
static bool ends_step(const hs_window_scheduler *s, hs_span_kind kind) {
    if (s->marks)
        return kind == HS_SPAN_MARK;
    if (counts_by_optimizer(s)) {
        int64_t expected_updates = s->cycles > 1 ? s->previous_cycle_len : s->optimizers;
        return kind == HS_SPAN_OPTIMIZER && s->cycle.len >= expected_updates;
    }
    return kind == (s->backwards ? HS_SPAN_BACKWARD : HS_SPAN_FORWARD);
}

/* Of the module calls inside a directly called forward(), only the first begins a forward pass. */
static bool begins_forward_pass(const hs_window_scheduler *s, const hs_open_span *forward) {
    return !(forward->flags & HS_SPAN_INNER) || !s->first_inner_module ||
           forward->object_id == s->first_inner_module;
}

static bool begins_step(const hs_window_scheduler *s, const hs_open_span *next) {
    switch (next->kind) {
    case HS_SPAN_OPTIMIZER: return !s->marks && hs_step_cycle_would_begin(&s->cycle, next->object_id);
    case HS_SPAN_FETCH:
    case HS_SPAN_REPLAY: return s->between_steps;
    case HS_SPAN_FORWARD: return s->between_steps && (!is_inference(s) || begins_forward_pass(s, next));
    case HS_SPAN_BACKWARD: return s->between_steps && !is_inference(s);
    default: return false;
    }
}

static void count_zero_grad(hs_window_scheduler *s) {
    if (s->has_updated)
        return;
    if (s->backwards > s->backwards_at_zero_grad)
        s->discards++;
    s->backwards_at_zero_grad = s->backwards;
}

static void count_forward(hs_window_scheduler *s, const hs_open_span *forward) {
    if (begins_forward_pass(s, forward))
        s->forwards++;
    if ((forward->flags & HS_SPAN_INNER) && !s->first_inner_module)
        s->first_inner_module = forward->object_id;
}

static void count_update(hs_window_scheduler *s, uint32_t optimizer) {
    uint32_t cycle_len = s->cycle.len;
    if (hs_step_cycle_update(&s->cycle, optimizer)) {
        s->cycles++;
        s->previous_cycle_len = cycle_len;
    }
}

/* Counts a span that has ended. Returns whether it ended a step. */
static bool count_span(hs_window_scheduler *s, const hs_open_span *ended) {
    hs_span_kind kind = ended->kind;
    hs_step_cycle_see_span(&s->cycle, kind);
    switch (kind) {
    case HS_SPAN_ZERO_GRAD:
        count_zero_grad(s);
        return false; /* It may come on either side of a step's end. */
    case HS_SPAN_FORWARD: count_forward(s, ended); break;
    case HS_SPAN_BACKWARD: s->backwards++; break;
    case HS_SPAN_OPTIMIZER: count_update(s, ended->object_id); break;
    case HS_SPAN_MARK: s->marks++; break;
    default: break;
    }
    if (kind == HS_SPAN_FORWARD || kind == HS_SPAN_BACKWARD || kind == HS_SPAN_MARK)
        s->seen_work = true;
    s->between_steps = ends_step(s, kind);
    if (s->between_steps)
        s->steps_ended++;
    return s->between_steps;
}

void hs_window_scheduler_count_earlier(hs_window_scheduler *s, const hs_open_span *ended) {
    if (ended->kind == HS_SPAN_OPTIMIZER && (!s->optimizers || (ended->flags & HS_SPAN_NEW_OPTIMIZER)))
        hs_window_scheduler_optimizer_created(s);
    count_span(s, ended);
}

void hs_window_scheduler_step_ended(hs_window_scheduler *s, int64_t end_ns) {
    if (!s->first_step_end_ns)
        s->first_step_end_ns = end_ns;
    bool time_is_up = s->options.stop_after_ns && end_ns - s->first_step_end_ns >= s->options.stop_after_ns;
    if (time_is_up && step_count(s) >= 2 * (WARM_UP_STEPS + WINDOW_STEPS))
        s->options.stop_after_steps = step_count(s);
}

void hs_window_scheduler_optimizer_created(hs_window_scheduler *s) {
    /* Backward passes before the first optimizer were set-up, so a window that they opened is provisional. */
    bool is_first = !s->optimizers && !s->cycles && !s->marks;
    if (is_first && s->open == HS_WINDOW_MAIN && !s->options.user_chose_window)
        s->open = HS_WINDOW_INITIAL;
    s->optimizers++;
    s->cycle.has_new_optimizer = true;
}

/* Limits */

static bool is_chosen_window(const hs_window_scheduler *s) {
    return s->options.user_chose_window && s->open == HS_WINDOW_MAIN;
}

static bool over_soft_limit(const hs_window_scheduler *s, const hs_line_tracer *lines) {
    return s->seen_operators > SOFT_OPERATORS || lines->last_event_ns - lines->started_ns > SOFT_NS;
}

int64_t hs_window_scheduler_max_operators(const hs_window_scheduler *s) {
    if (is_chosen_window(s))
        return (int64_t)MAX_OPERATORS * CHOSEN_WINDOW_SCALE;
    return s->on_gpu ? MAX_OPERATORS * GPU_OPERATOR_SCALE : MAX_OPERATORS;
}

bool hs_window_scheduler_over_hard_limit(const hs_window_scheduler *s, const hs_line_tracer *lines,
                                         int64_t coming_operators) {
    int64_t max_ns = is_chosen_window(s) ? HARD_NS * CHOSEN_WINDOW_SCALE : HARD_NS;
    return s->seen_operators + coming_operators > hs_window_scheduler_max_operators(s) ||
           lines->timeline.len > HARD_SEGMENTS || lines->last_event_ns - lines->started_ns > max_ns ||
           (s->open == HS_WINDOW_LINES_ONLY && s->seen_nodes > HARD_NODES_FOR_LINES_ONLY);
}

static bool has_seen_enough(const hs_window_scheduler *s, const hs_line_tracer *lines) {
    if (is_chosen_window(s))
        return s->seen_steps >= s->options.window_count;
    return s->seen_steps >= WINDOW_STEPS || s->open == HS_WINDOW_LINES_ONLY || over_soft_limit(s, lines);
}

/* Call sites */

/* The call site of a forward pass; NULL for any other span, or if the scope is unknown. */
static hs_call_site *call_site_of(hs_line_tracer *lines, const hs_open_span *span) {
    if (span->kind != HS_SPAN_FORWARD || span->scope == HS_NONE)
        return NULL;
    return hs_line_tracer_call_site(lines, span->scope);
}

/* Whether the site has been called before, has been in no window, and may get one now. */
static bool can_open_for_site(const hs_window_scheduler *s, const hs_call_site *site) {
    return !s->options.user_chose_window && !s->open && s->call_site_windows < MAX_CALL_SITE_WINDOWS &&
           !site->first_window && site->call_count;
}

/* Counts a call that has ended at its site. Returns whether to open a CALL_SITE window, which happens
 * when the site is called twice with no update in between. Calls that will be trained on are left to the
 * MAIN window. */
static bool count_call(hs_window_scheduler *s, hs_call_site *site, const hs_open_span *call) {
    bool trains = (call->flags & HS_SPAN_GRAPH) && !(call->flags & HS_SPAN_EVAL_MODE) && !is_inference(s);
    bool repeats = site->last_step == training_steps(s);
    bool opens = can_open_for_site(s, site) && repeats && (s->main_done || !trains);
    if (opens)
        s->followed_site = call->scope;
    if (s->open >= HS_WINDOW_CALL_SITE && !site->first_window)
        site->first_window = s->window_number;
    if (site->call_count < UINT32_MAX)
        site->call_count++;
    site->last_step = training_steps(s);
    return opens;
}

/* Decisions */

static void begin_first_update(hs_window_scheduler *s) {
    /* If so many gradients were discarded, every window so far covered set-up. Take another. */
    if (s->discards >= MAX_DISCARDS && !s->options.user_chose_window)
        s->requested = true;
    s->discards = 0;
    s->has_updated = true;
}

hs_window_action hs_window_scheduler_before_span(hs_window_scheduler *s, hs_line_tracer *lines,
                                                 const hs_open_span *next) {
    const hs_record_options *options = &s->options;
    if (next->kind == HS_SPAN_OPTIMIZER && !s->has_updated)
        begin_first_update(s);
    if (options->stop_after_steps && step_count(s) >= options->stop_after_steps && begins_step(s, next))
        return HS_ACTION_END_JOB;

    bool chose_first_step = options->user_chose_window && options->window_count && !options->window_start;
    if (chose_first_step && !s->window_number && !(next->flags & HS_SPAN_OPENING))
        return HS_ACTION_OPEN_MAIN;

    const hs_call_site *site = call_site_of(lines, next);
    if (s->open == HS_WINDOW_CALL_SITE) {
        bool trains = next->kind == HS_SPAN_BACKWARD || next->kind == HS_SPAN_OPTIMIZER;
        bool seen_by_earlier_window = site && site->first_window && site->first_window != s->window_number;
        if (trains || seen_by_earlier_window)
            return HS_ACTION_CLOSE;
    }
    /* A site that is called once every few steps never repeats between updates, so count_call would never
     * open its window. Open it before the site's next call instead. */
    if (site && can_open_for_site(s, site) && s->main_done && site->last_step != training_steps(s)) {
        s->followed_site = next->scope;
        return HS_ACTION_OPEN_CALL_SITE;
    }
    return HS_ACTION_NONE;
}

/* Whether a span that ended counts towards the open window's `seen_steps`. */
static bool advances_window(const hs_window_scheduler *s, const hs_open_span *ended, const hs_call_site *site,
                            bool step_ended) {
    if (s->open == HS_WINDOW_CALL_SITE)
        return site && ended->scope == s->followed_site;
    /* Several models may make up one pass of inference, so its second step ends only when a site repeats. */
    if (s->open == HS_WINDOW_INITIAL && is_inference(s) && site && s->seen_steps)
        return step_ended && site->call_count > 1;
    return step_ended;
}

static hs_window_action decide_in_window(const hs_window_scheduler *s, const hs_line_tracer *lines,
                                         bool advanced) {
    if (s->open == HS_WINDOW_USER_PROFILER)
        return HS_ACTION_NONE;
    if (s->open == HS_WINDOW_INITIAL)
        return s->seen_steps >= WARM_UP_STEPS ? HS_ACTION_CLOSE : HS_ACTION_NONE;
    return advanced && has_seen_enough(s, lines) ? HS_ACTION_CLOSE : HS_ACTION_NONE;
}

/* Decides at the end of a step, while no window is open. `scope` is that of the span that ended the step. */
static hs_window_action decide_between_steps(const hs_window_scheduler *s, uint32_t scope) {
    if (s->requested)
        return HS_ACTION_OPEN_ON_SIGNAL;
    if (s->main_done)
        return HS_ACTION_NONE;
    if (s->options.user_chose_window) {
        bool is_due = s->options.window_count && step_count(s) >= s->options.window_start;
        return is_due ? HS_ACTION_OPEN_MAIN : HS_ACTION_NONE;
    }
    if (step_count(s) < WARM_UP_STEPS)
        return s->backwards && s->steps_ended == 1 ? HS_ACTION_OPEN_LINES_ONLY : HS_ACTION_NONE;
    /* Inference gets CALL_SITE windows instead, unless its call sites are unknown. */
    return !is_inference(s) || scope == HS_NONE ? HS_ACTION_OPEN_MAIN : HS_ACTION_NONE;
}

hs_window_action hs_window_scheduler_after_span(hs_window_scheduler *s, hs_line_tracer *lines,
                                                const hs_open_span *ended) {
    bool step_ended = count_span(s, ended);
    hs_call_site *site = call_site_of(lines, ended);
    if (site && count_call(s, site, ended))
        return HS_ACTION_OPEN_CALL_SITE;
    if (s->open == HS_WINDOW_NONE)
        return step_ended ? decide_between_steps(s, ended->scope) : HS_ACTION_NONE;
    bool advanced = advances_window(s, ended, site, step_ended);
    if (advanced)
        s->seen_steps++;
    return decide_in_window(s, lines, advanced);
}

bool hs_window_scheduler_wants_user_profiler(const hs_window_scheduler *s) {
    if (s->open)
        return false;
    if (s->requested)
        return true;
    if (s->options.user_chose_window)
        return s->options.window_count && step_count(s) >= s->options.window_start && !s->main_done;
    return s->user_profiler_windows < MAX_USER_PROFILER_WINDOWS;
}

/* Transitions */

void hs_window_scheduler_opened(hs_window_scheduler *s, hs_window_kind kind) {
    assert(kind != HS_WINDOW_NONE && kind <= HS_WINDOW_USER_PROFILER);
    s->open = kind;
    s->suspended = HS_WINDOW_NONE;
    s->window_number++;
    if (kind == HS_WINDOW_CALL_SITE)
        s->call_site_windows++;
    if (kind == HS_WINDOW_USER_PROFILER)
        s->user_profiler_windows++;
    if (kind == HS_WINDOW_ON_SIGNAL || kind == HS_WINDOW_USER_PROFILER)
        s->requested = false;
    s->seen_steps = 0;
    s->seen_nodes = 0;
    s->seen_operators = 0;
    s->seen_work = false;
}

void hs_window_scheduler_suspend(hs_window_scheduler *s) {
    s->suspended = s->seen_steps ? HS_WINDOW_NONE : s->open;
    if (s->suspended == HS_WINDOW_CALL_SITE) {
        assert(s->call_site_windows > 0);
        s->call_site_windows--; /* It is counted again when it reopens. */
    }
}

/* Whether the window that is closing takes the place of the MAIN window. */
static bool serves_as_main(const hs_window_scheduler *s) {
    if (s->open == HS_WINDOW_USER_PROFILER)
        return s->seen_steps || s->options.user_chose_window;
    return s->open == HS_WINDOW_MAIN && !s->suspended;
}

bool hs_window_scheduler_closed(hs_window_scheduler *s) {
    bool provisional = s->open < HS_WINDOW_CALL_SITE;
    s->main_done = !provisional && (s->main_done || serves_as_main(s));
    s->open = HS_WINDOW_NONE;
    return provisional;
}
