// Ops that put elements in places that a run computes, or count them.
#include "lib/export/expansions/expansion.h"

namespace tensorctl::exporter {
namespace {

Exprs ExpandScatterNd(ExpansionCall& call) {
  return {Apply("TensorScatterAdd", {Apply("Fill", {call[2], ScalarLike(call[1], 0)}), call[0], call[1]})};
}

Exprs ExpandScatterAdd(ExpansionCall& call) {
  return {call[0] + Apply("ScatterNd", {call[1], call[2], CastTo(Apply("Shape", {call[0]}), call.dtype(1))})};
}

// A negative segment drops its row. Here that goes to one more, which is cut off.
Exprs ExpandUnsortedSegmentSum(ExpansionCall& call) {
  if (call.rank(1) != 1) FailUnsupported("only a vector of segments can be written");
  const Expr ids = CastTo(call[1], DType::kInt32);
  const Extent count = Reshape(call[2], {});
  Extents shape = ExtentsOf(call[0]);
  shape[0] = count + 1;
  const Expr rows = ExpandDims(Select(ApplyWith("Less", ids, 0), count.Beside(ids), ids), 1);
  return {SliceAxis(Apply("ScatterNd", {rows, call[0], VectorOf(ids, shape)}), 0, 0, count)};
}

Exprs ExpandSegmentSum(ExpansionCall& call) {
  const Expr ids = CastTo(WithRank(call[1], 1), DType::kInt32);
  return {Apply("UnsortedSegmentSum", {call[0], ids, Reduce("Max", PadAxes(ids + 1, 0, {1, 0}), {0}, false)})};
}

// Its indexes are distinct, if it validates them.
Exprs ExpandSparseToDense(ExpansionCall& call) {
  if (!call.attrs().Bool("validate_indices")) FailUnsupported("its indexes may repeat");
  if (!kReals.contains(call.dtype(2))) FailUnsupported("it cannot be written for {}", call.dtype(2));
  const Expr indexes = call.rank() == 2 ? call[0] : Reshape(call[0], {-1, 1});
  const Expr ones = Filled(indexes, {ExtentOf(indexes, 0)}, call.dtype(2), 1);
  const Expr is_given = ApplyWith("NotEqual", Apply("ScatterNd", {indexes, ones, call[1]}), 0);
  return {Select(is_given, Apply("ScatterNd", {indexes, ones * call[2], call[1]}), call[3])};
}

Exprs ExpandPartition(ExpansionCall& call) {
  if (call.rank(1) != 1) FailUnsupported("only a vector of partitions can be written");
  Exprs parts;
  for (int k = 0; k < call.output_count(); ++k)
    parts.push_back(Gather(call[0], Squeeze(Apply("Where", {ApplyWith("Equal", call[1], k)}), 1), 0));
  return parts;
}

// Only where it undoes a partition, as after a lookup in shards, is each row known to be given just once.
Exprs ExpandStitch(ExpansionCall& call) {
  const int count = call.input_count() / 2;
  const NodeView partition = call.Producer(0);
  bool undoes = partition.Is(ops::kDynamicPartition) && partition.output_count() == count && CountsUp(partition, 0);
  for (int k = 0; k < count; ++k) undoes = undoes && call.port(k) == Port{partition.number(), k};
  if (!undoes) FailUnsupported("it can be written only where it undoes a DynamicPartition");
  const Expr places = Concat({call.inputs.begin(), call.inputs.begin() + count}, 0);
  const Extent rows = ExtentOf(call.earlier(partition.port(1)), 0);
  const Expr sources =
      Apply("ScatterNd", {Reshape(places, {rows, 1}), CountTo(places, rows), VectorOf(places, {rows})});
  return {Gather(Concat({call.inputs.begin() + count, call.inputs.end()}, 0), sources, 0)};
}

// As Keras's CategoryEncoding has it.
Exprs ExpandBincount(ExpansionCall& call) {
  const Expr values = CastTo(call[0], DType::kInt32);
  const Expr bins = CountTo(values, Reshape(call[1], {}));
  Expr marks = CastTo(Apply("Equal", {ExpandDims(values, -1), bins}), call.out().dtype);
  const bool is_binary = call.attrs().Bool("binary_output");
  if (call.shape(2).size() != 0 && !call.shape(2).is_known()) FailUnsupported("it is not known whether it has weights");
  if (call.shape(2).size() != 0 && !is_binary) marks = marks * ExpandDims(call[2], -1);
  const Expr counts = Reduce("Sum", marks, {-2}, false);
  return {is_binary ? ApplyWith("Minimum", counts, 1) : counts};
}

template <const OpHandle& kComparison>
Exprs ExpandSearchSorted(ExpansionCall& call) {
  const Expr is_before = Apply(kComparison.name, {ExpandDims(call[0], 1), ExpandDims(call[1], 2)});
  return {Reduce("Sum", CastTo(is_before, call.out().dtype), {2}, false)};
}

constexpr Expansion kOps[] = {
    {"ScatterNd", ExpandScatterNd},
    {"TensorScatterAdd", ExpandScatterAdd},
    {"UnsortedSegmentSum", ExpandUnsortedSegmentSum},
    {"SegmentSum", ExpandSegmentSum},
    {"SparseToDense", ExpandSparseToDense},
    {"DynamicPartition", ExpandPartition},
    {"DynamicStitch", ExpandStitch},
    {"ParallelDynamicStitch", ExpandStitch},
    {"DenseBincount", ExpandBincount},
    {"LowerBound", ExpandSearchSorted<ops::kLess>},
    {"UpperBound", ExpandSearchSorted<ops::kLessEqual>},
};

}  // namespace

std::span<const Expansion> ScatterExpansions() { return kOps; }

}  // namespace tensorctl::exporter
