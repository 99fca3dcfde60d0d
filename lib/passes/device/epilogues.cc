//   Relu(Conv2D(x, w) * scale + bias + residual)   =>   @Conv<scale, bias, clamp>(x, w, residual)
#include <algorithm>
#include <cmath>

#include "lib/ops/fused/epilogue.h"
#include "lib/passes/channels.h"
#include "lib/passes/editor.h"
#include "lib/passes/offsets.h"

namespace tensorctl {
namespace {

using enum FloatFunction;

// A matmul or convolution as the fused op that can stand for it.
struct Head {
  OpHandle op;
  AttrMap attrs;
  int64_t columns;
  bool has_filters_first = false;
};

// Those that the fused op reads.
Port WeightsOf(const Editor& editor, int index) {
  const Port filter = editor.node(index).inputs[1];
  return editor.IsSound(filter.node, ops::kFiltersLast) ? editor.producer(filter).inputs[0] : filter;
}

std::optional<Head> DenseHead(const FlowNode& node, const Shape& weights) {
  const bool is_batched = node.Is(ops::kBatchMatMulV2);
  if (weights.rank() != 2 || node.attrs.Bool(is_batched ? "adj_x" : "transpose_a")) return std::nullopt;
  const bool transposed = node.attrs.Bool(is_batched ? "adj_y" : "transpose_b");
  return Head{ops::kDense, {{"transposed", transposed}}, weights[transposed ? 0 : 1], transposed};
}

std::optional<Head> HeadOf(const Editor& editor, int index) {
  const FlowNode& node = editor.node(index);
  if (!editor.IsSound(index, ops::kMatMul, ops::kBatchMatMulV2, ops::kConv2D, ops::kConv3D, ops::kDepthwiseConv2dNative,
                      ops::kConv2DBackpropInput) ||
      node.outputs[0].dtype != DType::kFloat32) {
    return std::nullopt;
  }
  const bool is_transposed = node.Is(ops::kConv2DBackpropInput);
  const TensorInfo& input = editor.info(node.inputs[is_transposed ? 2 : 0]);
  const Tensor& weights = editor.info(WeightsOf(editor, index)).value;
  if (!weights || weights.size() == 0 || weights.dtype() != DType::kFloat32 || input.dtype != DType::kFloat32 ||
      !input.shape.has_rank() || input.shape.size() == 0) {
    return std::nullopt;
  }
  if (node.Is(ops::kMatMul, ops::kBatchMatMulV2)) return DenseHead(node, weights.shape());
  const int64_t columns = node.outputs[0].shape[-1];
  if (HasChannelsFirst(node) || (is_transposed && columns != weights.dim(-2))) return std::nullopt;
  const OpHandle forward = node.Is(ops::kDepthwiseConv2dNative) ? ops::kDepthwiseConv : ops::kFusedConv;
  return Head{is_transposed ? ops::kTransposedConv : forward, node.attrs, columns,
              WeightsOf(editor, index) != node.inputs[1]};
}

// Follows a head's only reader, and that one's, for as long as they fit into an epilogue.
class Chain {
 public:
  // With `is_exact`, it takes at most one scale or offset, and so rounds as the graph does.
  Chain(Editor& editor, int first, Head head, bool is_exact)
      : editor_(editor), head_(std::move(head)), is_exact_(is_exact), epilogue_(head_.columns), nodes_{first} {}

  void Fuse() {
    while (Extend()) {
    }
    // Subtracting it would lay bare the last bits of what came before.
    if (meets_large_offset_ && !is_exact_) return Chain(editor_, nodes_[0], head_, true).Fuse();
    // A view at the end is free, and the residual's shape is the one from before it.
    while (editor_.node(nodes_.back()).op->has(kView)) nodes_.pop_back();
    std::vector<Port> inputs = editor_.node(nodes_[0]).inputs;
    inputs[1] = WeightsOf(editor_, nodes_[0]);
    if (residual_) inputs.push_back(*residual_);
    head_.attrs.Set("residuals", static_cast<int64_t>(residual_ ? 1 : 0));
    auto parameters =
        std::make_shared<FusedParameters>(std::move(epilogue_), shape().is_known() ? shape() : Shape::Unknown());
    parameters->has_filters_first = head_.has_filters_first;
    editor_.Fuse(nodes_.back(), {head_.op, std::move(inputs), std::move(head_.attrs), std::move(parameters)});
    editor_.NameAfter(nodes_.back(), nodes_[0]);
  }

 private:
  // What an epilogue does, in its order. It can only move forward through them.
  enum class Phase { kAffine, kAfterResidual, kClamped, kActivated, kLateScaled, kLateBiased, kAfterLateResidual };

  const Shape& shape() const { return editor_.info({nodes_.back(), 0}).shape; }

  bool Extend() {
    const int next = editor_.OnlyReader(nodes_.back());
    if (!editor_.IsSound(next) || editor_.node(next).outputs.empty()) return false;
    const FlowNode& node = editor_.node(next);
    const bool is_first = node.inputs[0].node == nodes_.back();
    if (node.op->has(kView)) {
      const auto is_fixed = [&](Port port) { return editor_.ConstantAt(port) != nullptr; };
      if (!is_first || !shape().is_known() || !node.outputs[0].shape.is_known() ||
          !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_fixed))
        return false;
    } else {
      const std::optional<FloatFunction> function = editor_.FunctionOf(next);
      if (!function || node.outputs[0].shape != shape() || ArityOf(*function) > 2) return false;
      const Port other = node.inputs[is_first ? node.inputs.size() - 1 : 0];
      const bool is_early = phase_ < Phase::kActivated &&
                            (IsBinary(*function) ? TakeBinary(*function, is_first, other) : TakeUnary(*function));
      if (!is_early && !TakeLate(*function, other)) return false;
    }
    nodes_.push_back(next);
    return true;
  }

  bool Clamp(float low, float high) {
    if (std::isnan(low) || std::isnan(high)) return false;
    epilogue_.low = std::clamp(epilogue_.low, low, high);
    epilogue_.high = std::clamp(epilogue_.high, low, high);
    phase_ = Phase::kClamped;
    return true;
  }

  bool TakeUnary(FloatFunction function) {
    if (function == kRelu || function == kRelu6) return Clamp(0, function == kRelu ? kInfinity : 6);
    epilogue_.activation = function;
    phase_ = Phase::kActivated;
    return true;
  }

  // A constant with one value, or one per column, as one per column.
  std::optional<std::vector<float>> PerColumn(Port port) const {
    const Tensor* constant = editor_.ConstantAt(port);
    if (constant == nullptr) return std::nullopt;
    const Tensor values = constant->Aligned();
    if (values.size() != 1) {
      int axes = values.rank();
      while (values.dim(-axes) == 1) --axes;
      if (values.size() != head_.columns || values.shape().Slice(-axes) != shape().Slice(-axes)) return std::nullopt;
    }
    std::vector<float> result(head_.columns + cpu::kMostLanes, values.data<float>()[0]);
    std::ranges::copy(values.values<float>(), result.begin());
    return result;
  }

  bool CanBeResidual(Port port) const {
    return !residual_ && shape().is_known() && editor_.info(port).shape == shape() && !editor_.info(port).value;
  }

  // A batch norm or a shortcut that follows the activation. Each step is rounded as the graph rounds it.
  bool TakeLate(FloatFunction function, Port other) {
    if (editor_.context().use != kCpuRuns || phase_ < Phase::kClamped || (function != kMul && function != kAdd))
      return false;
    const std::optional<std::vector<float>> values = PerColumn(other);
    const Phase next = !values ? Phase::kAfterLateResidual : function == kMul ? Phase::kLateScaled : Phase::kLateBiased;
    if (next <= phase_ || (!values && (function != kAdd || !CanBeResidual(other)))) return false;
    if (values) {
      (function == kMul ? epilogue_.late_scale : epilogue_.late_bias) = *values;
    } else {
      residual_ = other;
      epilogue_.has_late_residual = true;
    }
    phase_ = next;
    return true;
  }

  bool TakeBinary(FloatFunction function, bool is_first, Port other) {
    const std::optional<std::vector<float>> values = PerColumn(other);
    if (!values) {
      if (function != kAdd || phase_ != Phase::kAffine || !CanBeResidual(other)) return false;
      residual_ = other;
      phase_ = Phase::kAfterResidual;
      return true;
    }
    if (const std::optional<float> bound = editor_.ScalarAt(other);
        bound && (function == kMaximum || function == kMinimum)) {
      return function == kMaximum ? Clamp(*bound, kInfinity) : Clamp(-kInfinity, *bound);
    }
    if (function == kLeaky && is_first) {
      epilogue_.slope = *values;
      return TakeUnary(kLeaky);
    }
    if (function == kAdd || (function == kSub && is_first))
      return phase_ <= Phase::kAfterResidual && Shift(*values, function == kAdd ? 1 : -1);
    return (function == kMul || (function == kDiv && is_first)) && phase_ == Phase::kAffine &&
           Scale(*values, function == kDiv);
  }

  // An offset that comes first is added as the graph adds it. Any other is reordered or merged.
  bool Shift(const std::vector<float>& offsets, float sign) {
    if (!is_affine_identity_ || residual_) {
      meets_large_offset_ = !AreMergeable(offsets);
      if (is_exact_ || meets_large_offset_ || !AreMergeable(epilogue_.bias)) return false;
    }
    for (int64_t i = 0; i < head_.columns; ++i) epilogue_.bias[i] += sign * offsets[i];
    is_affine_identity_ = false;
    return true;
  }

  bool Scale(const std::vector<float>& factors, bool divides) {
    if (is_exact_ && (divides || !is_affine_identity_)) return false;
    std::vector<float> scale = epilogue_.scale;
    std::vector<float> bias = epilogue_.bias;
    for (int64_t i = 0; i < head_.columns; ++i) {
      const bool is_zeroed = scale[i] == 0 || factors[i] == 0;
      for (float* term : {&scale[i], &bias[i]}) *term = divides ? *term / factors[i] : *term * factors[i];
      // Two factors can overflow or vanish together, where one after the other they would not.
      if (!std::isfinite(scale[i]) || (!is_zeroed && !std::isnormal(scale[i]))) return false;
    }
    if (!AreMergeable(epilogue_.bias) || !AreMergeable(bias)) return false;
    epilogue_.scale = std::move(scale);
    epilogue_.bias = std::move(bias);
    is_affine_identity_ = false;
    return true;
  }

  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  Editor& editor_;
  Head head_;
  const bool is_exact_;
  cpu::Epilogue epilogue_;
  Phase phase_ = Phase::kAffine;
  std::optional<Port> residual_;
  std::vector<int> nodes_;
  bool meets_large_offset_ = false;
  bool is_affine_identity_ = true;  // Neither scaled nor shifted yet.
};

}  // namespace

// From the last node back, so that of two matmuls that are added the later one takes the other as its residual.
void FuseEpilogues(Editor& editor) {
  for (int i = editor.size() - 1; i >= 0; --i) {
    if (std::optional<Head> head = HeadOf(editor, i)) Chain(editor, i, std::move(*head), false).Fuse();
  }
}

}  // namespace tensorctl
