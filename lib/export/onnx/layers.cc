// Convolutions, pools, matmuls and the ops on images.
#include "lib/export/idioms/layers.h"

#include <algorithm>

#include "lib/export/onnx/onnx_target.h"

namespace tensorctl::exporter::to_onnx {
namespace {

TensorId Image(LoweringCall& call, int input, int rank) { return call.InOrder(call.Laid(input), ChannelsFirst(rank)); }

// Adds the op with the bias that follows, if one does.
Values EmitBiased(LoweringCall& call, std::string_view op, TensorIds inputs, AttrMap attrs, const Ints& order) {
  const std::optional<BiasAfter> after = FindBiasAfter(call);
  if (after) inputs.push_back(call.Constant(after->bias));
  const Value result(call.Emit(op, std::move(inputs), std::move(attrs)), order);
  if (!after) return {result};
  call.Define(after->node, result);
  return {};
}

// A filter's last two axes go first, the other way round.
Ints FilterOrder(int rank) {
  Ints order = AxesFrom(0, rank - 2);
  order.insert(order.begin(), {rank - 1, rank - 2});
  return order;
}

AttrMap WindowAttrs(const WindowGeometry& window) {
  AttrMap attrs = {{"kernel_shape", Attr::ListOf(window.taps)}, {"strides", Attr::ListOf(window.strides)}};
  if (std::ranges::max(window.dilations) > 1) attrs.Set("dilations", Attr::ListOf(window.dilations));
  if (window.pads) {
    attrs.Set("pads", Attr::ListOf(*window.pads));
    return attrs;
  }
  // There ONNX Runtime refuses, or pads by less than nothing.
  for (int k = 0; k < window.rank(); ++k) {
    if (window.dilations[k] > 1 || window.taps[k] < window.strides[k])
      FailUnsupported("its padding depends on a size that is not known; --shape fixes it");
  }
  attrs.Set("auto_pad", std::string("SAME_UPPER"));
  return attrs;
}

Values LowerConvolution(LoweringCall& call) {
  const Shape& filter = call.shape(1);
  AttrMap attrs = WindowAttrs(GeometryOf(call, call.shape(), &filter));
  const int rank = filter.rank();
  Value weights = call.Laid(1);
  int64_t groups = call.shape()[-1] == kUnknownDim ? 1 : call.shape()[-1] / filter[-2];
  if (call.Is(ops::kDepthwiseConv2dNative)) {
    groups = filter[2];
    const Shape merged = {filter[0], filter[1], 1, filter[2] * filter[3]};
    weights = call.in(1).value ? call.Constant(call.in(1).value.Reshaped(merged))
                               : Reshaped(call, call.Input(1), merged.dims());
  }
  if (groups > 1) attrs.Set("group", groups);
  return EmitBiased(call, "Conv", {Image(call, 0, rank), call.InOrder(weights, FilterOrder(rank))}, attrs,
                    ChannelsFirst(rank));
}

// For sizes that only a run knows: all that the filter reaches is computed, and the result cut out of that.
TensorId CutToSizes(LoweringCall& call, TensorId whole, const WindowGeometry& window) {
  const Ints spatial = AxesFrom(2, 2 + window.rank());
  const TensorId given = call.InputAs(0, DType::kInt64);
  const TensorId sizes = call.shape().size() == window.rank()
                             ? given
                             : call.Emit("Gather", {given, Int64s(call, AxesFrom(1, 1 + window.rank()))});
  TensorId begins =
      Int64s(call, Ints(window.pads ? Ints(window.pads->begin(), window.pads->begin() + window.rank()) : Ints()));
  if (!window.pads) {
    Ints added = window.strides;
    for (int64_t& amount : added) --amount;
    const TensorId excess =
        call.Emit("Sub", {call.Emit("Sub", {LengthsOf(call, whole, spatial), Int64s(call, added)}), sizes});
    begins = call.Emit("Div", {call.Emit("Max", {excess, Int64s(call, {0})}), Int64s(call, {2})});
  }
  return call.Emit("Slice", {whole, begins, call.Emit("Add", {begins, sizes}), Int64s(call, spatial)});
}

Values LowerTransposedConvolution(LoweringCall& call) {
  const Shape& filter = call.shape(1);
  const Shape& result = call.out().shape;
  const WindowGeometry window = GeometryOf(call, result, &filter);
  const int rank = filter.rank();
  if (!Compatible(result[-1], filter[-2])) FailUnsupported("it has groups");
  const TensorIds inputs = {Image(call, 2, rank), call.InOrder(call.Laid(1), FilterOrder(rank))};
  WindowGeometry written = window;
  written.pads = Ints(2 * window.taps.size());
  Ints added = window.strides;
  const bool is_fixed = window.pads && result.Slice(1, -1).is_known() && call.shape(2).Slice(1, -1).is_known();
  for (int k = 0; k < window.rank(); ++k) {
    --added[k];
    if (!is_fixed) continue;
    const int64_t excess =
        (call.shape(2)[k + 1] - 1) * window.strides[k] + window.span(k) - (*window.pads)[k] - result[k + 1];
    (*written.pads)[k] = (*window.pads)[k];
    (*written.pads)[window.rank() + k] = std::max<int64_t>(excess, 0);
    added[k] = std::max<int64_t>(-excess, 0);
  }
  AttrMap attrs = WindowAttrs(written);
  if (std::ranges::max(added) > 0) attrs.Set("output_padding", Attr::ListOf(added));
  if (is_fixed) return EmitBiased(call, "ConvTranspose", inputs, attrs, ChannelsFirst(rank));
  return {{CutToSizes(call, call.Emit("ConvTranspose", inputs, attrs), window), ChannelsFirst(rank)}};
}

Values LowerPool(LoweringCall& call) {
  const WindowGeometry window = GeometryOf(call, call.shape());
  for (int k = 0; window.pads && k < 2 * window.rank(); ++k) {
    if ((*window.pads)[k] >= window.taps[k % window.rank()]) FailUnsupported("a window of it holds only padding");
  }
  const int rank = window.rank() + 2;
  return {{call.Emit(call.op(), {Image(call, 0, rank)}, WindowAttrs(window)), ChannelsFirst(rank)}};
}

// After a Flatten, the weights' rows are put in the order that the image's elements have, in the place of a transpose.
std::optional<TensorIds> OperandsOfFlattened(LoweringCall& call) {
  const NodeView flatten = call.Producer(0);
  if (!flatten.Is(ops::kReshape) || !call.in(1).value || call.attrs().Bool("transpose_a") ||
      call.attrs().Bool("transpose_b"))
    return std::nullopt;
  const Value image = call.ValueOf(flatten.port(0));
  if (image.order.empty() || image.order[0] != 0 || flatten.shape().Slice(1).size() != call.shape(1)[0])
    return std::nullopt;
  Shape rows = flatten.shape();
  rows.Set(0, 1);
  Ints order = image.order;
  order.push_back(rows.rank());
  const Tensor weights = Transposed(call.in(1).value.Reshaped(rows + Shape{call.shape(1)[1]}), order);
  return TensorIds{call.Emit("Flatten", {image.id}), call.Constant(weights.Reshaped(call.shape(1)))};
}

Values LowerBatchMatMul(LoweringCall& call) {
  TensorIds operands;
  for (int i = 0; i < 2; ++i) {
    Ints order;
    if (call.attrs().Bool(call.Is(ops::kMatMul) ? (i == 0 ? "transpose_a" : "transpose_b")
                                                : (i == 0 ? "adj_x" : "adj_y"))) {
      order = AxesFrom(0, call.Is(ops::kMatMul) ? 2 : call.rank(i));
      std::swap(order.back(), order[order.size() - 2]);
    }
    operands.push_back(call.InOrder(call.Laid(i), order));
  }
  return {call.Emit("MatMul", operands)};
}

Values LowerMatMul(LoweringCall& call) {
  if (!kFloats.contains(call.dtype()) || !call.in(1).value) return LowerBatchMatMul(call);
  const auto oriented = [&](int input, const char* flag) {
    return call.InOrder(call.Laid(input), call.attrs().Bool(flag) ? Ints{1, 0} : Ints());
  };
  const std::optional<TensorIds> flattened = OperandsOfFlattened(call);
  return EmitBiased(call, "Gemm",
                    flattened ? *flattened : TensorIds{oriented(0, "transpose_a"), oriented(1, "transpose_b")}, {}, {});
}

// ONNX divides alpha by the size.
Values LowerLocalResponse(LoweringCall& call) {
  const AttrMap& attrs = call.attrs();
  const int64_t size = 2 * attrs.Int("depth_radius") + 1;
  const AttrMap written = {{"size", size},
                           {"alpha", attrs.Float("alpha") * static_cast<float>(size)},
                           {"beta", attrs.Float("beta")},
                           {"bias", attrs.Float("bias")}};
  return {{call.Emit("LRN", {Image(call, 0, 4)}, written), ChannelsFirst(4)}};
}

Values LowerBlocks(LoweringCall& call) {
  if (call.attrs().String("data_format") != "NHWC")
    FailUnsupported("its format is {}", call.attrs().String("data_format"));
  return {
      {call.Emit(call.op(), {Image(call, 0, 4)}, {{"blocksize", call.attrs().Int("block_size")}}), ChannelsFirst(4)}};
}

Values LowerResize(LoweringCall& call) {
  const bool is_nearest = call.Is(ops::kResizeNearestNeighbor);
  const bool aligns = call.attrs().Bool("align_corners");
  const bool is_centred = call.attrs().Bool("half_pixel_centers") && !is_nearest;
  AttrMap attrs = {{"mode", std::string(is_nearest ? "nearest" : "linear")},
                   {"coordinate_transformation_mode", std::string(aligns       ? "align_corners"
                                                                  : is_centred ? "half_pixel"
                                                                               : "asymmetric")}};
  if (is_nearest) attrs.Set("nearest_mode", std::string("floor"));
  const TensorId x = call.CastTo(Image(call, 0, 4), call.out().dtype);
  if (const std::optional<Ints> factors = UpsamplingFactors(call)) {
    const TensorId scales = call.Constant({1, 1, factors->at(0), factors->at(1)}, DType::kFloat32);
    return {{call.Emit("Resize", {x, kAbsent, scales}, attrs), ChannelsFirst(4)}};
  }
  const Shape& shape = call.out().shape;
  // ONNX's checker rejects sizes whose number it cannot infer.
  const auto computed = [&] {
    const TensorIds parts = {LengthsOf(call, x, {0, 1}), call.InputAs(1, DType::kInt64)};
    return Reshaped(call, call.Emit("Concat", parts, {{"axis", int64_t{0}}}), {4});
  };
  const TensorId sizes = shape.is_known() ? Int64s(call, Permuted(shape, ChannelsFirst(4)).dims()) : computed();
  return {{call.Emit("Resize", {x, kAbsent, kAbsent, sizes}, attrs), ChannelsFirst(4)}};
}

// Otherwise a rounding could pick another pixel.
bool RepeatsPixels(const NodeView& view, const Target& /*target*/) {
  return !view.attrs().Bool("align_corners") && view.dtype() == DType::kFloat32 && UpsamplingFactors(view);
}

Values LowerSuppression(LoweringCall& call) {
  const TensorIds inputs = {Unsqueezed(call, call.Input(0), {0}), Unsqueezed(call, call.Input(1), {0, 1}),
                            call.InputAs(2, DType::kInt64), call.InputAs(3, DType::kFloat32),
                            call.InputAs(4, DType::kFloat32)};
  const TensorId triples = call.EmitAs({DType::kInt64}, "NonMaxSuppression", inputs);
  const TensorId boxes =
      call.Emit("Gather", {triples, call.Constant(Tensor::Scalar(int64_t{2}))}, {{"axis", int64_t{1}}});
  return {call.CastTo(boxes, DType::kInt32)};
}

constexpr LoweringRow kOps[] = {
    {"Conv2D", LowerConvolution},
    {"Conv3D", LowerConvolution},
    {"DepthwiseConv2dNative", LowerConvolution},
    {"Conv2DBackpropInput", LowerTransposedConvolution},
    {"Conv3DBackpropInputV2", LowerTransposedConvolution},
    {"MaxPool", LowerPool, "MaxPool"},
    {"MaxPool3D", LowerPool, "MaxPool"},
    {"AvgPool", LowerPool, "AveragePool"},
    {"AvgPool3D", LowerPool, "AveragePool"},
    {"MatMul", LowerMatMul},
    {"BatchMatMulV2", LowerBatchMatMul},
    {"LRN", LowerLocalResponse, "",
     [](const NodeView& view, const Target&) {
       return view.attrs().Float("alpha") > 0 && view.attrs().Float("beta") > 0 && view.dtype() == DType::kFloat32;
     }},
    {"DepthToSpace", LowerBlocks, "DepthToSpace"},
    {"SpaceToDepth", LowerBlocks, "SpaceToDepth"},
    {"ResizeBilinear", LowerResize},
    {"ResizeNearestNeighbor", LowerResize, "", RepeatsPixels},
    {"NonMaxSuppressionV3", LowerSuppression},
};

}  // namespace

std::span<const LoweringRow> LayerRows() { return kOps; }

}  // namespace tensorctl::exporter::to_onnx
