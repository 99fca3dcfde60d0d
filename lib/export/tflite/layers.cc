// Convolutions, pools, matmuls and the ops on images.
#include "lib/export/idioms/layers.h"

#include <algorithm>

#include "lib/export/tflite/tflite_target.h"

namespace tensorctl::exporter::to_tflite {
namespace {

// With the bias and the ReLU that follow, if they do.
Values EmitLayer(LoweringCall& call, std::string_view op, TensorIds inputs, AttrMap attrs, int64_t channels) {
  const std::optional<BiasAfter> after = FindBiasAfter(call);
  inputs.push_back(call.Constant(after ? after->bias : Tensor::Zeros(call.out().dtype, {channels})));
  return EmitActivated(call, after ? after->node : NodeView(call), op, std::move(inputs), std::move(attrs));
}

bool IsUnpadded(const WindowGeometry& window) { return window.pads && std::ranges::max(*window.pads) == 0; }

// An operator's padding is SAME or none, so any other is an operator of its own.
bool PadsItself(const WindowGeometry& window, const Shape& image) {
  return window.is_same || IsUnpadded(window) || window.pads == window.SamePads(image);
}

AttrMap WindowOptions(const WindowGeometry& window, const Shape& image) {
  const bool is_same = window.is_same || (!IsUnpadded(window) && PadsItself(window, image));
  return {{"is_same", is_same},
          {"strides", Attr::ListOf(window.strides)},
          {"dilations", Attr::ListOf(window.dilations)},
          {"sizes", Attr::ListOf(window.taps)}};
}

TensorId PaddedImage(LoweringCall& call, const WindowGeometry& window, float value = 0) {
  if (PadsItself(window, call.shape())) return call.Input(0);
  Shape shape = call.shape();
  Ints pairs(2 * static_cast<size_t>(call.rank()));
  for (int k = 0; k < window.rank(); ++k) {
    pairs[2 * k + 2] = (*window.pads)[k];
    pairs[2 * k + 3] = (*window.pads)[window.rank() + k];
    shape.Set(k + 1, AddDims(shape[k + 1], pairs[2 * k + 2] + pairs[2 * k + 3]));
  }
  TensorIds inputs = {call.Input(0), Reshaped(call, Int32s(call, pairs), {call.rank(), 2})};
  if (value != 0) inputs.push_back(call.Scalar(value, call.dtype()));
  return call.EmitAs({call.dtype(), shape}, value != 0 ? "PADV2" : "PAD", inputs);
}

Values LowerConvolution(LoweringCall& call) {
  const Shape& filter = call.shape(1);
  const WindowGeometry window = GeometryOf(call, call.shape(), &filter);
  AttrMap options = WindowOptions(window, call.shape());
  const int64_t given = call.shape()[-1] != kUnknownDim ? call.shape()[-1] : filter[-2];
  const TensorId x = PaddedImage(call, window);
  if (call.Is(ops::kConv3D)) {
    if (filter[3] != given) FailUnsupported("TFLite has no groups in three dimensions");
    return EmitLayer(call, "CONV_3D", {x, call.Input(1)}, options, filter[-1]);
  }
  const bool is_depthwise = call.Is(ops::kDepthwiseConv2dNative) || (filter[2] == 1 && given > 1);
  if (!is_depthwise)
    return EmitLayer(call, "CONV_2D", {x, Permute(call, call.Input(1), {3, 0, 1, 2})}, options, filter[3]);
  const int64_t channels = filter[2] * filter[3];
  options.Set("multiplier", channels / given);
  return EmitLayer(call, "DEPTHWISE_CONV_2D", {x, Reshaped(call, call.Input(1), {1, filter[0], filter[1], channels})},
                   options, channels);
}

Values LowerTransposedConvolution(LoweringCall& call) {
  const Shape& filter = call.shape(1);
  const Shape& result = call.out().shape;
  const WindowGeometry window = GeometryOf(call, result, &filter);
  if (!PadsItself(window, result) || std::ranges::max(window.dilations) > 1 || result[-1] != filter[-2])
    FailUnsupported("TFLite has no transposed convolution with dilation, groups or explicit padding");
  if (!result.is_known() && call.shape().size() != filter.rank())
    FailUnsupported("its sizes must include the batch and the channels");
  const TensorId sizes = result.is_known() ? Int32s(call, result.dims()) : Int32Input(call, 0);
  const bool is_flat = filter.rank() == 4;
  return EmitLayer(call, is_flat ? "TRANSPOSE_CONV" : "CONV_3D_TRANSPOSE",
                   {sizes, is_flat ? Permute(call, call.Input(1), {2, 0, 1, 3}) : call.Input(1), call.Input(2)},
                   WindowOptions(window, result), filter[-2]);
}

Values LowerPool(LoweringCall& call) {
  const WindowGeometry window = GeometryOf(call, call.shape());
  const bool has_no_negatives = call.Producer(0).Is(ops::kRelu, ops::kRelu6);
  const TensorId x = PaddedImage(call, window, has_no_negatives ? 0 : std::numeric_limits<float>::lowest());
  return EmitResults(call, call.op(), {x}, WindowOptions(window, call.shape()));
}

Values LowerMatMul(LoweringCall& call) {
  const bool is_plain = call.Is(ops::kMatMul);
  const bool flips_x = call.attrs().Bool(is_plain ? "transpose_a" : "adj_x");
  const bool flips_y = call.attrs().Bool(is_plain ? "transpose_b" : "adj_y");
  if (!call.in(1).value || call.rank(1) != 2 || flips_x)
    return EmitResults(call, "BATCH_MATMUL", call.Inputs(), {{"transposes_x", flips_x}, {"transposes_y", flips_y}});
  const TensorId weights = flips_y ? call.Input(1) : Permute(call, call.Input(1), {1, 0});
  return EmitLayer(call, "FULLY_CONNECTED", {call.Input(0), weights}, {{"keeps_axes", call.rank() > 2}},
                   call.shape(1)[flips_y ? 0 : 1]);
}

Values LowerWithAttrs(LoweringCall& call) {
  const std::string* format = call.attrs().FindAs<std::string>("data_format");
  if (format != nullptr && *format != "NHWC") FailUnsupported("its format is {}", *format);
  TensorIds inputs = call.Inputs();
  inputs[0] = call.CastTo(inputs[0], call.out().dtype);
  return EmitResults(call, call.op(), inputs, call.attrs());
}

constexpr LoweringRow kOps[] = {
    {"Conv2D", LowerConvolution},
    {"Conv3D", LowerConvolution},
    {"DepthwiseConv2dNative", LowerConvolution},
    {"Conv2DBackpropInput", LowerTransposedConvolution},
    {"Conv3DBackpropInputV2", LowerTransposedConvolution},
    {"MaxPool", LowerPool, "MAX_POOL_2D"},
    {"AvgPool", LowerPool, "AVERAGE_POOL_2D"},
    {"MatMul", LowerMatMul, "", IsOfFloats},
    {"BatchMatMulV2", LowerMatMul, "", IsOfFloats},
    {"LRN", LowerWithAttrs, "LOCAL_RESPONSE_NORMALIZATION"},
    {"DepthToSpace", LowerWithAttrs, "DEPTH_TO_SPACE"},
    {"SpaceToDepth", LowerWithAttrs, "SPACE_TO_DEPTH"},
    {"ResizeBilinear", LowerWithAttrs, "RESIZE_BILINEAR"},
    {"ResizeNearestNeighbor", LowerWithAttrs, "RESIZE_NEAREST_NEIGHBOR",
     [](const NodeView& view, const Target&) { return view.dtype() == DType::kFloat32; }},
    {"NonMaxSuppressionV4",
     [](LoweringCall& call) { return EmitResults(call, "NON_MAX_SUPPRESSION_V4", call.Inputs()); }, "",
     [](const NodeView& view, const Target&) { return view.attrs().Find(kMendedAttr) != nullptr; }},
};

}  // namespace

std::span<const LoweringRow> LayerRows() { return kOps; }

}  // namespace tensorctl::exporter::to_tflite
