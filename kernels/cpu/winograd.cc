// A 3x3 convolution in a quarter of the multiplications. Each 6x6 patch of the input is transformed, 36
// products take the place of the 9 taps of 16 pixels, and transforming back gives a 4x4 patch of output.
//
//   filter    [panel][36][channels][panel's columns]
//   patches   [36][patches of a task][channels]
//   products  [36][patches of a task][panel's columns]
#include <algorithm>
#include <cstring>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/pixels.h"
#include "kernels/cpu/weights.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

constexpr int kTaps = 3;
constexpr int64_t kMostTaskPatches = 4 * kTileRows;
constexpr int64_t kMostPanelWidth = 4 * kMostLanes;

using Columns = std::array<float, kMostPanelWidth>;

// Three rows of `in`, `in_step` apart, to six of `out`.
void TransformTaps(const Columns* __restrict in, int in_step, Columns* __restrict out, int out_step) {
  for (int64_t i = 0; i < kMostPanelWidth; ++i) {
    const float a = in[0][i];
    const float b = in[in_step][i];
    const float c = in[2 * in_step][i];
    out[0][i] = a * 0.25F;
    out[out_step][i] = (a + c + b) * (-1.0F / 6);
    out[2 * out_step][i] = (a + c - b) * (-1.0F / 6);
    out[3 * out_step][i] = (a + 4 * c + 2 * b) * (1.0F / 24);
    out[4 * out_step][i] = (a + 4 * c - 2 * b) * (1.0F / 24);
    out[5 * out_step][i] = c;
  }
}

class TransformedFilter : public Object {
 public:
  TransformedFilter(const Tensor& filter, int64_t channels, int64_t filters)
      : pages_(AllocatePages(kPatchPixels * channels * PackedColumns(filters) * sizeof(float))) {
    const int64_t panel_width = PanelShapeOfTarget().width;
    ParallelFor(CeilDiv(filters, panel_width) * channels, 2000, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = i / channels * panel_width;
        const int64_t channel = i % channels;
        const int64_t count = std::min(panel_width, filters - column);
        Columns taps[kTaps * kTaps] = {};
        Columns half[kTaps * kPatchSide];
        Columns whole[kPatchPixels];
        for (int tap = 0; tap < kTaps * kTaps; ++tap) {
          std::memcpy(&taps[tap], filter.bytes() + ((tap * channels + channel) * filters + column) * sizeof(float),
                      count * sizeof(float));
        }
        for (int y = 0; y < kTaps; ++y) TransformTaps(&taps[y * kTaps], 1, &half[y * kPatchSide], 1);
        for (int x = 0; x < kPatchSide; ++x) TransformTaps(&half[x], kPatchSide, &whole[x], kPatchSide);
        const int64_t width = PackedColumns(count);
        float* panel = reinterpret_cast<float*>(pages_.get()) + column * kPatchPixels * channels;
        for (int plane = 0; plane < kPatchPixels; ++plane)
          std::copy_n(whole[plane].data(), width, panel + (plane * channels + channel) * width);
      }
    });
    if (filter.memory() == Memory::kMappedFile) ReleaseMappedPages(filter.bytes(), filter.byte_size());
  }

  const float* data() const { return reinterpret_cast<const float*>(pages_.get()); }

 private:
  Pages pages_;
};

int64_t PatchesAlong(const WindowAxis& axis) { return CeilDiv(axis.output, kPatchOutputSide); }
int64_t CountPatches(const ConvShape& shape) {
  return shape.batch * PatchesAlong(shape.height()) * PatchesAlong(shape.width());
}

class Winograd {
 public:
  Winograd(const ConvShape& shape, const Filter& filter)
      : shape_(shape),
        filter_(filter.Derived<TransformedFilter>(
            fmt::format("winograd {}", shape.channels),
            [&] { return std::make_shared<TransformedFilter>(filter.tensor, shape.channels, shape.filters); })),
        zeros_(Tensor::Zeros(DType::kFloat32, {shape.channels})),
        patches_(CountPatches(shape)),
        panel_width_(PanelShapeOfTarget().width) {
    // A filter that stays in L2 can be read for few patches at a time, which then stay there too.
    constexpr int64_t kCachedWeights = 64 * 64;
    const int64_t size = shape.channels * shape.filters <= kCachedWeights ? kTileRows : 3 * kTileRows;
    const int64_t panels = CeilDiv(shape.filters, panel_width_);
    patch_tasks_ = patches_ <= kMostTaskPatches && panels >= ThreadCount() ? 1 : CeilDiv(patches_, size);
    if (patch_tasks_ == 1) {
      column_tasks_ = std::min<int64_t>(panels, ThreadCount());
    } else {
      patch_tasks_ = std::min(CeilDiv(patch_tasks_, ThreadCount()) * ThreadCount(), patches_);
    }
  }

  void operator()(const float* input, const Destination& out) const {
    ParallelTasks(patch_tasks_ * column_tasks_, [&](int64_t task) { RunTask(task, input, out); });
  }

 private:
  struct Place {
    int64_t image;
    int64_t y;  // Of the top left output pixel.
    int64_t x;
  };

  Place PlaceOf(int64_t patch) const {
    const int64_t row = patch / PatchesAlong(shape_.width());
    const int64_t rows = PatchesAlong(shape_.height());
    return {row / rows, row % rows * kPatchOutputSide, patch % PatchesAlong(shape_.width()) * kPatchOutputSide};
  }

  void TransformInput(Place place, const float* input, float* planes, int64_t plane_stride) const {
    const float* pixels[kPatchPixels];
    for (int i = 0; i < kPatchSide; ++i) {
      const int64_t y = shape_.height().Source(place.y, i);
      const int64_t line = (place.image * shape_.height().input + y) * shape_.width().input;
      for (int j = 0; j < kPatchSide; ++j) {
        const int64_t x = shape_.width().Source(place.x, j);
        const bool is_inside = shape_.height().Contains(y) && shape_.width().Contains(x);
        pixels[i * kPatchSide + j] = is_inside ? input + (line + x) * shape_.channels : zeros_.data<float>();
      }
    }
    TransformPatch(pixels, shape_.channels, planes, plane_stride);
  }

  void RunTask(int64_t task, const float* input, const Destination& out) const {
    const int64_t first = patches_ * (task / column_tasks_) / patch_tasks_;
    const int64_t count = patches_ * (task / column_tasks_ + 1) / patch_tasks_ - first;
    const int64_t channels = shape_.channels;
    const int64_t patch_row = PackedColumns(channels);
    // The extra cache line keeps the 36 planes from sharing a cache set.
    const int64_t patch_plane = count * patch_row + kMostLanes;
    const int64_t product_plane = count * panel_width_ + kMostLanes;
    const Scratch scratch(kPatchPixels * (patch_plane + product_plane));
    float* const patches = scratch.data();
    float* const products = patches + kPatchPixels * patch_plane;
    Place places[kMostTaskPatches];
    const float* rows[kMostTaskPatches];
    for (int64_t i = 0; i < count; ++i) {
      places[i] = PlaceOf(first + i);
      rows[i] = patches + i * patch_row;
      TransformInput(places[i], input, patches + i * patch_row, patch_plane);
    }
    const int64_t panels = CeilDiv(shape_.filters, panel_width_);
    const int64_t part = task % column_tasks_;
    for (int64_t panel = panels * part / column_tasks_; panel < panels * (part + 1) / column_tasks_; ++panel) {
      const int64_t column = panel * panel_width_;
      const int64_t columns = std::min(panel_width_, shape_.filters - column);
      const int64_t floats = channels * PackedColumns(columns);
      for (int plane = 0; plane < kPatchPixels; ++plane) {
        const Segment segment{plane * patch_plane, channels};
        const float* weights = filter_->data() + column * kPatchPixels * channels + plane * floats;
        MultiplyTiles({{rows, static_cast<size_t>(count)},
                       {&segment, 1},
                       weights,
                       channels,
                       columns,
                       {products + plane * product_plane, panel_width_},
                       false,
                       weights + floats,
                       floats});
      }
      const int64_t height = shape_.height().output;
      const int64_t width = shape_.width().output;
      for (int64_t i = 0; i < count; ++i) {
        const auto [image, y, x] = places[i];
        RestorePatch(products + i * panel_width_, product_plane, columns,
                     static_cast<int>(std::min<int64_t>(kPatchOutputSide, height - y)),
                     static_cast<int>(std::min<int64_t>(kPatchOutputSide, width - x)), width,
                     out.At((image * height + y) * width + x, column));
      }
    }
  }

  ConvShape shape_;
  std::shared_ptr<const TransformedFilter> filter_;
  Tensor zeros_;
  int64_t patches_;
  int64_t panel_width_;
  int64_t patch_tasks_ = 1;
  int64_t column_tasks_ = 1;
};

}  // namespace

bool WinogradPays(const ConvShape& shape) {
  const auto fits = [](const WindowAxis& axis) { return axis.taps == kTaps && axis.stride == 1 && axis.dilation == 1; };
  const WindowAxis& depth = shape.depth();
  if (!fits(shape.height()) || !fits(shape.width()) || depth.input * depth.output * depth.taps != 1 ||
      depth.pad_before != 0 || shape.groups != 1)
    return false;
  // With fewer channels the transforms outweigh the products; with fewer patches, reading a filter four times the size
  // does.
  constexpr int64_t kLeastChannels = 16;
  constexpr int64_t kLeastPatches = 16;
  const int64_t patches = CountPatches(shape);
  return std::min(shape.channels, shape.filters) >= kLeastChannels && patches >= kLeastPatches &&
         2 * shape.output_pixels() >= patches * kPatchOutputSide * kPatchOutputSide;
}

Convolution PrepareWinogradConvolution(const ConvShape& shape, const Filter& filter) { return Winograd(shape, filter); }

}  // namespace tensorctl::cpu
