#include "analyze/attribution.h"
#include "diagnose/rule.h"

static void format_parameters(const hs_rule_context *c, const hs_observation *obs, hs_finding *f) {
    hs_text_add(&f->message, hs_name(c->profile, obs->name));
    if (obs->number > 1)
        hs_text_printf(&f->message, " and %s more parameter%s", hs_number(obs->number - 1).text,
                       hs_plural(obs->number - 1));
    f->evidence[0] = (hs_evidence){"tensors", obs->number};
    f->evidence[1] = (hs_evidence){"elements", obs->value};
}

/* A call of the module with that path in a window, or HS_NONE. */
static hs_scope_id call_of(const hs_profile *p, hs_str path) {
    for (hs_scope_id id = 0; path && id < p->scopes.len; id++)
        if (p->scopes.at[id].kind == HS_SCOPE_MODULE && p->scopes.at[id].name == path)
            return id;
    return HS_NONE;
}

/* The first operator after that call, and before backward, that lets no gradient through. */
static hs_scope_id cut_after(const hs_rule_context *c, hs_scope_id call) {
    const hs_events *events = &c->profile->events;
    bool called = false;
    for (hs_row row = 0; c->a->scope && row < events->rows.len; row++) {
        if (c->a->outer_op[row] != row)
            continue;
        called = !hs_event_is_backward(c->a, row) &&
                 (called || hs_scope_within(c->profile, c->a->scope[row], call));
        if (called && hs_name_matches(hs_name(c->profile, events->name[row]),
                                      "^aten::detach$|^aten::argmax$|^aten::item$"))
            return c->a->scope[row];
    }
    return HS_NONE;
}

static bool check_unused(hs_rule_context *c) {
    const hs_observation *obs = hs_profile_observation(c->profile, HS_OBS_UNUSED_PARAMETERS);
    if (!obs || !obs->number)
        return true;
    hs_scope_id call = call_of(c->profile, obs->text), cut = call == HS_NONE ? HS_NONE : cut_after(c, call);
    hs_location made = hs_locate_observation(c, obs), called = hs_location_of(c->profile, call);
    hs_finding f = {
        .severity = obs->flags & HS_OBS_BY_LIBRARY ? HS_NOTE : HS_WARNING,
        .at = hs_location_or(
            hs_location_or(hs_location_of(c->profile, cut), called),
            hs_location_or(made,
                           hs_locate_observation(c, hs_profile_observation(c->profile, HS_OBS_OPTIMIZER)))),
    };
    hs_finding_relate(&f, called, "it is called here");
    hs_finding_relate(&f, made, "it is made here");
    format_parameters(c, obs, &f);
    hs_text_printf(&f.message, " never get%s a gradient", obs->number > 1 ? "" : "s");
    hs_text_printf(&f.detail, "these %s weights are in the optimizer, but stay as they began; %s",
                   hs_number((int64_t)obs->value).text,
                   call != HS_NONE ? "their module runs, but no gradient comes back from the loss"
                                   : "their module was not seen to run");
    hs_text_add(&f.fix,
                call != HS_NONE
                    ? "is its result dropped, detached or made under no_grad()? If it is meant to stay "
                      "fixed, call requires_grad_(False) on it"
                    : "should forward() use it? If not, remove it, or call requires_grad_(False) on it");
    return hs_rule_add_finding(c, &f);
}

static bool check_unoptimized(hs_rule_context *c) {
    const hs_observation *obs = hs_profile_observation(c->profile, HS_OBS_UNOPTIMIZED);
    if (!obs || !obs->number || hs_profile_observation(c->profile, HS_OBS_BUILT_IN_FORWARD))
        return true;
    bool unregistered = obs->flags & HS_OBS_UNREGISTERED;
    hs_location made = hs_locate_observation(c, obs),
                optimizer = hs_locate_observation(c, hs_profile_observation(c->profile, HS_OBS_OPTIMIZER));
    hs_finding f = {.severity = HS_WARNING,
                    .at = unregistered ? hs_location_or(made, optimizer) : hs_location_or(optimizer, made)};
    hs_finding_relate(&f, made, "it is made here");
    hs_finding_relate(&f, optimizer, "the optimizer");
    format_parameters(c, obs, &f);
    hs_text_printf(&f.message, " %s in no optimizer", obs->number > 1 ? "are" : "is");
    hs_text_printf(&f.detail, "backward works out gradients for these %s weights, but nothing updates them",
                   hs_number((int64_t)obs->value).text);
    hs_text_add(&f.fix, unregistered ? "parameters() does not look into a plain list or dict; keep these "
                                       "modules in an nn.ModuleList or nn.ModuleDict"
                                     : "should they learn? Then give them to the optimizer; if not, call "
                                       "requires_grad_(False) on them, which also spares backward");
    return hs_rule_add_finding(c, &f);
}

static bool check_built_in_forward(hs_rule_context *c) {
    const hs_observation *obs = hs_profile_observation(c->profile, HS_OBS_BUILT_IN_FORWARD);
    if (!obs)
        return true;
    hs_finding f = {.severity = HS_WARNING, .at = hs_locate_observation(c, obs)};
    hs_text_printf(&f.message, "forward() makes a new %s in every call, so that layer never learns",
                   hs_name(c->profile, obs->name));
    hs_text_add(&f.detail,
                "its weights get gradients, but are in no optimizer, and are thrown away after each step");
    hs_text_add(&f.fix, "make it once, in __init__(), and keep it as an attribute");
    return hs_rule_add_finding(c, &f);
}

static bool has_span(const hs_profile *p, hs_span_kind kind) {
    for (const hs_span *span = p->spans.at; span != hs_vec_end(&p->spans); span++)
        if (span->kind == kind)
            return true;
    return false;
}

static hs_scope_id first_call(const hs_profile *p) {
    for (hs_scope_id id = 0; id < p->scopes.len; id++)
        if (p->scopes.at[id].kind == HS_SCOPE_MODULE)
            return id;
    return HS_NONE;
}

/* Where the way from the loss to the update is broken. */
static void locate_break(const hs_rule_context *c, const hs_observation *idle, bool steps, hs_finding *f) {
    const hs_profile *p = c->profile;
    hs_location backward = hs_locate_observation(c, hs_profile_observation(p, HS_OBS_BACKWARD));
    f->at = steps ? hs_locate_observation(c, hs_profile_observation(p, HS_OBS_UPDATE)) : backward;
    if (!steps) {
        hs_text_add(&f->fix, "is a call of the optimizer's step() missing after this line?");
    } else if (idle->flags & HS_OBS_REACHED) {
        hs_text_add(&f->fix,
                    "does zero_grad() come between backward() and step()? Then move it before backward()");
    } else if (has_span(p, HS_SPAN_BACKWARD)) {
        hs_scope_id call = first_call(p);
        f->at = hs_location_or(hs_location_of(p, call == HS_NONE ? HS_NONE : cut_after(c, call)), backward);
        hs_text_add(&f->fix, "no gradient comes back from the loss; does it pass through .item(), detach(), "
                             "argmax() or a new tensor?");
    } else {
        hs_text_add(&f->fix, "is a call of backward() on the loss missing before this line?");
    }
    f->at = hs_location_or(f->at, hs_locate_observation(c, idle));
    hs_finding_relate(f, backward, "the backward pass");
    hs_finding_relate(f, hs_locate_observation(c, idle), "the optimizer");
}

static bool check_idle(hs_rule_context *c) {
    const hs_profile *p = c->profile;
    const hs_observation *idle = hs_profile_observation(p, HS_OBS_IDLE_OPTIMIZER);
    bool steps = idle && has_span(p, HS_SPAN_OPTIMIZER);
    if (!idle || idle->value == 0 || (steps && p->training.layers.len) ||
        hs_findings_severity(c->findings) > HS_NOTE)
        return true;
    hs_finding f = {.severity = HS_WARNING, .evidence = {{"elements", idle->value}}};
    hs_text_printf(&f.message, "%s %s, so nothing is learned", hs_name(p, idle->name),
                   steps ? "steps without any gradient" : "never steps");
    hs_text_printf(&f.detail, "its %s weights stay as they began", hs_number((int64_t)idle->value).text);
    locate_break(c, idle, steps, &f);
    f.traits = steps && !(idle->flags & HS_OBS_REACHED) ? HS_TRAIT_NEVER_REACHED : 0;
    return hs_rule_add_finding(c, &f);
}

static bool check(hs_rule_context *c) {
    return check_unused(c) && check_unoptimized(c) && check_built_in_forward(c) && check_idle(c);
}

const hs_rule hs_rule_unused_parameters = {
    .name = "unused-parameters",
    .category = HS_CATEGORY_HEALTH,
    .summary = "Trainable parameters get no gradient, or are in no optimizer.",
    .why = "A layer that `forward` skips, or that the optimizer was never given, keeps its random weights. "
           "The model trains, only worse.",
    .evidence = "A parameter of an optimizer had no gradient, and no optimizer state, at any of the audited "
                "updates. That is a note if a library made "
                "its module.\n"
                "Or the loss's graph reaches a parameter that no optimizer has, and whose values do not "
                "change. Parameters with `requires_grad=False`, "
                "and target networks that get no gradient, stay quiet.\n"
                "Or `forward` makes a layer with weights in every call. Or, on a CPU, the weights stand "
                "still since the only optimizer never steps, or steps without any gradient.",
    .before = "self.blocks = [Block() for _ in range(4)]",
    .after = "self.blocks = nn.ModuleList(Block() for _ in range(4))",
    .check = check,
};
