// Branches, loops and recurrent layers.
#include "lib/formats/builder/recurrence.h"
#include "lib/formats/onnx/node_call.h"

namespace tensorctl::onnx {
namespace {

Exprs LowerIf(NodeCall& call) {
  const auto arm = [&](const char* name) -> BuiltTensors {
    const Exprs results = GraphWalk(call.walk().reading(), &call.walk()).Run(call.GraphAttribute(name), {});
    return {results.begin(), results.end()};
  };
  return ExprsOf(call.builder(),
                 call.builder().AddIf(
                     "if", Reshape(call[0], {}), {}, [&](const BuiltTensors&) { return arm("then_branch"); },
                     [&](const BuiltTensors&) { return arm("else_branch"); }));
}

Expr ShapeOperand(const NodeCall& call, const Shape& shape) {
  const Expr unknown = call.Constant(Tensor::Scalar(-1));
  return shape.has_rank() ? IntsBeside(unknown, shape.dims()) : unknown;
}

// The variables are the step's number, the condition, the loop's own, and a list for each scan output.
Exprs LowerLoop(NodeCall& call) {
  const OnnxGraph body = call.GraphAttribute("body");
  const int carried = call.input_count();
  Require(carried >= 2 && std::ssize(body.inputs) == carried && std::ssize(body.outputs) >= carried - 1,
          "its body does not fit its inputs");
  BuiltTensors initial = {call.Constant(Tensor::Scalar(int64_t{0})),
                          call.Has(1) ? Reshape(call[1], {}) : call.Constant(Tensor::Scalar(true))};
  for (int k = 2; k < carried; ++k) {
    const Shape& stated = body.inputs[k].shape;
    initial.push_back(call[k]);
    initial.back().info = {call[k].dtype(), stated.has_rank() ? CommonShape(stated, call[k].shape()) : stated};
  }
  const std::span<const OnnxValue> scans = std::span(body.outputs).subspan(carried - 1);
  for (const OnnxValue& scan : scans) {
    if (scan.dtype == DType::kUnknown) FailUnsupported("a scan output without a type is not supported");
    initial.push_back(Apply("EmptyTensorList", {ShapeOperand(call, scan.shape), call.Constant(Tensor::Scalar(-1))},
                            {{"element_dtype", scan.dtype}}));
  }
  GraphBuilder& builder = call.builder();
  const auto goes_on = [&](const BuiltTensors& values) -> BuiltTensors {
    if (!call.Has(0)) return {values[1]};
    return {Apply("LogicalAnd", {{builder, values[1]}, Apply("Less", {{builder, values[0]}, Reshape(call[0], {})})})};
  };
  std::vector<Shape> items;
  const auto step = [&](const BuiltTensors& values) {
    const Exprs before = ExprsOf(builder, values);
    Exprs after = GraphWalk(call.walk().reading(), &call.walk()).Run(body, {before.begin(), before.begin() + carried});
    after[0] = call.Has(1) ? Reshape(after[0], {}) : before[1];
    after.insert(after.begin(), before[0] + 1);
    for (size_t k = carried; k < after.size(); ++k) {
      items.push_back(after[k].shape());
      after[k] = Apply("TensorListPushBack", {before[k], after[k]});
    }
    return BuiltTensors(after.begin(), after.end());
  };
  Exprs results = ExprsOf(builder, builder.AddWhile("while", initial, goes_on, step));
  for (size_t k = 0; k < scans.size(); ++k)
    results[carried + k] = Apply("TensorListStack", {results[carried + k], ShapeOperand(call, items[k])},
                                 {{"element_dtype", scans[k].dtype}});
  return {results.begin() + 2, results.end()};
}

// One direction of an LSTM, a GRU or an RNN. Returns the outputs, and then the states.
class OnnxCell {
 public:
  OnnxCell(NodeCall& call, int direction)
      : call_(call),
        direction_(direction),
        gates_(call.op() == "LSTM"  ? 4
               : call.op() == "GRU" ? 3
                                    : 1) {
    const size_t count = gates_ == 4 ? 3 : gates_ == 3 ? 2 : 1;
    activations_.assign(count, "Tanh");
    if (gates_ > 1) activations_[0] = "Sigmoid";
    if (call.HasAttribute("activations")) {
      const std::vector<std::string> all = call.Attribute("activations").Strings("activations");
      Require(all.size() >= count * (direction + 1), "it has too few activations");
      const auto first = all.begin() + static_cast<int64_t>(count) * direction;
      std::copy_n(first, count, activations_.begin());
      // Only the activations that have parameters take one from these lists.
      const auto taken = static_cast<size_t>(std::count(all.begin(), first, "HardSigmoid"));
      for (const auto& [name, parameter] : {std::pair("activation_alpha", &alpha_), {"activation_beta", &beta_}}) {
        const std::vector<float> values =
            call.HasAttribute(name) ? call.Attribute(name).Floats(name) : std::vector<float>();
        if (taken < values.size()) *parameter = values[taken];
      }
    }
    for (size_t k = 0; k < count; ++k) {
      const std::string& name = activations_[k];
      if (name != "Sigmoid" && name != "Tanh" && name != "Relu" && (name != "HardSigmoid" || k > 0))
        FailUnsupported("the activation {} is not supported", name);
    }
  }

  Exprs Run(const Expr& sequence) {
    weights_ = Transpose(Mine(1), {1, 0});
    recurrent_ = Transpose(Mine(2), {1, 0});
    if (call_.Has(3)) biases_ = Split(Mine(3), 2, 0);
    Recurrence recurrence{.sequence = sequence, .returns_sequences = true};
    const Expr zeros =
        Apply("Fill", {VectorOf(sequence, {ExtentOf(sequence, 1), ExtentOf(recurrent_, 0)}), ScalarLike(sequence, 0)});
    for (int input = 5; input < (gates_ == 4 ? 7 : 6); ++input)
      recurrence.states.push_back(call_.Has(input) ? Mine(input) : zeros);
    return Recur(recurrence, recurrence.states[0],
                 [&](const Expr& x, std::span<Expr> states) { return Step(x, states); });
  }

 private:
  Expr Mine(int input) const { return Gather(call_[input], IntBeside(call_[input], direction_), 0); }
  Expr Activated(int which, const Expr& x) const {
    return activations_[which] == "HardSigmoid" ? Clip(x * alpha_ + beta_, 0, 1) : Apply(activations_[which], {x});
  }
  Expr Biased(const Expr& x, int which) const { return biases_.empty() ? x : Apply("BiasAdd", {x, biases_[which]}); }

  // An LSTM's gates are input, output, forget and candidate; a GRU's are update, reset and candidate.
  Expr Step(const Expr& x, std::span<Expr> states) const {
    Expr& h = states[0];
    const Expr outer = Biased(MatMulLast(x, weights_), 0);
    const Expr inner = Biased(MatMulLast(h, recurrent_), 1);
    if (gates_ == 1) return h = Activated(0, outer + inner);
    if (gates_ == 4) {
      const Exprs sums = Split(outer + inner, 4, 1);
      states[1] = Activated(0, sums[2]) * states[1] + Activated(0, sums[0]) * Activated(1, sums[3]);
      return h = Activated(0, sums[1]) * Activated(2, states[1]);
    }
    const Exprs a = Split(outer, 3, 1);
    const Exprs b = Split(inner, 3, 1);
    const Expr update = Activated(0, a[0] + b[0]);
    const Expr reset = Activated(0, a[1] + b[1]);
    const bool resets_after = call_.Int("linear_before_reset", 0) != 0;
    const Expr recalled = resets_after ? reset * b[2] : Split(Biased(MatMulLast(reset * h, recurrent_), 1), 3, 1)[2];
    return h = update * h + (ScalarLike(h, 1) - update) * Activated(1, a[2] + recalled);
  }

  NodeCall& call_;
  int direction_;
  int gates_;
  std::vector<std::string> activations_;
  float alpha_ = 0.2F;
  float beta_ = 0.5F;
  Expr weights_;
  Expr recurrent_;
  Exprs biases_;
};

Exprs LowerRecurrent(NodeCall& call) {
  call.Ignore({"hidden_size"});
  if (call.Has(4) || call.Has(7) || call.Int("layout", 0) != 0 || call.Int("input_forget", 0) != 0)
    FailUnsupported("sequence lengths, peepholes, layout and input_forget are not supported");
  const std::string direction = call.String("direction", "forward");
  const Expr sequence = WithRank(call[0], 3);
  std::vector<Exprs> parts;
  for (int k = 0; k < (direction == "bidirectional" ? 2 : 1); ++k) {
    const auto in_order = [&](const Expr& steps) {
      return k == 1 || direction == "reverse" ? Reverse(steps, {0}) : steps;
    };
    const Exprs results = OnnxCell(call, k).Run(in_order(sequence));
    parts.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i)
      parts[i].push_back(i == 0 ? ExpandDims(in_order(results[0]), 1) : ExpandDims(results[i], 0));
  }
  Exprs outputs;
  for (const Exprs& part : parts) outputs.push_back(Concat(part, outputs.empty() ? 1 : 0));
  return outputs;
}

constexpr OnnxOperator kOps[] = {
    {"If", LowerIf},
    {"Loop", LowerLoop},
    {"LSTM", LowerRecurrent, "LSTM"},
    {"GRU", LowerRecurrent, "GRU"},
    {"RNN", LowerRecurrent, "RNN"},
};

}  // namespace

std::span<const OnnxOperator> ControlOperators() { return kOps; }

}  // namespace tensorctl::onnx
