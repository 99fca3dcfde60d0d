// Ops that give the same elements in another order: transposes, reversals and rotations.
#include <numeric>

#include "lib/base/cast.h"
#include "lib/ops/array/copying.h"

namespace tensorctl {
namespace {

// Negative axes count from the end.
std::vector<int64_t> CheckedPermutation(std::vector<int64_t> order) {
  std::vector<bool> seen(order.size());
  for (int64_t& axis : order) {
    axis = NormalizeAxis(axis, static_cast<int>(order.size()));
    Require(!seen[axis], "perm names axis {} twice", axis);
    seen[axis] = true;
  }
  return order;
}

void InferTranspose(InferContext& c) {
  const Shape& input = c.shape(0);
  const int64_t count = c.ShapeOfRank(1, 1)[0];
  Require(Compatible(count, input.rank()), "perm has {} elements, but x has shape {}", count, input);
  const auto order = c.Ints(1);
  const int64_t rank = input.has_rank() ? input.rank() : count;
  if (rank == kUnknownDim) return;
  if (!order) return c.set_shape(0, input.has_rank() && rank < 2 ? input : Shape::OfRank(rank));
  Shape shape;
  for (int64_t axis : CheckedPermutation(*order)) shape.Append(input[axis]);
  c.set_shape(0, shape);
}

Kernel TransposeCpu(const PrepareContext& c) {
  return CopyKernel(cpu::PlanTranspose(c.shape(0), CheckedPermutation(c.Ints(1))));
}

Kernel ConjugateTransposeCpu(const PrepareContext& c) {
  if (!kComplexes.contains(c.dtype(0))) return TransposeCpu(c);
  return [transpose = TransposeCpu(c)](RunContext& r) {
    transpose(r);
    Dispatch<kComplexes>(r.output(0).dtype(), [&]<class T>() {
      for (T& x : r.output(0).mutable_values<T>()) x = std::conj(x);
    });
  };
}

void InferVector(InferContext& c) { c.set_shape(0, c.ShapeOfRank(0, 1)); }

Kernel InvertPermutationCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const std::vector<int64_t> order = r.input(0).ToInts();
    std::vector<int64_t> inverse(order.size(), -1);
    for (int64_t i = 0; i < std::ssize(order); ++i) {
      Require(order[i] >= 0 && order[i] < std::ssize(order), "x[{}] = {} is not in [0, {})", i, order[i], order.size());
      Require(std::exchange(inverse[order[i]], i) < 0, "x holds {} twice", order[i]);
    }
    CastElements(Tensor::Vector(std::move(inverse)), r.output(0));
  };
}

// Reverse has a bool per axis, ReverseV2 a list of axes.
std::vector<bool> ReversedAxes(const Tensor& given, int rank) {
  if (given.dtype() == DType::kBool) return {given.values<bool>().begin(), given.values<bool>().end()};
  std::vector<bool> reversed(rank);
  for (int64_t axis : given.ToInts()) {
    const int index = NormalizeAxis(axis, rank);
    Require(!reversed[index], "axis names axis {} twice", index);
    reversed[index] = true;
  }
  return reversed;
}

void InferReverse(InferContext& c) {
  const int64_t count = c.ShapeOfRank(1, 1)[0];
  const int rank = c.shape(0).rank();
  Require(c.dtype(1) != DType::kBool || Compatible(count, rank), "dims has {} elements, but tensor has shape {}", count,
          c.shape(0));
  if (c.input(1).value && rank > 0) ReversedAxes(c.input(1).value, rank);
  InferSameShape(c);
}

Kernel ReverseCpu(const PrepareContext& c) {
  const Shape& shape = c.shape(0);
  Layout from = Layout::Dense(shape);
  const std::vector<bool> reversed = shape.rank() > 0 ? ReversedAxes(c.value(1), shape.rank()) : std::vector<bool>();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!reversed[axis]) continue;
    from.offset += (shape[axis] - 1) * from.strides[axis];
    from.strides[axis] = -from.strides[axis];
  }
  return CopyKernel({shape, from, Layout::Dense(shape)});
}

void InferReverseSequence(InferContext& c) {
  Shape shape = c.shape(0);
  const int64_t sequence_axis = c.attrs().Int("seq_dim");
  const int64_t batch_axis = c.attrs().Int("batch_dim");
  Require(sequence_axis >= 0 && batch_axis >= 0 && sequence_axis != batch_axis,
          "seq_dim {} and batch_dim {} must differ and not be negative", sequence_axis, batch_axis);
  if (shape.has_rank()) NormalizeAxis(sequence_axis, shape.rank());
  shape.Set(batch_axis,
            MergeDims(shape[batch_axis], c.ShapeOfRank(1, 1)[0], "the batch size and the length of seq_lengths"));
  c.set_shape(0, shape);
}

Kernel ReverseSequenceCpu(const PrepareContext& c) {
  return [sequence_axis = c.attrs().Int("seq_dim"), batch_axis = c.attrs().Int("batch_dim")](RunContext& r) {
    const Tensor& input = r.input(0);
    CopyElements(input, 0, r.output(0), 0, input.size());
    Shape block = input.shape();
    block.Set(batch_axis, 1);
    Layout to = Layout::Dense(input.shape());
    for (int64_t length : r.input(1).ToInts()) {
      Require(length >= 0 && length <= input.dim(sequence_axis), "seq_lengths holds {}, which is not in [0, {}]",
              length, input.dim(sequence_axis));
      block.Set(sequence_axis, length);
      Layout from = to;
      from.offset += (length - 1) * to.strides[sequence_axis];
      from.strides[sequence_axis] *= -1;
      StridedCopy(block, from, to).Run(input, r.output(0));
      to.offset += to.strides[batch_axis];
    }
  };
}

void InferRoll(InferContext& c) {
  c.ShapeOfRankBetween(1, 0, 1);
  c.MergedShape(1, 2);
  c.set_shape(0, c.ShapeOfRankBetween(0, 1));
}

// Rolling along an axis swaps two blocks, so each rolled axis doubles the number of copies.
void PlanRoll(const std::vector<int64_t>& shifts, int axis, Shape block, Layout from, Layout to,
              std::vector<StridedCopy>& copies) {
  while (axis < block.rank() && shifts[axis] == 0) ++axis;
  if (axis == block.rank()) {
    copies.emplace_back(block, from, to);
    return;
  }
  const int64_t kept = block[axis] - shifts[axis];
  block.Set(axis, kept);
  PlanRoll(shifts, axis + 1, block, from, {to.offset + shifts[axis] * to.strides[axis], to.strides}, copies);
  block.Set(axis, shifts[axis]);
  from.offset += kept * from.strides[axis];
  PlanRoll(shifts, axis + 1, std::move(block), std::move(from), std::move(to), copies);
}

Kernel RollCpu(const PrepareContext& c) {
  const Shape& shape = c.shape(0);
  const std::vector<int64_t> given = c.Ints(1);
  const std::vector<int64_t> axes = c.Ints(2);
  std::vector<int64_t> shifts(shape.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = NormalizeAxis(axes[i], shape.rank());
    shifts[axis] = (shifts[axis] + given[i] % shape[axis] + shape[axis]) % shape[axis];
  }
  std::vector<StridedCopy> copies;
  PlanRoll(shifts, 0, shape, Layout::Dense(shape), Layout::Dense(shape), copies);
  return [copies](RunContext& r) {
    for (const StridedCopy& copy : copies) copy.Run(r.input(0), r.output(0));
  };
}

constexpr OpDef kOps[] = {
    {"Transpose", "x: T; perm: Tperm", "y: T", "T: type; Tperm: {index} = int32", InferTranspose, TransposeCpu},
    {"ConjugateTranspose", "x: T; perm: Tperm", "y: T", "T: type; Tperm: {index} = int32", InferTranspose,
     ConjugateTransposeCpu},
    {"InvertPermutation", "x: T", "y: T", "T: {index} = int32", InferVector, InvertPermutationCpu},
    {"Reverse", "tensor: T; dims: bool", "output: T", "T: {real, complex, string, bool}", InferReverse, ReverseCpu},
    {"ReverseV2", "tensor: T; axis: Tidx", "output: T", "Tidx: {index} = int32; T: {real, complex, string, bool}",
     InferReverse, ReverseCpu},
    {"ReverseSequence", "input: T; seq_lengths: Tlen", "output: T",
     "seq_dim: int; batch_dim: int = 0; T: type; Tlen: {index} = int64", InferReverseSequence, ReverseSequenceCpu},
    {"Roll", "input: T; shift: Tshift; axis: Taxis", "output: T", "T: type; Tshift: {index}; Taxis: {index}", InferRoll,
     RollCpu},
};

}  // namespace

std::span<const OpDef> ReorderOps() { return kOps; }

}  // namespace tensorctl
