// Ops that read a tensor's shape, or give its elements another.
#include <limits>

#include "lib/ops/op.h"

namespace tensorctl {
namespace {

std::optional<int64_t> AsElement(int64_t dim, DType dtype) {
  if (dim == kUnknownDim) return std::nullopt;
  Require(dtype == DType::kInt64 || dim <= std::numeric_limits<int32_t>::max(), "{} does not fit in int32", dim);
  return dim;
}

void InferShape(InferContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) {
    TensorInfo& output = c.output(i);
    output.shape = {c.shape(i).has_rank() ? c.shape(i).rank() : kUnknownDim};
    for (int64_t dim : c.shape(i).dims()) output.elements.push_back(AsElement(dim, output.dtype));
    if (c.shape(i).rank() == 0) output.value = Tensor(output.dtype, {0});
  }
}

void InferSize(InferContext& c) {
  c.set_shape(0, {});
  c.output(0).elements = {AsElement(c.shape(0).size(), c.output(0).dtype)};
}

void InferRank(InferContext& c) {
  c.set_shape(0, {});
  c.output(0).elements = {AsElement(c.shape(0).rank(), DType::kInt32)};
}

// With the input's shape known, inference has found the whole answer.
Kernel InferredValuesCpu(const PrepareContext& c) {
  std::vector<Tensor> values(c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) values[i] = c.output(i).value;
  return [values](RunContext& r) {
    for (int i = 0; i < r.num_outputs(); ++i) r.set_output(i, values[i]);
  };
}

void InferReshape(InferContext& c) {
  c.ShapeOfRankBetween(1, 0, 1);
  const std::optional<PartialInts> target = c.Elements(1);
  if (!target) return;
  Shape shape = Shape::OfRank(std::ssize(*target));
  int free_axis = -1;  // The one that is -1.
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!(*target)[axis]) continue;
    const int64_t dim = *(*target)[axis];
    Require(dim >= -1, "the new shape holds {}, but a dimension cannot be negative", dim);
    Require(dim >= 0 || free_axis < 0, "the new shape holds -1 twice");
    if (dim < 0) free_axis = axis;
    shape.Set(axis, dim);
  }
  const auto require_fit = [&](bool fits) {
    Require(fits, "cannot reshape {} ({} elements) to {}", c.shape(0), c.shape(0).size(), shape);
  };
  const auto unknown_axes = std::ranges::count(shape.dims(), kUnknownDim);
  if (c.shape(0).is_known() && unknown_axes == 1) {
    // As in TensorFlow, zeros are left out of both products when the new shape has one.
    const bool has_zero = shape.size() == 0;
    const auto product = [&](const Shape& of) {
      int64_t result = 1;
      for (int64_t dim : of.dims()) result = dim > 0 || (dim == 0 && !has_zero) ? MultiplyDims(result, dim) : result;
      return result;
    };
    const int64_t missing = product(c.shape(0)) / product(shape);
    require_fit(has_zero || missing * product(shape) == c.shape(0).size());
    if (!has_zero || free_axis >= 0)
      shape.Set(std::ranges::find(shape.dims(), kUnknownDim) - shape.dims().begin(), missing);
  }
  require_fit(Compatible(c.shape(0).size(), shape.size()));
  c.set_shape(0, shape);
}

void InferExpandDims(InferContext& c) {
  const std::optional<int64_t> axis = c.Int(1);
  Shape shape = c.shape(0);
  if (!shape.has_rank()) return;
  if (!axis) return c.set_shape(0, Shape::OfRank(shape.rank() + 1));
  shape.Insert(NormalizeAxis(*axis, shape.rank() + 1), 1);
  c.set_shape(0, shape);
}

void InferSqueeze(InferContext& c) {
  const Shape& input = c.shape(0);
  const std::vector<int64_t> axes = c.attrs().Ints("squeeze_dims");
  if (!input.has_rank() || (axes.empty() && !input.is_known())) return;
  std::vector<bool> named(input.rank());
  for (int64_t axis : axes) {
    named[NormalizeAxis(axis, input.rank())] = true;
    Require(Compatible(input[axis], 1), "cannot squeeze axis {} of {}, which is not 1", axis, input);
  }
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() ? input[axis] != 1 : !named[axis]) shape.Append(input[axis]);
  }
  c.set_shape(0, shape);
}

constexpr OpDef kOps[] = {
    {.name = "Shape",
     .inputs = "input: T",
     .outputs = "output: out_type",
     .attrs = "T: type; out_type: {index} = int32",
     .infer = InferShape,
     .cpu = InferredValuesCpu},
    {.name = "ShapeN",
     .inputs = "input: N * T",
     .outputs = "output: N * out_type",
     .attrs = "N: int >= 1; T: type; out_type: {index} = int32",
     .infer = InferShape,
     .cpu = InferredValuesCpu},
    {.name = "Size",
     .inputs = "input: T",
     .outputs = "output: out_type",
     .attrs = "T: type; out_type: {index} = int32",
     .infer = InferSize,
     .cpu = InferredValuesCpu},
    {.name = "Rank",
     .inputs = "input: T",
     .outputs = "output: int32",
     .attrs = "T: type",
     .infer = InferRank,
     .cpu = InferredValuesCpu},
    {.name = "Reshape",
     .inputs = "tensor: T; shape: Tshape",
     .outputs = "output: T",
     .attrs = "T: type; Tshape: {index} = int32",
     .infer = InferReshape,
     .traits = kView},
    {.name = "ExpandDims",
     .inputs = "input: T; dim: Tdim",
     .outputs = "output: T",
     .attrs = "T: type; Tdim: {index} = int32",
     .infer = InferExpandDims,
     .traits = kView},
    {.name = "Squeeze",
     .inputs = "input: T",
     .outputs = "output: T",
     .attrs = "T: type; squeeze_dims: list(int) >= 0 = []",
     .infer = InferSqueeze,
     .traits = kView},
};

}  // namespace

std::span<const OpDef> ShapeOps() { return kOps; }

}  // namespace tensorctl
