// Ops that pick elements by index, from a tensor or a variable, and Where, which finds the indices.
#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/geometry.h"
#include "lib/ops/state/variable.h"

namespace tensorctl {
namespace {

bool ReadsVariable(const NodeContext& c) { return c.op().name.starts_with("Resource"); }

Shape ParamsShape(const NodeContext& c) { return ReadsVariable(c) ? c.input(0).contents().item.shape : c.shape(0); }

Tensor ReadParams(const RunContext& r, bool reads_variable, DType dtype) {
  if (!reads_variable) return r.input(0);
  Tensor params = ObjectOf<Variable>(r.input(0), "a variable").Read();
  Require(params.dtype() == dtype, "the variable is {}, but dtype is {}", params.dtype(), dtype);
  return params;
}

int64_t BatchDims(const NodeContext& c) {
  return c.attrs().Find("batch_dims") != nullptr ? c.attrs().Int("batch_dims") : 0;
}

// With no axis given it is the one after the batch.
GatherAxes ResolveAxes(const Shape& params, const Shape& indices, int64_t batch_dims, std::optional<int64_t> axis) {
  Require(params.rank() > 0, "params is a scalar, but must have rank 1 or more");
  Require(batch_dims >= -indices.rank() && batch_dims <= indices.rank(), "batch_dims is {}, but indices has shape {}",
          batch_dims, indices);
  const int batch_rank = static_cast<int>(batch_dims < 0 ? batch_dims + indices.rank() : batch_dims);
  const int index = NormalizeAxis(axis.value_or(batch_rank), params.rank());
  Require(batch_rank <= index, "batch_dims is {}, but cannot be past axis {}", batch_rank, index);
  return {batch_rank, index};
}

Shape GatheredShape(const Shape& params, const Shape& indices, GatherAxes axes) {
  return MergeShapes(params.Slice(0, axes.batch_rank), indices.Slice(0, axes.batch_rank),
                     "the batch dimensions of params and indices") +
         params.Slice(axes.batch_rank, axes.axis) + indices.Slice(axes.batch_rank) + params.Slice(axes.axis + 1);
}

void InferGather(InferContext& c) {
  const Shape params = ParamsShape(c);
  const Shape& indices = c.shape(1);
  const bool has_axis = c.num_inputs() > 2;
  const std::optional<int64_t> axis = has_axis ? c.Int(2) : std::nullopt;
  if (!params.has_rank() || !indices.has_rank()) return;
  if (has_axis && !axis) {
    const int batch_rank = ResolveAxes(params, indices, BatchDims(c), -1).batch_rank;
    return c.set_shape(0, Shape::OfRank(params.rank() + indices.rank() - 1 - batch_rank));
  }
  c.set_shape(0, GatheredShape(params, indices, ResolveAxes(params, indices, BatchDims(c), axis)));
  const PartialInts& elements = c.input(0).elements;
  if (elements.empty() || params.rank() != 1 || !c.input(1).value) return;
  for (int64_t index : CheckedIndices(c.input(1).value, params[0])) c.output(0).elements.push_back(elements[index]);
}

std::optional<int64_t> GivenAxis(const PrepareContext& c) {
  return c.num_inputs() > 2 ? std::optional(c.Int(2)) : std::nullopt;
}

Kernel GatherCpu(const PrepareContext& c) {
  return [axis = GivenAxis(c), batch_dims = BatchDims(c), reads_variable = ReadsVariable(c),
          dtype = c.output(0).dtype](RunContext& r) {
    const Tensor params = ReadParams(r, reads_variable, dtype);
    const Shape& shape = params.shape();
    const Tensor& indices = r.input(1);
    const GatherAxes axes = ResolveAxes(shape, indices.shape(), batch_dims, axis);
    Tensor& out = reads_variable ? r.Allocate(0, GatheredShape(shape, indices.shape(), axes)) : r.output(0);
    if (out.size() == 0) return;
    std::vector<int64_t> rows = CheckedIndices(indices, shape[axes.axis]);
    if (const int64_t blocks = shape.size(0, axes.axis); blocks > 1) {
      const int64_t outer = shape.size(axes.batch_rank, axes.axis);
      const int64_t picks = indices.shape().size(axes.batch_rank, indices.rank());
      const std::vector<int64_t> picked = std::exchange(rows, std::vector<int64_t>(blocks * picks));
      for (int64_t block = 0; block < blocks; ++block) {
        const int64_t first_row = block * shape[axes.axis];
        const int64_t* batch = picked.data() + block / outer * picks;
        for (int64_t i = 0; i < picks; ++i) rows[block * picks + i] = first_row + batch[i];
      }
    }
    GatherRows(params, rows, shape.size(axes.axis + 1, shape.rank()), out);
  };
}

Shape GatheredNdShape(const Shape& params, const Shape& indices) {
  Require(params.rank() != 0, "params is a scalar, but must have rank 1 or more");
  if (!params.has_rank() || indices[-1] == kUnknownDim) return Shape::Unknown();
  Require(indices[-1] <= params.rank(), "indices {} has {} coordinates, but params has shape {}", indices, indices[-1],
          params);
  return indices.Slice(0, -1) + params.Slice(static_cast<int>(indices[-1]));
}

void InferGatherNd(InferContext& c) { c.set_shape(0, GatheredNdShape(ParamsShape(c), c.ShapeOfRankBetween(1, 1))); }

Kernel GatherNdCpu(const PrepareContext& c) {
  return [tolerate = ToleratesBadIndices(c.attrs()), reads_variable = ReadsVariable(c),
          dtype = c.output(0).dtype](RunContext& r) {
    const Tensor params = ReadParams(r, reads_variable, dtype);
    const Tensor& indices = r.input(1);
    Tensor& out = r.Allocate(0, GatheredNdShape(params.shape(), indices.shape()));
    const int64_t row_size = params.shape().size(static_cast<int>(indices.dim(-1)), params.rank());
    GatherRows(params, SliceNumbers(indices, params.shape(), tolerate), row_size, out);
  };
}

void InferWhere(InferContext& c) { c.set_shape(0, {kUnknownDim, c.shape(0).rank()}); }

Kernel WhereCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Tensor mask = Cast(r.input(0), DType::kBool);
    const std::span<const bool> values = mask.values<bool>();
    const int rank = mask.rank();
    int64_t* out = r.Allocate(0, {std::ranges::count(values, true), rank}).mutable_data<int64_t>();
    if (rank == 0) return;
    const int64_t length = mask.dim(-1);
    std::vector<int64_t> row(rank - 1);
    std::vector<int64_t> columns(values.empty() ? 0 : length + 1);
    for (size_t first = 0; first < values.size(); first += length) {
      int64_t count = 0;
      for (int64_t i = 0; i < length; count += values[first + i++] ? 1 : 0)
        columns[count] = i;  // With no branch to mispredict.
      for (int64_t i = 0; i < count; ++i) {
        for (int64_t coordinate : row) *out++ = coordinate;
        *out++ = columns[i];
      }
      for (int axis = rank - 2; axis >= 0 && ++row[axis] == mask.dim(axis); --axis) row[axis] = 0;
    }
  };
}

void InferUnravelIndex(InferContext& c) { c.set_shape(0, c.ShapeOfRank(1, 1) + c.ShapeOfRankBetween(0, 0, 1)); }

Kernel UnravelIndexCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Shape shape(r.input(1).ToInts());
    for (int64_t dim : shape.dims()) Require(dim > 0, "dims holds {}, but must be positive", dim);
    std::vector<int64_t> rest = CheckedIndices(r.input(0), shape.size());
    std::vector<int64_t> coordinates(r.output(0).size());
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      for (size_t i = 0; i < rest.size(); rest[i++] /= shape[axis])
        coordinates[axis * rest.size() + i] = rest[i] % shape[axis];
    }
    CastElements(Tensor::Vector(std::move(coordinates)), r.output(0));
  };
}

constexpr OpDef kOps[] = {
    {"Gather", "params: Tparams; indices: Tindices", "output: Tparams",
     "validate_indices: bool = true; Tparams: type; Tindices: {index}", InferGather, GatherCpu, kReadsUnaligned},
    {"GatherV2", "params: Tparams; indices: Tindices; axis: Taxis", "output: Tparams",
     "batch_dims: int = 0; Tparams: type; Tindices: {index, int16}; Taxis: {index}", InferGather, GatherCpu,
     kReadsUnaligned},
    OpDef{"ResourceGather", "resource: resource; indices: Tindices", "output: dtype",
          "batch_dims: int = 0; validate_indices: bool = true; dtype: type; Tindices: {index}", InferGather, GatherCpu}
        .As(OpRole::kRead),
    {"GatherNd", "params: Tparams; indices: Tindices", "output: Tparams",
     "Tparams: type; Tindices: {index, int16}; bad_indices_policy: string = ''", InferGatherNd, GatherNdCpu,
     kReadsUnaligned},
    OpDef{"ResourceGatherNd", "resource: resource; indices: Tindices", "output: dtype",
          "dtype: type; Tindices: {index}", InferGatherNd, GatherNdCpu}
        .As(OpRole::kRead),
    {"Where", "input: T", "index: int64", "T: {number, bool} = bool", InferWhere, WhereCpu, kGivesHits},
    {"UnravelIndex", "indices: Tidx; dims: Tidx", "output: Tidx", "Tidx: {index} = int32", InferUnravelIndex,
     UnravelIndexCpu},
};

}  // namespace

GatherAxes GatherAxesOf(const PrepareContext& c) {
  return ResolveAxes(c.shape(0), c.shape(1), BatchDims(c), GivenAxis(c));
}

std::span<const OpDef> GatherOps() { return kOps; }

}  // namespace tensorctl
