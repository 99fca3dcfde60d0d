// The gradients of ops that repeat elements, by broadcasting or mirroring. The repeats' gradients add up.
#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/nn/channel_layout.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

// The axes of the broadcast shape along which `own` is 1 long or absent. For equal shapes TensorFlow names none.
std::vector<int64_t> RepeatedAxes(const Shape& own, const Shape& other) {
  const Shape both = own + other;
  for (const int64_t dim : both.dims()) Require(dim >= 0, "a shape holds {}, but a dimension cannot be negative", dim);
  std::vector<int64_t> axes;
  const int rank = own == other ? 0 : BroadcastShapes(own, other).rank();
  for (int axis = 0; axis < rank; ++axis) {
    if (rank - axis > own.rank() || own[axis - rank] == 1) axes.push_back(axis);
  }
  return axes;
}

void InferBroadcastGradientArgs(InferContext& c) {
  for (int i = 0; i < 2; ++i) c.ShapeOfRank(i, 1);
  const auto a = c.Ints(0);
  const auto b = c.Ints(1);
  c.set_shape(0, {a && b ? std::ssize(RepeatedAxes(Shape(*a), Shape(*b))) : kUnknownDim});
  c.set_shape(1, {a && b ? std::ssize(RepeatedAxes(Shape(*b), Shape(*a))) : kUnknownDim});
}

Kernel BroadcastGradientArgsCpu(const PrepareContext& c) {
  const auto axes = [&](int i) {
    return Cast(Tensor::Vector(RepeatedAxes(Shape(c.Ints(i)), Shape(c.Ints(1 - i)))), c.dtype(0));
  };
  return [results = std::array{axes(0), axes(1)}](RunContext& r) {
    for (int i = 0; i < 2; ++i) r.set_output(i, results[i]);
  };
}

int BiasAxis(const NodeContext& c) { return c.attrs().String("data_format") == "NCHW" ? 1 : c.shape(0).rank() - 1; }

void InferBiasGradient(InferContext& c) { c.set_shape(0, {c.ShapeOfRankBetween(0, 2)[BiasAxis(c)]}); }

Kernel BiasGradientCpu(const PrepareContext& c) {
  return [layout = ChannelLayout(c.shape(0), BiasAxis(c))](RunContext& r) {
    if (r.input(0).size() == 0) return ClearElements(r.output(0));
    Tensor sums(r.input(0).dtype(), {layout.channels, layout.inner});
    cpu::ReduceMiddleAxis(cpu::Combine::kAdd, r.input(0), 1, layout.outer, sums.size(), sums);
    cpu::ReduceMiddleAxis(cpu::Combine::kAdd, sums, layout.channels, layout.inner, 1, r.output(0));
  };
}

// REFLECT does not repeat the element at the edge.
int64_t SkippedAtEdge(const NodeContext& c) { return c.attrs().String("mode") == "REFLECT" ? 1 : 0; }

void InferMirrorPadGradient(InferContext& c) {
  const Shape paddings = c.ShapeOfRank(1, 2);
  const Shape& padded = c.shape(0);
  Require(Compatible(paddings, {padded.rank(), 2}), "paddings has shape {}, but must have a pair for each axis of {}",
          paddings, padded);
  if (!padded.has_rank()) return;
  Shape shape = Shape::OfRank(padded.rank());
  const auto amounts = c.Ints(1);
  for (int axis = 0; amounts && axis < shape.rank(); ++axis) {
    const int64_t before = (*amounts)[2 * axis];
    const int64_t after = (*amounts)[2 * axis + 1];
    Require(before >= 0 && after >= 0, "paddings holds {}, but cannot be negative", std::min(before, after));
    if (padded[axis] == kUnknownDim) continue;
    const int64_t length = padded[axis] - AddDims(before, after);
    Require(length >= 0 && std::max(before, after) <= length - SkippedAtEdge(c),
            "axis {} of {} is too short for a {} padding of {} and {}", axis, padded, c.attrs().String("mode"), before,
            after);
    shape.Set(axis, length);
  }
  c.set_shape(0, shape);
}

// Folds the borders in, one axis at a time.
Kernel MirrorPadGradientCpu(const PrepareContext& c) {
  return [amounts = c.Ints(1), skipped = SkippedAtEdge(c), result = c.output(0).shape](RunContext& r) {
    Tensor padded = r.input(0);
    for (int axis = 0; axis < result.rank(); ++axis) {
      const int64_t length = result[axis];
      if (length == padded.dim(axis)) continue;
      std::vector<int64_t> rows(padded.shape().size(0, axis + 1));
      for (int64_t row = 0; row < std::ssize(rows); ++row) {
        const int64_t at = row % padded.dim(axis) - amounts[2 * axis];
        const int64_t mirrored = at < 0 ? skipped - 1 - at : at < length ? at : 2 * length - 1 - skipped - at;
        rows[row] = row / padded.dim(axis) * length + mirrored;
      }
      Shape shape = padded.shape();
      shape.Set(axis, length);
      Tensor folded = Tensor::Zeros(padded.dtype(), shape);
      ScatterRows(padded, rows, shape.size(axis + 1, shape.rank()), cpu::Combine::kAdd, folded);
      padded = folded;
    }
    r.set_output(0, padded.Clone());
  };
}

constexpr OpDef kOps[] = {
    {"BroadcastGradientArgs", "s0: T; s1: T", "r0: T; r1: T", "T: {index} = int32", InferBroadcastGradientArgs,
     BroadcastGradientArgsCpu},
    {"BiasAddGrad", "out_backprop: T", "output: T", "T: {number}; data_format: {'NHWC', 'NCHW'} = 'NHWC'",
     InferBiasGradient, BiasGradientCpu, kWidensHalves},
    {"MirrorPadGrad", "input: T; paddings: Tpaddings", "output: T",
     "T: type; Tpaddings: {index} = int32; mode: {'REFLECT', 'SYMMETRIC'}", InferMirrorPadGradient,
     MirrorPadGradientCpu, kWidensHalves},
};

}  // namespace

std::span<const OpDef> RepeatGradientOps() { return kOps; }

}  // namespace tensorctl
