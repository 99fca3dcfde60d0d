#include "lib/batch/batch_axes.h"

#include <algorithm>

#include "lib/analysis/propagate.h"

namespace tensorctl {
namespace {

// Primes, which no model's own axes are likely to be.
constexpr int64_t kProbedRows = 1021;
constexpr int64_t kProbedHits = 1031;
// For any other open axis: large enough for the convolutions of most image models.
constexpr int64_t kProbedLength = 224;

void ProbeShapes(Flow& flow, std::span<const Tensor> shared, int64_t rows, int64_t length = kProbedLength) {
  std::vector<TensorInfo> inputs = DeclaredInputs(flow);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (shared[i]) inputs[i] = TensorInfo::OfValue(shared[i]);
    Shape& shape = inputs[i].shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == kUnknownDim) shape.Set(axis, axis == 0 ? rows : length);
    }
  }
  PropagateAssumingHits(flow, inputs, kProbedHits);
}

bool IsSmallRows(const Shape& shape) {
  constexpr int64_t kLargestRow = 1 << 13;
  return shape.is_known() && shape.rank() > 0 && shape[0] == kProbedRows &&
         std::ranges::count(shape.dims(), kProbedRows) == 1 && shape.Slice(1).size() <= kLargestRow;
}

// For a node whose inputs with rows, and whose outputs, all have them on their first axis and on no other. That rules
// out a reduction, a transpose or a concatenation along that axis.
bool KeepsRowsApart(const Flow& flow, const FlowNode& node, const std::vector<bool>& has_rows) {
  const auto takes_rows = [&](size_t k) { return has_rows[node.inputs[k].node]; };
  const auto row_inputs = std::ranges::count_if(node.inputs, [&](Port port) { return has_rows[port.node]; });
  if (node.op->function ||
      node.Is(ops::kSquare, ops::kAddN, ops::kSelectV2, ops::kEqual, ops::kNotEqual, ops::kLess, ops::kLessEqual,
              ops::kGreater, ops::kGreaterEqual, ops::kLogicalAnd, ops::kLogicalNot, ops::kConcatV2, ops::kPack))
    return true;
  if (row_inputs != 1) return false;
  if (node.Is(ops::kResourceGather, ops::kGatherV2)) return takes_rows(1) && node.attrs.Int("batch_dims") == 0;
  if (!takes_rows(0)) return false;
  if (node.Is(ops::kSoftmax, ops::kLogSoftmax)) return flow.info(node.inputs[0]).shape.rank() > 1;
  if (node.Is(ops::kStridedSlice)) {
    const Tensor& strides = flow.info(node.inputs[3]).value;
    return strides && std::ranges::all_of(strides.Aligned().ToInts(), [](int64_t stride) { return stride > 0; });
  }
  return node.op->has(kView) || node.Is(ops::kMatMul, ops::kBatchMatMulV2, ops::kBiasAdd, ops::kCast, ops::kLeakyRelu,
                                        ops::kPrelu, ops::kClipByValue, ops::kSum, ops::kMean, ops::kMax, ops::kMin,
                                        ops::kSplit, ops::kSplitV, ops::kUnpack);
}

bool DrawsRandomNumbers(const Flow& flow) {
  return std::ranges::any_of(flow.nodes, [](const FlowNode& node) {
    if (node.is_dead) return false;
    return (node.op != nullptr && node.op->has(kRandom) && node.op->has(kStateful)) ||
           std::ranges::any_of(node.bodies, [](const auto& body) { return DrawsRandomNumbers(*body); });
  });
}

}  // namespace

ProbedRun ProbeRun(Flow flow, std::span<const Tensor> shared) {
  ProbeShapes(flow, shared, 1);
  std::vector<Shape> shapes(flow.outputs.size());
  std::ranges::transform(flow.outputs, shapes.begin(), [&](Port port) { return flow.info(port).shape; });
  return {shapes, DrawsRandomNumbers(flow)};
}

std::optional<std::vector<bool>> OutputsWithLength(const Flow& flow, std::span<const Tensor> shared) {
  constexpr int64_t kShorter = 23;
  constexpr int64_t kLonger = 47;
  Flow shorter = flow;
  Flow longer = flow;
  ProbeShapes(shorter, shared, 1, kShorter);
  ProbeShapes(longer, shared, 1, kLonger);
  std::vector<bool> has_length;
  for (const Port port : flow.outputs) {
    Shape shape = shorter.info(port).shape;
    const Shape& other = longer.info(port).shape;
    has_length.push_back(shape != other && shape.rank() > 1 && shape[1] == kShorter);
    if (has_length.back()) shape.Set(1, kLonger);
    if (!shape.is_known() || shape != other) return std::nullopt;
  }
  return has_length;
}

bool KeepsSmallRowsApart(Flow flow, std::span<const Tensor> shared) {
  std::vector<bool> has_rows(flow.nodes.size());
  std::vector<bool> counts_rows(flow.nodes.size());  // It may hold their number, which only a Reshape may use.
  const std::vector<TensorInfo> declared = DeclaredInputs(flow);
  for (size_t i = 0; i < declared.size(); ++i) {
    const Shape& shape = declared[i].shape;
    has_rows[flow.inputs[i]] = !shared[i];
    if (!shared[i] && (shape.rank() < 1 || shape[0] != kUnknownDim || !shape.Slice(1).is_known())) return false;
  }
  ProbeShapes(flow, shared, kProbedRows);
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const FlowNode& node = flow.nodes[i];
    if (node.is_broken || !node.bodies.empty() || node.op->has(kRandom) || node.op->has(kWritesState)) return false;
    const auto any_input = [&](const std::vector<bool>& has) {
      return std::ranges::any_of(node.inputs, [&](Port port) { return has[port.node]; });
    };
    if (node.Is(ops::kShape) || !any_input(has_rows)) {
      counts_rows[i] = any_input(has_rows) || any_input(counts_rows);
    } else {
      if (!KeepsRowsApart(flow, node, has_rows) || (any_input(counts_rows) && !node.Is(ops::kReshape))) return false;
      has_rows[i] = true;
    }
    if (has_rows[i] && !std::ranges::all_of(node.outputs, IsSmallRows, &TensorInfo::shape)) return false;
  }
  return std::ranges::all_of(flow.outputs, [&](Port port) { return has_rows[port.node]; });
}

}  // namespace tensorctl
