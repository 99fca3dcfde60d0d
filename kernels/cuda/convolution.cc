// Convolutions on cuDNN. It lists dimensions as [batch, channels, space...] whatever their order in memory.
#include <algorithm>

#include "kernels/cuda/cuda.h"
#include "kernels/cuda/stream.h"

namespace tensorctl::cuda {
namespace {

constexpr const char* kDoing = "a cuDNN convolution";

using gpu::Precision;

cudnnDataType_t TypeOf(Precision precision) {
  return precision == Precision::kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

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

Owned<cudnnTensorDescriptor_t> ChannelsLast(const std::vector<int>& dims, Precision precision) {
  std::vector<int> strides(dims.size(), 1);
  int stride = dims[1];
  for (size_t axis = dims.size() - 1; axis > 1; stride *= dims[axis--]) strides[axis] = stride;
  strides[0] = stride;
  auto tensor = Make(kDoing, TENSORCTL_DNN(cudnnCreateTensorDescriptor), TENSORCTL_DNN(cudnnDestroyTensorDescriptor));
  Check(TENSORCTL_DNN(cudnnSetTensorNdDescriptor)(tensor.get(), TypeOf(precision), static_cast<int>(dims.size()),
                                                  dims.data(), strides.data()),
        kDoing);
  return tensor;
}

// In NHWC format a filter lies as [filters, taps..., channels].
Owned<cudnnFilterDescriptor_t> FilterOf(const ConvShape& shape, Precision precision) {
  const std::vector<int> dims =
      Dimensions(shape.filters, shape.channels / shape.groups, Spatial(shape, &WindowAxis::taps));
  auto filter = Make(kDoing, TENSORCTL_DNN(cudnnCreateFilterDescriptor), TENSORCTL_DNN(cudnnDestroyFilterDescriptor));
  Check(TENSORCTL_DNN(cudnnSetFilterNdDescriptor)(filter.get(), TypeOf(precision), CUDNN_TENSOR_NHWC,
                                                  static_cast<int>(dims.size()), dims.data()),
        kDoing);
  return filter;
}

Owned<cudnnConvolutionDescriptor_t> WindowOf(const ConvShape& shape, cudnnMathType_t math) {
  auto window =
      Make(kDoing, TENSORCTL_DNN(cudnnCreateConvolutionDescriptor), TENSORCTL_DNN(cudnnDestroyConvolutionDescriptor));
  const std::vector<int> pads = Spatial(shape, &WindowAxis::pad_before);
  Check(TENSORCTL_DNN(cudnnSetConvolutionNdDescriptor)(
            window.get(), static_cast<int>(pads.size()), pads.data(), Spatial(shape, &WindowAxis::stride).data(),
            Spatial(shape, &WindowAxis::dilation).data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        kDoing);
  Check(TENSORCTL_DNN(cudnnSetConvolutionGroupCount)(window.get(), static_cast<int>(shape.groups)), kDoing);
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

// The most that a precision allows. On floats, cuDNN's default already includes TF32.
cudnnMathType_t MathFor(Precision precision) {
  return precision == Precision::kFloat32   ? CUDNN_FMA_MATH
         : precision == Precision::kFloat16 ? CUDNN_TENSOR_OP_MATH
                                            : CUDNN_DEFAULT_MATH;
}

Precision RoundingOf(cudnnMathType_t math, Precision precision) {
  if (precision == Precision::kFloat16 || math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION) return Precision::kFloat16;
  return math == CUDNN_FMA_MATH ? Precision::kFloat32 : Precision::kTensorFloat32;
}

struct DescribedConvolution {
  DescribedConvolution(const ConvShape& shape, Precision precision)
      : filter(FilterOf(shape, precision)), window(WindowOf(shape, MathFor(precision))), relu(Relu()) {
    const std::vector<int> dims = Dimensions(shape.batch, shape.filters, Spatial(shape, &WindowAxis::output));
    in = ChannelsLast(Dimensions(shape.batch, shape.channels, Spatial(shape, &WindowAxis::input)), precision);
    out = ChannelsLast(dims, precision);
    bias = ChannelsLast(Dimensions(1, shape.filters, std::vector<int>(dims.size() - 2, 1)), precision);
    std::vector<int> expected(dims.size());
    Check(TENSORCTL_DNN(cudnnGetConvolutionNdForwardOutputDim)(window.get(), in.get(), filter.get(),
                                                               static_cast<int>(dims.size()), expected.data()),
          kDoing);
    if (expected != dims) Fail(ErrorKind::kInternal, "cuDNN expects another shape of a convolution's result");
  }

  Owned<cudnnFilterDescriptor_t> filter;
  Owned<cudnnConvolutionDescriptor_t> window;
  Owned<cudnnActivationDescriptor_t> relu;
  Owned<cudnnTensorDescriptor_t> in;
  Owned<cudnnTensorDescriptor_t> out;
  Owned<cudnnTensorDescriptor_t> bias;
};

class DnnAlgorithm : public gpu::Algorithm {
 public:
  DnnAlgorithm(const Traits& traits, DescribedConvolution problem, cudnnConvolutionFwdAlgo_t choice, bool adds)
      : Algorithm(traits), problem_(std::move(problem)), choice_(choice), residual_weight_(adds ? 1 : 0) {}

  void Enqueue(gpu::Stream& stream, const gpu::Operands& operands) const override {
    cudnnHandle_t dnn = static_cast<CudaStream&>(stream).dnn();
    const auto& [filter, window, relu, in, out, bias] = problem_;
    const float one = 1;
    const float zero = 0;
    Check(traits.fuses
              ? TENSORCTL_DNN(cudnnConvolutionBiasActivationForward)(
                    dnn, &one, in.get(), operands.second.address, filter.get(), operands.first.address, window.get(),
                    choice_, operands.workspace, traits.workspace_bytes, &residual_weight_, out.get(),
                    operands.residual.address, bias.get(), operands.bias.address, relu.get(), out.get(),
                    operands.out.address)
              : TENSORCTL_DNN(cudnnConvolutionForward)(
                    dnn, &one, in.get(), operands.second.address, filter.get(), operands.first.address, window.get(),
                    choice_, operands.workspace, traits.workspace_bytes, &zero, out.get(), operands.out.address),
          kDoing);
  }

 private:
  DescribedConvolution problem_;
  cudnnConvolutionFwdAlgo_t choice_;
  float residual_weight_;
};

// An algorithm has to run with the math type that it was ranked for. The last needs no workspace and takes any shape.
std::vector<std::pair<cudnnConvolutionFwdAlgo_t, cudnnMathType_t>> Ranking(cudnnHandle_t dnn,
                                                                           const DescribedConvolution& problem,
                                                                           Precision precision) {
  cudnnConvolutionFwdAlgoPerf_t results[2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
  int count = 0;
  const cudnnStatus_t status = TENSORCTL_DNN(cudnnGetConvolutionForwardAlgorithm_v7)(
      dnn, problem.in.get(), problem.filter.get(), problem.window.get(), problem.out.get(), std::size(results), &count,
      results);
  std::vector<std::pair<cudnnConvolutionFwdAlgo_t, cudnnMathType_t>> ranking;
  const auto add = [&](cudnnConvolutionFwdAlgo_t algorithm, cudnnMathType_t math) {
    if (std::ranges::count(ranking, std::pair(algorithm, math)) == 0) ranking.emplace_back(algorithm, math);
  };
  for (const auto& result : std::span(results, status == CUDNN_STATUS_SUCCESS ? count : 0)) {
    // The default means whatever the window allows.
    const bool is_plain = result.mathType == CUDNN_DEFAULT_MATH && precision == Precision::kFloat32;
    if (result.status == CUDNN_STATUS_SUCCESS) add(result.algo, is_plain ? CUDNN_FMA_MATH : result.mathType);
  }
  add(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, MathFor(precision));
  add(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, MathFor(precision));
  return ranking;
}

// There is no asking what the fused call needs. Besides the plain call's workspace, this has room for a copy of each
// tensor with its channels padded. If that is still too little, the call refuses, and the plain one follows.
size_t FusedAllowance(const ConvShape& shape, Precision precision) {
  constexpr size_t kSlack = 4 << 20;
  const auto padded = [](int64_t channels) { return CeilDiv(channels, 8) * 8; };
  const int64_t elements = shape.input_pixels() * padded(shape.channels) +
                           shape.output_pixels() * padded(shape.filters) +
                           padded(shape.filters) * shape.taps() * padded(shape.channels / shape.groups);
  return elements * (precision == Precision::kFloat16 ? 2 : 4) + kSlack;
}

}  // namespace

gpu::Algorithms FindAlgorithms(CudaStream& stream, const gpu::Convolution& convolution, Precision precision) {
  const auto& [shape, fusion] = convolution;
  // Without a ReLU the fused call is held to one algorithm, so then it is not worth having.
  const bool may_fuse = fusion.has_bias && fusion.activation == FloatFunction::kRelu;
  DescribedConvolution problem(shape, precision);
  gpu::Algorithms found;
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
  for (const auto& [choice, math] : Ranking(stream.dnn(), problem, precision)) {
    problem.window = WindowOf(shape, math);
    gpu::Algorithm::Traits traits{.rounding = RoundingOf(math, precision)};
    status = TENSORCTL_DNN(cudnnGetConvolutionForwardWorkspaceSize)(stream.dnn(), problem.in.get(),
                                                                    problem.filter.get(), problem.window.get(),
                                                                    problem.out.get(), choice, &traits.workspace_bytes);
    if (status != CUDNN_STATUS_SUCCESS) continue;
    // A good plain algorithm and a kernel after it are better than a poor fused one, so the two forms take turns.
    if (may_fuse) {
      // cuDNN does not promise to leave z unread when its weight is zero, and z must not be x.
      const gpu::Algorithm::Traits fused{.fuses = true,
                                         .workspace_bytes = traits.workspace_bytes + FusedAllowance(shape, precision),
                                         .rounding = traits.rounding,
                                         .adds_own_input = false,
                                         .always_reads_residual = true};
      found.push_back(std::make_shared<DnnAlgorithm>(fused, problem, choice, fusion.has_residual));
    }
    found.push_back(std::make_shared<DnnAlgorithm>(traits, problem, choice, false));
  }
  if (found.empty()) Check(status, kDoing);
  return found;
}

void Vet(const gpu::Convolution& convolution) {
  for (const auto precision : {Precision::kFloat32, Precision::kTensorFloat32, Precision::kFloat16})
    const DescribedConvolution problem(convolution.shape, precision);
}

}  // namespace tensorctl::cuda
