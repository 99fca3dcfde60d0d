// XLA's slices and padding. A start that would let a slice stick out is moved until the slice fits.
#include "lib/ops/array/copying.h"
#include "lib/ops/xla/padding.h"

namespace tensorctl {
namespace {

// The rank of input 0, which has an entry per axis in each of the inputs from `first` on. kUnknownDim if none tells.
int64_t RankFromVectors(const InferContext& c, int first) {
  int64_t rank = c.shape(0).rank();
  for (int i = first; i < c.num_inputs(); ++i) {
    const int64_t count = c.ShapeOfRank(i, 1)[0];
    Require(Compatible(count, rank) && count <= kMaxRank, "{} has {} elements, but input has shape {}", c.InputName(i),
            count, c.shape(0));
    rank = std::max(rank, count);
  }
  return rank;
}

void RequireBlockFits(const Shape& block, const Shape& whole, std::string_view what) {
  Require(Compatible(block.rank(), whole.rank()), "{} has shape {}, but input has {}", what, block, whole);
  for (int axis = 0; axis < block.rank(); ++axis) {
    Require(whole[axis] == kUnknownDim || block[axis] <= whole[axis], "{} has shape {}, but input has only {}", what,
            block, whole);
  }
}

Layout ClampedPlace(const Shape& whole, const Shape& block, const Tensor& start_indices) {
  const std::vector<int64_t> starts = start_indices.ToInts();
  Layout place = Layout::Dense(whole);
  for (int axis = 0; axis < whole.rank(); ++axis)
    place.offset += std::clamp<int64_t>(starts[axis], 0, whole[axis] - block[axis]) * place.strides[axis];
  return place;
}

void InferDynamicSlice(InferContext& c) {
  const int64_t rank = RankFromVectors(c, 1);
  const Shape sizes = c.ShapeFromValue(2);
  RequireBlockFits(sizes, c.shape(0), "the slice");
  c.set_shape(0, sizes.has_rank() || rank == kUnknownDim ? sizes : Shape::OfRank(rank));
}

Kernel DynamicSliceCpu(const PrepareContext& c) {
  return [block = c.output(0).shape](RunContext& r) {
    const Layout place = ClampedPlace(r.input(0).shape(), block, r.input(1));
    StridedCopy(block, place, Layout::Dense(block)).Run(r.input(0), r.output(0));
  };
}

void InferDynamicUpdate(InferContext& c) {
  RankFromVectors(c, 2);
  RequireBlockFits(c.shape(1), c.shape(0), "update");
  InferSameShape(c);
}

// A decoder updates its cache with this for each token, so a tensor that nobody else sees is changed in place.
Kernel DynamicUpdateCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Tensor update = r.input(1);  // NOLINT(performance-unnecessary-copy-initialization): it may be input 0.
    const StridedCopy write(update.shape(), Layout::Dense(update.shape()),
                            ClampedPlace(r.input(0).shape(), update.shape(), r.input(2)));
    Tensor target = r.Take(0);
    if (target.unique()) {
      write.Run(update, target);
      return r.set_output(0, std::move(target));
    }
    CopyElements(target, 0, r.output(0), 0, target.size());
    write.Run(update, r.output(0));
  };
}

enum XlaPadInput { kPaddingValue = 1, kPaddingLow, kPaddingHigh, kPaddingInterior };

void InferXlaPad(InferContext& c) {
  c.RequireScalar(kPaddingValue);
  const int64_t rank = RankFromVectors(c, kPaddingLow);
  if (rank == kUnknownDim) return;
  const auto lows = c.Ints(kPaddingLow);
  const auto highs = c.Ints(kPaddingHigh);
  const auto gaps = c.Ints(kPaddingInterior);
  c.set_shape(0, lows && highs && gaps ? XlaPadding{*lows, *highs, *gaps}.Padded(c.shape(0)) : Shape::OfRank(rank));
}

Kernel XlaPadCpu(const PrepareContext& c) {
  const Shape& padded = c.output(0).shape;
  const XlaPadding padding{c.Ints(kPaddingLow), c.Ints(kPaddingHigh), c.Ints(kPaddingInterior)};
  Moves kernel{{{kPaddingValue, 0, {padded, Layout::Repeated(padded.rank()), Layout::Dense(padded)}}}};
  if (const auto copy = padding.PlanCopy(c.shape(0), Layout::Dense(c.shape(0)))) kernel.moves.push_back({0, 0, *copy});
  return kernel;
}

// XLA keeps the whole buffer and notes how much of it counts. Here that part is the tensor.
void InferSetDimension(InferContext& c) {
  c.RequireScalar(1);
  c.RequireScalar(2);
  const std::optional<int64_t> axis = c.Int(1);
  const std::optional<int64_t> size = c.Int(2);
  Shape shape = c.shape(0);
  if (!shape.has_rank()) return;
  if (!axis) return c.set_shape(0, Shape::OfRank(shape.rank()));
  Require(*axis >= 0 && *axis < shape.rank(), "dim_index is {}, but input has shape {}", *axis, shape);
  Require(!size || (*size >= 0 && (shape[*axis] == kUnknownDim || *size <= shape[*axis])),
          "size is {}, which does not fit axis {} of {}", size.value_or(0), *axis, shape);
  shape.Set(*axis, size.value_or(kUnknownDim));
  c.set_shape(0, shape);
}

Kernel SetDimensionCpu(const PrepareContext& c) {
  return CopyKernel({c.output(0).shape, Layout::Dense(c.shape(0)), Layout::Dense(c.output(0).shape)});
}

constexpr std::string_view kXlaSliceAttrs = "T: type; Tindices: {index}";

constexpr OpDef kOps[] = {
    {"XlaDynamicSlice", "input: T; start_indices: Tindices; size_indices: Tindices", "output: T", kXlaSliceAttrs,
     InferDynamicSlice, DynamicSliceCpu},
    {"XlaDynamicUpdateSlice", "input: T; update: T; indices: Tindices", "output: T", kXlaSliceAttrs, InferDynamicUpdate,
     DynamicUpdateCpu},
    {"XlaPad", "input: T; padding_value: T; padding_low: Tindices; padding_high: Tindices; padding_interior: Tindices",
     "output: T", kXlaSliceAttrs, InferXlaPad, XlaPadCpu},
    {"XlaSetDynamicDimensionSize", "input: T; dim_index: int32; size: int32", "output: T", "T: type", InferSetDimension,
     SetDimensionCpu},
};

}  // namespace

std::span<const OpDef> XlaSliceOps() { return kOps; }

}  // namespace tensorctl
