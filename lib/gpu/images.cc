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
  const Buffer transposed_in = b.ScratchFloats(before.size());
  const Buffer transposed_out = b.ScratchFloats(after.size());
  b.Copy(cpu::PlanTranspose({before[0], before[1], before.size(2, format.rank)}, {0, 2, 1}), sizeof(float), in,
         transposed_in);
  build(transposed_in, transposed_out);
  b.Copy(cpu::PlanTranspose({after[0], after.size(2, format.rank), after[1]}, {0, 2, 1}), sizeof(float), transposed_out,
         out);
}

// Declines a window whose positions would not fit in an int.
gpu::Sliding SlidingOf(const Window& window) {
  gpu::Sliding sliding;
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = window.axes[i];
    Narrow(axis.reach() + axis.input + 2 * axis.pad_before);
    sliding.axes[i] = {gpu::Divisor(axis.input), gpu::Divisor(axis.output), gpu::Divisor(axis.stride),
                       Narrow(axis.taps),        Narrow(axis.dilation),     Narrow(axis.pad_before)};
  }
  return sliding;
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

// cuDNN pads both ends of an axis alike. Where that gives another number of outputs, it gets a padded copy.
Buffer PadSymmetrically(Builder& b, ConvShape& shape, Buffer in) {
  const auto is_symmetric = [](const WindowAxis& axis) {
    const int64_t spare = axis.input + 2 * axis.pad_before - axis.reach();
    return 0 <= spare && spare < axis.stride;
  };
  if (std::ranges::all_of(shape.axes, is_symmetric)) return in;
  const auto image = [&](const auto& extent) {
    return Shape{shape.batch, extent(shape.axes[0]), extent(shape.axes[1]), extent(shape.axes[2]), shape.channels};
  };
  const Shape padded = image([](const WindowAxis& axis) { return axis.reach(); });
  const Shape used =
      image([](const WindowAxis& axis) { return std::clamp<int64_t>(axis.reach() - axis.pad_before, 0, axis.input); });
  const cpu::Layout from = cpu::Layout::Dense(image([](const WindowAxis& axis) { return axis.input; }));
  cpu::Layout to = cpu::Layout::Dense(padded);
  const Buffer copy = b.ScratchFloats(padded.size());
  b.Copy({padded, cpu::Layout::Repeated(padded.rank()), to}, sizeof(float), {}, copy);
  for (int i = 0; i < 3; ++i) {
    to.offset += std::exchange(shape.axes[i].pad_before, 0) * to.strides[i + 1];
    shape.axes[i].input = padded[i + 1];
  }
  b.Copy({used, from, to}, sizeof(float), in, copy);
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
      return layer.CallLibrary(DenseGemm(shape.input_pixels(), depth, shape.filters), filter, in);
    const Buffer padded = PadSymmetrically(b, shape, in);
    layer.CallLibrary(gpu::Convolution{shape}, filter, padded);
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
    const Buffer patches = b.ScratchFloats(shape.output_pixels() * patch);
    Multiply(b, DenseGemm(shape.output_pixels(), shape.filters, patch), layer.Weights(filter, StridesOf(filter), 1), in,
             patches);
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
    const Window window = PoolWindow(b);
    WithWidthFor(window.channels, [&]<int kWidth>() {
      b.Launch(
          gpu::Pool<kWidth>{Narrow(b.output(0).shape.size() / kWidth), SlidingOf(window), gpu::Divisor(window.channels),
                            b.node().Is(ops::kMaxPool, ops::kMaxPoolV2, ops::kMaxPool3D)},
          [in, out](auto& k, const Addresses& at) {
            k.in = at(in);
            k.out = at(out);
          });
    });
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
    {ops::kFusedConv, BuildConvolution},
    {ops::kDepthwiseConv, BuildConvolution},
    {ops::kConv2D, BuildConvolution},
    {ops::kConv3D, BuildConvolution},
    {ops::kDepthwiseConv2dNative, BuildConvolution},
    {ops::kTransposedConv, BuildTransposedConvolution},
    {ops::kConv2DBackpropInput, BuildTransposedConvolution},
    {ops::kConv3DBackpropInputV2, BuildTransposedConvolution},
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
