// Convolutions and pools over one to three axes of a tensor whose channels are last, in the ops that TensorFlow's CPU
// kernels take: one axis becomes two, and dilation and groups are spelt out where a kernel lacks them.
#pragma once

#include "lib/formats/keras/layer_call.h"

namespace tensorctl::keras {

// Theano's "same" is kHalf, which pads by half the window whatever the stride is.
enum class Padding { kValid, kSame, kCausal, kFull, kHalf };

struct Window {
  Ints size;
  Ints strides;
  Ints dilations;
  Padding padding = Padding::kValid;

  int rank() const { return static_cast<int>(size.size()); }
  int64_t span(int axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
};

Padding PaddingOf(LayerCall& call);
// From the options kernel_size, strides, dilation_rate and padding.
Window ConvolutionWindow(LayerCall& call, int rank);

// For a layer with `rank` spatial axes, by its data_format.
Expr ToChannelsLast(LayerCall& call, const Expr& x, int rank);
Expr FromChannelsLast(LayerCall& call, const Expr& y);

// A kernel is [size..., channels per group, filters], or [size..., channels, multiplier] if it is depthwise.
Expr Convolve(const Expr& x, const Expr& kernel, const Window& window, int64_t groups = 1);
Expr ConvolveDepthwise(const Expr& x, const Expr& kernel, const Window& window);
// This kernel is [size..., filters, channels]. `lengths` are the result's.
Expr ConvolveTransposed(const Expr& x, const Expr& kernel, const Window& window, const Extents& lengths);
// `op` is MaxPool or AvgPool.
Expr Pool(std::string_view op, const Expr& x, const Window& window);

// The layer's next weight as such a kernel, however its release and back end stored it.
Expr ConvolutionKernel(LayerCall& call, std::string_view name, const Ints& size, int64_t inner, int64_t outer);

}  // namespace tensorctl::keras
