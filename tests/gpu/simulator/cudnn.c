/* cudnn.c: cuDNN's convolutions and batch normalisation.
 *
 * torch describes a convolution by a chain of descriptors: tensors, an operation, a graph, a heuristic, an
 * engine's configuration, and a plan. Here each link inherits the operation of the one before. Two engines
 * are on offer, one that uses tensor cores and one that does not. The first needs its channels last, and
 * transposes other tensors. */
#include "arithmetic.h"

#include <cudnn.h>
#include <stdlib.h>

enum { TENSOR_CORE_ENGINE, PLAIN_ENGINE, ENGINES };

struct cudnnContext {
    cudaStream_t stream;
};

struct cudnnTensorStruct {
    cudnnDataType_t type;
    double elements;
    int64_t first; /* The first dimension: of a filter, its output channels. */
    bool is_channels_last;
};

typedef struct {
    struct cudnnTensorStruct input, filter, output;
    int engine;
} convolution;

/* Any descriptor of the backend API. */
typedef struct {
    struct cudnnTensorStruct tensor;
    convolution operation;
} any_descriptor;

static precision precision_of(const convolution *operation) {
    switch (operation->input.type) {
    case CUDNN_DATA_HALF: return FLOAT16;
    case CUDNN_DATA_BFLOAT16: return BFLOAT16;
    case CUDNN_DATA_DOUBLE: return FLOAT64;
    default: return operation->engine == TENSOR_CORE_ENGINE ? TF32 : FLOAT32;
    }
}

static cudnnStatus_t launch(cudnnHandle_t handle, const char *name, int64_t dur_ns) {
    return device_launch(handle->stream, name, dur_ns) == cudaSuccess ? CUDNN_STATUS_SUCCESS
                                                                      : CUDNN_STATUS_EXECUTION_FAILED;
}

/* Handles. */

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    *handle = machine_allocate(sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t *streamId) {
    *streamId = handle->stream;
    return CUDNN_STATUS_SUCCESS;
}

size_t cudnnGetCudartVersion(void) {
    return CUDART_VERSION;
}

/* Convolutions. */

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor) {
    *descriptor = machine_allocate(sizeof(any_descriptor));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    return CUDNN_STATUS_SUCCESS;
}

static void set_dimensions(struct cudnnTensorStruct *tensor, const int64_t *sizes, int64_t count) {
    tensor->first = sizes[0];
    tensor->elements = 1;
    for (int64_t i = 0; i < count; i++)
        tensor->elements *= (double)sizes[i];
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void *arrayOfElements) {
    any_descriptor *self = descriptor;
    const int64_t *numbers = arrayOfElements;
    const any_descriptor *const *others = arrayOfElements;
    switch (attributeName) {
    case CUDNN_ATTR_TENSOR_DATA_TYPE: self->tensor.type = *(const cudnnDataType_t *)arrayOfElements; break;
    case CUDNN_ATTR_TENSOR_DIMENSIONS: set_dimensions(&self->tensor, numbers, elementCount); break;
    case CUDNN_ATTR_TENSOR_STRIDES: self->tensor.is_channels_last = numbers[1] == 1; break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X: self->operation.input = others[0]->tensor; break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW: self->operation.filter = others[0]->tensor; break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY: self->operation.output = others[0]->tensor; break;
    case CUDNN_ATTR_OPERATIONGRAPH_OPS:
    case CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH:
    case CUDNN_ATTR_ENGINE_OPERATION_GRAPH:
    case CUDNN_ATTR_ENGINECFG_ENGINE:
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG: self->operation = others[0]->operation; break;
    default: break;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements) {
    const any_descriptor *self = descriptor;
    any_descriptor **others = arrayOfElements;
    int64_t count = 1;
    switch (attributeName) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
        count = requestedElementCount && requestedElementCount < ENGINES ? requestedElementCount : ENGINES;
        for (int i = 0; i < count && requestedElementCount; i++) {
            others[i]->operation = self->operation;
            others[i]->operation.engine = i;
        }
        break;
    case CUDNN_ATTR_ENGINECFG_ENGINE:
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG: others[0]->operation = self->operation; break;
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX: *(int64_t *)arrayOfElements = self->operation.engine; break;
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
    case CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE: *(int64_t *)arrayOfElements = 0; break;
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE: /* By this, torch leaves the engine out if TF32 is not allowed. */
        count = self->operation.engine == TENSOR_CORE_ENGINE;
        if (count && arrayOfElements)
            *(cudnnBackendNumericalNote_t *)arrayOfElements = CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
        break;
    default: count = 0;
    }
    if (elementCount)
        *elementCount = count;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
    const convolution *operation = &((any_descriptor *)executionPlan)->operation;
    double input = operation->input.elements, output = operation->output.elements;
    precision type = precision_of(operation);
    bool transposes = type != FLOAT32 && type != FLOAT64 && !operation->input.is_channels_last;
    if (transposes)
        launch(handle, "void cudnn::engines_precompiled::nchwToNhwcKernel<T>(Params)",
               arithmetic_ns(type, 0, 2 * input));
    double flops = 2 * output * operation->filter.elements / (double)operation->filter.first;
    cudnnStatus_t status =
        launch(handle, precisions[type].convolution_kernel, arithmetic_ns(type, flops, input + output));
    if (transposes)
        launch(handle, "void cudnn::engines_precompiled::nhwcToNchwKernel<T>(Params)",
               arithmetic_ns(type, 0, 2 * output));
    return status;
}

/* Batch normalisation, which has an older API. */

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensorDesc) {
    *tensorDesc = machine_allocate(sizeof **tensorDesc);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensorDesc, cudnnDataType_t dataType,
                                         int nbDims, const int dimA[], const int strideA[]) {
    *tensorDesc = (struct cudnnTensorStruct){dataType, 1};
    for (int i = 0; i < nbDims; i++)
        tensorDesc->elements *= dimA[i];
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensorDesc) {
    free(tensorDesc);
    return CUDNN_STATUS_SUCCESS;
}

/* `passes` counts the times that the kernel reads or writes a tensor of this size. */
static cudnnStatus_t normalise(cudnnHandle_t handle, const char *name, cudnnTensorDescriptor_t tensor,
                               int passes) {
    precision type = precision_of(&(convolution){.input = *tensor});
    return launch(handle, name, arithmetic_ns(type, 0, passes * tensor->elements));
}

#define TENSOR cudnnTensorDescriptor_t
#define HEAD cudnnHandle_t handle, cudnnBatchNormMode_t mode, cudnnBatchNormOps_t bnOps
#define ACTIVATION cudnnActivationDescriptor_t activationDesc

cudnnStatus_t cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(HEAD, TENSOR xDesc, TENSOR zDesc,
                                                                       TENSOR yDesc,
                                                                       TENSOR bnScaleBiasMeanVarDesc,
                                                                       ACTIVATION, size_t *sizeInBytes) {
    *sizeInBytes = 0;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetBatchNormalizationBackwardExWorkspaceSize(HEAD, TENSOR xDesc, TENSOR yDesc,
                                                                TENSOR dyDesc, TENSOR dzDesc, TENSOR dxDesc,
                                                                TENSOR dBnScaleBiasDesc, ACTIVATION,
                                                                size_t *sizeInBytes) {
    *sizeInBytes = 0;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetBatchNormalizationTrainingExReserveSpaceSize(HEAD, ACTIVATION, TENSOR xDesc,
                                                                   size_t *sizeInBytes) {
    *sizeInBytes = 0;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBatchNormalizationForwardTrainingEx(
    HEAD, const void *alpha, const void *beta, TENSOR xDesc, const void *xData, TENSOR zDesc,
    const void *zData, TENSOR yDesc, void *yData, TENSOR bnScaleBiasMeanVarDesc, const void *bnScale,
    const void *bnBias, double exponentialAverageFactor, void *resultRunningMean, void *resultRunningVariance,
    double epsilon, void *resultSaveMean, void *resultSaveInvVariance, ACTIVATION, void *workspace,
    size_t workSpaceSizeInBytes, void *reserveSpace, size_t reserveSpaceSizeInBytes) {
    return normalise(handle, "void cudnn::bn_fw_tr_1C11_kernel_NCHW<T>(Params)", xDesc, 3);
}

cudnnStatus_t cudnnBatchNormalizationForwardInference(cudnnHandle_t handle, cudnnBatchNormMode_t mode,
                                                      const void *alpha, const void *beta, TENSOR xDesc,
                                                      const void *x, TENSOR yDesc, void *y,
                                                      TENSOR bnScaleBiasMeanVarDesc, const void *bnScale,
                                                      const void *bnBias, const void *estimatedMean,
                                                      const void *estimatedVariance, double epsilon) {
    return normalise(handle, "void cudnn::bn_fw_inf_1C11_kernel_NCHW<T>(Params)", xDesc, 2);
}

cudnnStatus_t cudnnBatchNormalizationBackwardEx(
    HEAD, const void *alphaDataDiff, const void *betaDataDiff, const void *alphaParamDiff,
    const void *betaParamDiff, TENSOR xDesc, const void *xData, TENSOR yDesc, const void *yData,
    TENSOR dyDesc, const void *dyData, TENSOR dzDesc, void *dzData, TENSOR dxDesc, void *dxData,
    TENSOR dBnScaleBiasDesc, const void *bnScaleData, const void *bnBiasData, void *dBnScaleData,
    void *dBnBiasData, double epsilon, const void *savedMean, const void *savedInvVariance, ACTIVATION,
    void *workSpace, size_t workSpaceSizeInBytes, void *reserveSpace, size_t reserveSpaceSizeInBytes) {
    return normalise(handle, "void cudnn::bn_bw_1C11_kernel_new<T>(Params)", xDesc, 5);
}
