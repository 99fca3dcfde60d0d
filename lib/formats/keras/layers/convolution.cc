// Convolutions of every kind. A row's variant is its number of spatial axes.
#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/layers/activations.h"
#include "lib/formats/keras/layers/windows.h"

namespace tensorctl::keras {
namespace {

Expr FinishConvolution(LayerCall& call, const Expr& y) {
  // TensorFlow would fuse a BiasAdd into a kernel that refuses groups.
  const std::string_view add = call.Int("groups", 1) == 1 ? "BiasAdd" : "AddV2";
  const Expr biased = call.Bool("use_bias", true) ? Apply(add, {y, call.Weight("bias", {y.shape()[-1]})}) : y;
  return Activate(call, FromChannelsLast(call, biased));
}

KerasTensors LowerConvolution(LayerCall& call) {
  const int rank = call.row().variant;
  const Window window = ConvolutionWindow(call, rank);
  const int64_t groups = call.Sizes("groups", 1)[0];
  // Keras 2 takes further batch axes.
  const Expr input = call.FloatInput();
  const int batch_axes = std::max(input.shape().rank() - rank - 1, 1);
  Extents batch;
  Expr x = input;
  if (batch_axes > 1) {
    batch = ExtentsOf(input);
    Extents flat(batch.begin() + batch_axes - 1, batch.end());
    flat[0] = -1;
    x = Reshape(input, flat);
    batch.resize(batch_axes, 0);
  }
  x = ToChannelsLast(call, x, rank);
  const int64_t channels = x.shape()[-1] == kUnknownDim ? kUnknownDim : x.shape()[-1] / groups;
  const Expr kernel = ConvolutionKernel(call, "kernel", window.size, channels, call.Size("filters"));
  const Expr y = FinishConvolution(call, Convolve(x, kernel, window, groups));
  if (batch.empty()) return y;
  for (int axis = 1; axis < y.rank(); ++axis) batch.push_back(ExtentOf(y, axis));
  return Reshape(y, batch);
}

Expr DepthwiseStage(LayerCall& call) {
  if (call.is_theano()) FailUnsupported("a depthwise kernel in Theano's order is not supported");
  if (call.Int("groups", 1) != 1) call.RefuseOption("groups");
  const Window window = ConvolutionWindow(call, call.row().variant);
  const Expr x = ToChannelsLast(call, call.FloatInput(), window.rank());
  const int64_t multiplier = call.Sizes("depth_multiplier", 1)[0];
  return ConvolveDepthwise(x, ConvolutionKernel(call, "depthwise_kernel", window.size, x.shape()[-1], multiplier),
                           window);
}

KerasTensors LowerDepthwise(LayerCall& call) { return FinishConvolution(call, DepthwiseStage(call)); }

KerasTensors LowerSeparable(LayerCall& call) {
  const Expr x = DepthwiseStage(call);
  const Ints ones(call.row().variant, 1);
  const Expr kernel = ConvolutionKernel(call, "pointwise_kernel", ones, x.shape()[-1], call.Size("filters"));
  return FinishConvolution(call, Convolve(x, kernel, {ones, ones, ones}));
}

Extents TransposedLengths(LayerCall& call, const Expr& x, const Window& window) {
  Extents lengths;
  if (call.Has("output_shape")) {  // Keras 1 states it.
    const Shape shape = ShapeFromJson(call.Option("output_shape"));
    const int last = call.IsChannelsFirst() ? -1 : -2;
    return {shape[last - 1], shape[last]};
  }
  Ints extra = call.Has("output_padding") ? call.IntList("output_padding") : Ints();
  if (extra.size() == 1) extra = Ints(window.rank(), extra[0]);
  Require(extra.empty() || extra.size() == window.size.size(), "its output_padding is {}", ListText(extra));
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t span = window.span(axis);
    const bool is_valid = window.padding == Padding::kValid;
    if (window.padding == Padding::kFull || (window.padding == Padding::kHalf && span % 2 == 0))
      call.RefuseOption("padding");
    const int64_t tail =
        extra.empty() ? (is_valid ? std::max(span, stride) : stride) : (is_valid ? span : span % 2) + extra[axis];
    lengths.push_back((ExtentOf(x, axis + 1) - 1) * stride + tail);
  }
  return lengths;
}

KerasTensors LowerTransposed(LayerCall& call) {
  if (call.Int("groups", 1) != 1) call.RefuseOption("groups");
  const Window window = ConvolutionWindow(call, call.row().variant);
  const Expr x = ToChannelsLast(call, call.FloatInput(), window.rank());
  const int64_t filters = call.Size("filters");
  // Keras 1 stored it as a plain convolution's.
  const Expr kernel = call.Has("dim_ordering")
                          ? MoveAxis(ConvolutionKernel(call, "kernel", window.size, x.shape()[-1], filters), -1, -2)
                          : ConvolutionKernel(call, "kernel", window.size, filters, x.shape()[-1]);
  return FinishConvolution(call, ConvolveTransposed(x, kernel, window, TransposedLengths(call, x, window)));
}

// Each output position has a kernel of its own.
KerasTensors LowerLocallyConnected(LayerCall& call) {
  const int rank = call.row().variant;
  const Window window = ConvolutionWindow(call, rank);
  if (call.Int("implementation", 1) != 1) call.RefuseOption("implementation");
  if (window.padding != Padding::kValid) call.RefuseOption("padding");
  if (call.IsChannelsFirst()) call.RefuseOption("data_format");
  const Expr x = WithRank(call.FloatInput(), rank + 2);
  const auto spread = [&](const Ints& values) {
    return Attr::ListOf<int64_t>({1, rank == 1 ? 1 : values[0], values.back(), 1});
  };
  const Expr patches = Apply("ExtractImagePatches", {rank == 1 ? ExpandDims(x, 1) : x},
                             {{"ksizes", spread(window.size)},
                              {"strides", spread(window.strides)},
                              {"rates", spread(window.dilations)},
                              {"padding", std::string("VALID")}});
  const Shape positions = patches.shape().Slice(3 - rank, 3);
  const int64_t filters = call.Size("filters");
  const Expr kernel = call.Weight("kernel", {positions.size(), patches.shape()[3], filters});
  Expr y = Apply("Einsum", {Reshape(patches, {-1, ExtentOf(kernel, 0), ExtentOf(kernel, 1)}), kernel},
                 {{"equation", std::string("bpi,pif->bpf")}});
  if (rank == 2) y = Reshape(y, {-1, ExtentOf(patches, 1), ExtentOf(patches, 2), filters});
  if (call.Bool("use_bias", true)) y = y + call.Weight("bias", positions + Shape{filters});
  return Activate(call, y);
}

constexpr LayerDef kConvolutionLayers[] = {
    {"Conv1D", LowerConvolution, 0, 1},
    {"Conv2D", LowerConvolution, 0, 2},
    {"Conv3D", LowerConvolution, 0, 3},
    {"DepthwiseConv1D", LowerDepthwise, 0, 1},
    {"DepthwiseConv2D", LowerDepthwise, 0, 2},
    {"SeparableConv1D", LowerSeparable, 0, 1},
    {"SeparableConv2D", LowerSeparable, 0, 2},
    {"Conv1DTranspose", LowerTransposed, 0, 1},
    {"Conv2DTranspose", LowerTransposed, 0, 2},
    {"Conv3DTranspose", LowerTransposed, 0, 3},
    {"LocallyConnected1D", LowerLocallyConnected, 0, 1},
    {"LocallyConnected2D", LowerLocallyConnected, 0, 2},
};

}  // namespace

std::span<const LayerDef> ConvolutionLayers() { return kConvolutionLayers; }

}  // namespace tensorctl::keras
