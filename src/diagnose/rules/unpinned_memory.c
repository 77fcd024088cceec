#include "diagnose/h2d_copies.h"
#include "diagnose/rule.h"

#define MIN_SHARE 0.08

static bool check(hs_rule_context *c) {
    hs_claim copies = hs_h2d_copies(c, HS_H2D_PAGEABLE);
    if (copies.count < 2 || copies.share < MIN_SHARE || c->steps->count < 2)
        return true;
    const hs_loader *loader = hs_context_main_loader(c);
    bool by_trainer = false, by_loader = loader && !(loader->flags & HS_LOADER_PINS);
    hs_location copy = hs_location_of(c->profile, hs_claim_top_lines(&copies, c).at[0]);
    hs_finding f = {
        .severity = HS_WARNING,
        .at = by_loader ? hs_location_or(
                              hs_locate_loader_option(c, loader, "dataloader_pin_memory", &by_trainer), copy)
                        : copy,
        .saving = copies.share / 2,
        .claim = copies,
        .evidence = {{"copies", (double)copies.count},
                     {"copy_us", hs_share(copies.ns, copies.count) / HS_US},
                     {"run_share", copies.share}},
    };
    hs_finding_relate(&f, copy, "the copy");
    if (by_loader)
        f.fix_request = (hs_fix_request){"pinned_memory", {f.at, copy}, .by_trainer = by_trainer};
    hs_text_printf(&f.message, "copying batches to the GPU from pageable memory takes %s of step time",
                   hs_percent(copies.share).text);
    hs_text_printf(&f.detail,
                   "each copy takes %s, goes through a staging buffer, and holds the host until it is done",
                   hs_duration(copies.ns / copies.count).text);
    hs_text_add(
        &f.fix,
        by_trainer             ? "pass dataloader_pin_memory=True"
        : loader && !by_loader ? "the loader pins its batches, but this tensor is no longer one of them; "
                                 "copy first, and transform on the GPU"
        : by_loader || !c->steps->manual_input
            ? "pass pin_memory=True to the DataLoader, and non_blocking=True to .to()"
            : "keep the data in pinned memory, by .pin_memory(), and pass non_blocking=True to .to()");
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_unpinned_memory = {
    .name = "unpinned-memory",
    .category = HS_CATEGORY_INPUT,
    .summary = "Large copies to the GPU from pageable memory hold up the step.",
    .why = "The driver first copies pageable memory into a pinned buffer, and the host waits meanwhile. From "
           "pinned memory the GPU fetches "
           "the data by itself, about twice as fast.",
    .evidence = "Pageable copies of 20 us or more take 8% of step time. A trace's first step is left out, as "
                "it may move the model. The saving is put "
                "at half of their time.",
    .before = "loader = DataLoader(photos)\nx = x.to(\"cuda\")",
    .after = "loader = DataLoader(photos, pin_memory=True)\nx = x.to(\"cuda\", non_blocking=True)",
    .check = check,
};
