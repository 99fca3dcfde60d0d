// The gradients of max and average pooling in two and three dimensions.
#include "kernels/cpu/pooling.h"

#include <cmath>

#include "lib/ops/array/indices.h"
#include "lib/ops/nn/sliding.h"

namespace tensorctl {
namespace {

enum MaxPoolGradientInput { kPoolInput, kPoolOutput, kPoolGradient, kPoolSizes, kPoolStrides };

// The variant is the images' rank.
ImageFormat PooledFormat(const NodeContext& c) { return {c.attrs(), c.op().variant}; }

Window PooledWindow(const NodeContext& c, const Shape& image, const std::vector<int64_t>& sizes,
                    const std::vector<int64_t>& strides) {
  const ImageFormat format = PooledFormat(c);
  return SlideWindow(c.attrs(), format, image, format.Spatial(sizes, "ksize"), format.Spatial(strides, "strides"));
}

// Channels that come first are so many images of one channel each.
Window KernelWindow(const PrepareContext& c) {
  const bool has_inputs = c.num_inputs() > kPoolSizes;
  Window window = PooledWindow(c, c.output(0).shape, has_inputs ? c.Ints(kPoolSizes) : c.attrs().Ints("ksize"),
                               has_inputs ? c.Ints(kPoolStrides) : c.attrs().Ints("strides"));
  if (PooledFormat(c).channels_first) window.batch *= std::exchange(window.channels, 1);
  return window;
}

// The result has the image's shape, and the inputs 1 and 2 that there are have the shape that pooling it gives.
void InferFromImage(InferContext& c, const Shape& image) {
  const ImageFormat format = PooledFormat(c);
  c.set_shape(0, image);
  const bool has_inputs = c.num_inputs() > kPoolSizes;
  const auto sizes = has_inputs ? c.Ints(kPoolSizes) : c.attrs().Ints("ksize");
  const auto strides = has_inputs ? c.Ints(kPoolStrides) : c.attrs().Ints("strides");
  if (!sizes || !strides) return;
  const Window window = PooledWindow(c, image, *sizes, *strides);
  const Shape pooled = format.OutputShape(window, window.channels);
  for (int i = 1; i < std::min<int>(c.num_inputs(), kPoolSizes); ++i) {
    Require(Compatible(c.shape(i), pooled), "{} has shape {}, but pooling {} gives {}", c.InputName(i), c.shape(i),
            image, pooled);
  }
}

void InferMaxPoolGradient(InferContext& c) { InferFromImage(c, c.ShapeOfRank(kPoolInput, c.op().variant)); }

void InferAveragePoolGradient(InferContext& c) {
  const Shape image = c.ShapeFromValue(0);
  Require(Compatible(image.rank(), c.op().variant), "orig_input_shape has {} values, but needs {}", image.rank(),
          c.op().variant);
  InferFromImage(c, image.has_rank() ? image : Shape::OfRank(c.op().variant));
}

// A window's gradient goes to its first maximum.
Kernel MaxPoolGradientCpu(const PrepareContext& c) {
  return [window = KernelWindow(c)](RunContext& r) {
    const Tensor& gradient = r.input(kPoolGradient);
    ClearElements(r.output(0));
    if (gradient.size() == 0) return;
    Tensor maxima(gradient.dtype(), gradient.shape());
    std::vector<int64_t> sources(gradient.size());
    cpu::MaxPoolWithIndexes(window, r.input(kPoolInput), maxima, sources.data());
    ScatterRows(gradient, sources, 1, cpu::Combine::kAdd, r.output(0));
  };
}

// Calls visit(pixel) for the output pixels. Windows overlap, so one thread takes all of an image.
void ForEachPooledPixel(const Window& window, FunctionRef<void(int64_t)> visit) {
  const int64_t pixels = window.output_pixels() / window.batch;
  const double cost = static_cast<double>(pixels * window.channels) * static_cast<double>(window.taps());
  ParallelFor(window.batch, cost, [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin * pixels; pixel < end * pixels; ++pixel) visit(pixel);
  });
}

// In three dimensions, TensorFlow gives the whole gradient to every element that is nearly the maximum.
Kernel MaxPool3DGradientCpu(const PrepareContext& c) {
  return [window = KernelWindow(c)](RunContext& r) {
    constexpr float kNearly = 1e-5F;
    ClearElements(r.output(0));
    const int64_t channels = window.channels;
    auto* const out = r.output(0).mutable_data<float>();
    ForEachPooledPixel(window, [&](int64_t pixel) {
      const float* maxima = r.input(kPoolOutput).data<float>() + pixel * channels;
      const float* gradients = r.input(kPoolGradient).data<float>() + pixel * channels;
      window.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t source) {
        const float* values = r.input(kPoolInput).data<float>() + source * channels;
        for (int64_t k = 0; k < channels; ++k)
          out[source * channels + k] += std::abs(values[k] - maxima[k]) < kNearly ? gradients[k] : 0;
      });
    });
  };
}

Kernel ArgmaxGradientCpu(const PrepareContext& c) {
  return [has_batch = c.attrs().Bool("include_batch_in_index")](RunContext& r) {
    Tensor& out = r.output(0);
    const int64_t image_size = out.size() / out.dim(0);
    std::vector<int64_t> sources = CheckedIndices(r.input(2), has_batch ? out.size() : image_size, "argmax");
    const int64_t per_image = std::ssize(sources) / out.dim(0);
    for (int64_t i = 0; !has_batch && i < std::ssize(sources); ++i) sources[i] += i / per_image * image_size;
    ClearElements(out);
    ScatterRows(r.input(1), sources, 1, cpu::Combine::kAdd, out);
  };
}

Kernel AveragePoolGradientCpu(const PrepareContext& c) {
  return Dispatch<kFloats>(c.output(0).dtype, [&]<class T>() -> Kernel {
    return [window = KernelWindow(c)](RunContext& r) {
      ClearElements(r.output(0));
      const int64_t channels = window.channels;
      T* const out = r.output(0).mutable_data<T>();
      ForEachPooledPixel(window, [&](int64_t pixel) {
        T count = 0;
        window.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t /*source*/) { ++count; });
        const T share = 1 / count;
        const T* gradients = r.input(1).data<T>() + pixel * channels;
        window.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t source) {
          for (int64_t k = 0; k < channels; ++k) out[source * channels + k] += gradients[k] * share;
        });
      });
    };
  });
}

constexpr OpDef kOps[] = {
    {"MaxPoolGrad", "orig_input: T; orig_output: T; grad: T", "output: T",
     "ksize: list(int) >= 4; strides: list(int) >= 4; padding: {'SAME', 'VALID', 'EXPLICIT'}; "
     "explicit_paddings: list(int) = []; data_format: {'NHWC', 'NCHW'} = 'NHWC'; T: {real} = float32",
     InferMaxPoolGradient, MaxPoolGradientCpu, kWidensHalves, 4},
    {"MaxPoolGradV2", "orig_input: T; orig_output: T; grad: T; ksize: int32; strides: int32", "output: T",
     "padding: {'SAME', 'VALID'}; data_format: {'NHWC', 'NCHW'} = 'NHWC'; T: {real} = float32", InferMaxPoolGradient,
     MaxPoolGradientCpu, kWidensHalves, 4},
    {"MaxPoolGradWithArgmax", "input: T; grad: T; argmax: Targmax", "output: T",
     "ksize: list(int) >= 4; strides: list(int) >= 4; padding: {'SAME', 'VALID'}; "
     "include_batch_in_index: bool = false; Targmax: {index}; T: {real}",
     InferMaxPoolGradient, ArgmaxGradientCpu, kWidensHalves, 4},
    {"MaxPool3DGrad", "orig_input: TInput; orig_output: TInput; grad: T", "output: T",
     "ksize: list(int) >= 5; strides: list(int) >= 5; padding: {'SAME', 'VALID'}; "
     "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'; T: {float16, bfloat16, float32} = float32; "
     "TInput: {float16, bfloat16, float32} = float32",
     InferMaxPoolGradient, MaxPool3DGradientCpu, kWidensHalves, 5},
    {"AvgPoolGrad", "orig_input_shape: int32; grad: T", "output: T",
     "ksize: list(int) >= 4; strides: list(int) >= 4; padding: {'SAME', 'VALID'}; "
     "data_format: {'NHWC', 'NCHW'} = 'NHWC'; T: {floats}",
     InferAveragePoolGradient, AveragePoolGradientCpu, kWidensHalves, 4},
    {"AvgPool3DGrad", "orig_input_shape: int32; grad: T", "output: T",
     "ksize: list(int) >= 5; strides: list(int) >= 5; padding: {'SAME', 'VALID'}; "
     "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'; T: {floats}",
     InferAveragePoolGradient, AveragePoolGradientCpu, kWidensHalves, 5},
};

}  // namespace

std::span<const OpDef> PoolingGradientOps() { return kOps; }

}  // namespace tensorctl
