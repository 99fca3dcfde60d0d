// Ops that ask only which elements are equal: Unique, ListDiff and EditDistance.
#include <limits>
#include <map>
#include <numeric>

#include "lib/base/cast.h"
#include "lib/ops/array/copying.h"
#include "lib/ops/array/indices.h"

namespace tensorctl {
namespace {

// Sets of equal rows, numbered in order of first appearance.
struct Groups {
  std::vector<int64_t> of_row;
  std::vector<int64_t> first_rows;
};

template <class T>
uint64_t HashOf(const T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<uint64_t>(static_cast<double>(value) + 0.0);  // Adding 0 turns -0 into 0.
  } else if constexpr (kIsComplex<T>) {
    return HashOf(value.real()) + std::rotl(HashOf(value.imag()), 32);
  } else {
    return std::hash<T>()(value);
  }
}

// Open addressing: std::unordered_map would allocate once per group.
template <class T>
Groups GroupRows(const T* values, int64_t count, int64_t width) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  Groups groups{std::vector<int64_t>(count)};
  int bits = 4;
  std::vector<int64_t> table(size_t{1} << bits, -1);
  const auto find = [&](int64_t row) -> int64_t& {
    const T* first = values + row * width;
    uint64_t hash = 0;
    for (int64_t i = 0; i < width; ++i)
      hash = (std::rotl(hash, 23) ^ HashOf(first[i]) ^ HashOf(first[i]) >> 32) * kGoldenRatio;
    size_t at = hash >> (64 - bits);
    while (table[at] >= 0 &&
           !std::equal(first, first + width, values + table[at] * width, [](const T& a, const T& b) { return a == b; }))
      at = (at + 1) & (table.size() - 1);
    return table[at];
  };
  for (int64_t row = 0; row < count; ++row) {
    int64_t& first = find(row);
    if (first >= 0) {
      groups.of_row[row] = groups.of_row[first];
      continue;
    }
    groups.of_row[row] = std::ssize(groups.first_rows);
    groups.first_rows.push_back(row);
    // A row with a NaN equals no other, and entering it would only lengthen the searches.
    if (std::equal(values + row * width, values + (row + 1) * width, values + row * width)) first = row;
    if (groups.first_rows.size() * 2 < table.size()) continue;
    bits += 2;
    for (int64_t entry : std::exchange(table, std::vector<int64_t>(size_t{1} << bits, -1))) {
      if (entry >= 0) find(entry) = entry;
    }
  }
  return groups;
}

Groups GroupRows(const Tensor& rows) {
  const int64_t width = rows.shape().size(1, rows.rank());
  const DType dtype = StorageType(rows.dtype());
  if (kInts.contains(dtype) || dtype == DType::kBool)
    return GroupRows(Cast(rows, DType::kInt64).data<int64_t>(), rows.dim(0), width);
  return Dispatch<kFloats | kComplexes | kStrings>(
      dtype, [&]<class T>() { return GroupRows(rows.data<T>(), rows.dim(0), width); });
}

// The groups of the elements of `a`, then of those of `b`.
std::vector<int64_t> GroupTogether(const Tensor& a, const Tensor& b) {
  Tensor both(a.dtype(), {a.size() + b.size()});
  CopyElements(a, 0, both, 0, a.size());
  CopyElements(b, 0, both, a.size(), b.size());
  return GroupRows(both).of_row;
}

void SetInts(RunContext& r, int output, std::vector<int64_t> values) {
  const Tensor ints = Tensor::Vector(std::move(values));
  CastElements(ints, r.Allocate(output, ints.shape()));
}

// With no axis the input is a vector.
int UniqueAxis(const Shape& input, const std::vector<int64_t>& axis) {
  Require(axis.size() <= 1, "axis has {} elements, but must have one or none", axis.size());
  Require(!axis.empty() || input.rank() == 1, "x has shape {}, but must be a vector", input);
  return axis.empty() ? 0 : NormalizeAxis(axis[0], input.rank());
}

void InferUnique(InferContext& c) {
  const bool has_axis = c.num_inputs() > 1;
  if (has_axis) c.ShapeOfRank(1, 1);
  const auto given = has_axis ? c.Ints(1) : std::vector<int64_t>();
  Shape shape = given && given->empty() ? c.ShapeOfRank(0, 1) : c.shape(0);
  for (int i = 1; i < c.num_outputs(); ++i) c.set_shape(i, {kUnknownDim});
  if (!shape.has_rank()) return;
  if (!given) return c.set_shape(0, Shape::OfRank(shape.rank()));
  const int axis = UniqueAxis(shape, *given);
  c.set_shape(1, {shape[axis]});
  shape.Set(axis, kUnknownDim);
  c.set_shape(0, shape);
}

// Of [a, b, inner], gives [b, a, inner].
Tensor SwapLeadingAxes(const Tensor& tensor, int64_t a, int64_t b, int64_t inner) {
  if (a == 1 || b == 1) return tensor.Reshaped({b, a, inner});
  Tensor swapped(tensor.dtype(), {b, a, inner});
  cpu::PlanTranspose({a, b, inner}, {1, 0, 2}).Run(tensor, swapped);
  return swapped;
}

Kernel UniqueCpu(const PrepareContext& c) {
  return [axis = UniqueAxis(c.shape(0), c.num_inputs() > 1 ? c.Ints(1) : std::vector<int64_t>())](RunContext& r) {
    Shape shape = r.input(0).shape();
    const int64_t outer = shape.size(0, axis);
    const int64_t inner = shape.size(axis + 1, shape.rank());
    const Tensor rows = SwapLeadingAxes(r.input(0), outer, shape[axis], inner);
    Groups groups = GroupRows(rows);
    shape.Set(axis, std::ssize(groups.first_rows));
    Tensor kept(rows.dtype(), shape);
    GatherRows(rows, groups.first_rows, outer * inner, kept);
    r.set_output(0, SwapLeadingAxes(kept, shape[axis], outer, inner).Reshaped(shape));
    if (r.num_outputs() > 2) {
      std::vector<int64_t> counts(shape[axis]);
      for (int64_t group : groups.of_row) ++counts[group];
      SetInts(r, 2, std::move(counts));
    }
    SetInts(r, 1, std::move(groups.of_row));
  };
}

void InferListDiff(InferContext& c) {
  for (int i : {0, 1}) {
    c.ShapeOfRank(i, 1);
    c.set_shape(i, {kUnknownDim});
  }
}

Kernel ListDiffCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const int64_t count = r.input(0).size();
    const std::vector<int64_t> groups = GroupTogether(r.input(0), r.input(1));
    std::vector<bool> removed(groups.size());
    for (int64_t i = count; i < std::ssize(groups); ++i) removed[groups[i]] = true;
    std::vector<int64_t> kept;
    for (int64_t i = 0; i < count; ++i) {
      if (!removed[groups[i]]) kept.push_back(i);
    }
    GatherRows(r.input(0), kept, 1, r.Allocate(0, {std::ssize(kept)}));
    SetInts(r, 1, std::move(kept));
  };
}

void InferEditDistance(InferContext& c) {
  int64_t rank = kUnknownDim;
  for (int first : {0, 3}) {
    const Shape indices = c.ShapeOfRank(first, 2);
    MergeDims(indices[0], c.ShapeOfRank(first + 1, 1)[0], "the numbers of indices and values");
    rank = MergeDims(rank, MergeDims(indices[1], c.ShapeOfRank(first + 2, 1)[0], "the ranks"), "the ranks");
  }
  Require(rank == kUnknownDim || rank >= 2, "the sparse tensors have rank {}, but must have 2 or more", rank);
  const Shape hypothesis = c.ShapeFromValue(2);
  const Shape truth = c.ShapeFromValue(5);
  if (rank == kUnknownDim) return;
  Shape shape = Shape::OfRank(rank - 1);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (hypothesis[axis] != kUnknownDim && truth[axis] != kUnknownDim)
      shape.Set(axis, std::max(hypothesis[axis], truth[axis]));
  }
  c.set_shape(0, shape);
}

int64_t Levenshtein(const std::vector<int64_t>& a, const std::vector<int64_t>& b) {
  std::vector<int64_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (int64_t symbol : a) {
    int64_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (symbol == b[j - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

Kernel EditDistanceCpu(const PrepareContext& c) {
  return [normalizes = c.attrs().Bool("normalize")](RunContext& r) {
    Tensor& out = r.output(0);
    ClearElements(out);
    const std::vector<int64_t> symbols = GroupTogether(r.input(1), r.input(4));
    std::map<int64_t, std::array<std::vector<int64_t>, 2>> sequences;  // Hypothesis and truth, by output element.
    auto symbol = symbols.begin();
    for (int side : {0, 1}) {
      const Tensor& indices = r.input(3 * side);
      Tensor leading(DType::kInt64, {indices.dim(0), out.rank()});
      StridedCopy(leading.shape(), Layout::Dense(indices.shape()), Layout::Dense(leading.shape()))
          .Run(indices, leading);
      for (int64_t position : SliceNumbers(leading, out.shape(), false)) sequences[position][side].push_back(*symbol++);
    }
    for (const auto& [position, pair] : sequences) {
      const auto distance = static_cast<float>(Levenshtein(pair[0], pair[1]));
      out.mutable_data<float>()[position] = normalizes ? distance / static_cast<float>(pair[1].size()) : distance;
    }
  };
}

constexpr OpDef kOps[] = {
    {"Unique", "x: T", "y: T; idx: out_idx", "T: type; out_idx: {index} = int32", InferUnique, UniqueCpu,
     kWidensHalves | kGivesHits},
    {"UniqueV2", "x: T; axis: Taxis", "y: T; idx: out_idx", "T: type; Taxis: {index} = int64; out_idx: {index} = int32",
     InferUnique, UniqueCpu, kWidensHalves | kGivesHits},
    {"UniqueWithCounts", "x: T", "y: T; idx: out_idx; count: out_idx", "T: type; out_idx: {index} = int32", InferUnique,
     UniqueCpu, kWidensHalves | kGivesHits},
    {"UniqueWithCountsV2", "x: T; axis: Taxis", "y: T; idx: out_idx; count: out_idx",
     "T: type; Taxis: {index} = int64; out_idx: {index} = int32", InferUnique, UniqueCpu, kWidensHalves | kGivesHits},
    {"ListDiff", "x: T; y: T", "out: T; idx: out_idx", "T: type; out_idx: {index} = int32", InferListDiff, ListDiffCpu,
     kWidensHalves | kGivesHits},
    {"EditDistance",
     "hypothesis_indices: int64; hypothesis_values: T; hypothesis_shape: int64; truth_indices: int64; truth_values: T; "
     "truth_shape: int64",
     "output: float32", "normalize: bool = true; T: type", InferEditDistance, EditDistanceCpu,
     kWidensHalves | kGivesHits},
};

}  // namespace

std::span<const OpDef> UniqueOps() { return kOps; }

}  // namespace tensorctl
