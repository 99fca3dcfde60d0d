// Sliding windows whose taps are laid side by side as channels, or dilated in the sense of morphology.
#include <limits>

#include "lib/ops/nn/sliding.h"

namespace tensorctl {
namespace {

// The variant is the images' rank.
ImageFormat FormatOf(const NodeContext& c) { return {c.attrs(), c.op().variant}; }

Window WindowOf(const NodeContext& c, const std::vector<int64_t>& taps) {
  const ImageFormat format = FormatOf(c);
  AttrMap attrs = c.attrs();
  if (const Attr* rates = c.attrs().Find("rates")) attrs.Set("dilations", *rates);
  return SlideWindow(attrs, format, c.shape(0), taps, format.Spatial(attrs.Ints("strides"), "strides"));
}

Window PatchWindow(const NodeContext& c) {
  return WindowOf(c, FormatOf(c).Spatial(c.attrs().Ints("ksizes"), "ksizes"));
}

void InferPatches(InferContext& c) {
  c.ShapeOfRank(0, c.op().variant);
  const Window window = PatchWindow(c);
  int64_t depth = window.channels;
  for (const WindowAxis& axis : window.axes) depth = MultiplyDims(depth, axis.taps);
  c.set_shape(0, FormatOf(c).OutputShape(window, depth));
}

Kernel PatchesCpu(const PrepareContext& c) {
  return [window = PatchWindow(c)](RunContext& r) {
    Tensor& out = r.output(0);
    ClearElements(out);
    ParallelFor(window.output_pixels(), 10.0 * window.taps() + out.dim(-1), [&](int64_t begin, int64_t end) {
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        window.ForEachTap(pixel, [&](int64_t tap, int64_t source) {
          CopyElements(r.input(0), source * window.channels, out, (pixel * window.taps() + tap) * window.channels,
                       window.channels);
        });
      }
    });
  };
}

Window DilationWindow(const NodeContext& c) { return WindowOf(c, {c.shape(1)[0], c.shape(1)[1]}); }

void InferDilation(InferContext& c) {
  const int64_t channels =
      MergeDims(c.ShapeOfRank(0, 4)[3], c.ShapeOfRank(1, 3)[2], "the channels of input and filter");
  c.set_shape(0, FormatOf(c).OutputShape(DilationWindow(c), channels));
}

template <class T>
void DilatePixel(const Window& window, int64_t pixel, const T* in, const T* filter, T* out) {
  const int64_t channels = window.channels;
  std::fill_n(out, channels, std::numeric_limits<T>::lowest());
  window.ForEachTap(pixel, [&](int64_t tap, int64_t source) {
    for (int64_t k = 0; k < channels; ++k)
      out[k] = std::max<T>(out[k], in[source * channels + k] + filter[tap * channels + k]);
  });
}

Kernel DilationCpu(const PrepareContext& c) {
  return [window = DilationWindow(c)](RunContext& r) {
    Tensor& out = r.output(0);
    ParallelFor(window.output_pixels(), 1.0 * window.taps() * window.channels, [&](int64_t begin, int64_t end) {
      Dispatch<kReals>(out.dtype(), [&]<class T>() {
        for (int64_t pixel = begin; pixel < end; ++pixel) {
          DilatePixel(window, pixel, r.input(0).data<T>(), r.input(1).data<T>(),
                      out.mutable_data<T>() + pixel * window.channels);
        }
      });
    });
  };
}

constexpr OpDef kOps[] = {
    {.name = "ExtractImagePatches",
     .inputs = "images: T",
     .outputs = "patches: T",
     .attrs = "ksizes: list(int) >= 4; strides: list(int) >= 4; rates: list(int) >= 4; T: {real, complex, bool}; "
              "padding: {'SAME', 'VALID'}",
     .infer = InferPatches,
     .cpu = PatchesCpu,
     .variant = 4},
    {.name = "ExtractVolumePatches",
     .inputs = "input: T",
     .outputs = "patches: T",
     .attrs = "ksizes: list(int) >= 5; strides: list(int) >= 5; T: {real}; padding: {'SAME', 'VALID'}",
     .infer = InferPatches,
     .cpu = PatchesCpu,
     .variant = 5},
    {.name = "Dilation2D",
     .inputs = "input: T; filter: T",
     .outputs = "output: T",
     .attrs = "T: {real}; strides: list(int) >= 4; rates: list(int) >= 4; padding: {'SAME', 'VALID'}",
     .infer = InferDilation,
     .cpu = DilationCpu,
     .traits = kWidensHalves,
     .variant = 4},
};

}  // namespace

std::span<const OpDef> PatchOps() { return kOps; }

}  // namespace tensorctl
