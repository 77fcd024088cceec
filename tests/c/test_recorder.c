/* What the recorder writes is what the reader reads, also when the writer never gets to close its log. */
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

static void start(hs_plan plan) {
    hs_error err;
    unlink(PATH);
    CHECK(hs_recorder_open(&r, PATH, plan, &err) == HS_OK);
}

static hs_profile *read_back(void) {
    hs_profile *profile = hs_profile_new();
    hs_error err;
    CHECK(profile && hs_recording_read(PATH, 0, &(hs_read_options){0}, profile, &err) == HS_OK);
    unlink(PATH);
    return profile;
}

static uint64_t log_forward(uint32_t batch) {
    hs_recorder_begin(&r, (hs_activity){.kind = HS_SPAN_FORWARD, .scope = HS_NONE, .batch = batch});
    return hs_recorder_end(&r, hs_now_ns());
}

static void test_round_trip_without_closing(void) {
    enum { SPANS = 30000 }; /* Several chunks. */
    static char text[700000];
    memset(text, 'a', sizeof text - 1);
    start((hs_plan){0});
    uint64_t first = log_forward(0), last = 0;
    hs_log_fact(&r.log, HS_FACT_WARNING, 0, text);
    for (uint32_t i = 1; i < SPANS; i++)
        last = log_forward(i);
    hs_recorder_reached(&r, first, HS_NONE);
    hs_recorder_reached(&r, last, HS_NONE);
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
    start((hs_plan){0});
    for (uint32_t i = 0; i < 20000; i++)
        log_forward(i);
    CHECK(r.log.err.code == HS_ERR_IO);
    hs_recorder_close(&r, true);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    hs_profile *p = read_back();
    CHECK(p->spans.len > 8000 && p->spans.len < 20000);
    hs_profile_free(p);
}

/* Plays forward passes (f, v at two places), backward passes and two optimizers (o, p) through the schedule,
 * and puts its moves among them: [ and ] for a window, < for an extra one, { for one that ? asked for, and !
 * for the end of the job. */
static void check_moves(hs_plan plan, int optimizers, const char *expected) {
    static const char letters[] = {[HS_OPEN_MAIN] = '[',
                                   [HS_OPEN_EXTRA] = '<',
                                   [HS_OPEN_ASKED] = '{',
                                   [HS_CLOSE] = ']',
                                   [HS_END_JOB] = '!'};
    start(plan);
    hs_schedule *s = &r.schedule;
    s->optimizers = optimizers;
    uint32_t function = hs_lines_function(&r.lines, (hs_function){0});
    hs_text got = {0};
    hs_move move = HS_GO_ON;
    for (const char *at = expected; *at && move != HS_END_JOB; at++) {
        s->asked |= *at == '?';
        hs_text_append(&got, (hs_slice){at, *at == '?'});
        hs_span_kind kind = *at == 'b'          ? HS_SPAN_BACKWARD
                            : strchr("op", *at) ? HS_SPAN_OPTIMIZER
                                                : HS_SPAN_FORWARD;
        uint32_t scope =
            kind == HS_SPAN_FORWARD ? hs_lines_scope(&r.lines, HS_NONE, function, (uint32_t)*at) : HS_NONE;
        for (int after = 0; after < 2 && islower(*at) && move != HS_END_JOB; after++) {
            hs_text_append(&got, (hs_slice){at, (size_t)after});
            hs_activity activity = {kind, *at == 'f' ? HS_SPAN_GRAPH : HS_SPAN_EVAL_MODE, scope,
                                    (uint32_t)*at};
            move = after ? hs_schedule_after(s, &r.lines, &activity)
                         : hs_schedule_before(s, &r.lines, &activity);
            hs_text_append(&got, (hs_slice){&letters[move], letters[move] != 0});
            if (move == HS_CLOSE)
                hs_schedule_closed(s, false, 0);
            else if (move == HS_OPEN_MAIN || move == HS_OPEN_EXTRA || move == HS_OPEN_ASKED)
                hs_schedule_opened(s, (hs_window_kind)move);
        }
    }
    printf("%s\n%s\n", expected, hs_text_string(&got));
    fflush(stdout);
    CHECK(strncmp(hs_text_string(&got), expected, move == HS_END_JOB ? got.len : SIZE_MAX) == 0);
    CHECK((move == HS_END_JOB) == (strchr(expected, '!') != NULL));
    hs_text_free(&got);
    hs_recorder_close(&r, true);
    unlink(PATH);
}

static void test_schedule(void) {
    check_moves((hs_plan){0}, 1, "fbofbo[fbofbofbo]fbovv<vvv]vvfbovvvv");
    check_moves((hs_plan){0}, 1, "fbofbo[fbofbofbo]vfbo<v]fbovfbo");
    check_moves((hs_plan){0}, 1, "fffbofffbo[fffbo");
    check_moves((hs_plan){0}, 0, "vv<vvv]vvvv");
    check_moves((hs_plan){0}, 1, "fbofbo[fb?ofbofbo]fbo{fbofbofbo]fbo");
    check_moves((hs_plan){.chosen = true}, 1, "fbofbof?bo{fbofbofbo]fbo");
    check_moves((hs_plan){0}, 2, "fbofbpfbofbp[fbofbp");
    check_moves((hs_plan){.chosen = true, .window_count = 2}, 1, "[fbofbo]fbovvvv");
    check_moves((hs_plan){.chosen = true, .window_start = 3, .window_count = 1}, 1, "fbofbofbo[fbo]fbo");
    check_moves((hs_plan){.chosen = true, .stop_after = 1}, 2, "fbofbp!f");
    check_moves((hs_plan){.chosen = true, .stop_after = 2}, 1, "fbfbofbfbo!f");
    check_moves((hs_plan){.chosen = true, .stop_after = 3}, 0, "vvv!v");
}

int main(void) {
    test_round_trip_without_closing();
    test_a_full_disk_keeps_what_was_written();
    test_schedule();
    return 0;
}
