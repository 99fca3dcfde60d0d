#include "lib/formats/keras/layers/windows.h"

#include <algorithm>
#include <cmath>

namespace tensorctl::keras {
namespace {

Attr PaddingName(Padding padding) { return std::string(padding == Padding::kSame ? "SAME" : "VALID"); }

AttrMap WindowAttrs(const Window& window) {
  return {{"strides", WithBatchAndChannels(window.strides)},
          {"dilations", WithBatchAndChannels(window.dilations)},
          {"padding", PaddingName(window.padding)}};
}

// With a first axis of length 1.
Window AsTwoAxes(Window window) {
  for (Ints* values : {&window.size, &window.strides, &window.dilations}) values->insert(values->begin(), 1);
  return window;
}

bool HasStrides(const Window& window) { return std::ranges::count(window.strides, 1) != window.rank(); }
bool IsDilated(const Window& window) { return std::ranges::count(window.dilations, 1) != window.rank(); }

// Before and after, for each axis. kSame is right only without strides.
Ints PaddingAmounts(const Window& window) {
  Ints amounts;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t all = window.padding == Padding::kValid ? 0 : window.span(axis) - 1;
    const int64_t before = window.padding == Padding::kSame   ? all / 2
                           : window.padding == Padding::kHalf ? all - all / 2
                                                              : all;
    amounts.insert(amounts.end(), {before, window.padding == Padding::kFull ? all : all - before});
  }
  return amounts;
}

// Leaves the window with a padding that the ops have.
Expr PadExplicitly(const Expr& x, Window& window) {
  if (window.padding == Padding::kSame) return x;
  const Ints amounts = PaddingAmounts(window);
  window.padding = Padding::kValid;
  return PadAxes(x, 1, {amounts.begin(), amounts.end()});
}

Expr Slide(std::string_view op, const Expr& input, const Expr& kernel, Window window) {
  const Expr x = PadExplicitly(input, window);

  if (op == "Conv2D" || !IsDilated(window) || HasStrides(window)) return Apply(op, {x, kernel}, WindowAttrs(window));
  const Ints amounts = PaddingAmounts(window);
  Extents pads;
  Extents crops;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t rate = window.dilations[axis];
    const int64_t before = amounts[2 * static_cast<size_t>(axis)];
    const int64_t after = amounts[2 * axis + 1];
    const Extent length = ExtentOf(x, axis + 1) + (before + after);
    const Extent filler = (length + (rate - 1)) / rate * rate - length;
    pads.insert(pads.end(), {before, filler + after});
    crops.insert(crops.end(), {0, filler});
  }
  const Expr rates = IntsBeside(x, std::exchange(window.dilations, Ints(window.rank(), 1)));
  window.padding = Padding::kValid;
  const Expr blocks = Apply("SpaceToBatchND", {x, rates, PairsOf(x, pads)});
  return Apply("BatchToSpaceND", {Apply(op, {blocks, kernel}, WindowAttrs(window)), rates, PairsOf(x, crops)});
}

// Without strides it is a convolution with the kernel turned round, which is faster and may be dilated.
Expr ConvolveBackwards(const Expr& x, const Expr& kernel, Window window, const Extents& lengths) {
  const Ints forward = PaddingAmounts(window);
  Extents amounts;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t before = forward[2 * static_cast<size_t>(axis)];
    amounts.insert(amounts.end(), {window.span(axis) - 1 - before, lengths[axis] - ExtentOf(x, axis + 1) + before});
  }
  window.padding = Padding::kValid;
  return Convolve(PadAxes(x, 1, amounts), MoveAxis(Reverse(kernel, AxesFrom(0, window.rank())), -1, -2), window);
}

// Theano pads both ends alike, and Keras cuts the result to length.
Expr PoolAsTheano(std::string_view op, const Expr& x, Window window) {
  Extents amounts;
  for (const int64_t size : window.size)
    amounts.insert(amounts.end(), 2, size > 2 && size % 2 == 1 ? size - 2 : size - 1);
  window.padding = Padding::kValid;
  const bool is_max = op == "MaxPool";
  Expr y = Pool(op, PadAxes(x, 1, amounts, is_max ? -INFINITY : 0), window);
  if (!is_max) y = y / Pool(op, PadAxes(Apply("OnesLike", {x}), 1, amounts), window);
  for (int axis = 1; axis <= window.rank(); ++axis) {
    const int64_t stride = window.strides[axis - 1];
    y = SliceAxis(y, axis, 0, Smaller((ExtentOf(x, axis) + (stride - 1)) / stride, ExtentOf(y, axis)));
  }
  return y;
}

}  // namespace

Padding PaddingOf(LayerCall& call) {
  const auto padding = static_cast<Padding>(call.Choice("padding", {"valid", "same", "causal", "full"}));
  return padding == Padding::kSame && call.is_theano() ? Padding::kHalf : padding;
}

Window ConvolutionWindow(LayerCall& call, int rank) {
  call.Required("kernel_size");
  Window window{call.Sizes("kernel_size", rank), call.Sizes("strides", rank), call.Sizes("dilation_rate", rank),
                PaddingOf(call)};
  // Keras then padded three axes itself, in TensorFlow's way.
  if (rank == 3 && window.padding == Padding::kHalf && call.release() < Release{1, 1}) window.padding = Padding::kSame;
  return window;
}

Expr ToChannelsLast(LayerCall& call, const Expr& x, int rank) {
  const Expr checked = WithRank(x, rank + 2);
  return call.IsChannelsFirst() ? MoveAxis(checked, 1, -1) : checked;
}

Expr FromChannelsLast(LayerCall& call, const Expr& y) { return call.IsChannelsFirst() ? MoveAxis(y, -1, 1) : y; }

Expr Convolve(const Expr& x, const Expr& kernel, const Window& window, int64_t groups) {
  if (window.rank() == 1) return Squeeze(Convolve(ExpandDims(x, 1), ExpandDims(kernel, 0), AsTwoAxes(window)), 1);
  if (window.rank() == 2 || groups == 1) return Slide(window.rank() == 2 ? "Conv2D" : "Conv3D", x, kernel, window);
  Exprs parts = Split(x, groups, -1);
  const Exprs kernels = Split(kernel, groups, -1);
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = Convolve(parts[i], kernels[i], window);
  return Concat(parts, -1);
}

Expr ConvolveDepthwise(const Expr& x, const Expr& kernel, const Window& window) {
  if (window.rank() == 1) {
    Window flat = AsTwoAxes(window);
    flat.strides[0] = flat.strides[1];  // The op takes only equal ones.
    return Squeeze(ConvolveDepthwise(ExpandDims(x, 1), ExpandDims(kernel, 0), flat), 1);
  }
  if (window.strides[0] == window.strides[1]) return Slide("DepthwiseConv2dNative", x, kernel, window);
  return Convolve(x, Reshape(kernel, {window.size[0], window.size[1], 1, -1}), window);
}

Expr ConvolveTransposed(const Expr& x, const Expr& kernel, const Window& window, const Extents& lengths) {
  if (window.rank() == 1)
    return Squeeze(ConvolveTransposed(ExpandDims(x, 1), ExpandDims(kernel, 0), AsTwoAxes(window), {1, lengths[0]}), 1);
  if (!HasStrides(window)) return ConvolveBackwards(x, kernel, window, lengths);
  const bool is_plain = window.padding == Padding::kValid || window.padding == Padding::kSame;
  // Any other padding is cut off a result that has none.
  const Ints amounts = is_plain ? Ints(2 * window.size.size()) : PaddingAmounts(window);
  Extents shape = {ExtentOf(x, 0)};
  for (size_t axis = 0; axis < lengths.size(); ++axis)
    shape.push_back(lengths[axis] + (amounts[2 * axis] + amounts[2 * axis + 1]));
  shape.push_back(ExtentOf(kernel, -2));
  Expr y = Apply(window.rank() == 2 ? "Conv2DBackpropInput" : "Conv3DBackpropInputV2", {VectorOf(x, shape), kernel, x},
                 WindowAttrs(window));
  for (int axis = 0; axis < window.rank() && !is_plain; ++axis)
    y = SliceAxis(y, axis + 1, amounts[2 * static_cast<size_t>(axis)], lengths[axis]);
  return y;
}

Expr Pool(std::string_view op, const Expr& x, const Window& window) {
  if (window.rank() == 1) return Squeeze(Pool(op, ExpandDims(x, 1), AsTwoAxes(window)), 1);
  if (window.padding == Padding::kHalf) return PoolAsTheano(op, x, window);
  if (window.padding != Padding::kValid && window.padding != Padding::kSame)
    FailUnsupported("a pool cannot have that padding");
  return Apply(fmt::format("{}{}", op, window.rank() == 3 ? "3D" : ""), {x},
               {{"ksize", WithBatchAndChannels(window.size)},
                {"strides", WithBatchAndChannels(window.strides)},
                {"padding", PaddingName(window.padding)}});
}

// Keras 1 stored [outer, inner, size...] under dim_ordering th, and a kernel of one axis with a second of length 1.
Expr ConvolutionKernel(LayerCall& call, std::string_view name, const Ints& size, int64_t inner, int64_t outer) {
  const Tensor stored = call.PeekWeight();
  const bool has_idle_axis = size.size() == 1 && stored && stored.rank() == 4;
  const Shape window = has_idle_axis ? Shape{size[0], 1} : Shape(size);
  const Shape modern = window + Shape{inner, outer};
  const bool is_outer_first = has_idle_axis ? !Compatible(stored.shape(), modern) : call.Option("dim_ordering") == "th";
  Expr kernel = call.Weight(name, is_outer_first ? Shape{outer, inner} + window : modern);
  if (is_outer_first) {
    Ints order = AxesFrom(2, modern.rank());
    order.insert(order.end(), {1, 0});
    kernel = Transpose(kernel, order);
  }
  if (has_idle_axis) kernel = Squeeze(kernel, 1);
  return call.is_theano() ? Reverse(kernel, AxesFrom(0, static_cast<int>(size.size()))) : kernel;
}

}  // namespace tensorctl::keras
