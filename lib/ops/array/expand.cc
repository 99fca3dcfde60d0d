// Ops that make a tensor larger by padding or repeating it.
#include "lib/base/cast.h"
#include "lib/ops/array/copying.h"

namespace tensorctl {
namespace {

void InferPad(InferContext& c) {
  const Shape paddings = c.ShapeOfRank(1, 2);
  Require(Compatible(paddings, {c.shape(0).rank(), 2}),
          "paddings has shape {}, but must have a pair for each axis of {}", paddings, c.shape(0));
  if (c.num_inputs() > 2) c.RequireScalar(2);
  const int64_t rank = c.shape(0).has_rank() ? c.shape(0).rank() : paddings[0];
  if (rank == kUnknownDim) return;
  Shape shape = Shape::OfRank(rank);
  const PartialInts amounts = c.Elements(1).value_or(PartialInts(2 * rank));
  const auto* mode = c.attrs().FindAs<std::string>("mode");
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t dim = c.shape(0)[axis];
    int64_t padded = dim;
    for (const std::optional<int64_t>& amount : {amounts[2 * axis], amounts[2 * axis + 1]}) {
      const int64_t known = amount.value_or(0);
      Require(known >= 0, "paddings holds {}, but cannot be negative", known);
      if (mode != nullptr && dim != kUnknownDim) {
        Require(known <= dim - (*mode == "REFLECT" ? 1 : 0), "axis {} of {} is too short for a {} padding of {}", axis,
                c.shape(0), *mode, known);
      }
      padded = AddDims(padded, amount.value_or(kUnknownDim));
    }
    shape.Set(axis, padded);
  }
  c.set_shape(0, shape);
}

// The input goes to the middle, and then the borders grow around it from the last axis to the first.
Kernel PadCpu(const PrepareContext& c) {
  const std::vector<int64_t> amounts = c.Ints(1);
  const auto* mode = c.attrs().FindAs<std::string>("mode");
  const int64_t skipped = mode != nullptr && *mode == "REFLECT" ? 1 : 0;
  Shape filled = c.shape(0);
  const int rank = filled.rank();
  Layout place = Layout::Dense(c.output(0).shape);
  for (int axis = 0; axis < rank; ++axis) place.offset += amounts[2 * axis] * place.strides[axis];
  Moves kernel{{{0, 0, {filled, Layout::Dense(filled), place}}}};
  const int source = mode != nullptr ? Moves::kOutput : c.num_inputs() > 2 ? 2 : Moves::kZero;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const int64_t stride = place.strides[axis];
    const auto add_border = [&](int64_t start, int64_t length, int64_t mirrored_start) {
      Shape block = filled;
      block.Set(axis, length);
      Layout mirror{place.offset + mirrored_start * stride, place.strides};
      mirror.strides[axis] = -stride;
      const Layout border{place.offset + start * stride, place.strides};
      if (length > 0)
        kernel.moves.push_back({source, 0, {block, mode != nullptr ? mirror : Layout::Repeated(rank), border}});
    };
    const int64_t before = amounts[2 * axis];
    add_border(-before, before, before - 1 + skipped);
    add_border(filled[axis], amounts[2 * axis + 1], filled[axis] - 1 - skipped);
    place.offset -= before * stride;
    filled.Set(axis, c.output(0).shape[axis]);
  }
  return kernel;
}

void InferTile(InferContext& c) {
  c.ShapeOfRank(1, 1);
  const Shape multiples = c.ShapeFromValue(1);
  const Shape& input = c.shape(0);
  Require(Compatible(multiples.rank(), input.rank()), "multiples has {} elements, but input has shape {}",
          multiples.rank(), input);
  if (!multiples.has_rank() && !input.has_rank()) return;
  Shape shape;
  for (int axis = 0; axis < std::max(multiples.rank(), input.rank()); ++axis)
    shape.Append(MultiplyDims(input[axis], multiples[axis]));
  c.set_shape(0, shape);
}

Kernel TileCpu(const PrepareContext& c) {
  const Shape& input = c.shape(0);
  const std::vector<int64_t> strides = StridesOf(input);
  Shape block;
  Layout from;
  for (int axis = 0; axis < input.rank(); ++axis) {
    block = block + Shape{c.output(0).shape[axis] / input[axis], input[axis]};
    from.strides.insert(from.strides.end(), {0, strides[axis]});
  }
  return CopyKernel({block, from, Layout::Dense(block)});
}

void InferBroadcastTo(InferContext& c) {
  Shape shape = c.ShapeFromValue(1);
  const Shape& input = c.shape(0);
  for (int back = 1; shape.has_rank() && back <= input.rank(); ++back) {
    Require(back <= shape.rank() && (input[-back] == 1 || Compatible(input[-back], shape[-back])),
            "cannot broadcast {} to {}", input, shape);
    if (input[-back] != 1 && input[-back] != kUnknownDim) shape.Set(-back, input[-back]);
  }
  c.set_shape(0, shape);
}

Kernel BroadcastToCpu(const PrepareContext& c) {
  const Shape& shape = c.output(0).shape;
  return CopyKernel({shape, Layout::Broadcast(c.shape(0), shape.rank()), Layout::Dense(shape)});
}

void InferBroadcastArgs(InferContext& c) {
  const int64_t a = c.ShapeOfRank(0, 1)[0];
  const int64_t b = c.ShapeOfRank(1, 1)[0];
  c.set_shape(0, {a == kUnknownDim || b == kUnknownDim ? kUnknownDim : std::max(a, b)});
}

Kernel BroadcastArgsCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Shape a(r.input(0).ToInts());
    const Shape b(r.input(1).ToInts());
    const Shape both = a + b;
    for (int64_t dim : both.dims()) Require(dim >= 0, "a shape holds {}, but a dimension cannot be negative", dim);
    CastElements(Tensor::Vector(BroadcastShapes(a, b).dims()), r.output(0));
  };
}

// The operand of lower rank gets the other's rank: its axes go to broadcast_dims, and the new ones are 1 long.
void InferBroadcastHelper(InferContext& c) {
  const std::optional<std::vector<int64_t>> axes = c.Ints(2);
  if (!axes || !c.shape(0).has_rank() || !c.shape(1).has_rank()) return;
  const int lower = c.shape(0).rank() < c.shape(1).rank() ? 0 : 1;
  const Shape& given = c.shape(lower);
  const int rank = c.shape(1 - lower).rank();
  c.set_shape(1 - lower, c.shape(1 - lower));
  if (axes->empty() && (given.rank() == 0 || given.rank() == rank)) return c.set_shape(lower, given);
  const bool ascends = std::ranges::adjacent_find(*axes, std::greater_equal()) == axes->end();
  Require(std::ssize(*axes) == given.rank() && ascends && axes->front() >= 0 && axes->back() < rank,
          "broadcast_dims is {}, but must place the axes of {} in order among {}", ListText(*axes), given, rank);
  Shape shape(std::vector<int64_t>(rank, 1));
  for (int axis = 0; axis < given.rank(); ++axis) shape.Set((*axes)[axis], given[axis]);
  c.set_shape(lower, shape);
}

Kernel BroadcastHelperCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    for (int i = 0; i < 2; ++i) CopyElements(r.input(i), 0, r.output(i), 0, r.input(i).size());
  };
}

constexpr OpDef kOps[] = {
    {"Pad", "input: T; paddings: Tpaddings", "output: T", "T: type; Tpaddings: {index} = int32", InferPad, PadCpu},
    {"PadV2", "input: T; paddings: Tpaddings; constant_values: T", "output: T", "T: type; Tpaddings: {index} = int32",
     InferPad, PadCpu},
    {"MirrorPad", "input: T; paddings: Tpaddings", "output: T",
     "T: type; Tpaddings: {index} = int32; mode: {'REFLECT', 'SYMMETRIC'}", InferPad, PadCpu},
    {"Tile", "input: T; multiples: Tmultiples", "output: T", "T: type; Tmultiples: {index} = int32", InferTile,
     TileCpu},
    {"BroadcastTo", "input: T; shape: Tidx", "output: T", "T: type; Tidx: {index} = int32", InferBroadcastTo,
     BroadcastToCpu},
    {"BroadcastArgs", "s0: T; s1: T", "r0: T", "T: {index} = int32", InferBroadcastArgs, BroadcastArgsCpu},
    {"XlaBroadcastHelper", "lhs: T; rhs: T; broadcast_dims: Tindices", "lhs_output: T; rhs_output: T",
     "T: {number}; Tindices: {index}", InferBroadcastHelper, BroadcastHelperCpu},
};

}  // namespace

std::span<const OpDef> ExpandOps() { return kOps; }

}  // namespace tensorctl
