// Convolutions, pools, matmuls and normalizations. Each is spelt with its channels last, between transposes that the
// passes then cancel.
#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/formats/onnx/node_call.h"

namespace tensorctl::onnx {
namespace {

// A window along one axis becomes one of height 1.
class OnnxWindow {
 public:
  OnnxWindow(NodeCall& call, const Ints& sizes) : rank_(static_cast<int>(sizes.size())) {
    if (rank_ < 1 || rank_ > 3) FailUnsupported("{} spatial axes are not supported", rank_);
    const std::string padding = call.String("auto_pad", "NOTSET");
    if (padding == "SAME_LOWER") FailUnsupported("auto_pad SAME_LOWER is not supported");
    is_same = padding == "SAME_UPPER";
    taps = Lifted(sizes, 1);
    strides = Lifted(call.IntList("strides", Ints(rank_, 1)), 1);
    dilations = Lifted(call.IntList("dilations", Ints(rank_, 1)), 1);
    const Ints pads = call.IntList("pads", Ints(2 * sizes.size()));
    Require(pads.size() == 2 * sizes.size(), "it has {} pads for {} axes", pads.size(), rank_);
    before = Lifted({pads.begin(), pads.begin() + rank_}, 0);
    after = Lifted({pads.begin() + rank_, pads.end()}, 0);
  }

  Ints Lifted(Ints values, int64_t least) const {
    Require(std::ssize(values) == rank_ && std::ranges::min(values) >= least && std::ranges::max(values) <= INT32_MAX,
            "{} does not describe a window over {} axes", ListText(values), rank_);
    if (rank_ == 1) values.insert(values.begin(), least);
    return values;
  }

  bool is_3d() const { return rank_ == 3; }
  bool is_padded() const { return std::max(std::ranges::max(before), std::ranges::max(after)) > 0; }

  Expr Image(const Expr& x) const {
    const Expr last = MoveAxis(WithRank(x, rank_ + 2), 1, -1);
    return rank_ == 1 ? ExpandDims(last, 1) : last;
  }
  Expr Filter(const Expr& weights) const {
    const Expr last = MoveAxis(MoveAxis(weights, 1, -1), 0, -1);
    return rank_ == 1 ? ExpandDims(last, 0) : last;
  }
  Expr Result(const Expr& y) const { return MoveAxis(rank_ == 1 ? Squeeze(y, 1) : y, -1, 1); }

  Expr Padded(const Expr& image, double value = 0) const {
    Extents amounts;
    for (size_t k = 0; k < before.size(); ++k) amounts.insert(amounts.end(), {before[k], after[k]});
    return PadAxes(image, 1, amounts, value);
  }

  AttrMap Attrs() const {
    return {{"strides", WithBatchAndChannels(strides)}, {"padding", std::string(is_same ? "SAME" : "VALID")}};
  }

  Ints taps, strides, dilations, before, after;
  bool is_same;

 private:
  int rank_;
};

OnnxWindow FilterWindow(NodeCall& call) {
  call.Ignore({"kernel_shape"});
  if (!call[1].shape().is_known() || call[1].rank() < 3)
    FailUnsupported("the shape of its filter is {}", call[1].shape());
  return {call, call[1].shape().Slice(2).dims()};
}

Expr WithBias(NodeCall& call, const Expr& sums) { return call.Has(2) ? Apply("BiasAdd", {sums, call[2]}) : sums; }

Exprs LowerConvolution(NodeCall& call) {
  const OnnxWindow window = FilterWindow(call);
  const int64_t groups = call.Int("group", 1);
  const Expr image = window.Padded(window.Image(call[0]));
  const Expr filter = window.Filter(call[1]);
  Require(groups > 0 && Compatible(image.shape()[-1], MultiplyDims(groups, filter.shape()[-2])),
          "input {} does not have the channels for {} groups of filter {}", call[0].shape(), groups, call[1].shape());
  AttrMap attrs = window.Attrs();
  attrs.Set("dilations", WithBatchAndChannels(window.dilations));
  const bool is_depthwise =
      groups > 1 && filter.shape()[-2] == 1 && !window.is_3d() && window.strides[0] == window.strides[1];
  const Expr sums = is_depthwise ? Apply("DepthwiseConv2dNative",
                                         {image, Reshape(filter, {window.taps[0], window.taps[1], groups, -1})}, attrs)
                                 : Apply(window.is_3d() ? "Conv3D" : "Conv2D", {image, filter}, attrs);
  return {window.Result(WithBias(call, sums))};
}

Exprs LowerTransposedConvolution(NodeCall& call) {
  const OnnxWindow window = FilterWindow(call);
  if (call.Int("group", 1) != 1 || window.is_same) FailUnsupported("groups and auto_pad are not supported");
  const Ints added = window.Lifted(call.IntList("output_padding", Ints(call[1].rank() - 2)), 0);
  const Expr image = window.Image(call[0]);
  Extents sizes = ExtentsOf(image);
  sizes.back() = call[1].shape()[1];
  for (size_t k = 0; k < added.size(); ++k)
    sizes[k + 1] = (sizes[k + 1] - 1) * window.strides[k] + ((window.taps[k] - 1) * window.dilations[k] + 1 + added[k]);
  AttrMap attrs = window.Attrs();
  attrs.Set("dilations", WithBatchAndChannels(window.dilations));
  Expr sums = Apply(window.is_3d() ? "Conv3DBackpropInputV2" : "Conv2DBackpropInput",
                    {VectorOf(image, sizes), window.Filter(call[1]), image}, attrs);
  for (int64_t k = 0; k < std::ssize(added); ++k) {
    const int64_t cut = window.before[k] + window.after[k];
    if (cut > 0) sums = SliceAxis(sums, k + 1, window.before[k], sizes[k + 1] - cut);
  }
  return {window.Result(WithBias(call, sums))};
}

Exprs LowerPool(NodeCall& call) {
  const OnnxWindow window(call, call.IntList("kernel_shape"));
  call.Ignore({"storage_order"});
  const bool counts_padding = call.Int("count_include_pad", 0) != 0;
  if (call.Int("ceil_mode", 0) != 0 || std::ranges::max(window.dilations) > 1 || (counts_padding && window.is_same))
    FailUnsupported("ceil_mode, dilations, and counting the padding of auto_pad are not supported");
  AttrMap attrs = window.Attrs();
  attrs.Set("ksize", WithBatchAndChannels(window.taps));
  const std::string op = fmt::format("{}{}", call.op(), window.is_3d() ? "3D" : "");
  const Expr image = window.Image(call[0]);
  const bool is_max = call.op() == "MaxPool";
  const Expr pooled = Apply(op, {window.Padded(image, is_max ? -std::numeric_limits<double>::infinity() : 0)}, attrs);
  if (is_max || counts_padding || !window.is_padded()) return {window.Result(pooled)};
  Extents plane = ExtentsOf(image);
  plane.front() = plane.back() = 1;
  const Expr ones = Apply("Fill", {VectorOf(image, plane), ScalarLike(image, 1)});
  return {window.Result(pooled / Apply(op, {window.Padded(ones)}, attrs))};
}

Exprs LowerGlobalPool(NodeCall& call) { return {Reduce(call.op(), call[0], AxesFrom(2, call[0].rank()), true)}; }

Exprs LowerGemm(NodeCall& call) {
  const AttrMap flips = {{"transpose_a", call.Int("transA", 0) != 0}, {"transpose_b", call.Int("transB", 0) != 0}};
  const Expr product = Apply("MatMul", {call[0], call[1]}, flips) * call.Float("alpha", 1);
  const float beta = call.Float("beta", 1);
  return {call.Has(2) ? product + call[2] * beta : product};
}

Exprs LowerMatMul(NodeCall& call) {
  if (call[1].shape().rank() == 1) return {Squeeze(MatMulLast(call[0], ExpandDims(call[1], 1)), -1)};
  if (call[1].shape().rank() == 2) return {MatMulLast(call[0], call[1])};
  if (call[0].shape().rank() == 1) return {Squeeze(Apply("BatchMatMulV2", {ExpandDims(call[0], 0), call[1]}), -2)};
  return ApplyAll("BatchMatMulV2", call.Inputs());
}

Expr Normalized(NodeCall& call, const Ints& axes) {
  const Expr deviation = call[0] - Reduce("Mean", call[0], axes, true);
  return deviation * Apply("Rsqrt", {Reduce("Mean", deviation * deviation, axes, true) + call.Float("epsilon", 1e-5F)});
}

Exprs LowerLayerNorm(NodeCall& call) {
  call.Ignore({"stash_type"});
  const int rank = call[0].rank();
  const Expr scaled = Normalized(call, AxesFrom(NormalizeAxis(call.Int("axis", -1), rank), rank)) * call[1];
  return {call.Has(2) ? scaled + call[2] : scaled};
}

Expr PerChannel(NodeCall& call, int input) {
  Require(call[0].rank() >= 2, "its input is {}, which has no channels", call[0].shape());
  Extents shape(call[0].rank() - 1, 1);
  shape[0] = -1;
  return Reshape(call[input], shape);
}

Exprs LowerInstanceNorm(NodeCall& call) {
  return {Normalized(call, AxesFrom(2, call[0].rank())) * PerChannel(call, 1) + PerChannel(call, 2)};
}

Exprs LowerBatchNorm(NodeCall& call) {
  call.Ignore({"momentum"});
  if (call.Int("training_mode", 0) != 0) FailUnsupported("training mode is not supported");
  const Expr factor = PerChannel(call, 1) * Apply("Rsqrt", {PerChannel(call, 4) + call.Float("epsilon", 1e-5F)});
  return {(call[0] - PerChannel(call, 3)) * factor + PerChannel(call, 2)};
}

Exprs OnImage(NodeCall& call, std::string_view op, AttrMap attrs, const Expr& operand = {}) {
  Exprs inputs = {MoveAxis(WithRank(call[0], 4), 1, -1)};
  if (operand) inputs.push_back(operand);
  return {MoveAxis(CastTo(Apply(op, inputs, std::move(attrs)), call[0].dtype()), -1, 1)};
}

Exprs LowerLocalResponse(NodeCall& call) {
  const int64_t size = call.Int("size");
  if (size % 2 != 1) FailUnsupported("a size of {} is not supported", size);
  return OnImage(call, "LRN",
                 {{"depth_radius", size / 2},
                  {"alpha", call.Float("alpha", 1e-4F) / static_cast<float>(size)},
                  {"beta", call.Float("beta", 0.75F)},
                  {"bias", call.Float("bias", 1)}});
}

Exprs LowerBlocks(NodeCall& call) {
  if (call.String("mode", "DCR") != "DCR") FailUnsupported("only the mode DCR is supported");
  return OnImage(call, call.op(), {{"block_size", call.Int("blocksize")}});
}

// Of the rows and columns. Scales must give whole sizes, or the sampling would not be that of the sizes.
Expr ResizedSize(NodeCall& call) {
  const Expr x = WithRank(call[0], 4);
  if (call.Has(3)) {
    const PartialInts sizes = call[3].info.KnownElements().value_or(PartialInts());
    const auto keeps = [&](int axis) { return Compatible(sizes[axis].value_or(kUnknownDim), x.shape()[axis]); };
    if (sizes.size() != 4 || !keeps(0) || !keeps(1)) FailUnsupported("only rows and columns can be resized");
    return CastTo(SliceAxis(call[3], 0, 2, 2), DType::kInt32);
  }
  const Tensor scales = call[2].info.value ? call[2].info.value.Aligned() : Tensor();
  if (!scales || scales.dtype() != DType::kFloat32 || scales.size() != 4)
    FailUnsupported("its scales must be four constants");
  Extents size;
  for (int axis = 0; axis < 4; ++axis) {
    const float scale = scales.data<float>()[axis];
    if (!(scale >= 1 && scale <= (axis < 2 ? 1 : 1 << 20)) || scale != std::floor(scale))
      FailUnsupported("only whole scales of rows and columns are supported");
    if (axis >= 2) size.push_back(ExtentOf(x, axis) * static_cast<int64_t>(scale));
  }
  return VectorOf(x, size);
}

Exprs LowerResize(NodeCall& call) {
  call.Ignore({"cubic_coeff_a", "exclude_outside", "extrapolation_value"});
  const std::string mode = call.String("mode", "nearest");
  const std::string grid = call.String("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = call.String("nearest_mode", "round_prefer_floor");
  const bool is_known = mode == "linear" ? grid == "half_pixel" || grid == "asymmetric" || grid == "align_corners"
                                         : mode == "nearest" && grid == "asymmetric" && rounding == "floor";
  if (!is_known) FailUnsupported("{} resizing on the grid {} is not supported", mode, grid);
  return OnImage(call, mode == "linear" ? "ResizeBilinear" : "ResizeNearestNeighbor",
                 {{"align_corners", grid == "align_corners"}, {"half_pixel_centers", grid == "half_pixel"}},
                 ResizedSize(call));
}

Exprs LowerSuppression(NodeCall& call) {
  if (call.Int("center_point_box", 0) != 0 || call[1].shape()[0] != 1 || call[1].shape()[1] != 1)
    FailUnsupported("only the corners of boxes of one image and one class are supported");
  const auto scalar = [&](int input, float otherwise) {
    return call.Has(input) ? Reshape(call[input], {}) : call.Constant(Tensor::Scalar(otherwise));
  };
  const Expr most = CastTo(ApplyWith("Minimum", CastTo(scalar(2, 0), DType::kInt64), INT32_MAX), DType::kInt32);
  const Expr kept = Apply("NonMaxSuppressionV3", {Squeeze(call[0], 0), Reshape(call[1], {-1}), most, scalar(3, 0),
                                                  scalar(4, -std::numeric_limits<float>::infinity())});
  return {PadAxes(ExpandDims(CastTo(kept, DType::kInt64), 1), 1, {2, 0})};
}

constexpr OnnxOperator kOps[] = {
    {"Conv", LowerConvolution},
    {"ConvTranspose", LowerTransposedConvolution},
    {"MaxPool", LowerPool, "MaxPool"},
    {"AveragePool", LowerPool, "AvgPool"},
    {"GlobalAveragePool", LowerGlobalPool, "Mean"},
    {"GlobalMaxPool", LowerGlobalPool, "Max"},
    {"Gemm", LowerGemm},
    {"MatMul", LowerMatMul},
    {"LayerNormalization", LowerLayerNorm},
    {"InstanceNormalization", LowerInstanceNorm},
    {"BatchNormalization", LowerBatchNorm},
    {"LRN", LowerLocalResponse},
    {"DepthToSpace", LowerBlocks, "DepthToSpace"},
    {"SpaceToDepth", LowerBlocks, "SpaceToDepth"},
    {"Resize", LowerResize},
    {"NonMaxSuppression", LowerSuppression},
};

}  // namespace

std::span<const OnnxOperator> LayerOperators() { return kOps; }

}  // namespace tensorctl::onnx
