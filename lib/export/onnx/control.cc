// Branches, loops and recurrent layers. A body reads the tensors around it by name. A list that a loop fills step by
// step is one of its scan outputs: before the loop its value is its length, in the step the item, and after it the
// stack.
#include <algorithm>

#include "lib/export/idioms/recurrent.h"
#include "lib/export/onnx/onnx_target.h"

namespace tensorctl::exporter::to_onnx {
namespace {

Values LowerIf(LoweringCall& call) {
  const TensorIds inputs = call.Inputs();
  TargetNode branch{"If", {inputs[0]}};
  for (int body = 0; body < 2; ++body) {
    branch.bodies.push_back(call.AddGraph(body == 0 ? "then" : "else", {}, [&](const TensorIds& /*none*/) {
      return call.AsOutputs(call.Inline(body, {inputs.begin() + 1, inputs.end()}));
    }));
  }
  const TensorIds results = call.EmitAll(call.node().outputs, std::move(branch));
  return {results.begin(), results.end()};
}

TensorId TripCount(LoweringCall& call, const CountedLoop& loop) {
  if (loop.steps()) return call.Constant(Tensor::Scalar(*loop.steps()));
  TensorId count = call.Constant(Tensor::Scalar(std::numeric_limits<int64_t>::max()));
  for (const CountedLoop::Bound& bound : loop.bounds) {
    const TensorId next = bound.number ? call.Constant(Tensor::Scalar(*bound.number))
                                       : call.CastTo(call.ValueOf(bound.port).id, DType::kInt64);
    count = &bound == loop.bounds.data() ? next : call.Emit("Min", {count, next});
  }
  return call.Emit("Max", {count, call.Constant(Tensor::Scalar(int64_t{0}))});
}

// The items that no step has written are zeros.
TensorId AsWholeList(LoweringCall& call, TensorId stack, int variable, int rank,
                     const std::optional<CountedLoop>& loop) {
  const NodeView list = call.Producer(variable);
  const auto is_length = [&](const CountedLoop::Bound& bound) {
    return bound.number ? list.NumberAt(1) && *bound.number >= *list.NumberAt(1) : bound.port == list.port(1);
  };
  if (loop && std::ranges::all_of(loop->bounds, is_length)) return stack;
  const TensorId missing = call.Emit("Sub", {call.InputAs(variable, DType::kInt64), LengthsOf(call, stack, {0})});
  Ints is_end(2 * static_cast<size_t>(rank));
  is_end[rank] = 1;
  return call.Emit("Pad",
                   {stack, call.Emit("Mul", {call.Emit("Max", {missing, Int64s(call, {0})}), Int64s(call, is_end)})});
}

// The gates one after the other, in ONNX's order, for one direction.
TensorId Joined(const LoweringCall& call, const RecurrentLayer& layer,
                std::initializer_list<Tensor RecurrentLayer::Gate::*> members) {
  std::vector<Tensor> parts;
  for (const auto member : members) {
    for (const int64_t gate :
         layer.kind == RecurrentLayer::kLstm ? Ints{0, 3, 1, 2} : AxesFrom(0, static_cast<int>(layer.gates.size())))
      parts.push_back(layer.gates[gate].*member);
  }
  parts.push_back(Tensor::Scalar(0));
  const Tensor joined = parts.size() == 2 ? parts[0] : ComputeOp(ops::kConcatV2, parts)[0];
  return call.Constant(joined.Reshaped(Shape{1} + joined.shape()));
}

Values LowerRecurrentLayer(LoweringCall& call, const RecurrentLayer& layer) {
  using Gate = RecurrentLayer::Gate;
  TensorId sequence = call.InOrder(call.ValueOf(layer.sequence));
  if (!layer.count.steps() || layer.count.steps() != call.flow().info(layer.sequence).shape[0])
    sequence = call.Emit("Slice", {sequence, Int64s(call, {0}), Unsqueezed(call, TripCount(call, layer.count), {0})});
  const auto initial = [&](int variable) {
    const Tensor value =
        call.Producer(variable).Is(ops::kFill) ? call.Producer(variable).ValueAt(1) : call.ValueAt(variable);
    const bool is_zero = value && std::ranges::count(value.values<float>(), 0.0F) == value.size();
    return is_zero ? kAbsent : Unsqueezed(call, call.Input(variable), {0});
  };
  const bool is_lstm = layer.kind == RecurrentLayer::kLstm;
  TargetNode node{
      is_lstm                              ? "LSTM"
      : layer.kind == RecurrentLayer::kGru ? "GRU"
                                           : "RNN",
      {sequence, Joined(call, layer, {&Gate::input_weights}), Joined(call, layer, {&Gate::recurrent_weights}),
       Joined(call, layer, {&Gate::bias, &Gate::recurrent_bias}), kAbsent, initial(layer.hidden)}};
  if (is_lstm) node.inputs.push_back(initial(layer.cell));
  while (node.inputs.back() == kAbsent) node.inputs.pop_back();
  node.attrs.Set("hidden_size", layer.units());
  if (layer.resets_after) node.attrs.Set("linear_before_reset", int64_t{1});
  if (layer.has_relu || layer.has_hard_gates) {
    AttrList activations(is_lstm ? 2 : 1, std::string(layer.has_relu ? "Relu" : "Tanh"));
    if (layer.kind != RecurrentLayer::kSimple)
      activations.insert(activations.begin(), std::string(layer.has_hard_gates ? "HardSigmoid" : "Sigmoid"));
    node.attrs.Set("activations", activations);
  }
  if (layer.has_hard_gates) {
    node.attrs.Set("activation_alpha", AttrList{1.0F});
    node.attrs.Set("activation_beta", AttrList{0.0F});
  }
  const TensorIds outputs = call.EmitAll(std::vector<TensorInfo>(is_lstm ? 3 : 2, {DType::kFloat32}), std::move(node));
  Values results(call.output_count());
  for (int k = 0; k < call.output_count(); ++k) {
    using enum RecurrentLayer::Result;
    const RecurrentLayer::Result result = call.IsRead(k) ? layer.results[k] : kOther;
    if (result == kSequence) results[k] = AsWholeList(call, Squeezed(call, outputs[0], {1}), k, 3, layer.count);
    if (result == kHidden || result == kCell) results[k] = Squeezed(call, outputs[result == kCell ? 2 : 1], {0});
    if (result == kHiddenInList) results[k] = outputs[1];
  }
  return results;
}

// A Loop's body takes the step's number and a condition, and gives the next condition, before the variables.
Values LowerWhile(LoweringCall& call) {
  if (const std::optional<RecurrentLayer> layer = MatchRecurrentLayer(call)) return LowerRecurrentLayer(call, *layer);
  const std::optional<CountedLoop> counted = MatchCountedLoop(call);
  TensorIds outer = call.Inputs();
  TargetNode loop{"Loop",
                  {counted ? TripCount(call, *counted) : kAbsent,
                   counted ? call.Constant(Tensor::Scalar(true)) : call.Inline(0, outer)[0]}};
  std::vector<TensorInfo> arguments = {{DType::kInt64, {}}, {DType::kBool, {}}};
  std::vector<int> variables;
  std::vector<int> scans;
  for (int k = 0; k < call.input_count(); ++k) {
    if (ScannedItem(call, k)) {
      scans.push_back(k);
    } else if (!PassesThrough(*call.node().bodies[1], k)) {
      variables.push_back(k);
      arguments.push_back(call.out(k));
      loop.inputs.push_back(outer[k]);
    }
  }
  std::vector<TensorInfo> results(arguments.begin() + 2, arguments.end());
  for (const int k : scans) {
    const TensorInfo& item = call.node().bodies[1]->info(*ScannedItem(call, k));
    results.push_back({item.dtype, Shape{kUnknownDim} + item.shape});
  }
  loop.bodies = {call.AddGraph("body", arguments, [&](const TensorIds& given) {
    TensorIds values = outer;
    for (size_t i = 0; i < variables.size(); ++i) values[variables[i]] = given[i + 2];
    values = call.Inline(1, values);
    TensorIds outputs = {counted ? given[1] : call.Inline(0, values)[0]};
    for (const std::vector<int>* group : {&variables, &scans}) {
      for (const int k : *group) outputs.push_back(values[k]);
    }
    return call.AsOutputs(outputs);
  })};
  const TensorIds outputs = call.EmitAll(results, std::move(loop));
  for (size_t i = 0; i < variables.size(); ++i) outer[variables[i]] = outputs[i];
  for (size_t i = variables.size(); i < outputs.size(); ++i) {
    const int k = scans[i - variables.size()];
    outer[k] = AsWholeList(call, outputs[i], k, results[i].shape.rank(), counted);
  }
  return {outer.begin(), outer.end()};
}

constexpr LoweringRow kOps[] = {
    {"If", LowerIf},
    {"While", LowerWhile},
    {"TensorListReserve", [](LoweringCall& call) -> Values { return {call.Input(1)}; }, "",
     [](const NodeView& view, const Target&) { return ScanningLoopOf(view).has_value(); }},
    {"TensorListSetItem", [](LoweringCall& call) -> Values { return {call.Input(2)}; }},
    {"TensorListStack", LowerUnchanged},
};

}  // namespace

std::span<const LoweringRow> ControlRows() { return kOps; }

}  // namespace tensorctl::exporter::to_onnx
