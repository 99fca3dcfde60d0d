// Ragged tensors: values, and for each ragged axis the row splits that divide the next level.
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/common/broadcast.h"
#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/sparse/row_splits.h"
#include "lib/ops/sparse/sparse.h"

namespace tensorctl {
namespace {

// Also what a variant holds.
struct Ragged : Object {
  std::vector<RowSplits> nested;  // Outermost first.
  Tensor values;

  // From the first `levels` inputs and the one after them.
  static Ragged OfInput(const RunContext& r, int levels) {
    Ragged ragged;
    ragged.values = r.input(levels);
    ragged.nested.resize(levels);
    for (int level = levels - 1; level >= 0; --level)
      ragged.nested[level] = CheckedSplits(r.input(level), ragged.Rows(level + 1));
    return ragged;
  }

  void SetOutput(RunContext& r) const {
    Require(std::ssize(nested) + 1 == r.num_outputs(), "the result has ragged rank {}, but the node says {}",
            nested.size(), r.num_outputs() - 1);
    for (int level = 0; level < std::ssize(nested); ++level) {
      Tensor& splits = r.Allocate(level, {std::ssize(nested[level])});
      Require(splits.dtype() == DType::kInt64 || nested[level].back() <= std::numeric_limits<int32_t>::max(),
              "{} values are too many for int32 splits", nested[level].back());
      CastElements(Tensor::Vector(nested[level]), splits);
    }
    r.set_output(r.num_outputs() - 1, values);
  }

  int64_t Rows(size_t level) const { return level < nested.size() ? std::ssize(nested[level]) - 1 : values.dim(0); }

  Ragged Gathered(std::vector<int64_t> rows) const {
    Ragged result;
    for (const RowSplits& splits : nested) {
      RowSplits& new_splits = result.nested.emplace_back(1, 0);
      std::vector<int64_t> children;
      for (const int64_t row : rows) {
        for (int64_t child = splits[row]; child < splits[row + 1]; ++child) children.push_back(child);
        new_splits.push_back(std::ssize(children));
      }
      rows = std::move(children);
    }
    const Shape block = values.shape().Slice(1);
    result.values = Tensor(values.dtype(), Shape{std::ssize(rows)} + block);
    GatherRows(values, rows, block.size(), result.values);
    return result;
  }

  // Divides the outermost rows evenly, so that they have this shape.
  void SplitOuterAxis(const Shape& shape) {
    for (int axis = shape.rank() - 1; axis > 0; --axis) {
      RowSplits splits(shape.size(0, axis) + 1);
      for (int64_t i = 0; i < std::ssize(splits); ++i) splits[i] = i * shape[axis];
      nested.insert(nested.begin(), std::move(splits));
    }
  }
};

// The shape of each of the values.
Shape InferRaggedInput(const InferContext& c, int levels) {
  for (int level = 0; level < levels; ++level) c.ShapeOfRank(level, 1);
  return c.ShapeOfRankBetween(levels, 1).Slice(1);
}

void SetRaggedOutput(InferContext& c, const Shape& block) {
  for (int i = 0; i + 1 < c.num_outputs(); ++i) c.set_shape(i, {kUnknownDim});
  c.set_shape(c.num_outputs() - 1, Shape{kUnknownDim} + block);
}

void InferGather(InferContext& c) {
  const int levels = c.num_inputs() - 2;
  c.ShapeOfRank(levels + 1, std::max(c.num_outputs() - levels, 0));
  SetRaggedOutput(c, InferRaggedInput(c, levels));
}

Kernel GatherCpu(const PrepareContext& c) {
  return [levels = c.num_inputs() - 2](RunContext& r) {
    const Ragged params = Ragged::OfInput(r, levels);
    const Tensor& indices = r.input(levels + 1);
    Ragged result = params.Gathered(CheckedIndices(indices, params.Rows(0)));
    if (indices.rank() == 0) result.nested.erase(result.nested.begin());
    result.SplitOuterAxis(indices.shape());
    result.SetOutput(r);
  };
}

void InferRange(InferContext& c) {
  int64_t rows = kUnknownDim;
  for (int i = 0; i < 3; ++i) {
    if (c.ShapeOfRankBetween(i, 0, 1).rank() == 1)
      rows = MergeDims(rows, c.shape(i)[0], "the lengths of starts, limits and deltas");
  }
  if (c.shape(0).rank() == 0 && c.shape(1).rank() == 0 && c.shape(2).rank() == 0) rows = 1;
  c.set_shape(0, {AddDims(rows, 1)});
  c.set_shape(1, {kUnknownDim});
}

template <class T>
int64_t RangeSize(T start, T limit, T delta) {
  Require(delta != 0, "a delta is zero");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  double size = 0;
  if constexpr (std::is_integral_v<T>) {
    const uint64_t distance = static_cast<uint64_t>(std::max(start, limit)) - std::min(start, limit);
    const uint64_t steps = (distance - 1) / (delta > 0 ? delta : 0 - static_cast<uint64_t>(delta)) + 1;
    size = static_cast<double>(steps);
  } else {
    size = std::ceil((limit - start) / delta);
  }
  Require(size < 0x1p52, "the range from {} to {} by {} is too long", start, limit, delta);
  return static_cast<int64_t>(size);
}

Kernel RangeCpu(const PrepareContext& c) {
  return [rows = c.output(0).shape[0] - 1](RunContext& r) {
    Ragged result;
    RowSplits& splits = result.nested.emplace_back(1, 0);
    Dispatch<kFloats | kIndexTypes>(r.input(0).dtype(), [&]<class T>() {
      const auto at = [&](int i, int64_t row) { return r.input(i).data<T>()[r.input(i).rank() * row]; };
      for (int64_t row = 0; row < rows; ++row)
        splits.push_back(AddDims(splits.back(), RangeSize(at(0, row), at(1, row), at(2, row))));
      Require(r.output(0).dtype() == DType::kInt64 || splits.back() <= std::numeric_limits<int32_t>::max(),
              "{} values are too many for int32 splits", splits.back());
      result.values = Tensor(kDTypeOf<T>, {splits.back()});
      T* out = result.values.mutable_data<T>();
      for (int64_t row = 0; row < rows; ++row) {
        const T delta = at(2, row);
        T value = at(0, row);
        for (int64_t i = splits[row]; i < splits[row + 1]; ++i, value += delta) out[i] = value;
      }
    });
    result.SetOutput(r);
  };
}

void InferToSparse(InferContext& c) {
  const int levels = c.num_inputs() - 1;
  const Shape block = InferRaggedInput(c, levels);
  SetSparseOutput(c, 0, {c.shape(levels).size(), AddDims(block.rank(), levels + 1)});
}

Kernel ToSparseCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Ragged in = Ragged::OfInput(r, r.num_inputs() - 1);
    const auto [indices, shape] = SparseFromSplits(in.nested, in.values.shape().Slice(1));
    r.set_output(0, indices);
    r.set_output(1, in.values.Reshaped({in.values.size()}));
    r.set_output(2, shape);
  };
}

constexpr int kFirstPartition = 3;

// For each ragged axis, whether it is given as each value's row number and not as row splits. The number
// of outermost rows may come before them.
std::vector<bool> AxesByRowIds(const NodeContext& c) {
  const std::vector<std::string> types = c.attrs().Strings("row_partition_types");
  Require(std::ssize(types) == c.num_inputs() - kFirstPartition, "it has {} partition types for {} partitions",
          types.size(), c.num_inputs() - kFirstPartition);
  std::vector<bool> by_ids;
  for (size_t i = types[0] == "FIRST_DIM_SIZE" ? 1 : 0; i < types.size(); ++i) {
    by_ids.push_back(i > 0 && types[i] == "VALUE_ROWIDS");
    Require(by_ids.back() || types[i] == "ROW_SPLITS", "partition {} cannot be of type {}", i, types[i]);
  }
  Require(!by_ids.empty(), "it has no ragged axis");
  return by_ids;
}

void InferToDense(InferContext& c) {
  const int levels = static_cast<int>(AxesByRowIds(c).size());
  const Shape block = c.ShapeOfRankBetween(1, 1).Slice(1);
  const Shape filled = BroadcastShapes(c.shape(2), block);
  Require(Compatible(filled, block), "default_value has shape {}, which does not broadcast to {}", c.shape(2), block);
  Shape shape = Shape::OfRank(levels + 1) + block;
  // A scalar, or a dimension of -1, asks for what the values need.
  if (c.ShapeOfRankBetween(0, 0, 1).rank() != 0) {
    const std::optional<PartialInts> dims = c.Elements(0);
    Shape given = Shape::OfRank(dims ? std::ssize(*dims) : -1);
    for (int axis = 0; axis < given.rank(); ++axis) given.Set(axis, (*dims)[axis].value_or(kUnknownDim));
    shape = MergeShapes(given, shape, "shape and that of the ragged tensor");
  }
  c.set_shape(0, shape);
}

RowSplits SplitsFromRowIds(const Tensor& tensor, int64_t rows) {
  const std::vector<int64_t> ids = CheckedIndices(tensor, rows, "value_rowids");
  Require(tensor.rank() == 1 && std::ranges::is_sorted(ids), "value_rowids must be a sorted vector");
  RowSplits splits;
  for (int64_t i = 0; i < std::ssize(ids); ++i) splits.resize(ids[i] + 1, i);
  splits.resize(rows + 1, std::ssize(ids));
  return splits;
}

Tensor Broadcast(const Tensor& tensor, const Shape& shape) {
  Tensor result(tensor.dtype(), shape);
  const BroadcastPlan plan(shape, std::span(&tensor.shape(), 1));
  plan.ForEachRun(0, plan.size(), [&](int64_t first, int64_t count, const int64_t* offsets) {
    (plan.last_stride(0) == 0 ? FillElements : CopyElements)(tensor, offsets[0], result, first, count);
  });
  return result;
}

Kernel ToDenseCpu(const PrepareContext& c) {
  return [by_ids = AxesByRowIds(c), wanted = c.output(0).shape](RunContext& r) {
    const int levels = static_cast<int>(by_ids.size());
    const int first = r.num_inputs() - levels;
    const Tensor& values = r.input(1);
    int64_t rows = first > kFirstPartition ? DenseShapeOf(r.input(kFirstPartition))[0]
                                           : std::max<int64_t>(r.input(first).size() - 1, 0);
    Shape shape = wanted;
    if (shape[0] == kUnknownDim) shape.Set(0, rows);
    std::vector<RowSplits> nested;
    for (int level = 0; level < levels; ++level) {
      const Tensor& partition = r.input(first + level);
      const std::vector<int64_t> numbers = partition.ToInts();
      const RowSplits& splits =
          nested.emplace_back(by_ids[level] ? SplitsFromRowIds(partition, rows)
                                            : CheckedSplits(partition, numbers.empty() ? 0 : numbers.back()));
      MergeDims(rows, std::ssize(splits) - 1, "the numbers of rows in one partition and the next");
      rows = splits.back();
      if (shape[level + 1] == kUnknownDim) shape.Set(level + 1, LongestRow(splits));
    }
    MergeDims(rows, values.dim(0), "the numbers of values that are partitioned and given");
    Tensor dense = Broadcast(r.input(2), shape);
    const std::vector<int64_t> strides = StridesOf(shape);
    // The rows of each level that are inside the result, and where they start in it.
    std::vector<std::pair<int64_t, int64_t>> placed;
    for (int64_t row = 0; row < std::min(shape[0], std::ssize(nested[0]) - 1); ++row)
      placed.emplace_back(row, row * strides[0]);
    for (int level = 0; level < levels; ++level) {
      const int64_t stride = strides[level + 1];
      for (const auto& [row, offset] : std::exchange(placed, {})) {
        const int64_t start = nested[level][row];
        const int64_t length = std::min(nested[level][row + 1] - start, shape[level + 1]);
        if (level + 1 == levels) CopyElements(values, start * stride, dense, offset, length * stride);
        for (int64_t i = 0; level + 1 < levels && i < length; ++i) placed.emplace_back(start + i, offset + i * stride);
      }
    }
    r.set_output(0, dense);
  };
}

void InferToVariant(InferContext& c) {
  const int levels = c.num_inputs() - 1;
  if (!c.attrs().Bool("batched_input")) {
    if (levels > 0) InferRaggedInput(c, levels);
    return InferScalars(c);
  }
  InferRaggedInput(c, levels);
  const int64_t first = c.shape(0)[0];
  c.set_shape(0, {levels > 0 && first > 0 ? first - 1 : first});
}

Kernel ToVariantCpu(const PrepareContext& c) {
  return [batched = c.attrs().Bool("batched_input")](RunContext& r) {
    Ragged in = Ragged::OfInput(r, r.num_inputs() - 1);
    const std::span<Handle> out = r.output(0).mutable_values<Handle>();
    for (int64_t row = 0; batched && row < std::ssize(out); ++row) {
      Ragged part = in.Gathered({row});
      if (part.nested.empty()) {
        part.values = part.values.Reshaped(part.values.shape().Slice(1));
      } else {
        part.nested.erase(part.nested.begin());
      }
      out[row] = std::make_shared<Ragged>(std::move(part));
    }
    if (batched) return;
    in.values = in.values.Owned();
    out[0] = std::make_shared<Ragged>(std::move(in));
  };
}

void InferFromVariant(InferContext& c) {
  const int64_t inner = c.attrs().Int("input_ragged_rank");
  const int64_t outer = c.num_outputs() - 1;
  if (inner >= 0 && c.shape(0).has_rank() && outer > 0)
    MergeDims(inner + c.shape(0).rank(), outer, "the ragged ranks of the stacked input and of the output");
  SetRaggedOutput(c, Shape::Unknown());
}

// Stacks the elements, which gives one more ragged axis for each axis of the input.
Kernel FromVariantCpu(const PrepareContext& c) {
  const int64_t outer = c.num_outputs() - 1;
  const int64_t levels = std::max<int64_t>(outer - c.shape(0).rank(), 0);
  return [=, dtype = c.output(outer).dtype](RunContext& r) {
    const Tensor& encoded = r.input(0);
    Ragged result;
    result.nested.assign(levels + 1, {0});
    std::vector<Tensor> parts;
    for (const Handle& handle : encoded.values<Handle>()) {
      const auto* part = dynamic_cast<const Ragged*>(handle.get());
      if (part == nullptr || std::ssize(part->nested) != levels)
        Fail("an element is not a ragged tensor of ragged rank {}", levels);
      if (encoded.rank() == 0) return part->SetOutput(r);
      parts.push_back(outer == 0 ? part->values.Reshaped(Shape{1} + part->values.shape()) : part->values);
      if (outer > 0) result.nested[0].push_back(result.nested[0].back() + part->Rows(0));
      for (int64_t level = 0; level < levels; ++level) {
        RowSplits& splits = result.nested[level + 1];
        const int64_t offset = splits.back();
        for (const int64_t split : std::span(part->nested[level]).subspan(1)) splits.push_back(offset + split);
      }
    }
    result.values = JoinRows(parts, dtype, parts.empty() ? Shape() : parts[0].shape().Slice(1));
    outer == 0 ? result.nested.clear() : result.SplitOuterAxis(encoded.shape());
    result.SetOutput(r);
  };
}

constexpr OpDef kOps[] = {
    {.name = "RaggedGather",
     .inputs = "params_nested_splits: PARAMS_RAGGED_RANK * Tsplits; params_dense_values: Tvalues; indices: Tindices",
     .outputs = "output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits; output_dense_values: Tvalues",
     .attrs = "Tvalues: type; Tindices: {index}; Tsplits: {index} = int64; PARAMS_RAGGED_RANK: int >= 1; "
              "OUTPUT_RAGGED_RANK: int >= 0",
     .infer = InferGather,
     .cpu = GatherCpu},
    {.name = "RaggedRange",
     .inputs = "starts: T; limits: T; deltas: T",
     .outputs = "rt_nested_splits: Tsplits; rt_dense_values: T",
     .attrs = "T: {index, bfloat16, float32, float64} = int32; Tsplits: {index} = int64",
     .infer = InferRange,
     .cpu = RangeCpu,
     .traits = kWidensHalves},
    {.name = "RaggedTensorToSparse",
     .inputs = "rt_nested_splits: RAGGED_RANK * Tsplits; rt_dense_values: T",
     .outputs = "sparse_indices: int64; sparse_values: T; sparse_dense_shape: int64",
     .attrs = "RAGGED_RANK: int >= 1; T: type; Tsplits: {index} = int64",
     .infer = InferToSparse,
     .cpu = ToSparseCpu},
    {.name = "RaggedTensorToTensor",
     .inputs = "shape: Tshape; values: T; default_value: T; row_partition_tensors: num_row_partition_tensors * Tindex",
     .outputs = "result: T",
     .attrs = "T: type; Tindex: {index}; Tshape: {index}; num_row_partition_tensors: int >= 1; row_partition_types: "
              "list(string)",
     .infer = InferToDense,
     .cpu = ToDenseCpu},
    {.name = "RaggedTensorToVariant",
     .inputs = "rt_nested_splits: RAGGED_RANK * Tsplits; rt_dense_values: Tvalues",
     .outputs = "encoded_ragged: variant",
     .attrs = "RAGGED_RANK: int >= 0; Tvalues: type; Tsplits: {index} = int64; batched_input: bool",
     .infer = InferToVariant,
     .cpu = ToVariantCpu},
    {.name = "RaggedTensorFromVariant",
     .inputs = "encoded_ragged: variant",
     .outputs = "output_nested_splits: output_ragged_rank * Tsplits; output_dense_values: Tvalues",
     .attrs = "input_ragged_rank: int >= -1; output_ragged_rank: int >= 0; Tvalues: type; Tsplits: {index} = int64",
     .infer = InferFromVariant,
     .cpu = FromVariantCpu},
};

}  // namespace

std::span<const OpDef> RaggedOps() { return kOps; }

}  // namespace tensorctl
