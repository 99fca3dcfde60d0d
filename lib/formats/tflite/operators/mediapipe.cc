// MediaPipe's custom layers.
#include <cmath>

#include "lib/formats/tflite/operators/windows.h"

namespace tensorctl::tflite {
namespace {

// Their options are a C structure, of which these are the first members.
struct RawWindow {
  int32_t padding = 0;  // 1 is SAME, and 2 is VALID.
  int32_t stride_w = 0;
  int32_t stride_h = 0;
  int32_t width = 0;
  int32_t height = 0;
  int32_t activation = 0;
};

RawWindow RawWindowOf(const OperatorCall& call, size_t members) {
  const std::string_view bytes = call.custom_options();
  Require(bytes.size() >= members * sizeof(int32_t), "its options have only {} bytes", bytes.size());
  RawWindow window;
  std::memcpy(static_cast<void*>(&window), bytes.data(), members * sizeof(int32_t));
  Require(window.stride_h > 0 && window.stride_w > 0, "its strides are {} and {}", window.stride_h, window.stride_w);
  return window;
}

Exprs LowerTransposedWithBias(OperatorCall& call) {
  const RawWindow window = RawWindowOf(call, 3);
  const bool is_same = window.padding == 1;
  const Expr x = WithRank(call.Real(0), 4);
  const Expr weights = WithRank(call.Real(1), 4);
  const auto grown = [&](int axis, int64_t stride) {
    return (ExtentOf(x, axis) - 1) * stride + (is_same ? Extent(stride) : ExtentOf(weights, axis));
  };
  const Expr sizes =
      VectorOf(x, {ExtentOf(x, 0), grown(1, window.stride_h), grown(2, window.stride_w), ExtentOf(weights, 0)});
  return {call.Biased(
      TransposedConvolution(sizes, weights, x, WindowAttrs(is_same, {window.stride_h, window.stride_w})), 2, 0, 1)};
}

RawWindow TilingWindowOf(const OperatorCall& call) {
  const RawWindow window = RawWindowOf(call, 6);
  if (window.height != window.stride_h || window.width != window.stride_w || window.activation != 0)
    FailUnsupported("only windows that are as large as their strides, with no activation, are supported");
  return window;
}

// The second result is each maximum's place in its window, as a float.
Exprs LowerPoolWithPlaces(OperatorCall& call) {
  const RawWindow window = TilingWindowOf(call);
  Expr x = WithRank(call.Real(0), 4);
  for (const auto& [axis, size] : {std::pair(1, window.height), std::pair(2, window.width)}) {
    const Extent length = ExtentOf(x, axis);
    const Extent lacking = (length + (size - 1)) / size * size - length;
    x = window.padding == 1 ? PadAxes(x, axis, {lacking / 2, lacking - lacking / 2}, -HUGE_VAL)
                            : SliceAxis(x, axis, 0, length / size * size);
  }
  const Extents all = ExtentsOf(x);
  const Extent lines = all[1] / window.height;
  const Extent columns = all[2] / window.width;
  const Expr cut = Reshape(x, {all[0], lines, window.height, columns, window.width, all[3]});
  const Expr windows = Reshape(Transpose(cut, {0, 1, 3, 2, 4, 5}), {all[0], lines, columns, -1, all[3]});
  return {Reduce("Max", windows, {3}, false), CastTo(Apply("ArgMax", {windows, IntBeside(x, 3)}), DType::kFloat32)};
}

Exprs LowerUnpooling(OperatorCall& call) {
  const RawWindow window = TilingWindowOf(call);
  const Expr x = WithRank(call.Real(0), 4);
  const Extents all = ExtentsOf(x);
  const Extents spread = {all[0], all[1], 1, all[2], 1, all[3]};
  const Expr places = Reshape(CountTo(x, Extent(window.height) * window.width), {window.height, 1, window.width, 1});
  const Expr is_here = Apply("Equal", {Reshape(CastTo(call.Real(1), DType::kInt32), spread), places});
  return {
      Reshape(Select(is_here, Reshape(x, spread), 0), {all[0], all[1] * window.height, all[2] * window.width, all[3]})};
}

constexpr OperatorDef kOps[] = {
    {"Convolution2DTransposeBias", LowerTransposedWithBias},
    {"MaxPoolingWithArgmax2D", LowerPoolWithPlaces},
    {"MaxUnpooling2D", LowerUnpooling},
};

}  // namespace

std::span<const OperatorDef> MediaPipeOperators() { return kOps; }

}  // namespace tensorctl::tflite
