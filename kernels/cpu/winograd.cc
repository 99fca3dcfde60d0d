// A convolution in fewer multiplications. Each patch of the input is transformed, one GEMM per plane takes the place
// of one per tap and output, and transforming back gives a patch of output. F(4x4, 3x3) makes 36 multiplications of
// 144.
//
//   filter    [panel][plane][channels][panel's columns]
//   patches   [plane][patches of a task][channels]
//   products  [plane][patches of a task][panel's columns]
#include <algorithm>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/patches.h"
#include "kernels/cpu/weights.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

constexpr int64_t kMostTaskPatches = 8 * kTileRows;

bool Suits(const PatchForm& form, const ConvShape& shape) {
  const auto has = [](const WindowAxis& axis, int taps) {
    return axis.taps == taps && axis.stride == 1 && axis.dilation == 1;
  };
  const WindowAxis& depth = shape.depth();
  if (depth.input * depth.output * depth.taps != 1 || depth.pad_before != 0 || shape.groups != 1) return false;
  const int other_taps = form.is_square ? form.taps : 1;
  return (has(shape.height(), form.taps) && has(shape.width(), other_taps)) ||
         (has(shape.width(), form.taps) && has(shape.height(), other_taps));
}

int64_t OutputsAlong(const WindowAxis& axis, const PatchForm& form) { return axis.taps == 1 ? 1 : form.outputs(); }
int64_t PatchesAlong(const WindowAxis& axis, const PatchForm& form) {
  return CeilDiv(axis.output, OutputsAlong(axis, form));
}
int64_t CountPatches(const ConvShape& shape, const PatchForm& form) {
  return shape.batch * PatchesAlong(shape.height(), form) * PatchesAlong(shape.width(), form);
}

class Winograd {
 public:
  Winograd(const ConvShape& shape, const Filter& filter, int form)
      : shape_(shape),
        form_(kPatchForms[form]),
        kernels_(KernelsOfForm(form)),
        filter_(filter.Derived<LazyCopy>(fmt::format("winograd {} {}", form, shape.channels),
                                         [&] { return std::make_shared<LazyCopy>(filter.tensor); })),
        zeros_(Tensor::Zeros(DType::kFloat32, {shape.channels})),
        patches_(CountPatches(shape, form_)),
        panel_width_(PanelShapeOfTarget().width),
        panels_(CeilDiv(shape.filters, panel_width_)) {
    // A filter that stays in L2 can be read for few patches at a time, which then stay there too.
    constexpr int64_t kCachedWeights = kMostPlanes * 64 * 64;
    const int64_t tiles = (FloatsOf(shape.filters) <= kCachedWeights ? 1 : 3) * (kMostPlanes / form_.planes());
    const int64_t size = std::min(tiles * kTileRows, kMostTaskPatches);
    if (patches_ <= 5 * kTileRows && panels_ >= ThreadCount()) {
      column_tasks_ = ThreadCount();
    } else {
      patch_tasks_ =
          std::min(CeilDiv(CeilDiv(patches_, size), ThreadCount()) * ThreadCount(), CeilDiv(patches_, kUnit));
    }
  }

  void operator()(const float* input, const Destination& out) const {
    const auto transform = [&](float* to) { TransformFilter(to); };
    const float* filter = filter_->IfUsedBefore(FloatsOf(shape_.filters), transform);
    const bool is_first_run = filter == nullptr;
    // Tasks that share no panel each transform their own, while it is in their cache.
    const Scratch whole(is_first_run && patch_tasks_ > 1 ? FloatsOf(shape_.filters) : 0);
    if (is_first_run && patch_tasks_ > 1) {
      transform(whole.data());
      filter = whole.data();
    }
    ParallelTasks(patch_tasks_ * column_tasks_, [&](int64_t task) { RunTask(task, input, filter, out); });
    if (is_first_run) filter_->ReleaseSource();
  }

 private:
  static constexpr int64_t kUnit = kTileRows / 2;  // Patches.

  struct Place {
    int64_t image;
    int64_t y;  // Of the top left output pixel.
    int64_t x;
  };

  int64_t FloatsOf(int64_t columns) const { return form_.planes() * shape_.channels * PackedColumns(columns); }
  int64_t ColumnsFrom(int64_t column) const { return std::min(panel_width_, shape_.filters - column); }

  void TransformChannels(int64_t column, int64_t first, int64_t end, float* panel) const {
    const int64_t columns = ColumnsFrom(column);
    const int64_t width = PackedColumns(columns);
    const int64_t tap_stride = shape_.channels * shape_.filters;
    constexpr int64_t kChannelsAhead = 2;
    for (int64_t channel = first; channel < end; ++channel) {
      const std::byte* taps = filter_->source().bytes() + (channel * shape_.filters + column) * sizeof(float);
      for (int64_t tap = 0; channel + kChannelsAhead < end && tap < shape_.taps(); ++tap)
        PrefetchFloats(taps + (kChannelsAhead * shape_.filters + tap * tap_stride) * sizeof(float), columns);
      kernels_.transform_filter(taps, tap_stride, columns, panel + channel * width, shape_.channels * width);
    }
  }

  void TransformFilter(float* to) const {
    constexpr int64_t kChannels = 32;
    const int64_t parts = CeilDiv(shape_.channels, kChannels);
    ParallelFor(panels_ * parts, kChannels * 20.0 * form_.planes(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = i / parts * panel_width_;
        const int64_t first = i % parts * kChannels;
        TransformChannels(column, first, std::min(first + kChannels, shape_.channels), to + FloatsOf(column));
      }
    });
  }

  Place PlaceOf(int64_t patch) const {
    const int64_t across = PatchesAlong(shape_.width(), form_);
    const int64_t down = PatchesAlong(shape_.height(), form_);
    return {patch / across / down, patch / across % down * OutputsAlong(shape_.height(), form_),
            patch % across * OutputsAlong(shape_.width(), form_)};
  }

  void TransformInput(Place place, const float* input, float* planes, int64_t plane_stride) const {
    const int height = shape_.height().taps == 1 ? 1 : form_.side;
    const int width = shape_.width().taps == 1 ? 1 : form_.side;
    const float* zeros = zeros_.data<float>();
    const float* pixels[kMostPlanes];
    for (int i = 0; i < height; ++i) {
      const int64_t y = shape_.height().Source(place.y, i);
      const int64_t line = (place.image * shape_.height().input + y) * shape_.width().input;
      for (int j = 0; j < width; ++j) {
        const int64_t x = shape_.width().Source(place.x, j);
        const bool is_inside = shape_.height().Contains(y) && shape_.width().Contains(x);
        pixels[i * width + j] = is_inside ? input + (line + x) * shape_.channels : zeros;
      }
    }
    kernels_.transform(pixels, shape_.channels, planes, plane_stride);
  }

  void RestoreOutput(Place place, const float* planes, int64_t plane_stride, int64_t column,
                     const Destination& out) const {
    const WindowAxis& down = shape_.height();
    const WindowAxis& across = shape_.width();
    auto height = static_cast<int>(std::min(OutputsAlong(down, form_), down.output - place.y));
    auto width = static_cast<int>(std::min(OutputsAlong(across, form_), across.output - place.x));
    Destination corner = out.At((place.image * down.output + place.y) * across.output + place.x, column);
    if (across.taps == 1) {  // The one line runs down the image.
      std::swap(height, width);
      corner.row_stride *= across.output;
    }
    kernels_.restore(planes, plane_stride, ColumnsFrom(column), height, width, across.output, corner);
  }

  int64_t FirstPatch(int64_t task) const {
    return std::min(CeilDiv(patches_, kUnit) * task / patch_tasks_ * kUnit, patches_);
  }

  // With no `filter`, the task transforms what it needs of it.
  void RunTask(int64_t task, const float* input, const float* filter, const Destination& out) const {
    const int64_t first = FirstPatch(task / column_tasks_);
    const int64_t count = FirstPatch(task / column_tasks_ + 1) - first;
    const int64_t channels = shape_.channels;
    const int64_t patch_row = PackedColumns(channels);
    // The extra cache line keeps the planes from sharing a cache set.
    const int64_t patch_plane = count * patch_row + kMostLanes;
    const int64_t product_plane = count * panel_width_ + kMostLanes;
    const Scratch scratch(form_.planes() * (patch_plane + product_plane));
    const Scratch own_panel(filter == nullptr ? FloatsOf(panel_width_) : 0);
    float* const patches = scratch.data();
    float* const products = patches + form_.planes() * patch_plane;
    Place places[kMostTaskPatches];
    const float* rows[kMostTaskPatches];
    for (int64_t i = 0; i < count; ++i) {
      places[i] = PlaceOf(first + i);
      rows[i] = patches + i * patch_row;
      TransformInput(places[i], input, patches + i * patch_row, patch_plane);
    }
    const int64_t part = task % column_tasks_;
    for (int64_t panel = panels_ * part / column_tasks_; panel < panels_ * (part + 1) / column_tasks_; ++panel) {
      const int64_t column = panel * panel_width_;
      const int64_t floats = channels * PackedColumns(ColumnsFrom(column));
      if (filter == nullptr) TransformChannels(column, 0, channels, own_panel.data());
      const float* weights = filter == nullptr ? own_panel.data() : filter + FloatsOf(column);
      for (int plane = 0; plane < form_.planes(); ++plane, weights += floats) {
        const Segment segment{plane * patch_plane, channels};
        MultiplyTiles({.rows = {rows, static_cast<size_t>(count)},
                       .segments = {&segment, 1},
                       .panels = weights,
                       .depth = channels,
                       .columns = ColumnsFrom(column),
                       .out = {products + plane * product_plane, panel_width_},
                       .next = weights + floats,
                       .next_floats = floats});
      }
      for (int64_t i = 0; i < count; ++i)
        RestoreOutput(places[i], products + i * panel_width_, product_plane, column, out);
    }
  }

  ConvShape shape_;
  PatchForm form_;
  PatchKernels kernels_;
  std::shared_ptr<const LazyCopy> filter_;
  Tensor zeros_;
  int64_t patches_;
  int64_t panel_width_;
  int64_t panels_;
  int64_t patch_tasks_ = 1;
  int64_t column_tasks_ = 1;
};

}  // namespace

// Costs are in multiplications per channel and filter.
std::optional<int> BestPatchForm(const ConvShape& shape) {
  constexpr double kRowsPerWeightRead = 24;  // With fewer rows, a GEMM waits for its weights to come from memory.
  constexpr double kCostOfTransform = 16;    // Per value, of the input and of the output.
  constexpr double kLeastGain = 0.85;
  const double transforms =
      kCostOfTransform * (1 / static_cast<double>(shape.channels) + 1 / static_cast<double>(shape.filters));
  double least = kLeastGain * static_cast<double>(shape.taps()) *
                 std::max(static_cast<double>(shape.output_pixels()), kRowsPerWeightRead);
  std::optional<int> best;
  for (int i = 0; i < std::ssize(kPatchForms) && shape.channels >= kMostLanes; ++i) {
    if (!Suits(kPatchForms[i], shape)) continue;
    const auto patches = static_cast<double>(CountPatches(shape, kPatchForms[i]));
    const double cost = kPatchForms[i].planes() * (std::max(patches, kRowsPerWeightRead) + patches * transforms);
    if (cost >= least) continue;
    least = cost;
    best = i;
  }
  return best;
}

Convolution PrepareWinogradConvolution(const ConvShape& shape, const Filter& filter, int form) {
  return Winograd(shape, filter, form);
}

}  // namespace tensorctl::cpu
