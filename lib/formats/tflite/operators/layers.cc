// Convolutions, matmuls, pools, resizes and normalizations.
#include <algorithm>

#include "lib/formats/tflite/operators/windows.h"

namespace tensorctl::tflite {
namespace {

template <class Options>
AttrMap WindowOf(const Options& options) {
  const bool is_same = options.padding() == schema::Padding::SAME;
  if constexpr (std::is_same_v<Options, schema::Conv3DOptions>) {
    AttrMap attrs = WindowAttrs(is_same, {options.stride_d(), options.stride_h(), options.stride_w()});
    attrs.Set("dilations", WithBatchAndChannels({options.dilation_d(), options.dilation_h(), options.dilation_w()}));
    return attrs;
  }
  AttrMap attrs = WindowAttrs(is_same, {options.stride_h(), options.stride_w()});
  if constexpr (requires { options.dilation_h(); })
    attrs.Set("dilations", WithBatchAndChannels({options.dilation_h(), options.dilation_w()}));
  return attrs;
}

Arithmetic Dynamic(bool is_asymmetric) {
  return is_asymmetric ? Arithmetic::kDynamicAsymmetric : Arithmetic::kDynamicSymmetric;
}

Exprs LowerConvolution(OperatorCall& call) {
  const auto& options = call.options<schema::Conv2DOptions>();
  const Expr weights = WithRank(call.Weights(1, 0, Dynamic(call.InputQuantization(1).is_per_channel())), 4);
  const Expr sums = Apply("Conv2D", {call.Real(0), Transpose(weights, {1, 2, 3, 0})}, WindowOf(options));
  return {Activated(call.Biased(sums, 2, 0, 1), options.activation())};
}

// The shapes tell the multiplier, which some files get wrong.
Exprs LowerDepthwise(OperatorCall& call) {
  const auto& options = call.options<schema::DepthwiseConv2DOptions>();
  const Expr x = WithRank(call.Real(0), 4);
  const Expr weights = WithRank(call.Weights(1, 0, Arithmetic::kDynamicAsymmetric), 4);
  const Extent channels =
      x.shape()[3] != kUnknownDim ? x.shape()[3] : ExtentOf(weights, 3) / std::max(options.multiplier(), 1);
  const Expr filter = Reshape(weights, {ExtentOf(weights, 1), ExtentOf(weights, 2), channels, -1});
  return {Activated(call.Biased(Apply("DepthwiseConv2dNative", {x, filter}, WindowOf(options)), 2, 0, 1),
                    options.activation())};
}

Exprs LowerTransposedConvolution(OperatorCall& call) {
  const auto& options = call.options<schema::TransposeConvOptions>();
  const Expr weights = WithRank(call.Weights(1, 2, Arithmetic::kDynamicAsymmetric), 4);
  const Expr sums = TransposedConvolution(call.Input(0), weights, call.Real(2), WindowOf(options));
  return {Activated(call.Biased(sums, 3, 2, 1), options.activation())};
}

// Their filters are as TensorFlow has them.
Exprs LowerConvolution3D(OperatorCall& call) {
  const auto& options = call.options<schema::Conv3DOptions>();
  const bool is_transposed = call.op() != "Conv3D";
  Exprs inputs = {call.Real(0), call.Real(1)};
  if (is_transposed) inputs.push_back(call.Real(2));
  const Expr sums = Apply(call.op(), inputs, WindowOf(options));
  return {Activated(call.Biased(sums, is_transposed ? 3 : 2, is_transposed ? 2 : 0, 1), options.activation())};
}

Exprs LowerFullyConnected(OperatorCall& call) {
  const auto& options = call.options<schema::FullyConnectedOptions>();
  if (options.weights_format() != 0 || CountOf(options.quantization_spec()) > 0)
    FailUnsupported("weights in a kernel's own layout are not supported");
  const Expr weights = WithRank(call.Weights(1, 0, Dynamic(options.is_asymmetric())), 2);
  const Expr x = call.Input(0);
  const bool has_rows = x.shape().rank() == 2 && x.shape()[1] == weights.shape()[1];
  const bool is_batched = options.keeps_axes() && x.shape().rank() != 1 && !has_rows;
  const Expr rows = call.Real(0, has_rows || is_batched ? x : Reshape(x, {-1, ExtentOf(weights, 1)}));
  const Expr sums = is_batched ? Apply("BatchMatMulV2", {rows, weights}, {{"adj_y", true}})
                               : Apply("MatMul", {rows, weights}, {{"transpose_b", true}});
  const Expr result = Activated(call.Biased(sums, 2, 0, 1), options.activation());
  if (!options.keeps_axes() || x.shape().rank() != 1) return {result};
  const Quantization quantization = call.OutputQuantization();
  return {Squeeze(quantization ? Quantized(result, quantization, call.OutputType(), call.arithmetic) : result, 0)};
}

Exprs LowerBatchMatMul(OperatorCall& call) {
  const auto& options = call.options<schema::BatchMatMulOptions>();
  const AttrMap flips = {{"adj_x", options.transposes_x()}, {"adj_y", options.transposes_y()}};
  if (call.OutputType() == DType::kInt32 && call.Input(0).dtype() == DType::kInt8) {  // The sums themselves.
    const Quantization ones{{1}, {0}};
    const Expr sums =
        Apply("BatchMatMulV2", {Dequantized(call.Input(0), ones), Dequantized(call.Input(1), ones)}, flips);
    return {Quantized(sums, ones, DType::kInt32, call.arithmetic)};
  }
  return {Apply("BatchMatMulV2", {call.Real(0), call.Weights(1, 0, Dynamic(options.is_asymmetric()))}, flips)};
}

Expr Pooled(const OperatorCall& call, std::string_view op, const Expr& x) {
  const auto& options = call.options<schema::Pool2DOptions>();
  AttrMap attrs = WindowOf(options);
  attrs.Set("ksize", WithBatchAndChannels({options.height(), options.width()}));
  return Apply(op, {x}, attrs);
}

Exprs LowerMaxPool(OperatorCall& call) {
  const schema::Activation activation = call.options<schema::Pool2DOptions>().activation();
  const Expr largest = Pooled(call, "MaxPool", call.Input(0));
  const bool is_done = activation == schema::Activation::NONE && call.InputQuantization(0) == call.OutputQuantization();
  return {is_done ? largest : Activated(call.Real(0, largest), activation)};
}

Exprs LowerAveragePool(OperatorCall& call) {
  return {Activated(Pooled(call, "AvgPool", call.Real(0)), call.options<schema::Pool2DOptions>().activation())};
}

Exprs LowerL2Pool(OperatorCall& call) {
  const Expr mean = Pooled(call, "AvgPool", Apply("Square", {call.Real(0)}));
  return {Activated(Apply("Sqrt", {mean}), call.options<schema::Pool2DOptions>().activation())};
}

template <class Options>
Expr Resized(const OperatorCall& call, const Expr& x) {
  const auto& options = call.options<Options>();
  return Apply(call.op(), {x, call.Input(1)},
               {{"align_corners", options.align_corners()}, {"half_pixel_centers", options.half_pixel_centers()}});
}

// LiteRT interpolates uint8 in floats, and the other integers in fixed point.
Exprs LowerResizeBilinear(OperatorCall& call) {
  const Expr x = call.Input(0);
  if (x.dtype() != DType::kUInt8) return {Resized<schema::ResizeBilinearOptions>(call, call.Real(0))};
  return {CastTo(Resized<schema::ResizeBilinearOptions>(call, x) + 0.5, DType::kUInt8)};
}

Exprs LowerResizeNearest(OperatorCall& call) {
  return {Resized<schema::ResizeNearestNeighborOptions>(call, call.Input(0))};
}

Exprs LowerSoftmax(OperatorCall& call) {
  return {Apply("Softmax", {call.Real(0) * call.options<schema::SoftmaxOptions>().beta()})};
}

Exprs LowerL2Normalization(OperatorCall& call) {
  constexpr double kShortest = 1e-6;
  const Expr x = call.Real(0);
  const Expr length = Apply("Sqrt", {Reduce("Sum", Apply("Square", {x}), {-1}, true)});
  return {Activated(x / ApplyWith("Maximum", length, kShortest), call.options<schema::L2NormOptions>().activation())};
}

Exprs LowerLocalResponseNormalization(OperatorCall& call) {
  const auto& options = call.options<schema::LocalResponseNormalizationOptions>();
  return {Apply("LRN", {call.Real(0)},
                {{"depth_radius", int64_t{options.radius()}},
                 {"bias", options.bias()},
                 {"alpha", options.alpha()},
                 {"beta", options.beta()}})};
}

constexpr OperatorDef kOps[] = {
    {"CONV_2D", LowerConvolution, "", Arithmetic::kConvolution},
    {"DEPTHWISE_CONV_2D", LowerDepthwise, "", Arithmetic::kConvolution},
    {"TRANSPOSE_CONV", LowerTransposedConvolution, "", Arithmetic::kConvolution},
    {"CONV_3D", LowerConvolution3D, "Conv3D"},
    {"CONV_3D_TRANSPOSE", LowerConvolution3D, "Conv3DBackpropInputV2"},
    {"FULLY_CONNECTED", LowerFullyConnected, "", Arithmetic::kDense},
    {"BATCH_MATMUL", LowerBatchMatMul, "", Arithmetic::kMatMul},
    {"MAX_POOL_2D", LowerMaxPool, "", Arithmetic::kClamp},
    {"AVERAGE_POOL_2D", LowerAveragePool, "", Arithmetic::kAveragePool},
    {"L2_POOL_2D", LowerL2Pool},
    {"RESIZE_BILINEAR", LowerResizeBilinear, "ResizeBilinear", Arithmetic::kResizeBilinear},
    {"RESIZE_NEAREST_NEIGHBOR", LowerResizeNearest, "ResizeNearestNeighbor"},
    {"SOFTMAX", LowerSoftmax, "", Arithmetic::kSoftmax},
    {"LOG_SOFTMAX", LowerReal, "LogSoftmax"},
    {"L2_NORMALIZATION", LowerL2Normalization, "", Arithmetic::kL2Normalization},
    {"LOCAL_RESPONSE_NORMALIZATION", LowerLocalResponseNormalization},
};

}  // namespace

std::span<const OperatorDef> LayerOperators() { return kOps; }

}  // namespace tensorctl::tflite
