// Ops that write slices by index, into a new tensor or a variable.
#include "kernels/cpu/strided_copy.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/op.h"
#include "lib/ops/state/variable.h"

namespace tensorctl {
namespace {

using cpu::Combine;

std::optional<Combine> CombineOf(const OpDef& op) {
  constexpr std::pair<std::string_view, Combine> kSuffixes[] = {
      {"Add", Combine::kAdd}, {"Sub", Combine::kSubtract}, {"Mul", Combine::kMultiply}, {"Div", Combine::kDivide},
      {"Min", Combine::kMin}, {"Max", Combine::kMax},      {"ScatterNd", Combine::kAdd}};
  for (const auto& [suffix, how] : kSuffixes) {
    if (op.name.ends_with(suffix)) return how;
  }
  return std::nullopt;
}

// As in TensorFlow, a vector of indices is a list of single coordinates.
Shape AsCoordinates(const Shape& indices) { return indices.rank() == 1 ? indices + Shape{1} : indices; }

void CheckNdShapes(const Shape& target, const Shape& given_indices, const Shape& updates) {
  Require(target.rank() != 0 && given_indices.rank() != 0, "neither the target {} nor indices {} may be a scalar",
          target, given_indices);
  if (given_indices.size() == 0 && updates.size() == 0) return;
  const Shape indices = AsCoordinates(given_indices);
  if (!target.has_rank() || indices[-1] == kUnknownDim) return;
  Require(indices[-1] <= target.rank(), "indices {} has {} coordinates, but the target has shape {}", indices,
          indices[-1], target);
  const Shape needed = indices.Slice(0, -1) + target.Slice(static_cast<int>(indices[-1]));
  Require(Compatible(updates, needed), "updates has shape {}, but indices {} into {} needs {}", updates, indices,
          target, needed);
}

// Coordinates of any depth, in the ops with Nd or Tensor in their names, or else indices along the first axis.
class Scatterer {
 public:
  explicit Scatterer(const NodeContext& c)
      : how_(CombineOf(c.op())),
        by_coordinates_(c.attrs().Find("bad_indices_policy") != nullptr),
        tolerates_(ToleratesBadIndices(c.attrs())) {}

  void Run(const Tensor& indices, const Tensor& updates, Tensor& target) const {
    Require(updates.dtype() == target.dtype(), "updates is {}, but the variable is {}", updates.dtype(),
            target.dtype());
    const Shape& shape = target.shape();
    if (by_coordinates_) {
      CheckNdShapes(shape, indices.shape(), updates.shape());
      if (updates.size() == 0) return;
      const Tensor coordinates = indices.Reshaped(AsCoordinates(indices.shape()));
      return ScatterRows(updates, SliceNumbers(coordinates, shape, tolerates_),
                         shape.size(static_cast<int>(coordinates.dim(-1)), shape.rank()), how_, target);
    }
    Require(shape.rank() > 0, "cannot scatter into a scalar");
    const Shape needed = indices.shape() + shape.Slice(1);
    Require(updates.rank() == 0 || updates.shape() == needed,
            "updates has shape {}, but indices {} into {} needs {} or a scalar", updates.shape(), indices.shape(),
            shape, needed);
    ScatterRows(cpu::Broadcast(updates, needed), CheckedIndices(indices, shape[0]), shape.size(1, shape.rank()), how_,
                target);
  }

 private:
  std::optional<Combine> how_;
  bool by_coordinates_;
  bool tolerates_;
};

void InferScatterNd(InferContext& c) {
  c.ShapeOfRank(2, 1);
  c.set_shape(0, c.ShapeFromValue(2));
  CheckNdShapes(c.output(0).shape, c.shape(0), c.shape(1));
  Require(c.output(0).shape.size() != 0 || c.shape(0).size() <= 0, "indices has shape {}, but the output is empty",
          c.shape(0));
}

Kernel ScatterNdCpu(const PrepareContext& c) {
  return [scatterer = Scatterer(c)](RunContext& r) {
    ClearElements(r.output(0));
    scatterer.Run(r.input(0), r.input(1), r.output(0));
  };
}

void InferTensorScatter(InferContext& c) {
  CheckNdShapes(c.shape(0), c.shape(1), c.shape(2));
  Require(c.shape(0).size() != 0 || c.shape(1).size() <= 0, "indices has shape {}, but the tensor is empty",
          c.shape(1));
  InferSameShape(c);
}

// In place if nothing else needs the tensor, as when a loop fills it row by row.
Kernel TensorScatterCpu(const PrepareContext& c) {
  return [scatterer = Scatterer(c)](RunContext& r) {
    Tensor result = r.Take(0);
    if (!result.unique()) result = result.Clone();
    scatterer.Run(r.input(1), r.input(2), result);
    r.set_output(0, std::move(result));
  };
}

Tensor& CopyToOutput(RunContext& r) {
  CopyElements(r.input(0), 0, r.output(0), 0, r.input(0).size());
  return r.output(0);
}

void InferVariableScatter(InferContext& c) {
  if (c.num_outputs() == 0) return;
  c.set_shape(0, c.shape(0));
  c.output(0).held = c.input(0).held;
}

Kernel VariableScatterCpu(const PrepareContext& c) {
  return [scatterer = Scatterer(c)](RunContext& r) {
    ObjectOf<Variable>(r.input(0), "a variable").Update([&](Tensor& value) {
      scatterer.Run(r.input(1), r.input(2), value);
    });
    if (r.num_outputs() > 0) r.set_output(0, r.input(0));
  };
}

void InferInplace(InferContext& c) {
  const Shape needed = c.ShapeOfRank(1, 1) + c.ShapeOfRankBetween(0, 1).Slice(1);
  Require(Compatible(c.shape(2), needed), "v has shape {}, but x and i need {}", c.shape(2), needed);
  InferSameShape(c);
}

// Despite their names, these leave their input alone. Indices wrap around, as in TensorFlow.
Kernel InplaceCpu(const PrepareContext& c) {
  return [how = CombineOf(c.op())](RunContext& r) {
    const int64_t count = r.input(0).dim(0);
    std::vector<int64_t> rows = r.input(1).ToInts();
    for (int64_t& row : rows) row = (row % count + count) % count;
    ScatterRows(r.input(2), rows, r.input(0).size() / count, how, CopyToOutput(r));
  };
}

void InferPartition(InferContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, Shape{kUnknownDim} + SliceShape(c, 0, 1));
}

Kernel PartitionCpu(const PrepareContext& c) {
  return [slice = c.shape(0).Slice(c.shape(1).rank())](RunContext& r) {
    std::vector<std::vector<int64_t>> rows(r.num_outputs());
    int64_t row = 0;
    for (int64_t partition : CheckedIndices(r.input(1), r.num_outputs(), "partitions"))
      rows[partition].push_back(row++);
    for (int i = 0; i < r.num_outputs(); ++i)
      GatherRows(r.input(0), rows[i], slice.size(), r.Allocate(i, Shape{std::ssize(rows[i])} + slice));
  };
}

int64_t RowsNeeded(const Tensor& indices) {
  return indices.size() == 0 ? 0 : int64_t{std::ranges::max(indices.values<int32_t>())} + 1;
}

void InferStitch(InferContext& c) {
  const int count = c.num_inputs() / 2;
  Shape slice = Shape::Unknown();
  int64_t rows = 0;
  for (int i = 0; i < count; ++i) {
    slice = MergeShapes(slice, SliceShape(c, count + i, i), "the shapes of the slices");
    rows =
        rows != kUnknownDim && c.input(i).value ? std::max(rows, RowsNeeded(c.input(i).value.Aligned())) : kUnknownDim;
  }
  c.set_shape(0, Shape{rows} + slice);
}

Kernel StitchCpu(const PrepareContext& c) {
  return [slice = c.output(0).shape.Slice(1), count = c.num_inputs() / 2](RunContext& r) {
    int64_t rows = 0;
    for (int i = 0; i < count; ++i) rows = std::max(rows, RowsNeeded(r.input(i)));
    Tensor& out = r.Allocate(0, Shape{rows} + slice);
    ClearElements(out);
    for (int i = 0; i < count; ++i)
      ScatterRows(r.input(count + i), CheckedIndices(r.input(i), rows), slice.size(), std::nullopt, out);
  };
}

constexpr OpDef OnTensor(std::string_view name,
                         std::string_view attrs = "T: type; Tindices: {index}; bad_indices_policy: string = ''") {
  return {name,
          "tensor: T; indices: Tindices; updates: T",
          "output: T",
          attrs,
          InferTensorScatter,
          TensorScatterCpu,
          kKeepsTensors};
}

constexpr OpDef OnVariable(std::string_view name, std::string_view inputs, std::string_view outputs,
                           std::string_view attrs) {
  return {name, inputs, outputs, attrs, InferVariableScatter, VariableScatterCpu, kWritesState | kAnyShape};
}

constexpr OpDef OnRef(std::string_view name,
                      std::string_view attrs = "T: {number}; Tindices: {index}; use_locking: bool = false") {
  return OnVariable(name, "ref: Ref(T); indices: Tindices; updates: T", "output_ref: Ref(T)", attrs);
}

constexpr OpDef OnResource(std::string_view name, std::string_view attrs = "dtype: {number}; Tindices: {index}") {
  return OnVariable(name, "resource: resource; indices: Tindices; updates: dtype", "", attrs);
}

constexpr std::string_view kNdUpdateAttrs =
    "T: type; Tindices: {index}; use_locking: bool = true; bad_indices_policy: string = ''";
constexpr std::string_view kNdRefAttrs =
    "T: {number}; Tindices: {index}; use_locking: bool = false; bad_indices_policy: string = ''";

constexpr OpDef OnResourceNd(std::string_view name) {
  return OnVariable(name, "ref: resource; indices: Tindices; updates: T", "", kNdUpdateAttrs);
}

constexpr OpDef kOps[] = {
    {"ScatterNd", "indices: Tindices; updates: T; shape: Tindices", "output: T",
     "T: type; Tindices: {index, int16}; bad_indices_policy: string = ''", InferScatterNd, ScatterNdCpu},
    {"ScatterNdNonAliasingAdd", "input: T; indices: Tindices; updates: T", "output: T",
     "T: {number, bool}; Tindices: {index}; bad_indices_policy: string = ''", InferTensorScatter, TensorScatterCpu},
    OnTensor("TensorScatterUpdate", "T: type; Tindices: {index, int16, uint16}; bad_indices_policy: string = ''"),
    OnTensor("TensorScatterAdd"),
    OnTensor("TensorScatterSub"),
    OnTensor("TensorScatterMin"),
    OnTensor("TensorScatterMax"),
    OnRef("ScatterUpdate", "T: type; Tindices: {index}; use_locking: bool = true"),
    OnRef("ScatterAdd"),
    OnRef("ScatterSub"),
    OnRef("ScatterMul"),
    OnRef("ScatterDiv"),
    OnRef("ScatterMin"),
    OnRef("ScatterMax"),
    OnRef("ScatterNdUpdate", kNdUpdateAttrs),
    OnRef("ScatterNdAdd", kNdRefAttrs),
    OnRef("ScatterNdSub", kNdRefAttrs),
    OnRef("ScatterNdMin", kNdRefAttrs),
    OnRef("ScatterNdMax", kNdRefAttrs),
    OnResource("ResourceScatterUpdate", "dtype: type; Tindices: {index}"),
    OnResource("ResourceScatterAdd"),
    OnResource("ResourceScatterSub"),
    OnResource("ResourceScatterMul"),
    OnResource("ResourceScatterDiv"),
    OnResource("ResourceScatterMin"),
    OnResource("ResourceScatterMax"),
    OnResourceNd("ResourceScatterNdUpdate"),
    OnResourceNd("ResourceScatterNdAdd"),
    OnResourceNd("ResourceScatterNdSub"),
    OnResourceNd("ResourceScatterNdMin"),
    OnResourceNd("ResourceScatterNdMax"),
    {"InplaceUpdate", "x: T; i: int32; v: T", "y: T", "T: type", InferInplace, InplaceCpu},
    {"InplaceAdd", "x: T; i: int32; v: T", "y: T", "T: type", InferInplace, InplaceCpu},
    {"InplaceSub", "x: T; i: int32; v: T", "y: T", "T: type", InferInplace, InplaceCpu},
    {"DynamicPartition", "data: T; partitions: int32", "outputs: num_partitions * T",
     "num_partitions: int >= 1; T: type", InferPartition, PartitionCpu, kGivesHits},
    {"DynamicStitch", "indices: N * int32; data: N * T", "merged: T", "N: int >= 1; T: type", InferStitch, StitchCpu},
    {"ParallelDynamicStitch", "indices: N * int32; data: N * T", "merged: T", "N: int >= 1; T: type", InferStitch,
     StitchCpu},
};

}  // namespace

std::span<const OpDef> ScatterOps() { return kOps; }

}  // namespace tensorctl
