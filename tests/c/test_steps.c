/* From spans to steps and phases. A run is spelled one character to a microsecond:
 *
 *   d  a fetch    e  the empty fetch that ends an epoch    z  zero_grad    b  backward    o, p  two
 * optimizers f, g  forward passes of two trained models    v  the first in eval mode    t  a third that is
 * never trained c  an optimizer around its closure    m  a mark    x  hotstep's own work    .  a gap */
#include "analyze/driver.h"
#include "check.h"

static hs_span span_of(char letter) {
    switch (letter) {
    case 'd': return (hs_span){.kind = HS_SPAN_FETCH, .batch = 8};
    case 'e': return (hs_span){.kind = HS_SPAN_FETCH, .flags = HS_SPAN_RAISED};
    case 'f':
        return (hs_span){.kind = HS_SPAN_FORWARD,
                         .scope = 0,
                         .subject = 1,
                         .batch = 8,
                         .flags = HS_SPAN_GRAPH,
                         .used = true};
    case 'g':
        return (hs_span){.kind = HS_SPAN_FORWARD,
                         .scope = 1,
                         .subject = 2,
                         .batch = 8,
                         .flags = HS_SPAN_GRAPH,
                         .used = true};
    case 'v':
        return (hs_span){
            .kind = HS_SPAN_FORWARD, .scope = 2, .subject = 1, .batch = 8, .flags = HS_SPAN_EVAL_MODE};
    case 't':
        return (hs_span){
            .kind = HS_SPAN_FORWARD, .scope = 3, .subject = 3, .batch = 8, .flags = HS_SPAN_EVAL_MODE};
    case 'c': return (hs_span){.kind = HS_SPAN_OPTIMIZER, .subject = 'o', .flags = HS_SPAN_PARTIAL};
    case 'b': return (hs_span){.kind = HS_SPAN_BACKWARD};
    case 'z': return (hs_span){.kind = HS_SPAN_ZERO_GRAD};
    case 'm': return (hs_span){.kind = HS_SPAN_MARK};
    case 'x': return (hs_span){.kind = HS_SPAN_OVERHEAD};
    default: return (hs_span){.kind = HS_SPAN_OPTIMIZER, .subject = (uint32_t)letter};
    }
}

/* `expected` is "steps+evaluation steps, samples: the phases of the last step". */
static void check(const char *step, int times, const char *tail, const char *expected) {
    hs_analysis a = {.profile = hs_profile_new()};
    CHECK(a.profile);
    a.profile->recorded = true;
    for (int i = 0; i < 4; i++)
        CHECK(hs_vec_push(&a.profile->scopes, (hs_scope){.parent = HS_NONE, .window = HS_NONE}));
    int64_t now_ns = 0;
    for (int i = 0; i <= times; i++) {
        for (const char *at = i < times ? step : tail; *at; at++, now_ns += HS_US) {
            hs_span span = span_of(*at);
            span.start_ns = now_ns;
            span.dur_ns = HS_US;
            CHECK(*at == '.' || hs_vec_push(&a.profile->spans, span));
        }
    }
    CHECK(hs_analysis_reach(&a, HS_STAGE_ALL));
    hs_step last = {0};
    for (size_t i = 0; i < a.steps.list.len; i++)
        if (a.steps.list.at[i].whole && a.steps.list.at[i].series == HS_SERIES_MAIN)
            last = a.steps.list.at[i];
    hs_text got = {0};
    hs_text_printf(&got, "%d+%d, %u:", (int)a.steps.series[0].count, (int)a.steps.series[1].count,
                   last.samples);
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
