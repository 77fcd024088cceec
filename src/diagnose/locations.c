/* The lines of the user's code that the recorder's clues and loaders lead to. */
#include "analyze/attribution.h"
#include "diagnose/context.h"

hs_place hs_locate_observation(const hs_rule_context *c, const hs_clue *clue) {
    return clue && clue->file ? hs_location_at(c->profile, clue->file, clue->line) : (hs_place){0};
}

hs_place hs_locate_config_site(const hs_rule_context *c, const char *topic, int nth) {
    for (size_t i = 0; i < c->profile->clues.len; i++) {
        const hs_clue *clue = &c->profile->clues.at[i];
        if (clue->kind == HS_CLUE_MENTION && strcmp(hs_name(c->profile, clue->name), topic) == 0 && !nth--)
            return hs_locate_observation(c, clue);
    }
    return (hs_place){0};
}

hs_place hs_locate_caller(const hs_rule_context *c, hs_scope_id scope) {
    scope = hs_scope_nearest(c->profile, scope, HS_SCOPE_LINE);
    hs_place caller =
        hs_location_of(c->profile, scope == HS_NONE ? HS_NONE : c->profile->scopes.at[scope].parent);
    /* That the script calls its main function is no news. */
    return caller.file && hs_ends_with(caller.source, "main()") ? (hs_place){0} : caller;
}

const hs_loader *hs_context_loader(const hs_rule_context *c, uint32_t number) {
    for (size_t i = c->profile->loaders.len; i-- > 0;)
        if (c->profile->loaders.at[i].number == number)
            return &c->profile->loaders.at[i];
    return NULL;
}

hs_place hs_locate_loader_option(const hs_rule_context *c, const hs_loader *loader, const char *option,
                                 bool *by_trainer) {
    *by_trainer = false;
    if (!loader || !(loader->flags & HS_LOADER_BY_LIBRARY))
        return hs_location_of(c->profile, loader ? loader->made_at : HS_NONE);
    /* A library that prepares a loader makes another like it. */
    for (const hs_loader *model = c->profile->loaders.at; model < loader; model++)
        if (!(model->flags & HS_LOADER_BY_LIBRARY) && model->workers == loader->workers &&
            model->batch == loader->batch)
            return hs_location_of(c->profile, model->made_at);
    hs_place setting =
        hs_place_or(hs_locate_config_site(c, option, 0), hs_locate_config_site(c, "TrainingArguments", 0));
    *by_trainer = setting.file;
    return hs_place_or(setting, hs_location_of(c->profile, loader->made_at));
}

const hs_loader *hs_context_main_loader(const hs_rule_context *c) {
    for (size_t i = c->profile->spans.len; c->profile->recorded && i-- > 0;) {
        const hs_step *step = hs_step_of(&c->a->steps, i);
        if (c->profile->spans.at[i].kind == HS_SPAN_FETCH &&
            (step ? step->series == HS_SERIES_MAIN : !c->steps->count))
            return hs_context_loader(c, c->profile->spans.at[i].subject);
    }
    return NULL;
}

hs_scope_id hs_context_model_call(const hs_rule_context *c, int64_t until_ns) {
    const hs_profile *p = c->profile;
    hs_scope_id any = HS_NONE;
    for (size_t i = hs_count_until(p->spans.at, p->spans.len, sizeof *p->spans.at, until_ns); i-- > 0;) {
        if (p->spans.at[i].kind == HS_SPAN_FORWARD && p->spans.at[i].used)
            return p->spans.at[i].scope;
        any = any == HS_NONE && p->spans.at[i].kind == HS_SPAN_FORWARD ? p->spans.at[i].scope : any;
    }
    return any;
}

hs_place hs_locate_batch_size(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    bool by_trainer;
    hs_place loader = hs_locate_loader_option(c, hs_context_main_loader(c), "per_device_train_batch_size",
                                              &by_trainer),
             user = hs_place_or(loader, hs_location_of(p, hs_context_model_call(c, INT64_MAX))),
             found = loader;
    for (size_t i = 0; user.file && i < p->lines.len; i++) {
        const hs_lines *note = &p->lines.at[i];
        if (note->kind == HS_LINES_SET_BATCH_SIZE && note->last == user.line &&
            hs_name(p, note->file) == user.file)
            found = hs_location_at(p, note->file, note->first);
    }
    return found;
}

int64_t hs_context_headroom_bytes(const hs_rule_context *c, bool on_device) {
    if (!c->launcher_log)
        return HS_UNKNOWN;
    const hs_gauges *gauges = &c->launcher_log->logs->gauges;
    if (!on_device) {
        int64_t available = hs_gauge_of(gauges, HS_GAUGE_AVAILABLE, 0)->least,
                limit = hs_gauge_of(gauges, HS_GAUGE_LIMIT, 0)->last,
                used = hs_gauge_of(gauges, HS_GAUGE_LIMIT_USED, 0)->peak;
        return limit > 0 && used > 0 ? hs_min(available, hs_max(0, limit - used)) : available;
    }
    uint32_t fullest = HS_NONE;
    for (size_t i = 0; i < gauges->list.len; i++) {
        const hs_gauge *used = &gauges->list.at[i];
        if (used->kind == HS_GAUGE_GPU_USED &&
            used->peak > hs_gauge_of(gauges, HS_GAUGE_GPU_USED, fullest)->peak)
            fullest = used->device;
    }
    int64_t total = hs_gauge_of(gauges, HS_GAUGE_GPU_MEMORY, fullest)->last;
    return total > 0 ? hs_max(0, total - hs_gauge_of(gauges, HS_GAUGE_GPU_USED, fullest)->peak) : HS_UNKNOWN;
}
