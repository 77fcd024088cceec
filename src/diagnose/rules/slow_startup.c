#include "diagnose/rule.h"

#define MIN_SHARE 0.25
#define MIN_NS (2 * HS_SECOND)
#define MIN_WARNING_SHARE 0.5
#define MIN_WARNING_NS (4 * HS_SECOND)
/* A large library takes seconds to import, and that cannot be helped. This much is a slow file system. */
#define MIN_WARNING_IMPORTS_NS (30 * HS_SECOND)
enum { MAX_NAMED = 3 };

typedef struct {
    int64_t *cell_ns; /* For each cell: all of its start-up time, and later only what is no import. */
    int64_t imports_ns, torch_ns, work_ns;
    hs_line_sums libraries, lines;
} startup;

static bool is_import(const hs_profile *p, uint32_t frame) {
    return frame != HS_NONE && p->stacks.frames.at[frame].imports;
}

/* Whether it is torch, or a module that torch imports. */
static bool is_torchs(const hs_profile *p, uint32_t frame) {
    for (; frame != HS_NONE; frame = p->stacks.frames.at[frame].parent)
        if (p->stacks.frames.at[frame].owner == HS_OWNER_TORCH)
            return true;
    return false;
}

/* In a job without steps, hotspot looks at all that is no import. */
static bool measure(const hs_rule_context *c, startup *s) {
    const hs_cost_table *table = &c->a->table;
    for (size_t i = 0; i < table->cells.len; i++)
        if (table->cells.at[i].part.activity == HS_ACTIVITY_STARTUP)
            s->cell_ns[i] = table->cells.at[i].ns - table->cells.at[i].work_ns[HS_WORK_TAKEN];
    if (!hs_sum_by_library_function(c->a, s->cell_ns, true, &s->libraries))
        return false;
    for (const hs_library_cost *cost = table->library.at; cost != hs_vec_end(&table->library); cost++) {
        if (!s->cell_ns[cost->cell] || !is_import(c->profile, cost->frame))
            continue;
        int64_t ns = hs_min(hs_library_cost_ns(cost), s->cell_ns[cost->cell]);
        s->cell_ns[cost->cell] -= ns;
        s->imports_ns += ns;
        s->torch_ns += is_torchs(c->profile, cost->frame) ? ns : 0;
    }
    for (size_t i = 0; i < table->cells.len; i++) {
        s->cell_ns[i] = c->steps->count ? s->cell_ns[i] - table->cells.at[i].work_ns[HS_WORK_UNSAMPLED] : 0;
        s->cell_ns[i] = hs_max(0, s->cell_ns[i]);
        s->work_ns += s->cell_ns[i];
    }
    return hs_sum_by_line(c->a, s->cell_ns, &s->lines);
}

static void describe_imports(const hs_rule_context *c, const startup *s, hs_text *out) {
    hs_text_printf(out, "%simports take %s", out->len ? "; " : "", hs_duration(s->imports_ns).text);
    for (size_t i = 0, named = 0; i < s->libraries.rows.len && named < MAX_NAMED; i++) {
        const hs_line_sum *row = &s->libraries.rows.at[i];
        if (!is_import(c->profile, row->at.frame) || row->self_ns * 10 < s->imports_ns)
            continue;
        hs_text_add(out, named++ ? ", " : ": ");
        hs_format_library_frame(out, c->profile, row->at.frame);
        hs_text_printf(out, " %s", hs_duration(row->self_ns).text);
    }
}

/* The function of a package that holds most of the work, and calls no other that does. */
static bool describe_library(const hs_rule_context *c, const startup *s, hs_text *out) {
    hs_line_sums sums = {0};
    bool ok = hs_sum_by_library_function(c->a, s->cell_ns, false, &sums);
    const hs_line_sum *row = ok ? hs_line_sums_innermost(&sums, s->work_ns / 2) : NULL;
    if (row) {
        hs_text_printf(out, "; %s is in ", hs_duration(row->total_ns).text);
        hs_format_library_frame(out, c->profile, row->at.frame);
    }
    hs_line_sums_free(&sums);
    return ok;
}

static bool describe_work(const hs_rule_context *c, const startup *s, hs_finding *f) {
    hs_scope_id line = hs_claim_locate(&f->claim, c, f);
    hs_finding_relate(f, hs_locate_caller(c, line), "it is called from here");
    hs_text_printf(&f->detail, "before the first step, %s goes on work other than imports",
                   hs_duration(s->work_ns).text);
    if (s->lines.rows.len) {
        const hs_line_sum *top = s->lines.rows.at;
        hs_text_printf(&f->detail, "; this line takes %s, mostly %s", hs_duration(top->self_ns).text,
                       hs_work_labels[hs_largest_of(top->work_ns, HS_WORKS)]);
    }
    hs_text_add(&f->fix,
                "if the result is the same in every run, save it once and load it; if not, do the work "
                "for each batch, in DataLoader workers");
    return describe_library(c, s, &f->detail);
}

/* The line whose imports take longest, other than torch's. */
static hs_location locate_import(const hs_rule_context *c) {
    const hs_cost_table *table = &c->a->table;
    const hs_library_cost *longest = NULL;
    for (const hs_library_cost *cost = table->library.at; cost != hs_vec_end(&table->library); cost++)
        if (is_import(c->profile, cost->frame) && !is_torchs(c->profile, cost->frame) &&
            (!longest || hs_library_cost_ns(cost) > hs_library_cost_ns(longest)))
            longest = cost;
    return hs_location_of(c->profile, longest ? table->cells.at[longest->cell].line : HS_NONE);
}

static bool report(hs_rule_context *c, const startup *s) {
    const hs_cost_totals *totals = &c->a->table.totals;
    int64_t life_ns = totals->total_ns - totals->work_ns[HS_WORK_TAKEN];
    int64_t other_imports_ns = s->imports_ns - s->torch_ns;
    int64_t avoidable_ns = s->work_ns + other_imports_ns;
    if (avoidable_ns < MIN_NS || hs_share(avoidable_ns, life_ns) < MIN_SHARE)
        return true;
    bool is_work = s->work_ns * 2 >= other_imports_ns;
    int64_t cause_ns = is_work ? s->work_ns : other_imports_ns;
    bool warns = cause_ns >= (is_work ? MIN_WARNING_NS : MIN_WARNING_IMPORTS_NS) &&
                 hs_share(cause_ns, life_ns - s->torch_ns) >= MIN_WARNING_SHARE;
    int64_t startup_ns = totals->activity_ns[HS_ACTIVITY_STARTUP];
    hs_finding f = {
        .severity = warns ? HS_WARNING : HS_NOTE,
        .saving = warns ? hs_share(cause_ns, life_ns) : 0,
        .saving_base_ns = life_ns,
        .cost_ns = s->imports_ns,
        .evidence = {{"startup_us", (double)startup_ns / HS_US},
                     {"imports_us", (double)s->imports_ns / HS_US},
                     {"run_share", hs_share(startup_ns, totals->total_ns)}},
    };
    for (size_t i = 0; i < c->a->table.cells.len; i++)
        hs_claim_cell(&f.claim, c, i, hs_share(s->cell_ns[i], c->a->table.cells.at[i].ns));
    hs_text_printf(&f.message, "start-up takes %s, %s of the run", hs_duration(startup_ns).text,
                   hs_percent(hs_share(startup_ns, totals->total_ns)).text);
    bool ok = !is_work || describe_work(c, s, &f);
    describe_imports(c, s, &f.detail);
    if (!is_work) {
        f.at = locate_import(c);
        hs_text_add(&f.fix,
                    "import what only some runs need where it is used; if the packages are on a network "
                    "file system, copy them to a local disk");
    }
    return hs_rule_add_finding(c, &f) && ok;
}

static bool check(hs_rule_context *c) {
    if (!c->profile->stacks.samples.len)
        return true;
    int64_t *cell_ns = hs_new(int64_t, c->a->table.cells.len);
    startup s = {cell_ns};
    bool ok = s.cell_ns && measure(c, &s) && report(c, &s);
    free(cell_ns);
    hs_line_sums_free(&s.libraries);
    hs_line_sums_free(&s.lines);
    return ok;
}

const hs_rule hs_rule_slow_startup = {
    .name = "slow-startup",
    .category = HS_CATEGORY_STALLS,
    .summary = "Much of the run passes before the first step.",
    .why = "Start-up is paid again by every experiment, every restart and every rank, while the GPU idles.",
    .evidence =
        "Stack samples begin as Python starts. Without the import of torch, start-up takes 2 s and 25% of "
        "the run. The finding names the costliest imports and lines.\n"
        "It is a warning if work other than imports takes 4 s and half of the run without that import, or if "
        "imports take 30 s "
        "and as large a share. In a longer run the share would be smaller.",
    .before = "tokens = [tokenize(line) for line in open(\"corpus.txt\")]",
    .after = "tokens = torch.load(\"corpus.pt\", mmap=True)   # tokenized once",
    .check = check,
};
