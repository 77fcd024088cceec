/* vocabulary.c: the patterns that map an operator's name to a word. */
#include "classifier/vocabulary.h"

#include "analyze/op_classes.h"

#include <stdio.h>

/* One pattern for each word. They are matched against the name without `aten::`, and without the trailing
 * underscore that means "in place". The first match counts. */
static const char *const aten_patterns[] = {
    "^_foreach_|^_fused_adam|^_fused_sgd|^_fused_adagrad|^_amp_",
    "^select$",
    "^slice$|^narrow$",
    "^unbind$|^chunk$|split",
    "^index$|^index_select$|^gather$|^take|^masked_select$",
    "^index_|scatter",
    "^view|^reshape|flatten$|squeeze$|^_unsafe_view$|^expand|^as_strided$|^alias$|^broadcast_|^unfold$",
    "^t$|^transpose$|^permute$|^numpy_T$|^mT$|^swapaxes$|^movedim$",
    "^detach$|^resolve_|^result_type$|^set$|^resize$|^record_stream$|^is_pinned$|^size$",
    "^lift_fresh",
    "^empty|^new_empty",
    "^zero|^ones|^full|^fill$|^new_|^arange$|^eye$|^linspace$|^scalar_tensor$",
    "^rand|^normal$|^uniform$|^bernoulli$|^multinomial$|^exponential$",
    "^to$|^_to_copy$|^type_as$|pin_memory$",
    "^copy$",
    "^clone$|^contiguous$|^repeat|^tile$|^flip$|^roll$|pad",
    "^cat$|^concat|^vstack$|^hstack$|^row_stack$",
    "^stack$",
    "^item$|^_local_scalar_dense$|^is_nonzero$|^equal$|^allclose$",
    "attention|^_transformer_",
    "^linear$|^addmm$|^bilinear$",
    "^matmul$|^mm$|^bmm$|^baddbmm$|^einsum$|^tensordot$|^mv$|^dot$|^outer$|^cdist$",
    "conv",
    "lstm|gru|rnn",
    "^embedding|^one_hot$",
    "batch_norm|instance_norm|layer_norm|group_norm|rms_norm",
    "pool|upsample|grid_sampler|pixel_shuffle",
    "dropout",
    "_loss|cross_entropy|^kl_div$",
    "^log_softmax$|^_log_softmax$|^logsumexp$",
    "softmax",
    "elu|silu|^tanh$|sigmoid|^softplus$|^hard|^mish$|^glu$|^threshold$",
    "^add$|^sub$|^rsub$|^neg$",
    "^mul$|^div$|divide$|^reciprocal$|^remainder$|^fmod$",
    "^addc|^lerp$",
    "^pow$|sqrt$|^square$|^exp|^log$|^log1|^log2$|^abs$|^sin|^cos|^erf|^sign$|^floor$|^round$|^atan",
    "^clamp|^clip$|^where$|^masked_fill$|^maximum$|^minimum$|^tri|^nan_to_num$",
    "^eq$|^ne$|^lt$|^le$|^gt$|^ge$|^is|^logical_|^bitwise_|^__|^any$|^all$|^_is_",
    "^sum$|^mean$|^var|^std|^prod$|^cum|norm$|^cosine_similarity$",
    "max$|min$|^topk$|sort|unique|^nonzero|^median$|^bincount$",
    "^fft_|^stft$|^linalg_",
};

/* Likewise, for the whole names of operators outside `aten::`. */
static const char *const other_patterns[] = {
    "AccumulateGrad$",
    "^c10d::|^_c10d_functional::|^record_param_comms$",
    "^triton_|^CompiledFunction|^Torch-Compiled Region",
};

enum { FIRST_OTHER = HS_WORD_EDGE + 1, FIRST_ATEN = FIRST_OTHER + HS_COUNT(other_patterns) };
_Static_assert(FIRST_ATEN + HS_COUNT(aten_patterns) <= HS_WORDS, "the network has a row for each word");

static uint8_t first_match(const char *name, const char *const *patterns, size_t count, size_t first_word) {
    for (size_t i = 0; i < count; i++)
        if (hs_name_matches(name, patterns[i]))
            return (uint8_t)(first_word + i);
    return HS_WORD_UNKNOWN;
}

uint8_t hs_vocabulary_word(const char *op_name) {
    if (!hs_starts_with(op_name, "aten::"))
        return first_match(op_name, other_patterns, HS_COUNT(other_patterns), FIRST_OTHER);
    char name[80];
    snprintf(name, sizeof name, "%s", op_name + strlen("aten::"));
    if (hs_ends_with(name, "_"))
        name[strlen(name) - 1] = '\0';
    return first_match(name, aten_patterns, HS_COUNT(aten_patterns), FIRST_ATEN);
}
