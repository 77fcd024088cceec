#include "import/hslog/internal.h"

enum { MOST_SETTINGS = 4096 };

/* A setting that comes again replaces itself, as the latest learning rate does. */
static hs_outcome read_setting(hs_log_reader *r, const hs_record *record) {
    hs_training *training = &r->profile->training;
    if (record->kind >= HS_SETTING_KINDS)
        return HS_KEPT;
    hs_setting setting = {record->id, record->setting.group, record->kind,
                          hs_text_of(r, record->setting.key)};
    if (record->kind == HS_SETTING_TEXT)
        setting.text = hs_text_of(r, record->setting.text);
    else
        memcpy(setting.numbers, record->setting.numbers, sizeof setting.numbers);
    for (size_t i = 0; i < training->settings.len; i++) {
        hs_setting *known = &training->settings.at[i];
        if (known->optimizer == setting.optimizer && known->group == setting.group &&
            known->key == setting.key) {
            *known = setting;
            return HS_KEPT;
        }
    }
    return training->settings.len == MOST_SETTINGS ? HS_DAMAGED
                                                   : hs_kept_if(hs_vec_push(&training->settings, setting));
}

static hs_outcome read_sample(hs_log_reader *r, const hs_record *record) {
    hs_training *training = &r->profile->training;
    int64_t time_ns = record->type == HS_RECORD_LOSS ? record->loss.time_ns : record->layer.time_ns;
    if (!hs_is_time(time_ns))
        return HS_DAMAGED;
    if (time_ns < r->since_ns)
        return HS_KEPT;
    time_ns += r->header.epoch_ns;
    if (record->type == HS_RECORD_LOSS)
        return hs_kept_if(hs_vec_push(&training->losses, (hs_loss_sample){time_ns, record->loss.value,
                                                                          record->flags & HS_LOSS_SCALED}));
    return hs_kept_if(hs_vec_push(
        &training->layers, (hs_layer_sample){time_ns, hs_text_of(r, record->id), record->flags,
                                             record->layer.norm, record->layer.mean, record->layer.deviation,
                                             record->layer.largest, (float)record->kind / UINT8_MAX}));
}

hs_outcome hs_read_training_record(hs_log_reader *r, const hs_record *record) {
    if (record->type != HS_RECORD_MODEL)
        return (record->type == HS_RECORD_SETTING ? read_setting : read_sample)(r, record);
    return hs_kept_if(
        hs_vec_push(&r->profile->training.models,
                    (hs_model){hs_text_of(r, record->model.name), hs_text_of(r, record->model.family),
                               record->model.parameters, record->model.trainable, record->id}));
}
