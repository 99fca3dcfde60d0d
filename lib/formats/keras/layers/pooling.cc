// Pools. A row's variant is its number of spatial axes.
#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/layers/windows.h"

namespace tensorctl::keras {
namespace {

KerasTensors LowerPool(LayerCall& call) {
  const int rank = call.row().variant;
  const Ints size = call.Sizes("pool_size", rank);
  const Window window{size, call.Has("strides") ? call.Sizes("strides", rank) : size, Ints(rank, 1), PaddingOf(call)};
  return FromChannelsLast(call, Pool(call.row().op, ToChannelsLast(call, call.FloatInput(), rank), window));
}

KerasTensors LowerGlobalPool(LayerCall& call) {
  const int rank = call.row().variant;
  const KerasTensor input = call.FloatInput();
  const Expr x = WithRank(input, rank + 2);
  const int first = call.IsChannelsFirst() ? 2 : 1;
  const Ints axes = AxesFrom(first, first + rank);
  const bool keeps_dims = call.Bool("keepdims");
  if (!input.mask || rank != 1 || call.row().op != "Mean") return Reduce(call.row().op, x, axes, keeps_dims);
  const Expr counted = CastTo(ExpandDims(input.mask, 3 - first), x.dtype());
  return Reduce("Sum", x * counted, axes, keeps_dims) / Reduce("Sum", counted, axes, keeps_dims);
}

// Result i of n is over the elements from floor(i * length / n) to ceil((i + 1) * length / n).
KerasTensors LowerAdaptivePool(LayerCall& call) {
  constexpr int64_t kMostWindows = 1024;
  const int rank = call.row().variant;
  const Ints counts = call.Sizes("output_size", rank);
  Expr x = ToChannelsLast(call, call.FloatInput(), rank);
  for (int axis = 1; axis <= rank; ++axis) {
    const int64_t count = counts[axis - 1];
    if (count > kMostWindows) call.RefuseOption("output_size");
    const Extent length = ExtentOf(x, axis);
    Exprs windows;
    for (int64_t i = 0; i < count; ++i) {
      const Extent begin = length * i / count;
      const Extent end = (length * (i + 1) + (count - 1)) / count;
      windows.push_back(Reduce(call.row().op, SliceAxis(x, axis, begin, end - begin), {axis}, true));
    }
    x = Concat(windows, axis);
  }
  return FromChannelsLast(call, x);
}

constexpr LayerDef kPoolingLayers[] = {
    {"MaxPooling1D", LowerPool, 0, 1, "MaxPool"},
    {"MaxPooling2D", LowerPool, 0, 2, "MaxPool"},
    {"MaxPooling3D", LowerPool, 0, 3, "MaxPool"},
    {"AveragePooling1D", LowerPool, 0, 1, "AvgPool"},
    {"AveragePooling2D", LowerPool, 0, 2, "AvgPool"},
    {"AveragePooling3D", LowerPool, 0, 3, "AvgPool"},
    {"GlobalMaxPooling1D", LowerGlobalPool, 0, 1, "Max"},
    {"GlobalMaxPooling2D", LowerGlobalPool, 0, 2, "Max"},
    {"GlobalMaxPooling3D", LowerGlobalPool, 0, 3, "Max"},
    {"GlobalAveragePooling1D", LowerGlobalPool, 0, 1, "Mean"},
    {"GlobalAveragePooling2D", LowerGlobalPool, 0, 2, "Mean"},
    {"GlobalAveragePooling3D", LowerGlobalPool, 0, 3, "Mean"},
    {"AdaptiveMaxPooling1D", LowerAdaptivePool, 0, 1, "Max"},
    {"AdaptiveMaxPooling2D", LowerAdaptivePool, 0, 2, "Max"},
    {"AdaptiveMaxPooling3D", LowerAdaptivePool, 0, 3, "Max"},
    {"AdaptiveAveragePooling1D", LowerAdaptivePool, 0, 1, "Mean"},
    {"AdaptiveAveragePooling2D", LowerAdaptivePool, 0, 2, "Mean"},
    {"AdaptiveAveragePooling3D", LowerAdaptivePool, 0, 3, "Mean"},
};

}  // namespace

std::span<const LayerDef> PoolingLayers() { return kPoolingLayers; }

}  // namespace tensorctl::keras
