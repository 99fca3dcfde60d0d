// Arithmetic on sparse tensors. Most of it is finding out which values meet, and then one call of Combine.
#include <cmath>
#include <numeric>

#include "kernels/cpu/combine.h"
#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/sparse/sparse.h"

namespace tensorctl {
namespace {

// The variant of an op is how it combines two values.
constexpr int kAdd = static_cast<int>(cpu::Combine::kAdd);
constexpr int kMultiply = static_cast<int>(cpu::Combine::kMultiply);
constexpr int kDivide = static_cast<int>(cpu::Combine::kDivide);
constexpr int kMaximum = static_cast<int>(cpu::Combine::kMax);
constexpr int kMinimum = static_cast<int>(cpu::Combine::kMin);

// target[places[i]] meets source[i]. With no places, target[i] does.
void Combine(int operation, Tensor& target, std::span<const int64_t> places, const Tensor& source) {
  const cpu::ElementLoop loop = cpu::CombineLoop(static_cast<cpu::Combine>(operation), target.dtype());
  if (places.empty()) return loop(source.size(), target.mutable_bytes(), target.bytes(), source.bytes(), nullptr);
  const size_t width = target.element_size();
  for (size_t i = 0; i < places.size(); ++i) {
    std::byte* value = target.mutable_bytes() + places[i] * width;
    loop(1, value, value, source.bytes() + i * width, nullptr);
  }
}

// Zero where the entry is -1.
Tensor Picked(const Tensor& values, const std::vector<int64_t>& entries) {
  Tensor picked(values.dtype(), {std::ssize(entries)});
  GatherRows(values, entries, 1, picked);
  return picked;
}

void InferUnion(InferContext& c) {
  if (c.num_inputs() > 6) c.RequireScalar(6);
  SetSparseOutput(
      c, 0, {.rank = MergeDims(InferSparseInput(c, 0).rank, InferSparseInput(c, 3).rank, "the ranks of a and b")});
}

// Both are in row-major order. SparseAdd drops the sums that are smaller than its threshold.
Kernel UnionCpu(const PrepareContext& c) {
  return [operation = c.op().variant](RunContext& r) {
    const Sparse a = Sparse::OfInput(r, 0);
    const Sparse b = Sparse::OfInput(r, 3);
    Require(a.shape == b.shape && a.rank() > 0,
            "a has shape {} and b has {}, but they must have one shape with an axis", a.shape, b.shape);
    std::vector<int64_t> from_a;
    std::vector<int64_t> from_b;
    std::vector<int64_t> indices;
    for (int64_t i = 0, j = 0; i < a.count() || j < b.count();) {
      const bool has_a = j == b.count() || (i < a.count() && !Precedes(b.index(j), a.index(i)));
      const bool has_b = i == a.count() || (j < b.count() && !Precedes(a.index(i), b.index(j)));
      const Coordinates index = has_a ? a.index(i) : b.index(j);
      indices.insert(indices.end(), index.begin(), index.end());
      from_a.push_back(has_a ? i++ : -1);
      from_b.push_back(has_b ? j++ : -1);
    }
    Sparse result{Tensor::Vector(std::move(indices)).Reshaped({std::ssize(from_a), a.rank()}), Picked(a.values, from_a),
                  a.shape};
    Combine(operation, result.values, {}, Picked(b.values, from_b));
    const double threshold = r.num_inputs() > 6 ? Cast(r.input(6), DType::kFloat64).scalar<double>() : 0;
    if (threshold <= 0) return result.SetOutput(r, 0);
    const Tensor sums = Cast(result.values, DType::kComplex128);
    std::vector<int64_t> kept;
    for (int64_t i = 0; i < result.count(); ++i) {
      if (from_a[i] < 0 || from_b[i] < 0 || std::abs(sums.data<std::complex<double>>()[i]) >= threshold)
        kept.push_back(i);
    }
    result.Select(kept).SetOutput(r, 0);
  };
}

void InferSameValues(InferContext& c) { c.set_shape(0, {InferSparseInput(c, 0).count}); }

Kernel WithDenseCpu(const PrepareContext& c) {
  return [operation = c.op().variant](RunContext& r) {
    const Sparse sparse = Sparse::OfInput(r, 0);
    const Shape& dense = r.input(3).shape();
    Require(BroadcastShapes(sparse.shape, dense) == sparse.shape, "dense has shape {}, which does not broadcast to {}",
            dense, sparse.shape);
    sparse.RequireInBounds();
    const std::vector<int64_t> strides = StridesOf(dense);
    std::vector<int64_t> positions(sparse.count());
    for (int64_t i = 0; i < sparse.count(); ++i) {
      const Coordinates index = sparse.index(i).last(dense.rank());
      for (int axis = 0; axis < dense.rank(); ++axis)
        positions[i] += dense[axis] == 1 ? 0 : index[axis] * strides[axis];
    }
    CopyElements(sparse.values, 0, r.output(0), 0, sparse.count());
    Combine(operation, r.output(0), {}, Picked(r.input(3), positions));
  };
}

void InferAddToDense(InferContext& c) {
  c.set_shape(0, MergeShapes(c.shape(3), Shape::OfRank(InferSparseInput(c, 0).rank), "the shapes of a and b"));
}

Kernel AddToDenseCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Sparse a = Sparse::OfInput(r, 0);
    MergeShapes(a.shape, r.input(3).shape(), "the shapes of a and b");
    CopyElements(r.input(3), 0, r.output(0), 0, r.input(3).size());
    Combine(kAdd, r.output(0), a.Positions(), a.values);
  };
}

void InferMatMul(InferContext& c) {
  MergeDims(InferSparseInput(c, 0).rank, 2, "the rank of a and that of a matrix");
  const Shape a = c.ShapeFromValue(2);
  const Shape b = c.ShapeOfRank(3, 2);
  const int a_rows = c.attrs().Bool("adjoint_a") ? 1 : 0;
  const int b_rows = c.attrs().Bool("adjoint_b") ? 1 : 0;
  Require(Compatible(a[1 - a_rows], b[b_rows]), "cannot multiply {} by {}: the inner dimensions are {} and {}", a, b,
          a[1 - a_rows], b[b_rows]);
  c.set_shape(0, {a[a_rows], b[1 - b_rows]});
}

template <class T>
T Conjugated(T value, bool wanted) {
  if constexpr (kIsComplex<T>) return wanted ? std::conj(value) : value;
  return value;
}

template <class T>
void Multiply(const Sparse& a, bool adjoint_a, const Tensor& b, bool adjoint_b, Tensor& product) {
  const int64_t width = product.dim(1);
  std::vector<T> adjoint(adjoint_b ? b.size() : 0);
  for (int64_t i = 0; i < std::ssize(adjoint); ++i)
    adjoint[i] = Conjugated(b.data<T>()[i % width * b.dim(1) + i / width], true);
  const T* rows = adjoint_b ? adjoint.data() : b.data<T>();
  const auto* indices = a.indices.data<int64_t>();
  const std::span<const T> values = a.values.values<T>();
  T* out = product.mutable_data<T>();
  // Each thread has its own columns of the product, so the sums keep their order.
  constexpr int64_t kColumns = 64;
  ParallelFor(CeilDiv(width, kColumns), 0.5 * kColumns * values.size(), [&](int64_t begin, int64_t end) {
    const int64_t count = std::min(end * kColumns, width) - begin * kColumns;
    for (size_t i = 0; i < values.size(); ++i) {
      const T factor = Conjugated(values[i], adjoint_a);
      const T* __restrict from = rows + indices[2 * i + (adjoint_a ? 0 : 1)] * width + begin * kColumns;
      T* __restrict to = out + indices[2 * i + (adjoint_a ? 1 : 0)] * width + begin * kColumns;
      for (int64_t k = 0; k < count; ++k) to[k] += factor * from[k];
    }
  });
}

Kernel MatMulCpu(const PrepareContext& c) {
  return [adjoint_a = c.attrs().Bool("adjoint_a"), adjoint_b = c.attrs().Bool("adjoint_b")](RunContext& r) {
    const Sparse a = Sparse::OfInput(r, 0);
    a.RequireInBounds();
    ClearElements(r.output(0));
    Dispatch<kFloats | kComplexes | kIndexTypes>(
        a.values.dtype(), [&]<class T>() { Multiply<T>(a, adjoint_a, r.input(3), adjoint_b, r.output(0)); });
  };
}

// The axes of the result. With `keep`, -1 stands for a reduced one.
std::vector<int> AxesLeft(int rank, const std::vector<int64_t>& reduced, bool keep) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  for (const int64_t axis : reduced) axes[NormalizeAxis(axis, rank)] = -1;
  if (!keep) std::erase(axes, -1);
  return axes;
}

Shape ShapeLeft(const Shape& shape, const std::vector<int>& axes) {
  Shape left;
  for (const int axis : axes) left.Append(axis < 0 ? 1 : shape[axis]);
  return left;
}

void InferReduce(InferContext& c) {
  InferSparseInput(c, 0);
  const Shape shape = c.ShapeFromValue(2);
  const std::optional<std::vector<int64_t>> reduced = c.Ints(3);
  const Shape left = shape.has_rank() && reduced
                         ? ShapeLeft(shape, AxesLeft(shape.rank(), *reduced, c.attrs().Bool("keep_dims")))
                         : Shape::Unknown();
  c.num_outputs() == 1 ? c.set_shape(0, left) : SetSparseOutput(c, 0, {.rank = left.rank()});
}

// Only stored values take part: a maximum does not see the implicit zeros, and is zero where there are no others.
Kernel ReduceCpu(const PrepareContext& c) {
  return [operation = c.op().variant,
          axes = AxesLeft(c.shape(0)[1], c.Ints(3), c.attrs().Bool("keep_dims"))](RunContext& r) {
    const Sparse in = Sparse::OfInput(r, 0);
    Sparse groups{Tensor(DType::kInt64, {in.RequireInBounds().count(), std::ssize(axes)}), in.values,
                  ShapeLeft(in.shape, axes)};
    for (int64_t i = 0; i < in.count(); ++i) {
      std::ranges::transform(axes, groups.mutable_index(i).begin(),
                             [&](int axis) { return axis < 0 ? 0 : in.index(i)[axis]; });
    }
    if (r.num_outputs() == 1) {
      const std::vector<int64_t> positions = groups.Positions();
      ClearElements(r.output(0));
      for (int64_t i = 0; i < in.count() && operation != kAdd; ++i)
        CopyElements(in.values, i, r.output(0), positions[i], 1);
      return Combine(operation, r.output(0), positions, in.values);
    }
    groups = groups.Sorted();
    std::vector<int64_t> starts = groups.Runs(groups.rank());
    std::vector<int64_t> places;
    for (size_t group = 0; group + 1 < starts.size(); ++group)
      places.resize(starts[group + 1], static_cast<int64_t>(group));
    starts.pop_back();
    Sparse result = groups.Select(starts);
    if (operation == kAdd) ClearElements(result.values);
    Combine(operation, result.values, places, groups.values);
    result.SetOutput(r, 0);
  };
}

// Over the stored values of each innermost row. As in TensorFlow, the result is in row-major order whatever the input's
// was.
Kernel SoftmaxCpu(const PrepareContext& c) {
  Require(c.shape(0)[1] >= 2, "the input has rank {}, but must have 2 or more", c.shape(0)[1]);
  return [](RunContext& r) {
    const Sparse in = Sparse::OfInput(r, 0).Sorted();
    Tensor values = Cast(in.values, DType::kFloat64).Clone();
    const std::vector<int64_t> starts = in.Runs(in.rank() - 1);
    for (size_t i = 1; i < starts.size(); ++i) {
      const std::span<double> row = values.mutable_values<double>().subspan(starts[i - 1], starts[i] - starts[i - 1]);
      const double most = std::ranges::max(row);
      double sum = 0;
      for (double& value : row) sum += value = std::exp(value - most);
      for (double& value : row) value /= sum;
    }
    CastElements(values, r.output(0));
  };
}

constexpr OpDef kOps[] = {
    {.name = "SparseAdd",
     .inputs =
         "a_indices: int64; a_values: T; a_shape: int64; b_indices: int64; b_values: T; b_shape: int64; thresh: Treal",
     .outputs = "sum_indices: int64; sum_values: T; sum_shape: int64",
     .attrs = "T: {number}; Treal: {real}",
     .infer = InferUnion,
     .cpu = UnionCpu,
     .traits = kWidensHalves,
     .variant = kAdd},
    {.name = "SparseSparseMaximum",
     .inputs = "a_indices: int64; a_values: T; a_shape: int64; b_indices: int64; b_values: T; b_shape: int64",
     .outputs = "output_indices: int64; output_values: T",
     .attrs = "T: {real}",
     .infer = InferUnion,
     .cpu = UnionCpu,
     .traits = kWidensHalves,
     .variant = kMaximum},
    {.name = "SparseSparseMinimum",
     .inputs = "a_indices: int64; a_values: T; a_shape: int64; b_indices: int64; b_values: T; b_shape: int64",
     .outputs = "output_indices: int64; output_values: T",
     .attrs = "T: {number}",
     .infer = InferUnion,
     .cpu = UnionCpu,
     .traits = kWidensHalves,
     .variant = kMinimum},
    {.name = "SparseDenseCwiseAdd",
     .inputs = "sp_indices: int64; sp_values: T; sp_shape: int64; dense: T",
     .outputs = "output: T",
     .attrs = "T: {number}",
     .infer = InferSameValues,
     .cpu = WithDenseCpu,
     .traits = kWidensHalves,
     .variant = kAdd},
    {.name = "SparseDenseCwiseMul",
     .inputs = "sp_indices: int64; sp_values: T; sp_shape: int64; dense: T",
     .outputs = "output: T",
     .attrs = "T: {number}",
     .infer = InferSameValues,
     .cpu = WithDenseCpu,
     .traits = kWidensHalves,
     .variant = kMultiply},
    {.name = "SparseDenseCwiseDiv",
     .inputs = "sp_indices: int64; sp_values: T; sp_shape: int64; dense: T",
     .outputs = "output: T",
     .attrs = "T: {number}",
     .infer = InferSameValues,
     .cpu = WithDenseCpu,
     .traits = kWidensHalves,
     .variant = kDivide},
    {.name = "SparseTensorDenseAdd",
     .inputs = "a_indices: Tindices; a_values: T; a_shape: Tindices; b: T",
     .outputs = "output: T",
     .attrs = "T: {number}; Tindices: {index}",
     .infer = InferAddToDense,
     .cpu = AddToDenseCpu,
     .traits = kWidensHalves},
    {.name = "SparseTensorDenseMatMul",
     .inputs = "a_indices: Tindices; a_values: T; a_shape: int64; b: T",
     .outputs = "product: T",
     .attrs = "T: type; Tindices: {index} = int64; adjoint_a: bool = false; adjoint_b: bool = false",
     .infer = InferMatMul,
     .cpu = MatMulCpu,
     .traits = kWidensHalves},
    {.name = "SparseReduceSum",
     .inputs = "input_indices: int64; input_values: T; input_shape: int64; reduction_axes: int32",
     .outputs = "output: T",
     .attrs = "keep_dims: bool = false; T: {number}",
     .infer = InferReduce,
     .cpu = ReduceCpu,
     .traits = kWidensHalves,
     .variant = kAdd},
    {.name = "SparseReduceSumSparse",
     .inputs = "input_indices: int64; input_values: T; input_shape: int64; reduction_axes: int32",
     .outputs = "output_indices: int64; output_values: T; output_shape: int64",
     .attrs = "keep_dims: bool = false; T: {number}",
     .infer = InferReduce,
     .cpu = ReduceCpu,
     .traits = kWidensHalves,
     .variant = kAdd},
    {.name = "SparseReduceMax",
     .inputs = "input_indices: int64; input_values: T; input_shape: int64; reduction_axes: int32",
     .outputs = "output: T",
     .attrs = "keep_dims: bool = false; T: {real}",
     .infer = InferReduce,
     .cpu = ReduceCpu,
     .traits = kWidensHalves,
     .variant = kMaximum},
    {.name = "SparseReduceMaxSparse",
     .inputs = "input_indices: int64; input_values: T; input_shape: int64; reduction_axes: int32",
     .outputs = "output_indices: int64; output_values: T; output_shape: int64",
     .attrs = "keep_dims: bool = false; T: {real}",
     .infer = InferReduce,
     .cpu = ReduceCpu,
     .traits = kWidensHalves,
     .variant = kMaximum},
    {.name = "SparseSoftmax",
     .inputs = "sp_indices: int64; sp_values: T; sp_shape: int64",
     .outputs = "output: T",
     .attrs = "T: {float16, float32, float64}",
     .infer = InferSameValues,
     .cpu = SoftmaxCpu},
};

}  // namespace

std::span<const OpDef> SparseArithmeticOps() { return kOps; }

}  // namespace tensorctl
