// Warnings of what runs, but is rarely what its author meant.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "lib/analysis/checks/checks.h"
#include "lib/analysis/propagate.h"
#include "lib/analysis/training_mode.h"
#include "lib/base/cast.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

std::vector<int64_t> DimsOtherThanOne(const Shape& shape) {
  std::vector<int64_t> dims = shape.dims();
  std::erase(dims, 1);
  return dims;
}

// Splitting and merging neighbours leaves every stride a multiple of the smaller ones, old and new. That can hold by
// chance when axes are swapped, as from [2,4] to [4,2], so a mere reordering counts too.
bool MixesAxes(const Shape& from, const Shape& to) {
  const std::vector<int64_t> before = DimsOtherThanOne(from);
  const std::vector<int64_t> after = DimsOtherThanOne(to);
  if (from.size() == 0 || to.size() == 0 || before == after) return false;
  if (std::ranges::is_permutation(before, after) && std::ranges::count(before, kUnknownDim) < 2) return true;
  std::vector<int64_t> strides;
  for (const std::vector<int64_t>* dims : {&before, &after}) {
    int64_t stride = 1;
    for (size_t axis = dims->size(); axis > 1 && (*dims)[axis - 1] != kUnknownDim; --axis)
      strides.push_back(stride *= (*dims)[axis - 1]);
  }
  std::ranges::sort(strides);
  return std::ranges::adjacent_find(strides, [](int64_t a, int64_t b) { return a > 0 && b % a != 0; }) != strides.end();
}

// The same habit in many nodes is one finding: the first of each code, and how many there are.
using Habits = std::map<std::string, std::pair<Finding, int>>;

class HabitChecker {
 public:
  HabitChecker(const Flow& flow, Habits& found) : flow_(flow), is_conditional_(flow.nodes.size()), found_(found) {}

  // `is_optional` is for the body of a branch that a feed decides.
  void Run(bool is_body, bool is_optional) {
    for (size_t i = 0; i < flow_.nodes.size(); ++i) {
      const FlowNode& node = flow_.nodes[i];
      const auto behind_switch = [&](int input) { return is_conditional_[input]; };
      is_conditional_[i] =
          node.Is(OpRole::kSwitch)
              ? !node.is_broken && !Input(node, 1).value
              : !node.Is(OpRole::kMerge) && (std::ranges::any_of(node.inputs, behind_switch, &Port::node) ||
                                             std::ranges::any_of(node.control_inputs, behind_switch));
      if (node.is_broken || node.is_dead) continue;
      if (node.Is(ops::kReshape)) CheckReshape(node);
      if (node.Is(ops::kInput) && !is_body) CheckInput(node);
      CheckBroadcast(node);
      if (!is_conditional_[i] && !is_optional) CheckTrainingMode(node);
      CheckBodies(node, is_conditional_[i] || is_optional);
    }
  }

 private:
  void CheckBodies(const FlowNode& node, bool is_optional) {
    const std::optional<int> taken = node.Is(OpRole::kBranch) ? TakenBranch(flow_, node) : std::nullopt;
    for (int body = 0; body < std::ssize(node.bodies); ++body) {
      if (taken.value_or(body) != body) continue;
      const Flow inner = PropagatedBody(flow_, node, body, Environment());
      HabitChecker(inner, found_).Run(true, is_optional || (node.Is(OpRole::kBranch) && !taken));
    }
  }

  const TensorInfo& Input(const FlowNode& node, int i) const { return flow_.info(node.inputs[i]); }
  const FlowNode& Source(const FlowNode& node, int i) const { return flow_.nodes[node.inputs[i].node]; }

  void Warn(const char* code, const FlowNode& node, std::string message) {
    const std::string op = node.Is(ops::kInput) ? "" : node.op_name;
    ++found_.try_emplace(code, Finding{Severity::kWarning, code, node.name, op, std::move(message), node.line()}, 0)
          .first->second.second;
  }

  void CheckReshape(const FlowNode& node) {
    const Shape& from = Input(node, 0).shape;
    const Shape& to = node.outputs[0].shape;
    if (MixesAxes(from, to)) {
      Warn("reshape-mixes-axes", node,
           fmt::format("{} to {} does more than merge or split neighbouring axes; to reorder axes, use Transpose", from,
                       to));
    }
    if (from.rank() > 1 && to.rank() > 1 && from[0] == kUnknownDim && to.is_known() &&
        from.Slice(1).size() == to.Slice(1).size()) {
      Warn("fixed-batch-size", node,
           fmt::format("it reshapes {} to {}, so only a batch of {} runs; write -1 there", from, to, to[0]));
    }
  }

  void CheckInput(const FlowNode& node) {
    const Shape& shape = node.attrs.ShapeValue("shape");
    if (shape.rank() > 1 && shape[0] > 0) {
      Warn("fixed-batch-size", node,
           fmt::format("its shape is {}, so only a batch of {} runs; declare the first dimension as unknown", shape,
                       shape[0]));
    }
  }

  void CheckBroadcast(const FlowNode& node) {
    if (!node.Is(ops::kAddV2, ops::kSub, ops::kMul, ops::kDiv, ops::kRealDiv, ops::kSquaredDifference, ops::kEqual,
                 ops::kNotEqual))
      return;
    for (int side : {0, 1}) {
      const Shape& column = Input(node, side).shape;
      const Shape& row = Input(node, 1 - side).shape;
      // A column that was made on purpose is meant to broadcast.
      const bool is_deliberate = Source(node, side).Is(ops::kExpandDims, ops::kStridedSlice);
      if (column.rank() != 2 || column[1] != 1 || row != Shape{column[0]} || row[0] == 1 || is_deliberate) continue;
      Warn("outer-broadcast", node,
           fmt::format("{} {} and {} {} broadcast to {}; for one result per row, Squeeze the first",
                       Source(node, side).name, column, Source(node, 1 - side).name, row, node.outputs[0].shape));
    }
  }

  // Whether it is RandomUniform, perhaps scaled to a range.
  bool IsUniformNoise(const FlowNode& node, int steps = 2) const {
    if (node.Is(ops::kRandomUniform, ops::kStatelessRandomUniform, ops::kStatelessRandomUniformV2)) return true;
    return steps > 0 && !node.is_broken && node.Is(ops::kAddV2, ops::kMul) &&
           IsUniformNoise(Source(node, 0), steps - 1);
  }

  bool IsFraction(const TensorInfo& info) const {
    if (!info.value || info.value.size() != 1 || !(kFloats | kHalves).contains(info.dtype)) return false;
    const double value = Cast(info.value, DType::kFloat64).Aligned().scalar<double>();
    return value > 0 && value < 1;
  }

  // Dropout's mask is floor(keep_prob + noise), or noise >= rate.
  bool IsDropoutMask(const FlowNode& node) const {
    if (node.Is(ops::kGreaterEqual)) return IsUniformNoise(Source(node, 0)) && IsFraction(Input(node, 1));
    if (!node.Is(ops::kFloor)) return false;
    const FlowNode& sum = Source(node, 0);
    return !sum.is_broken && sum.Is(ops::kAddV2) && IsFraction(Input(sum, 0)) && IsUniformNoise(Source(sum, 1));
  }

  void CheckTrainingMode(const FlowNode& node) {
    if (NormalizesOverBatch(flow_, node)) {
      Warn("training-mode", node,
           "it is in training mode, so each result depends on the rest of its batch; export with training=False");
    }
    if (IsDropoutMask(node))
      Warn("dropout-active", node, "dropout is on, so results are random; export with training=False");
  }

  const Flow& flow_;
  std::vector<bool> is_conditional_;  // Runs only if a predicate that is fed says so.
  Habits& found_;
};

}  // namespace

void CheckHabits(const Flow& flow, Findings& findings) {
  Habits habits;
  HabitChecker(flow, habits).Run(false, false);
  for (auto& [code, found] : habits) {
    if (found.second > 1) found.first.message += fmt::format(" (and {} more like it)", found.second - 1);
    findings.push_back(std::move(found.first));
  }
}

void TraceMismatches(const Flow& flow, Findings& findings) {
  std::unordered_map<std::string_view, const FlowNode*> broken;
  for (const FlowNode& node : flow.nodes) {
    if (node.is_broken) broken.emplace(node.name, &node);
  }
  for (Finding& finding : findings) {
    const auto node = broken.find(finding.node);
    if ((finding.code != "shape-mismatch" && finding.code != "dtype-mismatch") || node == broken.end()) continue;
    std::vector<std::string> inputs;
    for (Port port : node->second->inputs)
      inputs.push_back(
          fmt::format("{} {} from {}", flow.info(port).dtype, flow.info(port).shape, flow.nodes[port.node].name));
    if (!inputs.empty()) finding.message += fmt::format("; its inputs are {}", JoinNames(inputs, 4));
  }
}

}  // namespace tensorctl
