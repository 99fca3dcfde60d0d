// Convolutions, pools and resizing. The kernels want channels last, so other images are transposed before and after.
#include <algorithm>

#include "lib/gpu/layer.h"
#include "lib/ops/geometry.h"

namespace tensorctl {
namespace {

void WithChannelsLast(Builder& b, const ImageFormat& format, int image,
                      FunctionRef<void(Buffer in, Buffer out)> build) {
  const Buffer in = b.FloatInput(image);
  const Buffer out = b.FloatOutput(0);
  if (!format.channels_first) return build(in, out);
  const Shape& before = b.shape(image);
  const Shape& after = b.output(0).shape;
  const Buffer transposed_in = b.ScratchLike(before.size(), in);
  const Buffer transposed_out = b.ScratchLike(after.size(), out);
  b.Copy(cpu::PlanTranspose({before[0], before[1], before.size(2, format.rank)}, {0, 2, 1}), in, transposed_in);
  build(transposed_in, transposed_out);
  b.Copy(cpu::PlanTranspose({after[0], after.size(2, format.rank), after[1]}, {0, 2, 1}), transposed_out, out);
}

void BuildDepthwise(Builder& b, const ConvShape& shape, const GpuLayer& layer, Buffer in) {
  const int64_t multiplier = shape.filters / shape.channels;
  const Buffer filter = layer.Weights({shape.taps(), shape.filters}, {shape.filters, 1}, 1);
  WithWidthFor(multiplier == 1 ? shape.filters : 1, [&]<int kWidth>() {
    b.Launch(gpu::Depthwise<kWidth>{Narrow(shape.output_pixels() * shape.filters / kWidth), SlidingOf(shape),
                                    Narrow(shape.channels), gpu::Divisor(shape.filters), gpu::Divisor(multiplier)},
             [in, filter, epilogue = layer.epilogue()](auto& k, const Addresses& at) {
               k.in = at(in);
               k.filter = at(filter);
               k.epilogue = epilogue.At(at);
             });
  });
}

void LaunchPool(Builder& b, const Window& window, bool is_max, Buffer in, Buffer out) {
  WithWidthFor(window.channels, [&]<int kWidth>() {
    b.Launch(gpu::Pool<kWidth>{Narrow(window.output_pixels() * window.channels / kWidth), SlidingOf(window),
                               gpu::Divisor(window.channels), is_max},
             in, out);
  });
}

// cuDNN pads both ends of an axis alike. Where that gives another number of outputs, it gets a padded copy:
// the mean of a window of one tap.
Buffer PadSymmetrically(Builder& b, ConvShape& shape, Buffer in) {
  const auto is_symmetric = [](const WindowAxis& axis) {
    const int64_t spare = axis.input + 2 * axis.pad_before - axis.reach();
    return 0 <= spare && spare < axis.stride;
  };
  if (std::ranges::all_of(shape.axes, is_symmetric)) return in;
  Window padding = shape;
  for (int i = 0; i < 3; ++i) {
    WindowAxis& axis = shape.axes[i];
    padding.axes[i] = {.input = axis.input, .output = axis.reach(), .pad_before = std::exchange(axis.pad_before, 0)};
    axis.input = axis.reach();
  }
  const Buffer copy = b.ScratchLike(shape.input_pixels() * shape.channels, in);
  LaunchPool(b, padding, false, in, copy);
  return copy;
}

void BuildConvolution(Builder& b) {
  WithChannelsLast(b, ConvolutionFormat(b), 0, [&](Buffer in, Buffer out) {
    ConvShape shape = ConvolutionShape(b);
    SlidingOf(shape);
    const GpuLayer layer(b, shape.filters, out);
    if (shape.groups == shape.channels) return BuildDepthwise(b, shape, layer, in);
    const int64_t depth = shape.taps() * shape.channels / shape.groups;
    const Buffer filter = layer.Weights({shape.filters, depth}, {1, shape.filters}, 0);
    const auto is_pointwise = [](const WindowAxis& axis) {
      return axis.taps == 1 && axis.stride == 1 && axis.output == axis.input;
    };
    if (shape.groups == 1 && std::ranges::all_of(shape.axes, is_pointwise))
      return layer.Compute(DenseGemm(shape.input_pixels(), depth, shape.filters), filter, in);
    const Buffer padded = PadSymmetrically(b, shape, in);
    layer.Compute(gpu::Convolution{shape}, filter, padded);
  });
}

// A GEMM gives each pixel's patch, and the patches are summed where they overlap.
void BuildTransposedConvolution(Builder& b) {
  WithChannelsLast(b, ConvolutionFormat(b), 2, [&](Buffer in, Buffer out) {
    const ConvShape shape = ConvolutionShape(b);
    DeclineUnless(shape.groups == 1);
    const GpuLayer layer(b, shape.channels, out);
    const Shape filter{shape.taps(), shape.channels, shape.filters};
    const int64_t patch = shape.taps() * shape.channels;
    const Buffer patches = b.ScratchLike(shape.output_pixels() * patch, in);
    CallLibrary(b, DenseGemm(shape.output_pixels(), shape.filters, patch),
                {layer.Weights(filter, StridesOf(filter), 1), in, patches});
    WithWidthFor(shape.channels, [&]<int kWidth>() {
      b.Launch(gpu::SumPatches<kWidth>{Narrow(shape.input_pixels() * shape.channels / kWidth), SlidingOf(shape),
                                       Narrow(shape.taps()), gpu::Divisor(shape.channels)},
               [patches, epilogue = layer.epilogue()](auto& k, const Addresses& at) {
                 k.patches = at(patches);
                 k.epilogue = epilogue.At(at);
               });
    });
  });
}

void BuildPool(Builder& b) {
  WithChannelsLast(b, PoolFormat(b), 0, [&](Buffer in, Buffer out) {
    LaunchPool(b, PoolWindow(b), b.node().Is(ops::kMaxPool, ops::kMaxPoolV2, ops::kMaxPool3D), in, out);
  });
}

void BuildResize(Builder& b) {
  const Buffer in = b.FloatInput(0);
  const auto samples = [&](int axis) {
    std::vector<gpu::Sample> table;
    for (const auto& [lower, upper, fraction] : ResizeSources(b, axis))
      table.push_back({Narrow(lower), Narrow(upper), fraction});
    return b.Table<gpu::Sample>(table);
  };
  const Shape& shape = b.output(0).shape;
  b.Launch(gpu::Resize{Narrow(shape.size()), gpu::Divisor(shape[1]), gpu::Divisor(shape[2]), gpu::Divisor(shape[3]),
                       Narrow(b.shape(0)[1]), Narrow(b.shape(0)[2]), b.op().Is(ops::kResizeBilinear)},
           [in, rows = samples(1), columns = samples(2), out = b.FloatOutput(0)](gpu::Resize& k, const Addresses& at) {
             k.rows = at(rows);
             k.columns = at(columns);
             k.in = at(in);
             k.out = at(out);
           });
}

constexpr GpuOp kOps[] = {
    {ops::kFusedConv, BuildConvolution, GpuRole::kProduct},
    {ops::kDepthwiseConv, BuildConvolution, GpuRole::kProduct},
    {ops::kConv2D, BuildConvolution, GpuRole::kProduct},
    {ops::kConv3D, BuildConvolution, GpuRole::kProduct},
    {ops::kDepthwiseConv2dNative, BuildConvolution, GpuRole::kProduct},
    {ops::kTransposedConv, BuildTransposedConvolution, GpuRole::kProduct},
    {ops::kConv2DBackpropInput, BuildTransposedConvolution, GpuRole::kProduct},
    {ops::kConv3DBackpropInputV2, BuildTransposedConvolution, GpuRole::kProduct},
    {ops::kMaxPool, BuildPool},
    {ops::kMaxPoolV2, BuildPool},
    {ops::kMaxPool3D, BuildPool},
    {ops::kAvgPool, BuildPool},
    {ops::kAvgPool3D, BuildPool},
    {ops::kResizeBilinear, BuildResize},
    {ops::kResizeNearestNeighbor, BuildResize},
};

}  // namespace

std::span<const GpuOp> GpuImageOps() { return kOps; }

}  // namespace tensorctl
