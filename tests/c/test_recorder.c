/* Tests that the reader gets back what the recorder wrote, even if the log was never closed, and that the
 * window scheduler opens and closes windows at the right spans. */
#include "base/clock.h"
#include "check.h"
#include "import/hslog/reader.h"
#include "record/recorder.h"

#include <ctype.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define PATH "recorder.hslog"

static hs_recorder r;

static void start(hs_record_options options) {
    hs_error err;
    unlink(PATH);
    CHECK(hs_recorder_open(&r, PATH, options, &err) == HS_OK);
}

static hs_profile *read_back(void) {
    hs_profile *profile = hs_profile_new();
    hs_error err;
    CHECK(profile && hs_hslog_read(PATH, 0, &(hs_read_options){0}, profile, &err) == HS_OK);
    unlink(PATH);
    return profile;
}

static uint64_t log_forward(uint32_t batch) {
    hs_recorder_begin(&r, (hs_open_span){.kind = HS_SPAN_FORWARD, .scope = HS_NONE, .batch = batch});
    return hs_recorder_end(&r, hs_now_ns());
}

static void test_round_trip_without_closing(void) {
    enum { SPANS = 30000 }; /* Several chunks. */
    static char text[700000];
    memset(text, 'a', sizeof text - 1);
    start((hs_record_options){0});
    uint64_t first = log_forward(0);
    uint64_t last = 0;
    hs_log_metadata(&r.log, HS_META_WARNING, 0, text);
    for (uint32_t i = 1; i < SPANS; i++)
        last = log_forward(i);
    hs_recorder_mark_reached(&r, first, HS_NONE);
    hs_recorder_mark_reached(&r, last, HS_NONE);
    hs_recorder_close(&r, false);

    hs_profile *p = read_back();
    CHECK(p->spans.len == SPANS && p->warnings.len == 1 && strcmp(hs_name(p, p->warnings.at[0]), text) == 0);
    for (uint32_t i = 0; i < SPANS; i++)
        CHECK(p->spans.at[i].batch == i && p->spans.at[i].used == (i == 0 || i == SPANS - 1));
    hs_profile_free(p);
}

static void test_a_full_disk_keeps_what_was_written(void) {
    struct rlimit before, small;
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
    small = (struct rlimit){300000, before.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &small) == 0);
    start((hs_record_options){0});
    for (uint32_t i = 0; i < 20000; i++)
        log_forward(i);
    CHECK(r.log.err.code == HS_ERR_IO);
    hs_recorder_close(&r, true);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    hs_profile *p = read_back();
    CHECK(p->spans.len > 8000 && p->spans.len < 20000);
    hs_profile_free(p);
}

/* The span that a letter of a script stands for. */
static hs_open_span span_for(char letter, uint32_t function) {
    hs_open_span span = {
        .kind = HS_SPAN_OPTIMIZER,
        .flags = letter == 'f' ? HS_SPAN_GRAPH : HS_SPAN_EVAL_MODE,
        .scope = HS_NONE,
        .object_id = (uint32_t)letter,
    };
    if (letter == 'b') {
        span.kind = HS_SPAN_BACKWARD;
    } else if (letter == 'f' || letter == 'v') {
        span.kind = HS_SPAN_FORWARD;
        span.scope = hs_line_tracer_scope(&r.lines, HS_NONE, function, (uint32_t)letter);
    }
    return span;
}

/* Carries out an action, and appends its symbol to `played`. Returns false if the action ends the job. */
static bool apply(hs_window_action action, hs_text *played) {
    static const char symbols[] = {[HS_ACTION_OPEN_MAIN] = '[',
                                   [HS_ACTION_OPEN_CALL_SITE] = '<',
                                   [HS_ACTION_OPEN_ON_SIGNAL] = '{',
                                   [HS_ACTION_CLOSE] = ']',
                                   [HS_ACTION_END_JOB] = '!'};
    if (!symbols[action]) /* No step here is large enough for a lines-only window. */
        return true;
    hs_text_append(played, (hs_slice){&symbols[action], 1});
    if (action == HS_ACTION_END_JOB)
        return false;
    if (action == HS_ACTION_CLOSE)
        hs_window_scheduler_closed(&r.scheduler);
    else
        hs_window_scheduler_opened(&r.scheduler, (hs_window_kind)action);
    return true;
}

/* Plays the events of `script` through the scheduler, and checks that its actions come where the script has
 * them.
 *
 *   Events    f  a training forward pass    v  a validation forward pass, from another line
 *             b  a backward pass            o, p  updates by two optimizers    ?  a request for a window
 *   Actions   [  open the main window       <  open a call-site window         {  open a requested window
 *             ]  close the window           !  end the job */
static void check_actions(hs_record_options options, int optimizers, const char *script) {
    start(options);
    hs_window_scheduler *s = &r.scheduler;
    s->optimizers = optimizers;
    uint32_t function = hs_line_tracer_add_function(&r.lines, (hs_function){0});
    hs_text played = {0};
    bool running = true;
    for (const char *at = script; *at && running; at++) {
        if (*at == '?') {
            s->requested = true;
            hs_text_append(&played, (hs_slice){at, 1});
        } else if (islower(*at)) {
            hs_open_span span = span_for(*at, function);
            running = apply(hs_window_scheduler_before_span(s, &r.lines, &span), &played);
            if (!running)
                break;
            hs_text_append(&played, (hs_slice){at, 1});
            running = apply(hs_window_scheduler_after_span(s, &r.lines, &span), &played);
        }
    }
    printf("%s\n%s\n", script, hs_text_string(&played));
    fflush(stdout);
    CHECK(strncmp(hs_text_string(&played), script, running ? SIZE_MAX : played.len) == 0);
    CHECK(running == (strchr(script, '!') == NULL));
    hs_text_free(&played);
    hs_recorder_close(&r, true);
    unlink(PATH);
}

static void test_window_scheduler(void) {
    check_actions((hs_record_options){0}, 1, "fbofbo[fbofbofbo]fbovv<vvv]vvfbovvvv");
    check_actions((hs_record_options){0}, 1, "fbofbo[fbofbofbo]vfbo<v]fbovfbo");
    check_actions((hs_record_options){0}, 1, "fffbofffbo[fffbo");
    check_actions((hs_record_options){0}, 0, "vv<vvv]vvvv");
    check_actions((hs_record_options){0}, 1, "fbofbo[fb?ofbofbo]fbo{fbofbofbo]fbo");
    check_actions((hs_record_options){.user_chose_window = true}, 1, "fbofbof?bo{fbofbofbo]fbo");
    check_actions((hs_record_options){0}, 2, "fbofbpfbofbp[fbofbp");
    check_actions((hs_record_options){.user_chose_window = true, .window_count = 2}, 1, "[fbofbo]fbovvvv");
    check_actions((hs_record_options){.user_chose_window = true, .window_start = 3, .window_count = 1}, 1,
                  "fbofbofbo[fbo]fbo");
    check_actions((hs_record_options){.user_chose_window = true, .stop_after_steps = 1}, 2, "fbofbp!f");
    check_actions((hs_record_options){.user_chose_window = true, .stop_after_steps = 2}, 1, "fbfbofbfbo!f");
    check_actions((hs_record_options){.user_chose_window = true, .stop_after_steps = 3}, 0, "vvv!v");
}

int main(void) {
    test_round_trip_without_closing();
    test_a_full_disk_keeps_what_was_written();
    test_window_scheduler();
    return 0;
}
