#include <algorithm>
#include <cmath>

#include "lib/passes/editor.h"
#include "lib/passes/fuse.h"
#include "lib/passes/fusions.h"

namespace tensorctl {
namespace {

using enum FloatFunction;

constexpr std::pair<std::string_view, FloatFunction> kSameFunctions[] = {{"Neg", kNeg},
                                                                         {"Abs", kAbs},
                                                                         {"Sqrt", kSqrt},
                                                                         {"Rsqrt", kRsqrt},
                                                                         {"Reciprocal", kReciprocal},
                                                                         {"Inv", kReciprocal},
                                                                         {"Exp", kExp},
                                                                         {"Tanh", kTanh},
                                                                         {"Sigmoid", kSigmoid},
                                                                         {"Erf", kErf},
                                                                         {"Relu", kRelu},
                                                                         {"Relu6", kRelu6},
                                                                         {"Elu", kElu},
                                                                         {"Add", kAdd},
                                                                         {"AddV2", kAdd},
                                                                         {"Sub", kSub},
                                                                         {"Mul", kMul},
                                                                         {"RealDiv", kDiv},
                                                                         {"Div", kDiv},
                                                                         {"Maximum", kMaximum},
                                                                         {"Minimum", kMinimum},
                                                                         {"SquaredDifference", kSquaredDifference},
                                                                         {"Prelu", kLeaky}};

class Lowering {
 public:
  explicit Lowering(Flow& flow) : flow_(flow), reads_side_output_(flow.nodes.size()) {
    const auto note = [&](Port port) {
      reads_side_output_[port.node] = reads_side_output_[port.node] || port.output > 0;
    };
    for (const FlowNode& node : flow.nodes) std::ranges::for_each(node.inputs, note);
    std::ranges::for_each(flow.outputs, note);
  }

  void Run() {
    for (index_ = 0; index_ < std::ssize(reads_side_output_); ++index_) {
      if (IsSound(node()) && !node().inputs.empty() && !node().outputs.empty() &&
          node().outputs[0].dtype == DType::kFloat32)
        Lower();
    }
  }

 private:
  FlowNode& node() { return flow_.nodes[index_]; }
  const Shape& ShapeOf(Port port) const { return flow_.info(port).shape; }
  void Become(FloatFunction function, std::vector<Port> arguments) {
    SetFunction(node(), function, std::move(arguments));
  }
  Port Constant(const Tensor& value) { return flow_.Add(MakeConstant(node().name, value)); }

  // A step on the way, with the node's own shape.
  Port Step(FloatFunction function, std::vector<Port> arguments) {
    FlowNode step = node();
    SetFunction(step, function, std::move(arguments));
    return flow_.Add(std::move(step));
  }

  void Lower() {
    const std::vector<Port> in = node().inputs;
    const auto* same =
        std::ranges::find(kSameFunctions, node().op_name, &std::pair<std::string_view, FloatFunction>::first);
    if (same != std::end(kSameFunctions)) return Become(same->second, in);
    if (node().Is("Square")) return Become(kMul, {in[0], in[0]});
    if (node().Is("LeakyRelu")) return Become(kLeaky, {in[0], Constant(Tensor::Scalar(node().attrs.Float("alpha")))});
    if (node().Is("Pow")) return LowerPower(in[0], in[1]);
    if (node().op_name.starts_with("FusedBatchNorm")) return LowerBatchNorm(in);
    // These ops refuse shapes that would broadcast, so they go only once that has been checked.
    const auto is_known = [&](Port port) { return ShapeOf(port).is_known(); };
    if (node().Is("AddN") && in.size() == 2 && std::ranges::all_of(in, is_known)) return Become(kAdd, in);
    if (node().Is("ClipByValue") && ShapeOf(in[1]).rank() == 0 && ShapeOf(in[2]).rank() == 0) {
      return Become(kMaximum, {Step(kMinimum, {in[0], in[2]}), in[1]});
    }
    if (node().op_name.starts_with("BiasAdd") && !node().Is("BiasAddGrad") && is_known(in[1]))
      LowerBiasAdd(in[0], in[1]);
  }

  // The shape that broadcasts a value per channel over the input, if the channels are known.
  std::optional<Shape> PerChannelShape(Port input) {
    const auto* format = node().attrs.FindAs<std::string>("data_format");
    const Shape& shape = ShapeOf(input);
    const int axis = format != nullptr && format->starts_with("NC") ? 1 : shape.rank() - 1;
    if (!shape.has_rank() || shape[axis] == kUnknownDim) return std::nullopt;
    Shape result(std::vector<int64_t>(shape.rank() - axis, 1));
    result.Set(0, shape[axis]);
    return result;
  }

  void LowerBiasAdd(Port input, Port bias) {
    const std::optional<Shape> shape = PerChannelShape(input);
    if (shape && shape->rank() == 1) return Become(kAdd, {input, bias});
    if (!shape || ConstantAt(flow_, bias) == nullptr) return;
    InheritControlInputs(node(), flow_.nodes[bias.node]);
    Become(kAdd, {input, Constant(flow_.info(bias).value.Reshaped(*shape))});
  }

  void LowerPower(Port base, Port exponent) {
    const std::optional<float> power = ScalarAt(flow_, exponent);
    const bool is_square = power == 2;
    if ((!is_square && power != 3) || ShapeOf(exponent).rank() != 0) return;
    InheritControlInputs(node(), flow_.nodes[exponent.node]);
    Become(kMul, {is_square ? base : Step(kMul, {base, base}), base});
  }

  void LowerBatchNorm(const std::vector<Port>& in) {
    const std::optional<Shape> shape = PerChannelShape(in[0]);
    const auto is_constant = [&](Port port) {
      return ConstantAt(flow_, port) != nullptr && flow_.info(port).dtype == DType::kFloat32;
    };
    if (!shape || node().attrs.Bool("is_training") || reads_side_output_[index_] ||
        !std::all_of(in.begin() + 1, in.end(), is_constant))
      return;
    Tensor parameters[4];
    for (int i = 0; i < 4; ++i) {
      parameters[i] = flow_.info(in[i + 1]).value.Aligned();
      InheritControlInputs(node(), flow_.nodes[in[i + 1].node]);
    }
    const auto& [scale, offset, mean, variance] = parameters;
    Tensor factor(DType::kFloat32, *shape);
    Tensor shift(DType::kFloat32, *shape);
    const float epsilon = node().attrs.Float("epsilon");
    for (int64_t c = 0; c < factor.size(); ++c) {
      factor.mutable_data<float>()[c] = scale.data<float>()[c] / std::sqrt(variance.data<float>()[c] + epsilon);
      shift.mutable_data<float>()[c] = offset.data<float>()[c] - mean.data<float>()[c] * factor.data<float>()[c];
    }
    const Port scaled = Step(kMul, {in[0], Constant(factor)});
    Become(kAdd, {scaled, Constant(shift)});
  }

  Flow& flow_;
  std::vector<bool> reads_side_output_;
  int index_ = 0;
};

// A product however it is bracketed: a number, and the factors that are not numbers.
struct Factors {
  float number = 1;
  std::vector<Port> rest;

  bool Are(float expected, const std::vector<Port>& others) const {
    return std::abs(number - expected) <= 1e-6F * expected && rest == others;
  }
};

class ActivationMatcher {
 public:
  explicit ActivationMatcher(const Flow& flow) : flow_(flow) {}

  // The activation that the port's value is, and its argument.
  std::optional<std::pair<FloatFunction, Port>> Match(Port port) {
    const Factors outer = FactorsOf(port);
    if (outer.rest.size() != 2) return std::nullopt;
    for (int order = 0; order < 2; ++order) {
      const Port x = outer.rest[order];
      const Port gate = outer.rest[1 - order];
      if (outer.Are(1, outer.rest) && Is(gate, kSigmoid) && FactorsOf(Argument(gate)).Are(1, {x})) return {{kSwish, x}};
      const std::optional<Port> curve = OtherTerm(gate, [&](Port term) { return Number(term) == 1; });
      if (!curve || !outer.Are(0.5F, outer.rest)) continue;
      if (Is(*curve, kErf) && FactorsOf(Argument(*curve)).Are(0.70710678F, {x})) return {{kGeluErf, x}};
      if (!Is(*curve, kTanh)) continue;
      const Factors inner = FactorsOf(Argument(*curve));
      if (inner.rest.size() != 1 || !inner.Are(0.79788456F, inner.rest)) continue;
      const std::optional<Port> cube = OtherTerm(inner.rest[0], [&](Port term) { return term == x; });
      if (cube && FactorsOf(*cube).Are(0.044715F, {x, x, x})) return {{kGeluTanh, x}};
    }
    return std::nullopt;
  }

  // Those that were looked at, which may hold control inputs.
  const std::vector<int>& visited() const { return visited_; }

 private:
  bool Is(Port port, FloatFunction function) {
    const bool matches = FunctionOf(flow_.nodes[port.node]) == function;
    if (matches) visited_.push_back(port.node);
    return matches;
  }

  Port Argument(Port port, int index = 0) const { return flow_.nodes[port.node].inputs[index]; }

  std::optional<float> Number(Port port) {
    const std::optional<float> number = flow_.info(port).shape.rank() == 0 ? ScalarAt(flow_, port) : std::nullopt;
    if (number) visited_.push_back(port.node);
    return number;
  }

  Factors FactorsOf(Port port) {
    constexpr int kMostSteps = 12;
    Factors factors;
    std::vector<Port> work = {port};
    for (int steps = 0; !work.empty(); ++steps) {
      const Port next = work.back();
      work.pop_back();
      if (const std::optional<float> number = Number(next)) {
        factors.number *= *number;
      } else if (steps < kMostSteps && Is(next, kMul)) {
        work.insert(work.end(), {Argument(next, 0), Argument(next, 1)});
      } else if (steps < kMostSteps && Is(next, kDiv) && Number(Argument(next, 1))) {
        factors.number /= *Number(Argument(next, 1));
        work.push_back(Argument(next, 0));
      } else {
        factors.rest.push_back(next);
      }
    }
    return factors;
  }

  // If the port is a sum with a term that fits, its other term.
  template <class Fits>
  std::optional<Port> OtherTerm(Port port, const Fits& fits) {
    for (int i = 0; i < 2 && Is(port, kAdd); ++i) {
      if (fits(Argument(port, i))) return Argument(port, 1 - i);
    }
    return std::nullopt;
  }

  const Flow& flow_;
  std::vector<int> visited_;
};

}  // namespace

bool BecomesFloatFunction(std::string_view op) {
  constexpr std::string_view kRewritten[] = {"Square",      "LeakyRelu", "Pow",      "AddN",
                                             "ClipByValue", "BiasAdd",   "BiasAddV1"};
  return std::ranges::count(kSameFunctions, op, &std::pair<std::string_view, FloatFunction>::first) +
             std::ranges::count(kRewritten, op) >
         0;
}

void LowerToFloatFunctions(Flow& flow) { Lowering(flow).Run(); }

void RecognizeActivations(Flow& flow) {
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    if (FunctionOf(flow.nodes[i]) != kMul) continue;
    ActivationMatcher matcher(flow);
    const auto match = matcher.Match({i, 0});
    if (!match) continue;
    for (int part : matcher.visited()) InheritControlInputs(flow.nodes[i], flow.nodes[part]);
    SetFunction(flow.nodes[i], match->first, {match->second});
  }
}

}  // namespace tensorctl
