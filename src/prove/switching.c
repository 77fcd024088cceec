#include "prove/switching.h"

#include <math.h>

#define TURN_NS (500 * HS_MS)
#define MIN_TIMED_NS (2 * HS_SECOND)
#define MAX_TIMED_NS (12 * HS_SECOND)
/* A GPU is waited for after each block, which must take long enough for that not to count. */
#define GPU_BLOCK_NS (30 * HS_MS)
#define PATIENCE_NS (60 * HS_SECOND)
/* Steps that evaluate or begin an epoch cannot be switched, and must not be the larger part. */
#define MAX_RARE_SHARE 0.3
enum { MIN_BLOCK_PAIRS = 12, MAX_FRESH_RUNS = 4 };

typedef struct {
    hs_pair *pair;
    int64_t block_steps, turn_steps;
    hs_block_pairs blocks;
    int64_t timed_ns;
    hs_estimate speedup;
    size_t failed_steps;
    bool is_done;
} switching;

static bool is_possible(hs_pair *pair) {
    const hs_side_record *before = &pair->before.record, *after = &hs_pair_after(pair)->record;
    const hs_pair_speed *speed = &pair->speed;
    return (after->status.flags & HS_JOB_CAN_SWITCH) && !hs_pair_after(pair)->has_detached_ranks &&
           !before->status.workers && !speed->startup_differs && speed->step_ns[HS_AFTER] > 0 &&
           before->steps.len == after->steps.len &&
           hs_share(speed->rare_ns[HS_BEFORE], speed->timed_ns[HS_BEFORE]) < MAX_RARE_SHARE &&
           hs_share(speed->rare_ns[HS_AFTER], speed->timed_ns[HS_AFTER]) < MAX_RARE_SHARE;
}

static hs_status take_turn(switching *s, hs_live_run *run, hs_error *err) {
    const hs_side_record *record = &run->record;
    size_t first = record->steps.len;
    hs_turn_command command = {.steps = s->turn_steps, .switch_steps = s->block_steps};
    HS_TRY(hs_live_run_command(run, command, PATIENCE_NS, err));
    if (record->steps.len <= first)
        return HS_OK;
    s->timed_ns += hs_side_record_ns(record, record->steps.len) - hs_side_record_ns(record, first);
    if (!hs_block_pairs_add(&s->blocks, record, first, (size_t)s->block_steps))
        return hs_fail_memory(err);
    if (s->blocks.len < MIN_BLOCK_PAIRS) {
        /* Gives up if nearly every block holds a rare step. */
        s->is_done = s->timed_ns / (1 + (int64_t)s->blocks.len) >= MAX_TIMED_NS;
        return HS_OK;
    }
    if (!hs_switched_speedup(&s->blocks, &s->pair->speed, &s->speedup))
        return hs_fail_memory(err);
    s->is_done = s->timed_ns >= (hs_switched_speed_is_settled(s->speedup) ? MIN_TIMED_NS : MAX_TIMED_NS);
    return HS_OK;
}

/* Switches until the estimate is settled, or the job ends. Gives up altogether if the run fails. */
static hs_status measure_in(switching *s, hs_live_run *run, hs_error *err) {
    while (!s->is_done && hs_live_run_can_step(run))
        HS_TRY(take_turn(s, run, err));
    if (run->failure.len) {
        s->speedup.value = NAN;
        s->failed_steps = run->record.steps.len + 1;
        s->is_done = true;
    }
    return hs_live_run_end(run, err);
}

static hs_status measure_in_fresh_run(switching *s, hs_runner *runner, const hs_run_options *options,
                                      hs_live_run *run, hs_error *err) {
    hs_turns turns = {.leader = run};
    HS_TRY(hs_live_run_start(run, runner, options, err));
    HS_TRY(hs_turns_warm_up(&turns, err));
    bool trains = hs_pair_after(s->pair)->record.trains;
    while (hs_turns_can_go_on(&turns) &&
           (!(run->record.status.flags & HS_JOB_CAN_SWITCH) || run->record.trains != trains))
        HS_TRY(hs_turns_take(&turns, err));
    return measure_in(s, run, err);
}

hs_status hs_switching_measure(hs_runner *runner, hs_pair *pair, const hs_run_options *options,
                               hs_switching_result *result, hs_error *err) {
    *result = (hs_switching_result){{NAN, NAN, 1}};
    hs_live_run *after = hs_pair_after(pair);
    if (!is_possible(pair))
        return HS_OK;
    switching s = {.pair = pair, .block_steps = 1, .speedup = result->speedup};
    double step_ns = pair->speed.step_ns[HS_AFTER];
    if (after->record.status.flags & HS_JOB_ON_GPU)
        s.block_steps = (int64_t)ceil(GPU_BLOCK_NS / step_ns);
    s.turn_steps = 2 * s.block_steps * (int64_t)ceil(TURN_NS / (2 * (double)s.block_steps * step_ns));
    hs_status status = hs_live_run_can_step(after) ? measure_in(&s, after, err) : HS_OK;
    for (int i = 0; status == HS_OK && !s.is_done && i < MAX_FRESH_RUNS && !hs_runner_has_stopped(runner);
         i++) {
        hs_live_run run = {0};
        status = measure_in_fresh_run(&s, runner, options, &run, err);
        hs_live_run_free(&run);
    }
    hs_vec_free(&s.blocks);
    *result = (hs_switching_result){s.speedup, (int64_t)s.failed_steps};
    return status;
}
