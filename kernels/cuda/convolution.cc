// Convolutions on cuDNN. It lists dimensions as [batch, channels, space...] whatever their order in memory.
#include <atomic>

#include "kernels/cuda/cuda.h"
#include "kernels/cuda/stream.h"

namespace tensorctl::cuda {
namespace {

constexpr const char* kDoing = "a cuDNN convolution";
constexpr size_t kLargestWorkspace = size_t{1} << 30;

// One member of each spatial axis. cuDNN's 2-D kernels are the better ones, so a depth that does nothing is left out.
std::vector<int> Spatial(const ConvShape& shape, int64_t WindowAxis::*member) {
  const WindowAxis& depth = shape.depth();
  const bool is_flat = depth.input == 1 && depth.output == 1 && depth.taps == 1 && depth.pad_before == 0;
  std::vector<int> values;
  for (int axis = is_flat ? 1 : 0; axis < 3; ++axis) values.push_back(static_cast<int>(shape.axes[axis].*member));
  return values;
}

std::vector<int> Dimensions(int64_t outer, int64_t channels, std::vector<int> spatial) {
  spatial.insert(spatial.begin(), {static_cast<int>(outer), static_cast<int>(channels)});
  return spatial;
}

Owned<cudnnTensorDescriptor_t> ChannelsLast(const std::vector<int>& dims) {
  std::vector<int> strides(dims.size(), 1);
  int stride = dims[1];
  for (size_t axis = dims.size() - 1; axis > 1; stride *= dims[axis--]) strides[axis] = stride;
  strides[0] = stride;
  auto tensor = Make(kDoing, TENSORCTL_DNN(cudnnCreateTensorDescriptor), TENSORCTL_DNN(cudnnDestroyTensorDescriptor));
  Check(TENSORCTL_DNN(cudnnSetTensorNdDescriptor)(tensor.get(), CUDNN_DATA_FLOAT, static_cast<int>(dims.size()),
                                                  dims.data(), strides.data()),
        kDoing);
  return tensor;
}

// In NHWC format a filter lies as [filters, taps..., channels].
Owned<cudnnFilterDescriptor_t> FilterOf(const ConvShape& shape) {
  const std::vector<int> dims =
      Dimensions(shape.filters, shape.channels / shape.groups, Spatial(shape, &WindowAxis::taps));
  auto filter = Make(kDoing, TENSORCTL_DNN(cudnnCreateFilterDescriptor), TENSORCTL_DNN(cudnnDestroyFilterDescriptor));
  Check(TENSORCTL_DNN(cudnnSetFilterNdDescriptor)(filter.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC,
                                                  static_cast<int>(dims.size()), dims.data()),
        kDoing);
  return filter;
}

Owned<cudnnConvolutionDescriptor_t> WindowOf(const ConvShape& shape, gpu::Precision precision) {
  auto window =
      Make(kDoing, TENSORCTL_DNN(cudnnCreateConvolutionDescriptor), TENSORCTL_DNN(cudnnDestroyConvolutionDescriptor));
  const std::vector<int> pads = Spatial(shape, &WindowAxis::pad_before);
  Check(TENSORCTL_DNN(cudnnSetConvolutionNdDescriptor)(
            window.get(), static_cast<int>(pads.size()), pads.data(), Spatial(shape, &WindowAxis::stride).data(),
            Spatial(shape, &WindowAxis::dilation).data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        kDoing);
  Check(TENSORCTL_DNN(cudnnSetConvolutionGroupCount)(window.get(), static_cast<int>(shape.groups)), kDoing);
  // cuDNN's default already allows TF32.
  const cudnnMathType_t math = precision == gpu::Precision::kFloat32   ? CUDNN_FMA_MATH
                               : precision == gpu::Precision::kFloat16 ? CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION
                                                                       : CUDNN_DEFAULT_MATH;
  Check(TENSORCTL_DNN(cudnnSetConvolutionMathType)(window.get(), math), kDoing);
  return window;
}

Owned<cudnnActivationDescriptor_t> Relu() {
  auto relu =
      Make(kDoing, TENSORCTL_DNN(cudnnCreateActivationDescriptor), TENSORCTL_DNN(cudnnDestroyActivationDescriptor));
  // The fused call takes no other way with NaN.
  Check(TENSORCTL_DNN(cudnnSetActivationDescriptor)(relu.get(), CUDNN_ACTIVATION_RELU, CUDNN_NOT_PROPAGATE_NAN, 0),
        kDoing);
  return relu;
}

class DnnConvolution : public gpu::Routine {
 public:
  DnnConvolution(const gpu::Convolution& convolution, gpu::Precision precision)
      : fusion_(convolution.fusion),
        // Without a ReLU the fused call is held to one algorithm, so then it is not worth having.
        fuses_(fusion_.has_bias && fusion_.has_relu),
        filter_(FilterOf(convolution.shape)),
        window_(WindowOf(convolution.shape, precision)),
        relu_(Relu()) {
    const ConvShape& shape = convolution.shape;
    const std::vector<int> dims = Dimensions(shape.batch, shape.filters, Spatial(shape, &WindowAxis::output));
    in_ = ChannelsLast(Dimensions(shape.batch, shape.channels, Spatial(shape, &WindowAxis::input)));
    out_ = ChannelsLast(dims);
    bias_ = ChannelsLast(Dimensions(1, shape.filters, std::vector<int>(dims.size() - 2, 1)));
    std::vector<int> expected(dims.size());
    Check(TENSORCTL_DNN(cudnnGetConvolutionNdForwardOutputDim)(window_.get(), in_.get(), filter_.get(),
                                                               static_cast<int>(dims.size()), expected.data()),
          kDoing);
    if (expected != dims) Fail(ErrorKind::kInternal, "cuDNN expects another shape of a convolution's result");
  }

  // By cuDNN's estimates, not by timing, so that every run gives the same bits. The math type stays ours.
  bool ChooseAlgorithm(cudnnHandle_t dnn) {
    cudnnConvolutionFwdAlgoPerf_t ranking[2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
    int count = 0;
    const cudnnStatus_t ranked = TENSORCTL_DNN(cudnnGetConvolutionForwardAlgorithm_v7)(
        dnn, in_.get(), filter_.get(), window_.get(), out_.get(), std::size(ranking), &count, ranking);
    if (IsNotSupported(ranked)) return false;
    Check(ranked, kDoing);
    for (const auto& candidate : std::span(ranking, count)) {
      if (candidate.status != CUDNN_STATUS_SUCCESS) continue;
      algorithm_ = candidate.algo;
      const cudnnStatus_t sized = TENSORCTL_DNN(cudnnGetConvolutionForwardWorkspaceSize)(
          dnn, in_.get(), filter_.get(), window_.get(), out_.get(), algorithm_, &workspace_bytes_);
      if (IsNotSupported(sized)) continue;
      Check(sized, kDoing);
      if (workspace_bytes_ <= kLargestWorkspace) return true;
    }
    return false;
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  // Only calling the fused function tells whether it takes these shapes. The first run, which is never recorded, does.
  bool Enqueue(gpu::Stream& stream, const gpu::Operands& operands) const override {
    cudnnHandle_t dnn = static_cast<CudaStream&>(stream).dnn();
    const float one = 1;
    const float zero = 0;
    if (fuses_) {
      // out = relu(one * convolution + weight * z + bias), where z may be `out` itself.
      const bool adds = fusion_.has_residual;
      const cudnnStatus_t status = TENSORCTL_DNN(cudnnConvolutionBiasActivationForward)(
          dnn, &one, in_.get(), operands.second, filter_.get(), operands.first, window_.get(), algorithm_,
          operands.workspace, workspace_bytes_, adds ? &one : &zero, out_.get(),
          adds ? operands.residual : Cleared(stream, operands.out), bias_.get(), operands.bias, relu_.get(), out_.get(),
          operands.out);
      if (!IsNotSupported(status)) {
        Check(status, kDoing);
        return true;
      }
      fuses_ = false;
    }
    Check(TENSORCTL_DNN(cudnnConvolutionForward)(dnn, &one, in_.get(), operands.second, filter_.get(), operands.first,
                                                 window_.get(), algorithm_, operands.workspace, workspace_bytes_, &zero,
                                                 out_.get(), operands.out),
          kDoing);
    return false;
  }

 private:
  // cuDNN does not promise to leave z unread when its weight is zero, and zero times a stale NaN is NaN.
  const float* Cleared(gpu::Stream& stream, float* out) const {
    size_t bytes = 0;
    Check(TENSORCTL_DNN(cudnnGetTensorSizeInBytes)(out_.get(), &bytes), kDoing);
    Check(cudaMemsetAsync(out, 0, bytes, static_cast<CudaStream&>(stream).get()), kDoing);
    return out;
  }

  gpu::Fusion fusion_;
  mutable std::atomic<bool> fuses_;
  Owned<cudnnFilterDescriptor_t> filter_;
  Owned<cudnnConvolutionDescriptor_t> window_;
  Owned<cudnnActivationDescriptor_t> relu_;
  Owned<cudnnTensorDescriptor_t> in_;
  Owned<cudnnTensorDescriptor_t> out_;
  Owned<cudnnTensorDescriptor_t> bias_;
  cudnnConvolutionFwdAlgo_t algorithm_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
  size_t workspace_bytes_ = 0;
};

}  // namespace

std::shared_ptr<const gpu::Routine> PrepareRoutine(const CudaStream& stream, const gpu::Convolution& convolution,
                                                   gpu::Precision precision) {
  auto routine = std::make_shared<DnnConvolution>(convolution, precision);
  return routine->ChooseAlgorithm(stream.dnn()) ? routine : nullptr;
}

void Vet(const gpu::Convolution& convolution) {
  for (const auto precision : {gpu::Precision::kFloat32, gpu::Precision::kTensorFloat32, gpu::Precision::kFloat16})
    const DnnConvolution routine(convolution, precision);
}

}  // namespace tensorctl::cuda
