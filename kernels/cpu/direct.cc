#include "kernels/cpu/direct.h"

#include <algorithm>

#include "kernels/cpu/scratch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

bool NeedsPadding(const Window& window) {
  return std::ranges::any_of(window.axes,
                             [](const WindowAxis& axis) { return axis.pad_before > 0 || axis.reach() > axis.input; });
}

// The copy is reach() long on each axis.
void CopyPadded(const Window& window, const float* input, float* padded) {
  const WindowAxis& width = window.width();
  const int64_t line = width.reach() * window.channels;
  const int64_t before = std::min(width.pad_before * window.channels, line);
  const int64_t inside = std::min(width.input * window.channels, line - before);
  ParallelFor(window.batch * window.depth().reach() * window.height().reach(), static_cast<double>(line) / 2,
              [&](int64_t begin, int64_t end) {
                for (int64_t row = begin; row < end; ++row) {
                  const int64_t plane = row / window.height().reach();
                  const int64_t y = row % window.height().reach() - window.height().pad_before;
                  const int64_t z = plane % window.depth().reach() - window.depth().pad_before;
                  float* to = padded + row * line;
                  if (window.depth().Contains(z) && window.height().Contains(y)) {
                    const int64_t source =
                        (plane / window.depth().reach() * window.depth().input + z) * window.height().input + y;
                    to = std::copy_n(input + source * width.input * window.channels, inside,
                                     std::fill_n(to, before, 0.0F));
                  }
                  std::fill(to, padded + (row + 1) * line, 0.0F);
                }
              });
}

// `strides` are those of the image that is read, by batch, depth, height and width.
std::vector<Segment> SegmentsOfTaps(const ConvShape& shape, const std::array<int64_t, 4>& strides) {
  std::vector<Segment> segments;
  const int64_t length = shape.channels / shape.groups;
  for (int64_t tap = 0; tap < shape.taps(); ++tap) {
    int64_t offset = 0;
    for (int64_t axis = 2, rest = tap; axis >= 0; rest /= shape.axes[axis--].taps) {
      offset += rest % shape.axes[axis].taps * shape.axes[axis].dilation * strides[axis + 1];
    }
    if (!segments.empty() && segments.back().offset + segments.back().length == offset) {
      segments.back().length += length;
    } else {
      segments.push_back({offset, length});
    }
  }
  return segments;
}

GemmPlan PlanGemm(const ConvShape& shape) {
  const bool pads = NeedsPadding(shape);
  std::array<int64_t, 4> strides{0, 0, 0, shape.channels};
  RowLayout rows{{shape.batch}};
  for (int axis = 2; axis >= 0; --axis) {
    strides[axis] = MultiplyDims(strides[axis + 1], pads ? shape.axes[axis].reach() : shape.axes[axis].input);
    rows.counts[axis + 1] = shape.axes[axis].output;
    rows.strides[axis + 1] = shape.axes[axis].stride * strides[axis + 1];
  }
  rows.strides[0] = strides[0];
  return {rows, SegmentsOfTaps(shape, strides), shape.filters / shape.groups,
          shape.groups < 2 * ThreadCount() ? ThreadCount() : 1};
}

}  // namespace

DirectConvolution::DirectConvolution(const ConvShape& shape, const Filter& filter)
    : shape_(shape), plan_(PlanGemm(shape)), weights_(shape.groups) {
  const int64_t filters = shape.filters / shape.groups;
  const MatrixView whole = filter.Matrix(shape.filters);
  for (int64_t g = 0; g < shape.groups; ++g)
    weights_[g] = WeightsIn(filter, whole.Block(0, whole.depth, g * filters, filters));
}

int64_t DirectConvolution::padded_floats() const {
  if (!NeedsPadding(shape_)) return 0;
  int64_t floats = shape_.batch * shape_.channels;
  for (const WindowAxis& axis : shape_.axes) floats = MultiplyDims(floats, axis.reach());
  return floats;
}

const float* DirectConvolution::Padded(const float* input, float* room) const {
  if (!NeedsPadding(shape_)) return input;
  CopyPadded(shape_, input, room);
  return room;
}

void DirectConvolution::operator()(const float* input, const Destination& out) const {
  const Scratch room(padded_floats());
  const float* left = Padded(input, room.data());
  const int64_t groups = shape_.groups;
  ParallelFor(groups, shape_.flops() / static_cast<double>(16 * groups), [&](int64_t begin, int64_t end) {
    for (int64_t g = begin; g < end; ++g)
      plan_.Run(left + g * (shape_.channels / groups), *weights_[g], out.At(0, g * (shape_.filters / groups)));
  });
}

}  // namespace tensorctl::cpu
