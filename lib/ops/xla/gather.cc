// XLA's gather: a slice of the operand for each vector of start indices, moved where it would stick out. The output's
// offset axes run through a slice, and its other axes through the vectors.
#include "lib/ops/array/copying.h"
#include "lib/ops/xla/dimension_numbers.h"

namespace tensorctl {
namespace {

// The fields of GatherDimensionNumbers.
enum GatherField { kOffsetDims = 1, kCollapsedDims, kStartIndexMap, kIndexVectorDim, kOperandBatchingDims };

struct XlaGatherAxes {
  std::vector<int64_t> offsets;  // Of the output,
  std::vector<int64_t> kept;     // and the axes of the operand that they stand for.
  std::vector<int64_t> batch;    // Of the output,
  std::vector<int64_t> vectors;  // and the axes of start_indices that they stand for.
  std::vector<int64_t> indexed;  // The axis of the operand for each element of a vector.
  int64_t vector_axis;

  XlaGatherAxes(const AttrMap& attrs, int operand_rank, const Shape& indices)
      : offsets(DimensionNumbers(attrs, kOffsetDims)),
        kept(OtherAxes(DimensionNumbers(attrs, kCollapsedDims), operand_rank, "operand")),
        indexed(DimensionNumbers(attrs, kStartIndexMap)),
        vector_axis(DimensionNumber(attrs, kIndexVectorDim)) {
    OtherAxes(indexed, operand_rank, "operand");
    // Just past the last axis, it says that each index is a vector by itself.
    const bool is_implied = vector_axis == indices.rank();
    vectors =
        OtherAxes(is_implied ? std::vector<int64_t>() : std::vector{vector_axis}, indices.rank(), "start_indices");
    Require(Compatible(is_implied ? 1 : indices[vector_axis], std::ssize(indexed)),
            "start_indices has shape {}, but start_index_map names {} axes", indices, indexed.size());
    Require(offsets.size() == kept.size() && std::ranges::is_sorted(offsets),
            "offset_dims is {}, but must be {} ascending axes", ListText(offsets), kept.size());
    batch = OtherAxes(offsets, static_cast<int>(offsets.size() + vectors.size()), "the output");
  }
};

void InferXlaGather(InferContext& c) {
  if (!DimensionNumbers(c.attrs(), kOperandBatchingDims).empty())
    FailUnsupported("operand_batching_dims is not supported");
  c.ShapeOfRank(2, 1);
  const Shape& operand = c.shape(0);
  const Shape sizes = c.ShapeFromValue(2);
  if (!operand.has_rank() || !sizes.has_rank() || !c.shape(1).has_rank()) return;
  Require(sizes.rank() == operand.rank(), "slice_sizes is {}, but operand has shape {}", sizes, operand);
  const XlaGatherAxes axes(c.attrs(), operand.rank(), c.shape(1));
  for (int axis = 0; axis < operand.rank(); ++axis) {
    Require(operand[axis] == kUnknownDim || sizes[axis] <= operand[axis],
            "slice_sizes is {}, but operand has only shape {}", sizes, operand);
    Require(std::ranges::count(axes.kept, axis) > 0 || Compatible(sizes[axis], 1),
            "slice_sizes is {}, but must be 1 for the collapsed axis {}", sizes, axis);
  }
  Shape shape = Shape::OfRank(std::ssize(axes.offsets) + std::ssize(axes.batch));
  for (size_t i = 0; i < axes.offsets.size(); ++i) shape.Set(axes.offsets[i], sizes[axes.kept[i]]);
  for (size_t i = 0; i < axes.batch.size(); ++i) shape.Set(axes.batch[i], c.shape(1)[axes.vectors[i]]);
  c.set_shape(0, shape);
}

Kernel XlaGatherCpu(const PrepareContext& c) {
  const XlaGatherAxes axes(c.attrs(), c.shape(0).rank(), c.shape(1));
  const std::vector<int64_t> operand_strides = StridesOf(c.shape(0));
  const std::vector<int64_t> output_strides = StridesOf(c.output(0).shape);
  std::vector<int64_t> index_strides = StridesOf(c.shape(1));
  index_strides.push_back(0);  // For a vector axis that is implied.
  Shape slice;
  Layout from;
  Layout to;
  for (size_t i = 0; i < axes.offsets.size(); ++i) {
    slice.Append(c.output(0).shape[axes.offsets[i]]);
    from.strides.push_back(operand_strides[axes.kept[i]]);
    to.strides.push_back(output_strides[axes.offsets[i]]);
  }
  return [=, copy = StridedCopy(slice, from, to), sizes = c.Ints(2)](RunContext& r) {
    const Tensor& operand = r.input(0);
    const std::vector<int64_t> starts = r.input(1).ToInts();
    const Tensor& out = r.output(0);
    ParallelFor(out.size() / slice.size(), 200.0 + slice.size(), [&](int64_t begin, int64_t end) {
      for (int64_t vector = begin; vector < end; ++vector) {
        int64_t first_index = 0;
        int64_t target = 0;
        for (int64_t i = std::ssize(axes.batch) - 1, rest = vector; i >= 0; rest /= out.dim(axes.batch[i--])) {
          const int64_t position = rest % out.dim(axes.batch[i]);
          first_index += position * index_strides[axes.vectors[i]];
          target += position * output_strides[axes.batch[i]];
        }
        int64_t source = 0;
        for (int64_t i = 0; i < std::ssize(axes.indexed); ++i) {
          const int64_t axis = axes.indexed[i];
          const int64_t start = starts[first_index + i * index_strides[axes.vector_axis]];
          source += std::clamp<int64_t>(start, 0, operand.dim(axis) - sizes[axis]) * operand_strides[axis];
        }
        Tensor place = out.Part(target, {out.size() - target});
        copy.Run(operand.Part(source, {operand.size() - source}), place);
      }
    });
  };
}

constexpr OpDef kOps[] = {
    {"XlaGather", "operand: T; start_indices: Tindices; slice_sizes: Tindices", "output: T",
     "dimension_numbers: string; indices_are_sorted: bool; T: {number, bool}; Tindices: {index}", InferXlaGather,
     XlaGatherCpu},
};

}  // namespace

std::span<const OpDef> XlaGatherOps() { return kOps; }

}  // namespace tensorctl
