#include "diagnose/rank_summary.h"

typedef struct {
    hs_strings *pool;
    bool failed;
} copier;

static hs_allocator_stats allocator_of(const hs_gauges *gauges) {
    uint32_t device = gauges->list.len ? gauges->list.at->device : HS_NONE;
    return (hs_allocator_stats){
        device,
        *hs_gauge_of(gauges, HS_GAUGE_ALLOCATED, device),
        hs_gauge_of(gauges, HS_GAUGE_PEAK_ALLOCATED, device)->peak,
        hs_gauge_of(gauges, HS_GAUGE_RESERVED, device)->peak,
        hs_gauge_of(gauges, HS_GAUGE_RETRIES, device)->peak,
        hs_gauge_of(gauges, HS_GAUGE_REFUSALS, device)->peak,
    };
}

static void keep_name(copier *c, const hs_profile *p, hs_str *name) {
    *name = hs_intern(c->pool, hs_slice_of(hs_name(p, *name)));
    c->failed |= *name == HS_NONE;
}

static void summarize_training(copier *c, const hs_analysis *a, hs_rank_summary *summary) {
    const hs_profile *p = a->profile;
    summary->health_cost_ns = p->facts[HS_FACT_HEALTH_COST];
    summary->vitals = (hs_vitals){
        .loss = a->vitals.loss, .gradient_norm = a->vitals.gradient_norm, .spoiling = a->vitals.spoiling};
    keep_name(c, p, &summary->vitals.spoiling.layer);
    for (size_t i = 0; i < a->vitals.layers.len; i++) {
        hs_layer layer = a->vitals.layers.at[i];
        keep_name(c, p, &layer.last.name);
        c->failed |= !hs_vec_push(&summary->vitals.layers, layer);
    }
    for (size_t i = 0; i < p->training.models.len; i++) {
        hs_model model = p->training.models.at[i];
        keep_name(c, p, &model.name);
        keep_name(c, p, &model.family);
        c->failed |= !hs_vec_push(&summary->models, model);
    }
    for (size_t i = 0; i < p->training.settings.len; i++) {
        hs_setting setting = p->training.settings.at[i];
        keep_name(c, p, &setting.key);
        keep_name(c, p, &setting.text);
        c->failed |= !hs_vec_push(&summary->settings, setting);
    }
}

bool hs_rank_summary_fill(hs_rank_summary *summary, const hs_analysis *a, hs_strings *pool) {
    copier *c = &(copier){pool};
    summarize_training(c, a, summary);
    hs_pulse *pulse = &summary->pulse;
    *pulse = hs_pulse_of(a->profile, &a->steps);
    pulse->file = hs_keep(pool, pulse->file, &c->failed);
    pulse->function = hs_keep(pool, pulse->function, &c->failed);
    pulse->source = hs_keep(pool, pulse->source, &c->failed);
    summary->course = hs_course_of(a->profile, &a->steps);
    summary->allocator = allocator_of(&a->profile->gauges);
    memcpy(summary->series, a->steps.series, sizeof summary->series);
    for (size_t i = 0; i < a->devices.len; i++) {
        hs_device device = a->devices.at[i];
        device.name = hs_keep(pool, device.name, &c->failed);
        c->failed |= !hs_vec_push(&summary->devices, device);
    }
    for (size_t i = 0; i < a->memories.len; i++) {
        hs_memory memory = a->memories.at[i];
        for (hs_held_by by = 0; by < HS_HELD_BY_COUNT; by++)
            for (hs_holder *holder = memory.holders[by]; holder->name; holder++)
                holder->name = hs_keep(pool, holder->name, &c->failed);
        c->failed |= !hs_vec_push(&summary->memories, memory);
    }
    return !c->failed;
}

void hs_rank_summary_free(hs_rank_summary *summary) {
    hs_vec_free(&summary->devices);
    hs_vec_free(&summary->memories);
    hs_vec_free(&summary->models);
    hs_vec_free(&summary->settings);
    hs_vec_free(&summary->vitals.layers);
}
