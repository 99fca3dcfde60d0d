#include <algorithm>
#include <cmath>

#include "lib/ops/fused/epilogue.h"
#include "lib/passes/editor.h"
#include "lib/passes/fusions.h"

namespace tensorctl {
namespace {

using enum FloatFunction;

// A matmul or convolution as the fused op that can stand for it.
struct Head {
  std::string_view op;
  AttrMap attrs;
  int64_t columns;
};

// "abc,cde->abde" and "abc,dec->abde": the first operand's last axes meet the first or last of the second's.
std::optional<std::pair<int64_t, bool>> DenseFormOf(std::string_view equation) {
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  const std::string_view input = equation.substr(0, comma);
  const std::string_view weights = equation.substr(comma + 1, arrow - comma - 1);
  for (size_t axes = 1; axes < weights.size() && axes <= input.size(); ++axes) {
    const std::string_view shared = input.substr(input.size() - axes);
    const bool transposed = !weights.starts_with(shared);
    if (transposed && !weights.ends_with(shared)) continue;
    const std::string result = fmt::format("{}{}", input.substr(0, input.size() - axes),
                                           weights.substr(transposed ? 0 : axes, weights.size() - axes));
    const std::string all = result + std::string(shared);
    const bool is_plain =
        std::ranges::all_of(all, [&](char label) { return label == '.' || std::ranges::count(all, label) == 1; });
    if (is_plain && result == equation.substr(arrow + 2) && weights.find('.') == std::string_view::npos)
      return {{axes, transposed}};
  }
  return std::nullopt;
}

std::optional<Head> DenseHead(const FlowNode& node, const Shape& weights) {
  std::optional<std::pair<int64_t, bool>> form;
  if (node.Is("MatMul") && !node.attrs.Bool("transpose_a")) form = {1, node.attrs.Bool("transpose_b")};
  if (node.op_name.starts_with("BatchMatMul") && weights.rank() == 2 && !node.attrs.Bool("adj_x"))
    form = {1, node.attrs.Bool("adj_y")};
  if (node.Is("Einsum")) form = DenseFormOf(node.attrs.String("equation"));
  if (!form) return std::nullopt;
  const auto [axes, transposed] = *form;
  const Shape columns = transposed ? weights.Slice(0, static_cast<int>(-axes)) : weights.Slice(static_cast<int>(axes));
  return Head{"@Dense", {{"axes", axes}, {"transposed", transposed}}, columns.size()};
}

std::optional<Head> HeadOf(const Flow& flow, const FlowNode& node) {
  if (!IsSound(node) || node.inputs.size() < 2 || node.outputs.size() != 1 || node.outputs[0].dtype != DType::kFloat32)
    return std::nullopt;
  const bool is_transposed = node.Is("Conv2DBackpropInput");
  const TensorInfo& input = flow.info(node.inputs[is_transposed ? 2 : 0]);
  const Tensor& weights = flow.info(node.inputs[1]).value;
  if (!weights || weights.size() == 0 || weights.dtype() != DType::kFloat32 || input.dtype != DType::kFloat32 ||
      !input.shape.has_rank() || input.shape.size() == 0) {
    return std::nullopt;
  }
  if (!is_transposed && !node.Is("Conv2D") && !node.Is("Conv3D") && !node.Is("DepthwiseConv2dNative"))
    return DenseHead(node, weights.shape());
  const int64_t columns = node.outputs[0].shape[-1];
  if (node.attrs.String("data_format").starts_with("NC") || (is_transposed && columns != weights.dim(-2)))
    return std::nullopt;
  return Head{is_transposed                      ? "@TransposedConv"
              : node.op_name.starts_with("Conv") ? "@Conv"
                                                 : "@DepthwiseConv",
              node.attrs, columns};
}

// Follows a head's only reader, and that one's, for as long as they fit into an epilogue.
class Chain {
 public:
  Chain(Flow& flow, Readers& readers, int first, Head head)
      : flow_(flow), readers_(readers), head_(std::move(head)), epilogue_(head_.columns), nodes_{first} {}

  void Fuse() {
    while (Extend()) {
    }
    // A view at the end is free, and the residual's shape is the one from before it.
    while (flow_.nodes[nodes_.back()].op->has(kView)) nodes_.pop_back();
    std::vector<Port> inputs = flow_.nodes[nodes_[0]].inputs;
    if (residual_) {
      inputs.push_back(*residual_);
      readers_.Add(residual_->node, nodes_.back());
    }
    FlowNode& last = flow_.nodes[nodes_.back()];
    for (int node : nodes_) InheritControlInputs(last, flow_.nodes[node]);
    for (int node : constants_) InheritControlInputs(last, flow_.nodes[node]);
    SetEpilogue(head_.attrs, epilogue_);
    head_.attrs.Set("residuals", static_cast<int64_t>(residual_ ? 1 : 0));
    head_.attrs.Set("shape", last.outputs[0].shape.is_known() ? last.outputs[0].shape : Shape::Unknown());
    last.name = flow_.nodes[nodes_[0]].name;
    Rebuild(last, head_.op, std::move(inputs), std::move(head_.attrs));
  }

 private:
  // What an epilogue does, in its order. It can only move forward through them.
  enum class Stage { kAffine, kAfterResidual, kClamped, kActivated };

  const Shape& shape() const { return flow_.info({nodes_.back(), 0}).shape; }

  bool Extend() {
    const int next = readers_.Only(nodes_.back());
    if (next == Readers::kOutside || !IsSound(flow_.nodes[next]) || flow_.nodes[next].outputs.empty()) return false;
    const FlowNode& node = flow_.nodes[next];
    const bool is_first = node.inputs[0].node == nodes_.back();
    if (node.op->has(kView)) {
      if (!is_first || !shape().is_known() || !node.outputs[0].shape.is_known() || !HasFixedOperands(node))
        return false;
    } else {
      const std::optional<FloatFunction> function = FunctionOf(node);
      if (!function || node.outputs[0].shape != shape() || stage_ == Stage::kActivated) return false;
      if (!(IsBinary(*function) ? TakeBinary(*function, is_first, node.inputs[is_first ? 1 : 0])
                                : TakeUnary(*function)))
        return false;
    }
    nodes_.push_back(next);
    return true;
  }

  bool HasFixedOperands(const FlowNode& view) {
    for (size_t i = 1; i < view.inputs.size(); ++i) {
      if (ConstantAt(flow_, view.inputs[i]) == nullptr) return false;
      constants_.push_back(view.inputs[i].node);
    }
    return true;
  }

  bool Clamp(float low, float high) {
    if (std::isnan(low) || std::isnan(high)) return false;
    epilogue_.low = std::clamp(epilogue_.low, low, high);
    epilogue_.high = std::clamp(epilogue_.high, low, high);
    stage_ = Stage::kClamped;
    return true;
  }

  bool TakeUnary(FloatFunction function) {
    if (function == kRelu || function == kRelu6) return Clamp(0, function == kRelu ? kInfinity : 6);
    epilogue_.activation = function;
    stage_ = Stage::kActivated;
    return true;
  }

  // A constant with one value, or one per column, as one per column.
  std::optional<std::vector<float>> PerColumn(Port port) {
    const Tensor* constant = ConstantAt(flow_, port);
    if (constant == nullptr) return std::nullopt;
    const Tensor values = constant->Aligned();
    if (values.size() != 1) {
      int axes = values.rank();
      while (values.dim(-axes) == 1) --axes;
      if (values.size() != head_.columns || values.shape().Slice(-axes) != shape().Slice(-axes)) return std::nullopt;
    }
    constants_.push_back(port.node);
    std::vector<float> result(head_.columns + cpu::kMostLanes, values.data<float>()[0]);
    std::ranges::copy(values.values<float>(), result.begin());
    return result;
  }

  bool TakeBinary(FloatFunction function, bool is_first, Port other) {
    const std::optional<std::vector<float>> values = PerColumn(other);
    if (!values) {
      const TensorInfo& info = flow_.info(other);
      if (function != kAdd || stage_ != Stage::kAffine || !shape().is_known() || info.shape != shape() || info.value)
        return false;
      residual_ = other;
      stage_ = Stage::kAfterResidual;
      return true;
    }
    if (const std::optional<float> bound = ScalarAt(flow_, other);
        bound && (function == kMaximum || function == kMinimum)) {
      return function == kMaximum ? Clamp(*bound, kInfinity) : Clamp(-kInfinity, *bound);
    }
    if (function == kLeaky && is_first) {
      epilogue_.slope = *values;
      return TakeUnary(kLeaky);
    }
    const bool shifts = function == kAdd || (function == kSub && is_first);
    const bool scales = function == kMul || (function == kDiv && is_first);
    if (!(shifts && stage_ <= Stage::kAfterResidual) && !(scales && stage_ == Stage::kAffine)) return false;
    // Spreading an infinite factor over a sum would make NaN of it.
    const auto is_safe = [&](float value) { return std::isfinite(function == kDiv ? 1 / value : value); };
    if (!std::ranges::all_of(*values, is_safe)) return false;
    for (int64_t i = 0; i < head_.columns; ++i) {
      const float value = (*values)[i];
      if (shifts) {
        epilogue_.bias[i] += function == kAdd ? value : -value;
      } else {
        for (float* term : {&epilogue_.scale[i], &epilogue_.bias[i]})
          *term = function == kMul ? *term * value : *term / value;
      }
    }
    return true;
  }

  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  Flow& flow_;
  Readers& readers_;
  Head head_;
  cpu::Epilogue epilogue_;
  Stage stage_ = Stage::kAffine;
  std::optional<Port> residual_;
  std::vector<int> nodes_;
  std::vector<int> constants_;
};

}  // namespace

// From the last node back, so that of two matmuls that are added the later one takes the other as its residual.
void FuseEpilogues(Flow& flow) {
  Readers readers(flow);
  for (int i = static_cast<int>(flow.nodes.size()) - 1; i >= 0; --i) {
    if (std::optional<Head> head = HeadOf(flow, flow.nodes[i])) Chain(flow, readers, i, std::move(*head)).Fuse();
  }
}

}  // namespace tensorctl
