// Set operations. A tensor is a batch of sets, each of them the values along its last axis.
#include "lib/base/cast.h"
#include "lib/ops/sparse/sparse.h"

namespace tensorctl {
namespace {

// The sets that are not empty, in row-major order.
struct Sets {
  Shape batch;
  std::vector<int64_t> places;  // In the batch.
  std::vector<int64_t> starts;  // In `values`, and then its size.
  Tensor values;                // int64 or string.

  template <class T>
  void CopyMembers(size_t set, std::vector<T>& members) const {
    members.assign(values.data<T>() + starts[set], values.data<T>() + starts[set + 1]);
    std::sort(members.begin(), members.end());
    members.erase(std::unique(members.begin(), members.end()), members.end());
  }
};

constexpr DTypeSet kMemberTypes{DType::kInt64, DType::kString};

Tensor AsMembers(const Tensor& values) {
  return values.dtype() == DType::kString ? values : Cast(values, DType::kInt64);
}

Sets DenseSets(const Tensor& dense) {
  Sets sets{.batch = dense.shape().Slice(0, -1), .values = AsMembers(dense)};
  for (int64_t first = 0; first < dense.size(); first += dense.dim(-1)) {
    sets.places.push_back(std::ssize(sets.starts));
    sets.starts.push_back(first);
  }
  sets.starts.push_back(dense.size());
  return sets;
}

Sets SparseSets(const RunContext& r, int first, bool validate) {
  Sparse sparse = Sparse::OfInput(r, first);
  if (validate) sparse.RequireOrdered();
  sparse = sparse.RequireInBounds().Sorted();
  Sets sets{
      .batch = sparse.shape.Slice(0, -1), .starts = sparse.Runs(sparse.rank() - 1), .values = AsMembers(sparse.values)};
  sets.batch.size();  // Refuses a shape whose positions would overflow.
  for (size_t set = 0; set + 1 < sets.starts.size(); ++set) {
    int64_t place = 0;
    for (int axis = 0; axis < sets.batch.rank(); ++axis)
      place = place * sets.batch[axis] + sparse.index(sets.starts[set])[axis];
    sets.places.push_back(place);
  }
  return sets;
}

int64_t SparseRank(const InferContext& c, int first) {
  const int64_t rank = InferSparseInput(c, first).rank;
  Require(rank == kUnknownDim || rank >= 2, "a batch of sets must have rank 2 or more, not {}", rank);
  return rank;
}

void InferSize(InferContext& c) {
  SparseRank(c, 0);
  c.set_shape(0, c.ShapeFromValue(2).Slice(0, -1));
}

Kernel SizeCpu(const PrepareContext& c) {
  return [validate = c.attrs().Bool("validate_indices")](RunContext& r) {
    const Sets sets = SparseSets(r, 0, validate);
    ClearElements(r.output(0));
    Dispatch<kMemberTypes>(sets.values.dtype(), [&]<class T>() {
      std::vector<T> members;
      for (size_t set = 0; set < sets.places.size(); ++set) {
        sets.CopyMembers(set, members);
        r.output(0).mutable_data<int32_t>()[sets.places[set]] = static_cast<int32_t>(members.size());
      }
    });
  };
}

// Which members the result keeps.
struct Kept {
  bool only_in_a;
  bool in_both;
  bool only_in_b;
};

Kept KeptBy(const std::string& operation) {
  if (operation == "a-b") return {true, false, false};
  if (operation == "b-a") return {false, false, true};
  if (operation == "intersection") return {false, true, false};
  Require(operation == "union", "set_operation is \"{}\", but must be a-b, b-a, intersection or union", operation);
  return {true, true, true};
}

// Walks two sorted lists together: visit(i, j), where -1 stands for the list that lacks the item.
template <class T, class Visit>
void Merge(const std::vector<T>& a, const std::vector<T>& b, const Visit& visit) {
  for (int64_t i = 0, j = 0; i < std::ssize(a) || j < std::ssize(b);) {
    const bool in_a = j == std::ssize(b) || (i < std::ssize(a) && !(b[j] < a[i]));
    const bool in_b = i == std::ssize(a) || (j < std::ssize(b) && !(a[i] < b[j]));
    visit(in_a ? i++ : -1, in_b ? j++ : -1);
  }
}

template <class T>
Sparse Operate(const Sets& a, const Sets& b, Kept kept) {
  const std::vector<int64_t> strides = StridesOf(a.batch);
  std::vector<int64_t> indices;
  std::vector<T> values;
  std::vector<T> of_a;
  std::vector<T> of_b;
  int64_t largest = 0;
  Merge(a.places, b.places, [&](int64_t set_a, int64_t set_b) {
    set_a < 0 ? of_a.clear() : a.CopyMembers(set_a, of_a);
    set_b < 0 ? of_b.clear() : b.CopyMembers(set_b, of_b);
    const int64_t place = set_a < 0 ? b.places[set_b] : a.places[set_a];
    int64_t size = 0;
    Merge(of_a, of_b, [&](int64_t i, int64_t j) {
      if (!(j < 0 ? kept.only_in_a : i < 0 ? kept.only_in_b : kept.in_both)) return;
      values.push_back(i < 0 ? of_b[j] : of_a[i]);
      for (int axis = 0; axis < a.batch.rank(); ++axis) indices.push_back(place / strides[axis] % a.batch[axis]);
      indices.push_back(size++);
    });
    largest = std::max(largest, size);
  });
  const Shape matrix = {std::ssize(values), a.batch.rank() + 1};
  return {Tensor::Vector(std::move(indices)).Reshaped(matrix), Tensor::Vector(std::move(values)),
          a.batch + Shape{largest}};
}

// The variant is the number of operands that are dense, which come first.
void InferOperation(InferContext& c) {
  KeptBy(c.attrs().String("set_operation"));
  const int dense = c.op().variant;
  const int64_t a = dense > 0 ? c.ShapeOfRankBetween(0, 2).rank() : SparseRank(c, 0);
  const int64_t b = dense > 1 ? c.ShapeOfRankBetween(1, 2).rank() : SparseRank(c, c.num_inputs() - 3);
  SetSparseOutput(c, 0, {.rank = MergeDims(a, b, "the ranks of the sets")});
}

Kernel OperationCpu(const PrepareContext& c) {
  return [dense = c.op().variant, kept = KeptBy(c.attrs().String("set_operation")),
          validate = c.attrs().Bool("validate_indices")](RunContext& r) {
    const Sets a = dense > 0 ? DenseSets(r.input(0)) : SparseSets(r, 0, validate);
    const Sets b = dense > 1 ? DenseSets(r.input(1)) : SparseSets(r, r.num_inputs() - 3, validate);
    MergeShapes(a.batch, b.batch, "the shapes of the sets, less their last axis,");
    Sparse result = Dispatch<kMemberTypes>(a.values.dtype(), [&]<class T>() { return Operate<T>(a, b, kept); });
    result.values = Cast(result.values, r.input(dense > 0 ? 0 : 1).dtype());
    result.SetOutput(r, 0);
  };
}

constexpr OpDef kOps[] = {
    {.name = "SetSize",
     .inputs = "set_indices: int64; set_values: T; set_shape: int64",
     .outputs = "size: int32",
     .attrs = "validate_indices: bool = true; T: {signed, uint8, uint16, string}",
     .infer = InferSize,
     .cpu = SizeCpu},
    {.name = "SparseToSparseSetOperation",
     .inputs = "set1_indices: int64; set1_values: T; set1_shape: int64; set2_indices: int64; set2_values: T; "
               "set2_shape: int64",
     .outputs = "result_indices: int64; result_values: T; result_shape: int64",
     .attrs = "set_operation: string; validate_indices: bool = true; T: {signed, uint8, uint16, string}",
     .infer = InferOperation,
     .cpu = OperationCpu,
     .variant = 0},
    {.name = "DenseToSparseSetOperation",
     .inputs = "set1: T; set2_indices: int64; set2_values: T; set2_shape: int64",
     .outputs = "result_indices: int64; result_values: T; result_shape: int64",
     .attrs = "set_operation: string; validate_indices: bool = true; T: {signed, uint8, uint16, string}",
     .infer = InferOperation,
     .cpu = OperationCpu,
     .variant = 1},
    {.name = "DenseToDenseSetOperation",
     .inputs = "set1: T; set2: T",
     .outputs = "result_indices: int64; result_values: T; result_shape: int64",
     .attrs = "set_operation: string; validate_indices: bool = true; T: {signed, uint8, uint16, string}",
     .infer = InferOperation,
     .cpu = OperationCpu,
     .variant = 2},
};

}  // namespace

std::span<const OpDef> SetOps() { return kOps; }

}  // namespace tensorctl
