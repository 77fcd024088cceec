#include "analyze/steps/boundaries.h"
#include "analyze/steps/gpu_clock.h"
#include "diagnose/rule.h"

#include <math.h>

#define MIN_SHARE 0.12
enum { MIN_RESTARTS = 2 };

/* The loaders that one line made. */
typedef struct {
    const hs_loader *loader, *other;
    int64_t starts;
    int64_t restart_ns; /* Starting, first batches and stopping, but for the first start. */
    int64_t steady_ns, steady_fetches;
} site;

typedef HS_VEC(site) sites;

static bool gather(const hs_rule_context *c, sites *all) {
    const hs_profile *p = c->profile;
    hs_map index = {0};
    const hs_loader *loader = NULL;
    bool ok = true, starting = false;
    for (size_t i = 0; ok && i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        if (span->kind != HS_SPAN_FETCH)
            continue;
        loader = loader && loader->number == span->object_id ? loader : hs_context_loader(c, span->object_id);
        if (!loader || !loader->workers)
            continue;
        hs_location made = hs_location_of(p, loader->created_at);
        site *s = hs_map_item(&index, (uintptr_t)made.file + ((uint64_t)made.line << 48), all);
        if (!(ok = s))
            break;
        bool opens = span->flags & HS_SPAN_OPENING, is_new = s->loader && s->loader != loader;
        s->other = is_new ? s->loader : s->other;
        s->loader = loader;
        s->starts += opens && !(span->flags & HS_SPAN_PARTIAL) &&
                     (loader->flags & HS_LOADER_RESTARTS || is_new || !s->starts);
        int64_t ns = hs_gpu_clock_exposed_ns(p, span->start_ns, span->dur_ns);
        if (opens || starting || span->flags & HS_SPAN_RAISED) {
            s->restart_ns += s->starts > 1 && (loader->flags & HS_LOADER_RESTARTS || s->other) ? ns : 0;
        } else {
            s->steady_ns += ns;
            s->steady_fetches++;
        }
        starting = opens;
    }
    hs_map_free(&index);
    return ok;
}

/* The first batch takes as long to make whether the worker is new or not. */
static int64_t avoidable_ns(const site *s) {
    int64_t batch_ns = s->steady_ns / hs_max(1, s->steady_fetches) * s->loader->workers;
    return s->starts > MIN_RESTARTS - 1 ? hs_max(0, s->restart_ns - (s->starts - 1) * batch_ns) : 0;
}

static hs_fix_request fix_request_for(const hs_rule_context *c, const sites *all, const site *worst) {
    hs_fix_request request = {worst->other ? "loader_in_loop" : "persistent_workers",
                              .current = worst->loader->workers, .passes = MIN_RESTARTS};
    request.lines[0] =
        hs_locate_loader_option(c, worst->loader, "dataloader_num_workers", &request.by_trainer);
    bool by_trainer;
    for (size_t i = 0, len = 1; i < all->len && len < HS_COUNT(request.lines); i++) {
        const site *s = &all->at[i];
        hs_location location = hs_locate_loader_option(c, s->loader, "dataloader_num_workers", &by_trainer);
        if (s != worst && avoidable_ns(s) && !s->other == !worst->other && by_trainer == request.by_trainer)
            request.lines[len++] = location;
    }
    return request;
}

static bool report(hs_rule_context *c, const sites *all, const site *s, double share) {
    bool by_trainer;
    int64_t restarts = s->starts - 1, batches = s->steady_fetches / s->starts + 1;
    hs_finding f = {
        .severity = HS_WARNING,
        .at = hs_locate_loader_option(c, s->loader, "dataloader_num_workers", &by_trainer),
        .saving = share,
        .fix_request = fix_request_for(c, all, s),
        .evidence = {{"restarts", (double)restarts},
                     {"restart_us", hs_share(s->restart_ns, restarts) / HS_US},
                     {"run_share", share}},
    };
    hs_claim fetches = {0};
    hs_claim_cells(&fetches, c, (hs_cell_filter){.phases = HS_BIT(HS_PHASE_FETCH)}, 1);
    hs_claim_cells(&f.claim, c, (hs_cell_filter){.phases = HS_BIT(HS_PHASE_FETCH)},
                   share / fmax(share, fetches.share));
    if (s->other)
        hs_finding_relate(&f, hs_locate_caller(c, s->loader->created_at), "it is called from here");
    hs_text_printf(&f.message, "this loader starts its %u worker%s anew for every pass over the data",
                   s->loader->workers, hs_plural(s->loader->workers));
    hs_text_printf(
        &f.detail,
        "that happened %s more times, and the loop waited %s each time, with only %s batch%s in between",
        hs_number(restarts).text, hs_duration(s->restart_ns / restarts).text, hs_number(batches).text,
        batches > 1 ? "es" : "");
    if (batches == 1 && !by_trainer)
        hs_text_add(&f.fix, "is iter() called for every batch? Then keep one iterator; otherwise ");
    hs_text_printf(&f.fix, "%s %spersistent_workers=True",
                   s->other && !by_trainer ? "make the loader once, outside the loop, and pass" : "pass",
                   by_trainer ? "dataloader_" : "");
    return hs_rule_add_finding(c, &f);
}

static bool check(hs_rule_context *c) {
    sites all = {0};
    bool ok = !c->profile->recorded || gather(c, &all);
    const site *worst = NULL;
    int64_t total_ns = 0, restarts = 0;
    for (size_t i = 0; ok && i < all.len; i++) {
        total_ns += avoidable_ns(&all.at[i]);
        restarts = hs_max(restarts, all.at[i].starts - 1);
        worst = avoidable_ns(&all.at[i]) > (worst ? avoidable_ns(worst) : 0) ? &all.at[i] : worst;
    }
    if (worst && restarts >= MIN_RESTARTS && hs_share(total_ns, c->run_ns) >= MIN_SHARE)
        ok = report(c, &all, worst, hs_share(total_ns, c->run_ns));
    hs_vec_free(&all);
    return ok;
}

const hs_rule hs_rule_worker_restart = {
    .name = "worker-restart",
    .category = HS_CATEGORY_INPUT,
    .summary = "The first batch of each epoch waits for new workers.",
    .why = "A DataLoader stops its workers at the end of every pass and starts new ones for the next. With "
           "short epochs, that is most of "
           "what it does.",
    .evidence = "Workers were started again at least twice. Starting them, the first batch and stopping "
                "them, less what any batch takes to "
                "make, come to 12% of step time. A line that makes a new loader for every epoch counts too.",
    .before = "loader = DataLoader(photos, num_workers=4)",
    .after = "loader = DataLoader(photos, num_workers=4, persistent_workers=True)",
    .check = check,
};
