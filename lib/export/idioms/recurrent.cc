#include "lib/export/idioms/recurrent.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace tensorctl::exporter {
namespace {

// The sum of some tensors, each times a matrix, and a bias.
struct Affine {
  std::map<Port, Tensor> terms;  // A row for each column of the result.
  std::vector<float> bias;

  Affine Columns(int64_t first, int64_t count) const {
    Affine part{.bias = {bias.begin() + first, bias.begin() + first + count}};
    for (const auto& [port, matrix] : terms)
      part.terms[port] = matrix.Part(first * matrix.dim(1), {count, matrix.dim(1)});
    return part;
  }

  Affine Times(double factor) && {
    const Tensor scale = Tensor::Scalar(static_cast<float>(factor));
    for (auto& [port, matrix] : terms) matrix = ComputeOp(ops::kMul, {matrix, scale})[0];
    for (float& value : bias) value *= static_cast<float>(factor);
    return std::move(*this);
  }
};

// The first column and the number of columns that a node takes of its input, if it takes all rows.
std::optional<std::pair<int64_t, int64_t>> ColumnsOf(const NodeView& node, int output) {
  const int64_t count = node.out(output).shape[1];
  if (node.Is(ops::kSplit, ops::kSplitV)) {
    const std::optional<double> axis = node.NumberAt(node.Is(ops::kSplit) ? 0 : 2);
    if (axis != 1 && axis != -1) return std::nullopt;
    int64_t first = 0;
    for (int k = 0; k < output; ++k) first += node.out(k).shape[1];
    return {{first, count}};
  }
  if (!node.Is(ops::kStridedSlice) || !node.ValueAt(1) || !node.ValueAt(3) || node.IntsAt(3) != Ints{1, 1})
    return std::nullopt;
  const AttrMap& attrs = node.attrs();
  if (((attrs.Int("begin_mask") & attrs.Int("end_mask")) & 1) == 0 || attrs.Int("ellipsis_mask") != 0 ||
      attrs.Int("new_axis_mask") != 0 || attrs.Int("shrink_axis_mask") != 0)
    return std::nullopt;
  const int64_t first = (attrs.Int("begin_mask") & 2) != 0 ? 0 : node.IntsAt(1)[1];
  return first >= 0 ? std::optional(std::pair(first, count)) : std::nullopt;
}

struct Scaled {
  Port port;
  double factor;
};

std::optional<Scaled> AsScaled(const NodeView& node) {
  if (node.Is(ops::kRealDiv) && node.NumberAt(1)) return {{node.port(0), 1 / *node.NumberAt(1)}};
  for (int k = 0; k < 2 && node.Is(ops::kMul); ++k) {
    if (node.NumberAt(k)) return {{node.port(1 - k), *node.NumberAt(k)}};
  }
  return std::nullopt;
}

// What it clips to between 0 and 1, as a hard sigmoid does.
std::optional<Scaled> AsUnitClip(const NodeView& node) {
  if (const std::optional<Scaled> scaled = AsScaled(node)) {
    const NodeView clip(node.index(), scaled->port.node);
    const bool is_sixth = std::abs(scaled->factor * 6 - 1) < 1e-6;
    return is_sixth && clip.Is(ops::kRelu6) ? std::optional(Scaled{clip.port(0), scaled->factor}) : std::nullopt;
  }
  const auto is_floor = [](const NodeView& op) {
    return op.Is(ops::kRelu) || (op.Is(ops::kMaximum) && op.NumberAt(1) == 0);
  };
  const auto is_ceiling = [](const NodeView& op) { return op.Is(ops::kMinimum) && op.NumberAt(1) == 1; };
  if ((is_floor(node) && is_ceiling(node.Producer(0))) || (is_ceiling(node) && is_floor(node.Producer(0))))
    return {{node.Producer(0).port(0), 1}};
  return std::nullopt;
}

class CellMatcher {
 public:
  explicit CellMatcher(const NodeView& loop) : loop_(loop), step_(*loop.node().bodies[1]) {}

  std::optional<RecurrentLayer> Match(const CountedLoop& count) {
    for (int k = 0; k < loop_.input_count(); ++k) {
      layer_ = {.count = count, .hidden = k};
      input_.reset();
      hidden_ = {step_.flow().inputs[k], 0};
      const Port next = step_.flow().outputs[k];
      const TensorInfo& state = loop_.out(k);
      if (state.dtype != DType::kFloat32 || state.shape.rank() != 2 || state.shape[1] <= 0) continue;
      if ((MatchSimple(next) || MatchLstm(next) || MatchGru(next)) && FindSequence() && FindResults(next))
        return layer_;
    }
    return std::nullopt;
  }

 private:
  using Pair = std::pair<Port, Port>;

  NodeView At(Port port) const { return {step_, port.node}; }

  // The operands of that op, in both orders.
  std::vector<Pair> Operands(Port port, OpHandle op) const {
    if (!At(port).Is(op)) return {};
    return {{At(port).port(0), At(port).port(1)}, {At(port).port(1), At(port).port(0)}};
  }

  std::optional<Affine> OfMatMul(const NodeView& node) const {
    if (node.attrs().Bool("transpose_a") || !node.ValueAt(1)) return std::nullopt;
    const Tensor weights = node.attrs().Bool("transpose_b") ? node.ValueAt(1) : Transposed(node.ValueAt(1), {1, 0});
    Affine product{.bias = std::vector<float>(weights.dim(0))};
    const NodeView joined = node.Producer(0);
    if (!joined.Is(ops::kConcatV2)) {
      product.terms[node.port(0)] = weights;
      return product;
    }
    if (joined.input_count() != 3 || (joined.NumberAt(2) != 1 && joined.NumberAt(2) != -1)) return std::nullopt;
    const int64_t first = joined.shape(1)[1] > 0 ? weights.dim(1) - joined.shape(1)[1] : 0;
    if (first <= 0 || joined.port(0) == joined.port(1)) return std::nullopt;
    const auto parts = ComputeOp(ops::kSplitV, {weights, Tensor::Vector(Ints{first, -1}), Tensor::Scalar(1)},
                                 {{"num_split", int64_t{2}}});
    product.terms = {{joined.port(0), parts[0]}, {joined.port(1), parts[1]}};
    return product;
  }

  std::optional<Affine> AffineAt(Port port, int depth = 0) const {
    constexpr int kDeepest = 10;
    const NodeView node = At(port);
    const TensorInfo& info = node.out(port.output);
    if (depth > kDeepest || info.shape.rank() != 2 || info.shape[1] <= 0 || info.dtype != DType::kFloat32)
      return std::nullopt;
    if (node.Is(ops::kMatMul)) return OfMatMul(node);
    if (const auto columns = ColumnsOf(node, port.output)) {
      const std::optional<Affine> whole = AffineAt(node.port(node.Is(ops::kSplit) ? 1 : 0), depth + 1);
      return whole ? std::optional(whole->Columns(columns->first, columns->second)) : std::nullopt;
    }
    if (const std::optional<Scaled> scaled = AsScaled(node)) {
      std::optional<Affine> whole = AffineAt(scaled->port, depth + 1);
      return whole ? std::optional(std::move(*whole).Times(scaled->factor)) : std::nullopt;
    }
    if (!node.Is(ops::kAddV2, ops::kBiasAdd)) return std::nullopt;
    Affine sum{.bias = std::vector<float>(info.shape[1])};
    for (int k = 0; k < 2; ++k) {
      std::optional<Affine> term;
      if (const Tensor value = node.ValueAt(k); !value) {
        term = AffineAt(node.port(k), depth + 1);
      } else if (value.size() == 1 || (value.size() == info.shape[1] && value.dim(-1) == value.size())) {
        term.emplace();
        for (int64_t i = 0; i < info.shape[1]; ++i) term->bias.push_back(value.data<float>()[i % value.size()]);
      }
      if (!term || term->bias.size() != sum.bias.size()) return std::nullopt;
      std::ranges::transform(sum.bias, term->bias, sum.bias.begin(), std::plus<>());
      sum.terms.merge(term->terms);
      if (!term->terms.empty()) return std::nullopt;
    }
    return sum;
  }

  // `state` is what the recurrent weights multiply. Whatever else there is must be the same input in every gate.
  bool AddGate(std::optional<Affine> sum, Port state) {
    const int64_t units = loop_.out(layer_.hidden).shape[1];
    if (!sum || sum->terms.size() != 2 || !sum->terms.contains(state) || std::ssize(sum->bias) != units) return false;
    const Tensor recurrent = sum->terms.extract(state).mapped();
    const auto& [input, weights] = *sum->terms.begin();
    if (input != input_.value_or(input)) return false;
    input_ = input;
    layer_.gates.push_back({weights, recurrent, Tensor::Vector(sum->bias), Tensor::Zeros(DType::kFloat32, {units})});
    return true;
  }

  bool AddSigmoidGate(Port port) {
    const std::optional<Scaled> clipped = AsUnitClip(At(port));
    if (layer_.gates.empty()) layer_.has_hard_gates = clipped.has_value();
    if (!layer_.has_hard_gates) return At(port).Is(ops::kSigmoid) && AddGate(AffineAt(At(port).port(0)), hidden_);
    std::optional<Affine> sum = clipped ? AffineAt(clipped->port) : std::nullopt;
    return sum && AddGate(std::move(*sum).Times(clipped->factor), hidden_);
  }

  bool IsSquashed(Port port) const { return At(port).Is(layer_.has_relu ? ops::kRelu : ops::kTanh); }

  // h' = tanh(...)
  bool MatchSimple(Port next) {
    layer_.has_relu = At(next).Is(ops::kRelu);
    return IsSquashed(next) && AddGate(AffineAt(At(next).port(0)), hidden_);
  }

  // c' = f * c + i * tanh(...) and h' = o * tanh(c')
  bool MatchLstm(Port next) {
    layer_.kind = RecurrentLayer::kLstm;
    for (const auto& [output, squashed] : Operands(next, ops::kMul)) {
      layer_.has_relu = At(squashed).Is(ops::kRelu);
      if (!IsSquashed(squashed)) continue;
      const Port next_cell = At(squashed).port(0);
      for (const auto& [kept, added] : Operands(next_cell, ops::kAddV2)) {
        for (const auto& [forget, cell] : Operands(kept, ops::kMul)) {
          layer_.cell = step_.ArgumentAt(cell).value_or(-1);
          if (layer_.cell < 0 || step_.flow().outputs[layer_.cell] != next_cell) continue;
          for (const auto& [input, candidate] : Operands(added, ops::kMul)) {
            layer_.gates.clear();
            if (IsSquashed(candidate) && AddSigmoidGate(input) && AddSigmoidGate(forget) &&
                AddGate(AffineAt(At(candidate).port(0)), hidden_) && AddSigmoidGate(output))
              return true;
          }
        }
      }
    }
    layer_.cell = -1;
    return false;
  }

  // h' = z * h + (1 - z) * tanh(...)
  bool MatchGru(Port next) {
    layer_.kind = RecurrentLayer::kGru;
    for (const auto& [kept, added] : Operands(next, ops::kAddV2)) {
      for (const auto& [update, state] : Operands(kept, ops::kMul)) {
        for (const auto& [rest, candidate] : Operands(added, ops::kMul)) {
          layer_.gates.clear();
          layer_.has_relu = At(candidate).Is(ops::kRelu);
          if (state == hidden_ && At(rest).Is(ops::kSub) && At(rest).NumberAt(0) == 1 && At(rest).port(1) == update &&
              IsSquashed(candidate) && AddSigmoidGate(update) && AddResetAndCandidate(At(candidate).port(0)))
            return true;
        }
      }
    }
    return false;
  }

  // x W + (r * h) U, or x W + r * (h U + b)
  bool AddResetAndCandidate(Port argument) {
    const std::optional<Affine> whole = AffineAt(argument);
    for (const auto& [term, matrix] : whole ? whole->terms : std::map<Port, Tensor>()) {
      for (const auto& [reset, state] : Operands(term, ops::kMul)) {
        if (state == hidden_) return AddSigmoidGate(reset) && AddGate(whole, term);
      }
    }
    layer_.resets_after = true;
    for (const auto& [outer, gated] : Operands(argument, ops::kAddV2)) {
      for (const auto& [reset, product] : Operands(gated, ops::kMul)) {
        std::optional<Affine> sum = AffineAt(outer);
        const std::optional<Affine> inner = AffineAt(product);
        if (!sum || !inner || sum->terms.size() != 1 || inner->terms.size() != 1 || !inner->terms.contains(hidden_) ||
            inner->bias.size() != sum->bias.size())
          continue;
        sum->terms.insert(*inner->terms.begin());
        if (!AddSigmoidGate(reset) || !AddGate(sum, hidden_)) return false;
        layer_.gates.back().recurrent_bias = Tensor::Vector(inner->bias);
        return true;
      }
    }
    return false;
  }

  bool FindSequence() {
    const NodeView item = At(*input_);
    if (!item.Is(ops::kGatherV2) || item.input_count() != 3 || item.NumberAt(2) != 0 || item.shape().rank() != 3)
      return false;
    const std::optional<int> sequence = step_.ArgumentAt(item.port(0));
    const std::optional<int> time = step_.ArgumentAt(item.port(1));
    if (!sequence || !PassesThrough(step_.flow(), *sequence) || !time || !IsCounter(loop_, *time)) return false;
    layer_.sequence = loop_.port(*sequence);
    // A state of one row would be broadcast.
    const int64_t batch = item.shape()[1];
    return Compatible(loop_.shape(layer_.hidden)[0], batch) &&
           (layer_.cell < 0 || Compatible(loop_.shape(layer_.cell)[0], batch));
  }

  bool FindResults(Port next) {
    using enum RecurrentLayer::Result;
    for (int k = 0; k < loop_.input_count(); ++k) {
      const Port port = step_.flow().outputs[k];
      const bool is_listed = At(port).Is(ops::kExpandDims, ops::kReshape) && At(port).port(0) == next &&
                             At(port).out().shape == Shape{1} + step_.flow().info(next).shape;
      layer_.results.push_back(port == next                    ? kHidden
                               : is_listed                     ? kHiddenInList
                               : k == layer_.cell              ? kCell
                               : ScannedItem(loop_, k) == next ? kSequence
                                                               : kOther);
      if (layer_.results.back() == kOther && loop_.IsRead(k)) return false;
    }
    return true;
  }

  const NodeView& loop_;
  const FlowIndex step_;
  RecurrentLayer layer_;
  Port hidden_;
  std::optional<Port> input_;
};

}  // namespace

std::optional<RecurrentLayer> MatchRecurrentLayer(const NodeView& loop) {
  const std::optional<CountedLoop> count = MatchCountedLoop(loop);
  return count && count->steps() != 0 ? CellMatcher(loop).Match(*count) : std::nullopt;
}

}  // namespace tensorctl::exporter
