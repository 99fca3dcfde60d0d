// Ops that join tensors along an axis, or cut one into pieces.
#include "lib/ops/array/copying.h"

namespace tensorctl {
namespace {

// One copy per piece, between it and its place along `axis` of the whole. `input` is the first piece, or the whole.
Moves MovePieces(const Shape& whole, int input, int axis, const std::vector<int64_t>& lengths, bool joins) {
  const int64_t outer = whole.size(0, axis);
  const int64_t inner = whole.size(axis + 1, whole.rank());
  Moves kernel;
  Layout place{0, {whole[axis] * inner, 1}};
  for (int i = 0; i < std::ssize(lengths); ++i) {
    const Shape block{outer, lengths[i] * inner};
    const Layout piece = Layout::Dense(block);
    kernel.moves.push_back(joins ? Moves::Move{input + i, 0, {block, piece, place}}
                                 : Moves::Move{input, i, {block, place, piece}});
    place.offset += lengths[i] * inner;
  }
  return kernel;
}

Kernel JoinKernel(const PrepareContext& c, int first, int axis, const std::vector<int64_t>& lengths) {
  return MovePieces(c.output(0).shape, first, axis, lengths, true);
}

Kernel CutKernel(const PrepareContext& c, int input, int axis, const std::vector<int64_t>& lengths) {
  return MovePieces(c.shape(input), input, axis, lengths, false);
}

// Joined scalars and vectors usually feed Reshape, so keep what is known of them: [?, 7, 7].
void JoinElements(InferContext& c, int first, int count) {
  PartialInts joined;
  for (int i = first; i < first + count; ++i) {
    const std::optional<PartialInts> elements = c.input(i).KnownElements();
    if (!elements) return;
    joined.insert(joined.end(), elements->begin(), elements->end());
  }
  c.output(0).elements = std::move(joined);
}

// The reverse, for a cut along the first axis.
void CutElements(InferContext& c, int input) {
  const PartialInts& elements = c.input(input).elements;
  auto next = elements.begin();
  for (int i = 0; !elements.empty() && i < c.num_outputs() && c.output(i).shape.is_known(); ++i) {
    c.output(i).elements.assign(next, next + c.output(i).shape.size());
    next += c.output(i).shape.size();
  }
}

void InferPack(InferContext& c) {
  Shape shape = c.MergedShape(0, c.num_inputs());
  if (!shape.has_rank()) return;
  const int axis = NormalizeAxis(c.attrs().Int("axis"), shape.rank() + 1);
  shape.Insert(axis, c.num_inputs());
  c.set_shape(0, shape);
  if (axis == 0) JoinElements(c, 0, c.num_inputs());
}

Kernel PackCpu(const PrepareContext& c) {
  return JoinKernel(c, 0, NormalizeAxis(c.attrs().Int("axis"), c.shape(0).rank() + 1),
                    std::vector<int64_t>(c.num_inputs(), 1));
}

void InferUnpack(InferContext& c) {
  Shape shape = c.ShapeOfRankBetween(0, 1);
  if (!shape.has_rank()) return;
  const int axis = NormalizeAxis(c.attrs().Int("axis"), shape.rank());
  Require(Compatible(shape[axis], c.num_outputs()), "cannot unpack axis {} of {} into {} tensors", axis, shape,
          c.num_outputs());
  shape.Erase(axis);
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, shape);
  if (axis == 0) CutElements(c, 0);
}

Kernel UnpackCpu(const PrepareContext& c) {
  return CutKernel(c, 0, NormalizeAxis(c.attrs().Int("axis"), c.shape(0).rank()),
                   std::vector<int64_t>(c.num_outputs(), 1));
}

// Concat has its axis first, ConcatV2 last.
int ConcatAxisInput(const NodeContext& c) { return c.op().name == "Concat" ? 0 : c.num_inputs() - 1; }

void InferConcat(InferContext& c) {
  const auto [first, count] = c.InputsNamed("values");
  const std::optional<int64_t> given_axis = c.Int(ConcatAxisInput(c));
  int rank = -1;
  for (int i = first; i < first + count && rank < 0; ++i) rank = c.ShapeOfRankBetween(i, 1).rank();
  if (rank < 0) return;
  Shape shape = Shape::OfRank(rank);
  if (!given_axis) return c.set_shape(0, shape);
  const int axis = NormalizeAxis(*given_axis, rank);
  int64_t length = 0;
  for (int i = first; i < first + count; ++i) {
    Shape piece = c.ShapeOfRank(i, rank);
    length = AddDims(length, piece[axis]);
    piece.Set(axis, kUnknownDim);
    if (!Compatible(shape, piece)) {
      Fail("{} has shape {}, but to be joined along axis {} it must have {}", c.InputName(i), c.shape(i), axis, shape);
    }
    shape = MergeShapes(shape, piece, "shapes");
  }
  shape.Set(axis, length);
  c.set_shape(0, shape);
  if (axis == 0) JoinElements(c, first, count);
}

Kernel ConcatCpu(const PrepareContext& c) {
  const auto [first, count] = c.InputsNamed("values");
  const int axis = NormalizeAxis(c.Int(ConcatAxisInput(c)), c.shape(first).rank());
  std::vector<int64_t> lengths(count);
  for (int i = 0; i < count; ++i) lengths[i] = c.shape(first + i)[axis];
  return JoinKernel(c, first, axis, lengths);
}

void InferParallelConcat(InferContext& c) {
  Shape shape = c.MergedShape(0, c.num_inputs());
  Require(Compatible(shape[0], 1), "the values have shape {}, but their first dimension must be 1", shape);
  shape.Set(0, c.num_inputs());
  c.set_shape(0, MergeShapes(shape, c.attrs().ShapeValue("shape"), "the joined shape and the attribute"));
}

Kernel ParallelConcatCpu(const PrepareContext& c) {
  return JoinKernel(c, 0, 0, std::vector<int64_t>(c.num_inputs(), 1));
}

void InferConcatOffset(InferContext& c) {
  c.RequireScalar(0);
  c.ShapeOfRank(1, 1);
  const Shape shape = c.MergedShape(1, c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, shape);
}

Kernel ConcatOffsetCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const std::vector<int64_t> first = r.input(1).ToInts();
    const int axis = NormalizeAxis(r.input(0).ToInt(), static_cast<int>(first.size()));
    std::vector<int64_t> offset(first.size());
    for (int i = 0; i < r.num_outputs(); ++i) {
      Dispatch<kIndexTypes>(r.input(1).dtype(),
                            [&]<class T>() { std::ranges::copy(offset, r.output(i).mutable_data<T>()); });
      std::vector<int64_t> dims = r.input(1 + i).ToInts();
      offset[axis] += std::exchange(dims[axis], first[axis]);
      if (dims != first)
        Fail("shapes {} and {} cannot be joined along axis {}", ListText(first), ListText(r.input(1 + i).ToInts()),
             axis);
    }
  };
}

// Gives every output the shape of `input` with `lengths(whole length)` along the axis.
void InferPieces(InferContext& c, int input, int axis_input, FunctionRef<std::vector<int64_t>(int64_t)> lengths_of) {
  Shape shape = c.ShapeOfRankBetween(input, 1);
  const std::optional<int64_t> given_axis = c.Int(axis_input);
  if (!shape.has_rank()) return;
  if (!given_axis) {
    for (int i = 0; i < c.num_outputs(); ++i)
      c.set_shape(i, c.num_outputs() == 1 ? shape : Shape::OfRank(shape.rank()));
    return;
  }
  const int axis = NormalizeAxis(*given_axis, shape.rank());
  const std::vector<int64_t> lengths = lengths_of(shape[axis]);
  for (int i = 0; i < c.num_outputs(); ++i) {
    shape.Set(axis, lengths[i]);
    c.set_shape(i, shape);
  }
  if (axis == 0) CutElements(c, input);
}

void InferSplit(InferContext& c) {
  const int count = c.num_outputs();
  InferPieces(c, 1, 0, [&](int64_t whole) {
    Require(whole == kUnknownDim || whole % count == 0, "cannot split a dimension of {} in {} into {} equal parts",
            whole, c.shape(1), count);
    return std::vector<int64_t>(count, whole == kUnknownDim ? whole : whole / count);
  });
}

void InferSplitV(InferContext& c) {
  const int count = c.num_outputs();
  Require(Compatible(c.shape(1), {count}), "size_splits has shape {}, but there are {} outputs", c.shape(1), count);
  const PartialInts sizes = c.Elements(1).value_or(PartialInts(count));
  InferPieces(c, 0, 2, [&](int64_t whole) {
    std::vector<int64_t> lengths(count, kUnknownDim);
    int free_piece = -1;  // The one that is -1.
    int64_t sum = 0;
    for (int i = 0; i < count; ++i) {
      if (sizes[i] == -1) {
        Require(std::exchange(free_piece, i) < 0, "size_splits holds -1 twice");
        continue;
      }
      Require(sizes[i].value_or(0) >= 0, "size_splits holds {}, but a size cannot be negative", sizes[i].value_or(0));
      lengths[i] = sizes[i].value_or(kUnknownDim);
      sum = AddDims(sum, lengths[i]);
    }
    if (sum == kUnknownDim || whole == kUnknownDim) return lengths;
    Require(free_piece < 0 ? sum == whole : sum <= whole, "size_splits adds up to {}, but the dimension to split is {}",
            sum, whole);
    if (free_piece >= 0) lengths[free_piece] = whole - sum;
    return lengths;
  });
}

template <int kInput, int kAxisInput>
Kernel SplitCpu(const PrepareContext& c) {
  const int axis = NormalizeAxis(c.Int(kAxisInput), c.shape(kInput).rank());
  std::vector<int64_t> lengths(c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) lengths[i] = c.output(i).shape[axis];
  return CutKernel(c, kInput, axis, lengths);
}

constexpr OpDef kOps[] = {
    {"Pack", "values: N * T", "output: T", "N: int >= 1; T: type; axis: int = 0", InferPack, PackCpu},
    {"Unpack", "value: T", "output: num * T", "num: int >= 0; T: type; axis: int = 0", InferUnpack, UnpackCpu},
    {"Concat", "concat_dim: int32; values: N * T", "output: T", "N: int >= 2; T: type", InferConcat, ConcatCpu},
    {"ConcatV2", "values: N * T; axis: Tidx", "output: T", "N: int >= 2; T: type; Tidx: {index} = int32", InferConcat,
     ConcatCpu},
    {"ParallelConcat", "values: N * T", "output: T", "N: int >= 1; T: type; shape: shape", InferParallelConcat,
     ParallelConcatCpu},
    {"ConcatOffset", "concat_dim: int32; shape: N * shape_type", "offset: N * shape_type",
     "N: int >= 2; shape_type: {index} = int32", InferConcatOffset, ConcatOffsetCpu},
    {"Split", "split_dim: int32; value: T", "output: num_split * T", "num_split: int >= 1; T: type", InferSplit,
     SplitCpu<1, 0>},
    {"SplitV", "value: T; size_splits: Tlen; split_dim: int32", "output: num_split * T",
     "num_split: int >= 1; T: type; Tlen: {index, int8} = int64", InferSplitV, SplitCpu<0, 2>},
};

}  // namespace

std::span<const OpDef> JoinOps() { return kOps; }

}  // namespace tensorctl
