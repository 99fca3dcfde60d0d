// Sparse ops that move entries and do no arithmetic on them.
#include <functional>
#include <utility>

#include "lib/base/cast.h"
#include "lib/ops/sparse/sparse.h"

namespace tensorctl {
namespace {

void InferSparseToDense(InferContext& c) {
  const Shape& indices = c.ShapeOfRankBetween(0, 0, 2);
  const int64_t rank = c.ShapeOfRank(1, 1)[0];
  const Shape& values = c.ShapeOfRankBetween(2, 0, 1);
  c.RequireScalar(3);
  if (indices.has_rank()) {
    MergeDims(indices.rank() == 2 ? indices[1] : 1, rank, "the ranks of the indices and of output_shape");
    if (values.rank() == 1)
      MergeDims(indices.rank() > 0 ? indices[0] : 1, values[0], "the numbers of indices and values");
  }
  c.set_shape(0, c.ShapeFromValue(1));
}

Kernel SparseToDenseCpu(const PrepareContext& c) {
  const Shape matrix = {c.shape(0).rank() > 0 ? c.shape(0)[0] : 1, c.output(0).shape.rank()};
  return [matrix, validate = c.attrs().Bool("validate_indices")](RunContext& r) {
    Tensor& dense = r.output(0);
    const Sparse sparse{Cast(r.input(0), DType::kInt64).Reshaped(matrix), r.input(2), dense.shape()};
    const std::vector<int64_t> positions = sparse.Positions();
    if (validate) sparse.RequireOrdered();
    FillElements(r.input(3), 0, dense, 0, dense.size());
    for (size_t i = 0; i < positions.size(); ++i)
      CopyElements(sparse.values, sparse.values.rank() * i, dense, positions[i], 1);
  };
}

void InferReorder(InferContext& c) { SetSparseOutput(c, 0, InferSparseInput(c, 0)); }

Kernel ReorderCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { Sparse::OfInput(r, 0).Sorted().SetOutput(r, 0); };
}

void InferReshape(InferContext& c) {
  const Shape indices = c.ShapeOfRank(0, 2);
  MergeDims(indices[1], c.ShapeOfRank(1, 1)[0], "the ranks of the indices and of input_shape");
  c.set_shape(1, c.ShapeOfRank(2, 1));
  c.set_shape(0, {indices[0], c.output(1).shape[0]});
}

Shape ResolvedShape(const Shape& from, std::vector<int64_t> dims) {
  const std::vector<int64_t> given = dims;
  if (const auto free = std::ranges::find(dims, -1); free != dims.end()) {
    *free = 1;
    const int64_t others = Shape(dims).is_known() ? Shape(dims).size() : 0;
    *free = others > 0 ? from.size() / others : -1;
  }
  Shape shape(std::move(dims));
  if (!shape.is_known() || shape.size() != from.size()) Fail("cannot reshape {} to {}", from, ListText(given));
  return shape;
}

Kernel ReshapeCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Sparse in{r.input(0), {}, DenseShapeOf(r.input(1))};
    const Shape shape = ResolvedShape(in.shape, r.input(2).ToInts());
    r.set_output(1, Tensor::Vector(shape.dims()));
    if (shape == in.shape) return r.set_output(0, in.indices);
    const std::vector<int64_t> strides = StridesOf(shape);
    auto* out = r.output(0).mutable_data<int64_t>();
    for (int64_t position : in.Positions()) {
      for (const int64_t stride : strides) {
        *out++ = position / stride;
        position %= stride;
      }
    }
  };
}

void InferSlice(InferContext& c) {
  int64_t rank = InferSparseInput(c, 0).rank;
  for (int i : {3, 4}) rank = MergeDims(rank, c.ShapeOfRank(i, 1)[0], "the rank and the length of start or size");
  SetSparseOutput(c, 0, {.rank = rank});
}

Kernel SliceCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Sparse in = Sparse::OfInput(r, 0);
    const std::vector<int64_t> start = r.input(3).ToInts();
    Shape size = DenseShapeOf(r.input(4));
    for (int axis = 0; axis < in.rank(); ++axis)
      size.Set(axis, std::clamp<int64_t>(in.shape[axis] - start[axis], 0, size[axis]));
    std::vector<int64_t> inside;
    for (int64_t i = 0; i < in.count(); ++i) {
      bool is_inside = true;
      for (int axis = 0; axis < in.rank(); ++axis)
        is_inside &= static_cast<uint64_t>(in.index(i)[axis] - start[axis]) < static_cast<uint64_t>(size[axis]);
      if (is_inside) inside.push_back(i);
    }
    Sparse out = in.Select(inside);
    out.shape = size;
    for (int64_t i = 0; i < out.count(); ++i)
      std::ranges::transform(out.index(i), start, out.mutable_index(i).begin(), std::minus());
    out.SetOutput(r, 0);
  };
}

void InferSplit(InferContext& c) {
  c.RequireScalar(0);
  const int64_t rank = InferSparseInput(c, 1).rank;
  const int parts = c.num_outputs() / 3;
  for (int i = 0; i < parts; ++i) SetSparseOutput(c, i, {.rank = rank}, parts);
}

// When the axis does not divide evenly, the first parts are one longer.
Kernel SplitCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Sparse in = Sparse::OfInput(r, 1);
    const int axis = NormalizeAxis(r.input(0).ToInt(), in.RequireInBounds().rank());
    const int parts = r.num_outputs() / 3;
    const int64_t extent = in.shape[axis];
    Require(parts <= extent, "cannot split axis {} of {} into {} parts", axis, in.shape, parts);
    std::vector<int64_t> starts(parts + 1);
    for (int64_t k = 0; k <= parts; ++k) starts[k] = extent / parts * k + std::min(k, extent % parts);
    std::vector<std::vector<int64_t>> entries(parts);
    for (int64_t i = 0; i < in.count(); ++i)
      entries[std::ranges::upper_bound(starts, in.index(i)[axis]) - starts.begin() - 1].push_back(i);
    for (int k = 0; k < parts; ++k) {
      Sparse part = in.Select(entries[k]);
      part.shape.Set(axis, starts[k + 1] - starts[k]);
      for (int64_t i = 0; i < part.count(); ++i) part.mutable_index(i)[axis] -= starts[k];
      part.SetOutput(r, k, parts);
    }
  };
}

void InferConcat(InferContext& c) {
  const int parts = c.num_inputs() / 3;
  SparseSize total{.count = 0};
  for (int i = 0; i < parts; ++i) {
    const SparseSize part = InferSparseInput(c, i, parts);
    total = {AddDims(total.count, part.count), MergeDims(total.rank, part.rank, "the ranks of the inputs")};
  }
  SetSparseOutput(c, 0, total);
}

Kernel ConcatCpu(const PrepareContext& c) {
  const int parts = c.num_inputs() / 3;
  return [parts, axis = NormalizeAxis(c.attrs().Int("concat_dim"), c.shape(0)[1])](RunContext& r) {
    std::vector<Tensor> indices;
    std::vector<Tensor> values;
    Shape shape = DenseShapeOf(r.input(2 * parts));
    int64_t extent = 0;
    for (int k = 0; k < parts; ++k) {
      Sparse part = Sparse::OfInput(r, k, parts);
      shape.Set(axis, part.shape[axis]);
      Require(part.shape == shape, "input {} has shape {}, but must have {} to be joined along axis {}", k, part.shape,
              shape, axis);
      part.indices = part.indices.Clone();
      for (int64_t i = 0; i < part.count(); ++i) part.mutable_index(i)[axis] += extent;
      extent = AddDims(extent, shape[axis]);
      indices.push_back(part.indices);
      values.push_back(part.values);
    }
    shape.Set(axis, extent);
    Sparse{JoinRows(indices, DType::kInt64, {shape.rank()}), JoinRows(values, values[0].dtype(), {}), shape}
        .Sorted()
        .SetOutput(r, 0);
  };
}

// The ragged form has row numbers for indices, and the number of rows for a shape.
enum FilledForm { kSparse, kRagged };

void InferFillEmptyRows(InferContext& c) {
  c.RequireScalar(3);
  if (c.op().variant == kSparse) {
    const SparseSize size = InferSparseInput(c, 0);
    Require(size.rank != 0, "dense_shape is empty");
    c.set_shape(0, {kUnknownDim, size.rank});
    c.set_shape(3, {size.count});
  } else {
    c.RequireScalar(2);
    c.set_shape(0, {kUnknownDim});
    c.set_shape(3, MergeShapes(c.ShapeOfRank(0, 1), c.shape(1), "the shapes of value_rowids and values"));
  }
  c.set_shape(1, {kUnknownDim});
  // Not ShapeFromValue: the other dimensions change with every batch of text, and do not matter.
  const std::optional<PartialInts> dims = c.input(2).KnownElements();
  c.set_shape(2, {dims && !dims->empty() ? dims->front().value_or(kUnknownDim) : kUnknownDim});
}

Kernel FillEmptyRowsCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Shape shape = DenseShapeOf(r.input(2));
    const Sparse in{r.input(0).Reshaped({r.input(1).size(), shape.rank()}), r.input(1), shape};
    const std::span<bool> is_empty = r.Allocate(2, {shape[0]}).mutable_values<bool>();
    std::vector<int64_t> next(shape[0]);
    for (int64_t i = 0; i < in.count(); ++i) {
      const int64_t row = in.index(i)[0];
      Require(row >= 0 && row < shape[0], "entry {} is in row {}, outside [0, {})", i, row, shape[0]);
      ++next[row];
    }
    int64_t total = 0;
    for (size_t row = 0; row < next.size(); ++row) {
      is_empty[row] = next[row] == 0;
      total += std::max<int64_t>(std::exchange(next[row], total), 1);
    }
    std::vector<int64_t> sources(total, -1);
    auto* destinations = r.output(3).mutable_data<int64_t>();
    for (int64_t i = 0; i < in.count(); ++i) sources[destinations[i] = next[in.index(i)[0]]++] = i;
    Sparse out = in.Select(sources);
    for (int64_t row = 0; row < shape[0]; ++row) {
      if (!is_empty[row]) continue;
      out.mutable_index(next[row])[0] = row;
      CopyElements(r.input(3), 0, out.values, next[row], 1);
    }
    r.set_output(0, r.input(0).rank() == 1 ? out.indices.Reshaped({total}) : out.indices);
    r.set_output(1, out.values);
  };
}

constexpr OpDef kOps[] = {
    {.name = "SparseToDense",
     .inputs = "sparse_indices: Tindices; output_shape: Tindices; sparse_values: T; default_value: T",
     .outputs = "dense: T",
     .attrs = "validate_indices: bool = true; T: type; Tindices: {index}",
     .infer = InferSparseToDense,
     .cpu = SparseToDenseCpu},
    {.name = "SparseReorder",
     .inputs = "input_indices: int64; input_values: T; input_shape: int64",
     .outputs = "output_indices: int64; output_values: T",
     .attrs = "T: type",
     .infer = InferReorder,
     .cpu = ReorderCpu},
    {.name = "SparseReshape",
     .inputs = "input_indices: int64; input_shape: int64; new_shape: int64",
     .outputs = "output_indices: int64; output_shape: int64",
     .infer = InferReshape,
     .cpu = ReshapeCpu},
    {.name = "SparseSlice",
     .inputs = "indices: int64; values: T; shape: int64; start: int64; size: int64",
     .outputs = "output_indices: int64; output_values: T; output_shape: int64",
     .attrs = "T: type",
     .infer = InferSlice,
     .cpu = SliceCpu},
    {.name = "SparseSplit",
     .inputs = "split_dim: int64; indices: int64; values: T; shape: int64",
     .outputs = "output_indices: num_split * int64; output_values: num_split * T; output_shape: num_split * int64",
     .attrs = "num_split: int >= 1; T: type",
     .infer = InferSplit,
     .cpu = SplitCpu},
    {.name = "SparseConcat",
     .inputs = "indices: N * int64; values: N * T; shapes: N * int64",
     .outputs = "output_indices: int64; output_values: T; output_shape: int64",
     .attrs = "concat_dim: int; N: int >= 2; T: type",
     .infer = InferConcat,
     .cpu = ConcatCpu},
    {.name = "SparseFillEmptyRows",
     .inputs = "indices: int64; values: T; dense_shape: int64; default_value: T",
     .outputs = "output_indices: int64; output_values: T; empty_row_indicator: bool; reverse_index_map: int64",
     .attrs = "T: type",
     .infer = InferFillEmptyRows,
     .cpu = FillEmptyRowsCpu,
     .variant = kSparse},
    {.name = "RaggedFillEmptyRows",
     .inputs = "value_rowids: int64; values: T; nrows: int64; default_value: T",
     .outputs = "output_value_rowids: int64; output_values: T; empty_row_indicator: bool; reverse_index_map: int64",
     .attrs = "T: type",
     .infer = InferFillEmptyRows,
     .cpu = FillEmptyRowsCpu,
     .variant = kRagged},
};

}  // namespace

std::span<const OpDef> SparseRearrangingOps() { return kOps; }

}  // namespace tensorctl
