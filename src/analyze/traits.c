#include "analyze/traits.h"

#include "analyze/flops.h"

/* `^` and `$` anchor a pattern; `|` separates the alternatives. */
static const struct {
    hs_trait trait;
    const char *patterns;
} known[] = {
    {HS_IS_STEP, "^ProfilerStep#"},
    {HS_IS_FETCH, "^enumerate(DataLoader)#|^enumerate(DataPipe)#"},
    {HS_IS_OPTIMIZER, "^Optimizer.step#"},
    {HS_IS_ZERO_GRAD, "^Optimizer.zero_grad#"},
    {HS_IS_BACKWARD,
     "^autograd::engine::evaluate_function|^torch::autograd::|Backward$|Backward0$|Backward1$"},
    {HS_IS_OPERATOR, "::|^triton_"},
    {HS_IS_LAYER,
     "::conv|::linear|::matmul|::mm$|::addmm|::bmm|::baddbmm|::einsum|::embedding|::lstm|::gru|::rnn_|"
     "attention|::batch_norm|::layer_norm|::group_norm|::_transformer_|^CompiledFunction$|^triton_"},
    {HS_IS_LOSS, "_loss|cross_entropy|::kl_div"},
    {HS_IS_INDEXING, "^aten::select$|^aten::slice$|^aten::index$|^aten::unbind$|^aten::index_put_$"},
    {HS_IS_HIDDEN, "^profiler::_record_function_e|^aten::is_leaf$|^aten::output_nr$|^aten::_version$"},
    {HS_IS_LAUNCH, "LaunchKernel|GraphLaunch|LaunchCooperativeKernel"},
    {HS_IS_SYNC, "Synchronize|^cudaMemcpy|^hipMemcpy|^cuMemcpy|^cudaFree$|^hipFree$"},
    {HS_IS_COLLECTIVE, "nccl|rccl|msccl|^all_reduce|_all_reduce|:all_reduce|allreduce|AllReduceKernel|all_"
                       "gather|allgather|AllGather|reduce_scatter|"
                       "ReduceScatter|all_to_all|alltoall|::internode|::intranode|cross_device_reduce"},
    {HS_IS_HOST_COLLECTIVE, "^gloo:|^mpi:"},
};

static bool matches(hs_slice name, hs_slice pattern) {
    bool at_start = pattern.at[0] == '^', at_end = pattern.at[pattern.len - 1] == '$';
    hs_slice core = {pattern.at + at_start, pattern.len - at_start - at_end};
    if (core.len > name.len || (at_start && at_end && core.len != name.len))
        return false;
    if (at_start || at_end)
        return memcmp(at_start ? name.at : name.at + name.len - core.len, core.at, core.len) == 0;
    return memmem(name.at, name.len, core.at, core.len) != NULL;
}

uint16_t hs_traits_of(const char *name) {
    hs_slice text = hs_slice_of(name);
    unsigned traits = hs_flops_knows(name) ? HS_IS_COUNTED : 0;
    for (size_t i = 0; i < HS_COUNT(known); i++) {
        for (const char *at = known[i].patterns; *at && !(traits & known[i].trait);) {
            hs_slice pattern = {at, strcspn(at, "|")};
            traits |= matches(text, pattern) ? known[i].trait : 0;
            at += pattern.len + (at[pattern.len] == '|');
        }
    }
    /* The compiler names a kernel for every operator that it fused, even one whose result it only waits for.
     */
    if (hs_starts_with(name, "triton_"))
        traits &= ~(unsigned)(HS_IS_COLLECTIVE | HS_IS_LOSS);
    return (uint16_t)traits;
}
