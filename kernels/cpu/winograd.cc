// A convolution in fewer multiplications. Each patch of the input is transformed, one GEMM per plane takes the place
// of one per tap and output, and transforming back gives a patch of output. F(4x4, 3x3) makes 36 multiplications of
// 144.
//
// Along a third axis there is no transform: the slices that its taps read count as further channels.
//
//   filter    [panel][plane][channels][panel's columns]
//   patches   [plane][patches of a task][channels]
//   products  [plane][patches of a task][panel's columns]
#include <algorithm>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/patches.h"
#include "kernels/cpu/weights.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

constexpr int64_t kMostTaskPatches = 8 * kTileRows;

bool Suits(const PatchForm& form, const ConvShape& shape) {
  const auto has = [](const WindowAxis& axis, int taps) { return axis.taps == taps && axis.stride == 1; };
  if (shape.groups != 1) return false;
  const int other_taps = form.is_square ? form.taps : 1;
  return (has(shape.height(), form.taps) && has(shape.width(), other_taps)) ||
         (has(shape.width(), form.taps) && has(shape.height(), other_taps));
}

int64_t OutputsAlong(const WindowAxis& axis, const PatchForm& form) { return axis.taps == 1 ? 1 : form.outputs(); }
// With dilation, a patch's pixels lie this far apart, and as many patches interleave.
int64_t SpacingAlong(const WindowAxis& axis) { return axis.taps == 1 ? 1 : axis.dilation; }
int64_t PatchesAlong(const WindowAxis& axis, const PatchForm& form) {
  const int64_t spacing = SpacingAlong(axis);
  const int64_t span = OutputsAlong(axis, form) * spacing;
  return axis.output / span * spacing + std::min(axis.output % span, spacing);
}
int64_t FirstOutput(const WindowAxis& axis, const PatchForm& form, int64_t patch) {
  const int64_t spacing = SpacingAlong(axis);
  const int64_t outputs = OutputsAlong(axis, form);
  return spacing == 1 ? patch * outputs : patch / spacing * spacing * outputs + patch % spacing;
}
int64_t CountPatches(const ConvShape& shape, const PatchForm& form) {
  return shape.batch * shape.depth().output * PatchesAlong(shape.height(), form) * PatchesAlong(shape.width(), form);
}

class Winograd {
 public:
  Winograd(const ConvShape& shape, const Filter& filter, int form)
      : shape_(shape),
        form_(kPatchForms[form]),
        kernels_(KernelsOfForm(form)),
        filter_(filter.Derived<LazyCopy>(
            fmt::format("winograd {} {} {} {}", filter.has_filters_first, form, shape.channels, shape.depth().taps),
            [&] { return std::make_shared<LazyCopy>(filter.tensor); })),
        has_filters_first_(filter.has_filters_first),
        zeros_(Tensor::Zeros(DType::kFloat32, {shape.channels})),
        depth_(shape.depth().taps * shape.channels),
        across_(PatchesAlong(shape.width(), form_)),
        down_(PatchesAlong(shape.height(), form_)),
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
    int64_t image;  // Counted over the batch and the depth of the output.
    int64_t y;      // Of the top left output pixel.
    int64_t x;
  };

  struct OutputPatch {
    int64_t corner;  // In pixels, as are the strides.
    int64_t line_stride;
    int64_t stride;
    int height;
    int width;

    Destination Line(const Destination& out, int y, int64_t column) const {
      Destination line = out.At(corner + y * line_stride, column);
      line.row_stride *= stride;
      return line;
    }
  };

  int64_t FloatsOf(int64_t columns) const { return form_.planes() * depth_ * PackedColumns(columns); }
  int64_t ColumnsFrom(int64_t column) const { return std::min(panel_width_, shape_.filters - column); }

  // A few channels at a time are first transposed, under each tap.
  void TransformRows(int64_t column, int64_t first, int64_t end, float* panel) const {
    constexpr int64_t kChannels = 16;
    const int64_t columns = ColumnsFrom(column);
    const int64_t width = PackedColumns(columns);
    const int64_t row_floats = shape_.taps() * shape_.channels;
    const Scratch taps(shape_.taps() * kChannels * width);
    for (; first < end; first += kChannels) {
      const int64_t count = std::min(kChannels, end - first);
      for (int64_t tap = 0; tap < shape_.taps(); ++tap) {
        const std::byte* rows =
            filter_->source().bytes() + (column * row_floats + tap * shape_.channels + first) * sizeof(float);
        TransposeToPanel(rows, row_floats, count, columns, taps.data() + tap * kChannels * width);
      }
      for (int64_t i = 0; i < count; ++i) {
        kernels_.transform_filter(reinterpret_cast<const std::byte*>(taps.data() + i * width), kChannels * width,
                                  columns, panel + (first + i) * width, depth_ * width);
      }
    }
  }

  void TransformChannels(int64_t column, int64_t first, int64_t end, float* panel) const {
    if (has_filters_first_) return TransformRows(column, first, end, panel);
    const int64_t columns = ColumnsFrom(column);
    const int64_t width = PackedColumns(columns);
    const int64_t tap_stride = shape_.channels * shape_.filters;
    constexpr int64_t kChannelsAhead = 2;
    const int64_t slice_taps = shape_.taps() / shape_.depth().taps;
    for (int64_t step = first; step < end; ++step) {
      const int64_t channel = step / shape_.channels * slice_taps * shape_.channels + step % shape_.channels;
      const std::byte* taps = filter_->source().bytes() + (channel * shape_.filters + column) * sizeof(float);
      for (int64_t tap = 0; step + kChannelsAhead < end && tap < slice_taps; ++tap)
        PrefetchFloats(taps + (kChannelsAhead * shape_.filters + tap * tap_stride) * sizeof(float), columns);
      kernels_.transform_filter(taps, tap_stride, columns, panel + step * width, depth_ * width);
    }
  }

  void TransformFilter(float* to) const {
    constexpr int64_t kChannels = 32;
    const int64_t parts = CeilDiv(depth_, kChannels);
    ParallelFor(panels_ * parts, kChannels * 20.0 * form_.planes(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = i / parts * panel_width_;
        const int64_t first = i % parts * kChannels;
        TransformChannels(column, first, std::min(first + kChannels, depth_), to + FloatsOf(column));
      }
    });
  }

  Place PlaceOf(int64_t patch) const {
    return {patch / across_ / down_, FirstOutput(shape_.height(), form_, patch / across_ % down_),
            FirstOutput(shape_.width(), form_, patch % across_)};
  }

  // `slice` is null where it is padding.
  void TransformSlice(Place place, const float* slice, float* planes, int64_t plane_stride) const {
    const int height = shape_.height().taps == 1 ? 1 : form_.side;
    const int width = shape_.width().taps == 1 ? 1 : form_.side;
    const float* zeros = zeros_.data<float>();
    const float* pixels[kMostPlanes];
    for (int i = 0; i < height; ++i) {
      const int64_t y = shape_.height().Source(place.y, i);
      const int64_t line = y * shape_.width().input;
      for (int j = 0; j < width; ++j) {
        const int64_t x = shape_.width().Source(place.x, j);
        const bool is_inside = slice != nullptr && shape_.height().Contains(y) && shape_.width().Contains(x);
        pixels[i * width + j] = is_inside ? slice + (line + x) * shape_.channels : zeros;
      }
    }
    kernels_.transform(pixels, shape_.channels, planes, plane_stride);
  }

  // In order, since each writes whole vectors and so runs into the next.
  void TransformInput(Place place, const float* input, float* planes, int64_t plane_stride) const {
    const WindowAxis& depth = shape_.depth();
    const int64_t slice_floats = shape_.height().input * shape_.width().input * shape_.channels;
    for (int64_t tap = 0; tap < depth.taps; ++tap) {
      const int64_t z = depth.Source(place.image % depth.output, tap);
      const float* slice =
          depth.Contains(z) ? input + (place.image / depth.output * depth.input + z) * slice_floats : nullptr;
      TransformSlice(place, slice, planes + tap * shape_.channels, plane_stride);
    }
  }

  OutputPatch OutputAt(Place place) const {
    const WindowAxis& down = shape_.height();
    const WindowAxis& across = shape_.width();
    const auto outputs_from = [&](const WindowAxis& axis, int64_t first) {
      int outputs = static_cast<int>(OutputsAlong(axis, form_));
      while (first + (outputs - 1) * SpacingAlong(axis) >= axis.output) --outputs;
      return outputs;
    };
    const int64_t corner = (place.image * down.output + place.y) * across.output + place.x;
    const int64_t line_stride = SpacingAlong(down) * across.output;
    if (across.taps == 1) return {corner, 0, line_stride, 1, outputs_from(down, place.y)};  // The line runs down.
    return {corner, line_stride, SpacingAlong(across), outputs_from(down, place.y), outputs_from(across, place.x)};
  }

  // A panel's results lie far apart, where the processor does not look ahead by itself.
  static void Prefetch(const OutputPatch& patch, const Destination& out, int64_t column, int64_t columns) {
    for (int y = 0; y < patch.height; ++y) {
      const Destination line = patch.Line(out, y, column);
      for (int64_t x = 0; x < patch.width; ++x) {
        for (int64_t i = x * line.row_stride, end = i + columns; i < end; i += kMostLanes) {
          PrefetchForWriting(line.data + i);
          if (line.residual != nullptr) __builtin_prefetch(line.residual + i, 0, 2);
        }
      }
    }
  }

  int64_t FirstPatch(int64_t task) const {
    return std::min(CeilDiv(patches_, kUnit) * task / patch_tasks_ * kUnit, patches_);
  }

  // With no `filter`, the task transforms what it needs of it.
  void RunTask(int64_t task, const float* input, const float* filter, const Destination& out) const {
    const int64_t first = FirstPatch(task / column_tasks_);
    const int64_t count = FirstPatch(task / column_tasks_ + 1) - first;
    const int64_t channels = depth_;
    const int64_t patch_row = PackedColumns(depth_ - shape_.channels + PackedColumns(shape_.channels));
    // The extra cache line keeps the planes from sharing a cache set.
    const int64_t patch_plane = count * patch_row + kMostLanes;
    const int64_t product_plane = count * panel_width_ + kMostLanes;
    const Scratch scratch(form_.planes() * (patch_plane + product_plane));
    const Scratch own_panel(filter == nullptr ? FloatsOf(panel_width_) : 0);
    float* const patches = scratch.data();
    float* const products = patches + form_.planes() * patch_plane;
    OutputPatch outputs[kMostTaskPatches];
    const float* rows[kMostTaskPatches];
    for (int64_t i = 0; i < count; ++i) {
      const Place place = PlaceOf(first + i);
      outputs[i] = OutputAt(place);
      rows[i] = patches + i * patch_row;
      TransformInput(place, input, patches + i * patch_row, patch_plane);
    }
    const int64_t part = task % column_tasks_;
    const int64_t first_column = panels_ * part / column_tasks_ * panel_width_;
    const int64_t end_column = std::min(panels_ * (part + 1) / column_tasks_ * panel_width_, shape_.filters);
    for (int64_t column = first_column; column < end_column; column += panel_width_) {
      const int64_t floats = channels * PackedColumns(ColumnsFrom(column));
      if (filter == nullptr) TransformChannels(column, 0, channels, own_panel.data());
      const float* weights = filter == nullptr ? own_panel.data() : filter + FloatsOf(column);
      for (int plane = 0; plane < form_.planes(); ++plane, weights += floats) {
        for (int64_t i = plane; i < count; i += form_.planes()) Prefetch(outputs[i], out, column, ColumnsFrom(column));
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
      for (int64_t i = 0; i < count; ++i) {
        const OutputPatch& patch = outputs[i];
        kernels_.restore(products + i * panel_width_, product_plane, ColumnsFrom(column), patch.height, patch.width,
                         patch.line_stride * out.row_stride, patch.Line(out, 0, column));
      }
    }
    for (const OutputPatch& patch : std::span(outputs, count)) {
      for (int y = 0; y < patch.height; ++y)
        Activate(patch.Line(out, y, first_column), patch.width, end_column - first_column);
    }
  }

  ConvShape shape_;
  PatchForm form_;
  PatchKernels kernels_;
  std::shared_ptr<const LazyCopy> filter_;
  bool has_filters_first_;  // Only without a depth.
  Tensor zeros_;
  int64_t depth_;   // Of the GEMMs.
  int64_t across_;  // Patches.
  int64_t down_;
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
  const int64_t slices = shape.depth().taps;
  const double transforms =
      kCostOfTransform * (1 / static_cast<double>(slices * shape.channels) + 1 / static_cast<double>(shape.filters));
  double least = kLeastGain * static_cast<double>(shape.height().taps * shape.width().taps) *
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
