/* test_steps.c: checks how spans become steps and phases. A run is written as a string, in which each
 * character is a span or a gap of one microsecond:
 *
 *   d     a fetch from a DataLoader
 *   e     the fetch that ends an epoch, with no batch
 *   f, g  forward passes of two trained models
 *   v     a forward pass of the first of them in eval mode
 *   t     a forward pass of a third model, which is never trained
 *   b     a backward pass
 *   z     zero_grad
 *   o, p  updates by two optimizers
 *   c     a piece of optimizer o's step around its closure
 *   m     a mark, as from hotstep.step()
 *   x     hotstep's own work
 *   .     a gap
 */
#include "analyze/driver.h"
#include "check.h"

static hs_span span_of(char letter) {
    switch (letter) {
    case 'd': return (hs_span){.kind = HS_SPAN_FETCH, .batch = 8};
    case 'e': return (hs_span){.kind = HS_SPAN_FETCH, .flags = HS_SPAN_RAISED};
    case 'f':
        return (hs_span){.kind = HS_SPAN_FORWARD,
                         .scope = 0,
                         .object_id = 1,
                         .batch = 8,
                         .flags = HS_SPAN_GRAPH,
                         .used = true};
    case 'g':
        return (hs_span){.kind = HS_SPAN_FORWARD,
                         .scope = 1,
                         .object_id = 2,
                         .batch = 8,
                         .flags = HS_SPAN_GRAPH,
                         .used = true};
    case 'v':
        return (hs_span){
            .kind = HS_SPAN_FORWARD, .scope = 2, .object_id = 1, .batch = 8, .flags = HS_SPAN_EVAL_MODE};
    case 't':
        return (hs_span){
            .kind = HS_SPAN_FORWARD, .scope = 3, .object_id = 3, .batch = 8, .flags = HS_SPAN_EVAL_MODE};
    case 'c': return (hs_span){.kind = HS_SPAN_OPTIMIZER, .object_id = 'o', .flags = HS_SPAN_PARTIAL};
    case 'b': return (hs_span){.kind = HS_SPAN_BACKWARD};
    case 'z': return (hs_span){.kind = HS_SPAN_ZERO_GRAD};
    case 'm': return (hs_span){.kind = HS_SPAN_MARK};
    case 'x': return (hs_span){.kind = HS_SPAN_OVERHEAD};
    default: return (hs_span){.kind = HS_SPAN_OPTIMIZER, .object_id = (uint32_t)letter};
    }
}

/* Appends a span for each letter, from `*now_ns` on. */
static void add_spans(hs_profile *profile, const char *letters, int64_t *now_ns) {
    for (const char *at = letters; *at; at++) {
        if (*at != '.') {
            hs_span span = span_of(*at);
            span.start_ns = *now_ns;
            span.dur_ns = HS_US;
            CHECK(hs_vec_push(&profile->spans, span));
        }
        *now_ns += HS_US;
    }
}

static hs_step last_complete_main_step(const hs_steps *steps) {
    hs_step last = {0};
    for (size_t i = 0; i < steps->list.len; i++)
        if (steps->list.at[i].whole && steps->list.at[i].series == HS_SERIES_MAIN)
            last = steps->list.at[i];
    return last;
}

/* Analyses a run that is `repeats` times `step`, and then `tail`. `expected` reads "T+E, S: phases", for T
 * training steps and E evaluation steps, and the samples S and the phases in microseconds of the last
 * training step. */
static void check(const char *step, int repeats, const char *tail, const char *expected) {
    enum { CALL_SITES = 4 }; /* The scopes that span_of() refers to. */
    hs_analysis a = {.profile = hs_profile_new()};
    CHECK(a.profile);
    a.profile->recorded = true;
    for (int i = 0; i < CALL_SITES; i++)
        CHECK(hs_vec_push(&a.profile->scopes, (hs_scope){.parent = HS_NONE, .window = HS_NONE}));
    int64_t now_ns = 0;
    for (int i = 0; i < repeats; i++)
        add_spans(a.profile, step, &now_ns);
    add_spans(a.profile, tail, &now_ns);
    CHECK(hs_analysis_run(&a, HS_STAGE_ALL));

    hs_step last = last_complete_main_step(&a.steps);
    hs_text got = {0};
    hs_text_printf(&got, "%d+%d, %u:", (int)a.steps.series[HS_SERIES_MAIN].count,
                   (int)a.steps.series[HS_SERIES_EVALUATION].count, last.samples);
    for (int phase = 0; phase < HS_PHASES; phase++)
        hs_text_printf(&got, " %d", (int)(last.phase_ns[phase] / HS_US));
    printf("%s: %s\n", step, hs_text_string(&got));
    fflush(stdout);
    CHECK(strcmp(hs_text_string(&got), expected) == 0);
    hs_text_free(&got);
    hs_analysis_free(&a);
}

int main(void) {
    /*                                        fetch, prep, forward, loss, backward, optimizer, other */
    check("d..f...b.o....", 3, "", "3+0, 8: 1 2 1 3 1 1 5");
    check("d.z.f.z.bo", 3, "", "3+0, 8: 1 2 1 2 1 3 0");
    check("d.xxx.fbo", 3, "", "3+0, 8: 1 2 1 0 1 1 0");
    check("df..gbo", 3, "", "3+0, 8: 1 0 4 0 1 1 0");
    check("dfbdfbdfbo", 4, "dfb", "4+0, 24: 3 0 3 0 3 1 0"); /* Accumulation, and an unfinished step. */
    check("dfbogbp", 5, "", "5+0, 8: 1 0 2 0 2 2 0");        /* Two optimizers. */
    check("ddfbfbo", 3, "", "3+0, 16: 2 0 2 0 2 1 0");       /* All of a step's batches are fetched first. */
    check("d.cfcgcczcbco", 3, "", "3+0, 8: 1 1 3 3 1 4 0");  /* A closure. */
    check("dtfbo", 4, "", "4+0, 8: 1 0 2 0 1 1 0");          /* A teacher. */
    check("dttfbo", 4, "", "4+0, 8: 1 0 3 0 1 1 0");         /* A teacher that sees two views. */
    check("dfbodfboedv.dv.dve", 2, "", "4+6, 8: 1 0 1 0 1 1 0"); /* Validation. */
    check("fbov", 6, "", "6+6, 8: 0 0 1 0 1 1 0");               /* Validation after every step. */
    check("f.d.bo", 3, "", "3+0, 8: 1 0 1 2 1 1 0");             /* A prefetch. */
    check("...fbo", 3, "", "3+0, 8: 3 0 1 0 1 1 0");             /* No loader, and no window to say more. */
    check("d...bo", 3, "", "3+0, 0: 1 0 3 0 1 1 0");             /* No module. */
    check("dfb..", 3, "", "3+0, 8: 1 0 1 0 1 0 2");              /* Updates by hand. */
    check("dv.", 5, "", "5+0, 8: 1 0 1 0 0 0 1");                /* Inference. */
    check("dfbodfbom", 3, "", "3+0, 16: 2 0 2 0 2 2 1");         /* hotstep.step() */
    check("dfbomdvmdvm", 2, "", "2+4, 8: 1 0 1 0 1 1 1");
    check("d", 3, "", "0+0, 0: 0 0 0 0 0 0 0");
    return 0;
}
