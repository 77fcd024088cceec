/* training.c: reads the records of models, optimizer settings, losses and gradient statistics. */
#include "import/hslog/internal.h"

enum { MAX_SETTINGS = 4096, MAX_MODELS = 4096 };

/* A later value of a setting, such as a new learning rate, replaces the earlier value. */
hs_hslog_result hs_hslog_read_setting(hs_hslog_reader *r, const hs_record *record) {
    hs_training *training = &r->profile->training;
    if (record->kind >= HS_SETTING_KINDS)
        return HS_HSLOG_OK;
    hs_setting setting = {
        .optimizer = record->id,
        .group = record->setting.group,
        .kind = record->kind,
        .key = hs_hslog_text(r, record->setting.key),
    };
    if (record->kind == HS_SETTING_TEXT)
        setting.text = hs_hslog_text(r, record->setting.text);
    else
        memcpy(setting.numbers, record->setting.numbers, sizeof setting.numbers);
    for (size_t i = 0; i < training->settings.len; i++) {
        hs_setting *known = &training->settings.at[i];
        if (known->optimizer == setting.optimizer && known->group == setting.group &&
            known->key == setting.key) {
            *known = setting;
            return HS_HSLOG_OK;
        }
    }
    if (training->settings.len == MAX_SETTINGS)
        return HS_HSLOG_DAMAGED;
    return hs_hslog_stored(hs_vec_push(&training->settings, setting));
}

hs_hslog_result hs_hslog_read_loss(hs_hslog_reader *r, const hs_record *record) {
    if (!hs_hslog_is_time(record->loss.time_ns))
        return HS_HSLOG_DAMAGED;
    if (record->loss.time_ns < r->since_ns)
        return HS_HSLOG_OK;
    hs_loss_sample sample = {
        .time_ns = hs_hslog_wall_ns(r, record->loss.time_ns),
        .value = record->loss.value,
        .scaled = record->flags & HS_LOSS_SCALED,
    };
    return hs_hslog_stored(hs_vec_push(&r->profile->training.losses, sample));
}

hs_hslog_result hs_hslog_read_layer(hs_hslog_reader *r, const hs_record *record) {
    if (!hs_hslog_is_time(record->layer.time_ns))
        return HS_HSLOG_DAMAGED;
    if (record->layer.time_ns < r->since_ns)
        return HS_HSLOG_OK;
    hs_layer_sample sample = {
        .time_ns = hs_hslog_wall_ns(r, record->layer.time_ns),
        .name = hs_hslog_text(r, record->id),
        .flags = record->flags,
        .norm = record->layer.norm,
        .mean = record->layer.mean,
        .deviation = record->layer.deviation,
        .largest = record->layer.largest,
        .zero_share = (float)record->kind / UINT8_MAX,
    };
    return hs_hslog_stored(hs_vec_push(&r->profile->training.layers, sample));
}

hs_hslog_result hs_hslog_read_model(hs_hslog_reader *r, const hs_record *record) {
    hs_model model = {
        .name = hs_hslog_text(r, record->model.name),
        .family = hs_hslog_text(r, record->model.family),
        .parameters = record->model.parameters,
        .trainable = record->model.trainable,
        .layers = record->id,
    };
    hs_training *training = &r->profile->training;
    /* A process that has restarted builds its models again. */
    for (size_t i = 0; r->profile->stall_intervals[HS_STALL_RESTART].len && i < training->models.len; i++)
        if (training->models.at[i].name == model.name &&
            training->models.at[i].parameters == model.parameters)
            return HS_HSLOG_OK;
    return training->models.len < MAX_MODELS ? hs_hslog_stored(hs_vec_push(&training->models, model))
                                             : HS_HSLOG_DAMAGED;
}
