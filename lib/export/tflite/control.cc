// Branches, loops, LSTMs and tables. A subgraph sees only its own inputs.
#include <algorithm>

#include "lib/export/idioms/recurrent.h"
#include "lib/export/tflite/tflite_target.h"

namespace tensorctl::exporter::to_tflite {
namespace {

Values EmitWithBodies(LoweringCall& call, std::string_view op, std::vector<int> bodies) {
  const TensorIds results =
      call.EmitAll(call.node().outputs, {std::string(op), call.Inputs(), {}, {}, std::move(bodies)});
  return {results.begin(), results.end()};
}

Values LowerIf(LoweringCall& call) {
  std::vector<TensorInfo> arguments;
  for (int i = 1; i < call.input_count(); ++i) arguments.push_back(call.in(i));
  const auto arm = [&](const char* role, int body) {
    return call.AddGraph(role, arguments,
                         [&](const TensorIds& given) { return call.AsOutputs(call.Inline(body, given)); });
  };
  return EmitWithBodies(call, "IF", {arm("then", 0), arm("else", 1)});
}

// The operator has tanh alone, a fixed batch, and no result for its cell.
std::optional<RecurrentLayer> MatchLstm(const NodeView& loop) {
  std::optional<RecurrentLayer> layer = MatchRecurrentLayer(loop);
  if (!layer || layer->kind != RecurrentLayer::kLstm || layer->has_relu || layer->has_hard_gates ||
      loop.IsRead(layer->cell))
    return std::nullopt;
  const Shape& sequence = loop.flow().info(layer->sequence).shape;
  if (!sequence.is_known() || layer->count.steps() != sequence[0]) return std::nullopt;
  for (int k = 0; k < loop.input_count(); ++k) {
    const bool is_stacked = layer->results[k] == RecurrentLayer::Result::kSequence;
    if (is_stacked && loop.Producer(k).NumberAt(1) != sequence[0]) return std::nullopt;
  }
  return layer;
}

// It keeps its state in variables from run to run. The model does not, so each run first sets them.
Values LowerLstm(LoweringCall& call, const RecurrentLayer& layer) {
  enum { kInputWeights = 1, kRecurrentWeights = 5, kBiases = 12, kStates = 18, kOperands = 24 };
  const Shape& sequence = call.flow().info(layer.sequence).shape;
  const TensorInfo state{DType::kFloat32, {sequence[1], layer.units()}};
  TensorIds inputs(kOperands, kAbsent);
  inputs[0] = call.ValueOf(layer.sequence).id;
  for (int gate = 0; gate < 4; ++gate) {
    inputs[kInputWeights + gate] = call.Constant(layer.gates[gate].input_weights);
    inputs[kRecurrentWeights + gate] = call.Constant(layer.gates[gate].recurrent_weights);
    inputs[kBiases + gate] = call.Constant(layer.gates[gate].bias);
  }
  for (int k = 0; k < 2; ++k) {
    inputs[kStates + k] = call.EmitAs(
        state, "BROADCAST_TO", {call.Input(k == 0 ? layer.hidden : layer.cell), Int32s(call, state.shape.dims())});
    call.tensor(inputs[kStates + k]).is_variable = true;
  }
  const TensorId outputs =
      call.EmitAs({state.dtype, Shape{sequence[0]} + state.shape}, "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs);
  const TensorId last =
      call.EmitAs({state.dtype, Shape{1} + state.shape}, "SLICE",
                  {outputs, Int32s(call, {sequence[0] - 1, 0, 0}), Int32s(call, {1, sequence[1], layer.units()})});
  Values results(call.output_count());
  for (int k = 0; k < call.output_count(); ++k) {
    using enum RecurrentLayer::Result;
    if (layer.results[k] == kSequence) results[k] = outputs;
    if (layer.results[k] == kHiddenInList) results[k] = last;
    if (layer.results[k] == kHidden) results[k] = Reshaped(call, last, state.shape);
  }
  return results;
}

Values LowerWhile(LoweringCall& call) {
  if (const std::optional<RecurrentLayer> layer = MatchLstm(call)) return LowerLstm(call, *layer);
  const std::vector<TensorInfo>& variables = call.node().outputs;
  const int condition = call.AddGraph("condition", variables,
                                      [&](const TensorIds& given) { return call.AsOutputs(call.Inline(0, given)); });
  const int body = call.AddGraph("body", variables, [&](const TensorIds& given) {
    const TensorIds results = call.Inline(1, given);
    TensorIds outputs = call.AsOutputs(results);
    for (size_t k = 0; k < given.size(); ++k) outputs[k] = results[k] == given[k] ? given[k] : outputs[k];
    return outputs;
  });
  return EmitWithBodies(call, "WHILE", {condition, body});
}

bool HoldsOutputsOfLstm(const NodeView& list, const Target& /*target*/) {
  const std::optional<NodeView> loop = ScanningLoopOf(list);
  return loop && MatchLstm(*loop);
}

// A subgraph that runs once fills it.
TensorId TableHandle(LoweringCall& call, const Tensor& keys, const Tensor& values) {
  Lowering& lowering = call.lowering();
  const std::string name = call.tensor(call.Laid(0).id).name;
  const AttrMap options = {{"id", int64_t{std::distance(lowering.tables.begin(), lowering.tables.find(name))}},
                           {"key_type", keys.dtype()},
                           {"value_type", values.dtype()}};
  const auto handle = [&] { return call.EmitAs({DType::kResource, {1}}, "HASHTABLE", {}, options); };
  const std::string role = name + "/initializer";
  if (std::ranges::count(lowering.model.graphs, role, &TargetGraph::name) == 0) {
    const int graph = call.AddGraph("", {}, [&](const TensorIds& /*none*/) {
      return call.EmitAll({}, {"HASHTABLE_IMPORT", {handle(), call.Constant(keys), call.Constant(values)}});
    });
    lowering.model.graphs[graph].name = role;
    std::vector<TargetNode>& first = lowering.model.graphs[0].nodes;
    first.insert(first.begin(), {.op = "CALL_ONCE", .bodies = {graph}});
  }
  return handle();
}

// The number of each key's row, counted from 1, or 0. Integers are compared with all keys.
TensorId RowsOfKeys(LoweringCall& call, const Tensor& keys) {
  constexpr int64_t kMostCompared = 1 << 16;
  const Ints numbers = AxesFrom(1, static_cast<int>(keys.size()) + 1);
  if (keys.dtype() == DType::kString) {
    return call.EmitAs(
        {DType::kInt64, call.shape(1)}, "HASHTABLE_FIND",
        {TableHandle(call, keys, Tensor::Vector(numbers)), call.Input(1), call.Constant({0}, DType::kInt64)});
  }
  if (keys.size() > kMostCompared) FailUnsupported("LiteRT has no tables of integers, and it is too large to search");
  const TensorId last = call.Scalar(call.rank(1), DType::kInt32);
  const Shape pairs = call.shape(1) + Shape{keys.size()};
  const TensorId column = call.EmitAs({keys.dtype(), call.shape(1) + Shape{1}}, "EXPAND_DIMS", {call.Input(1), last});
  const TensorId is_key = call.EmitAs({DType::kBool, pairs}, "EQUAL", {column, call.Constant(keys)});
  const TensorId marks =
      call.EmitAs({DType::kInt32, pairs}, "MUL", {call.CastTo(is_key, DType::kInt32), Int32s(call, numbers)});
  return call.EmitAs({DType::kInt32, call.shape(1)}, "SUM", {marks, last}, {{"keeps_axes", false}});
}

// TFLite's tables go from strings to int64. Other values are gathered by the number of their row.
Values LowerFind(LoweringCall& call) {
  const TableEntries& table = TableAt(call, 0);
  if (call.shape(2).rank() != 0) FailUnsupported("only a table with a scalar for its default can be written");
  if (table.keys.dtype() == DType::kString && table.values.dtype() == DType::kInt64) {
    const TensorId handle = TableHandle(call, table.keys, table.values);
    return EmitResults(call, "HASHTABLE_FIND", {handle, call.Input(1), Reshaped(call, call.Input(2), {1})});
  }
  const Tensor values =
      ComputeOp(ops::kConcatV2, {call.ConstantAt(2).Reshaped({1}), table.values, Tensor::Scalar(0)})[0];
  return EmitResults(call, "GATHER", {call.Constant(values), RowsOfKeys(call, table.keys)}, {{"axis", int64_t{0}}});
}

constexpr LoweringRow kOps[] = {
    {"If", LowerIf},
    {"While", LowerWhile},
    {"TensorListReserve", [](LoweringCall& call) -> Values { return {call.Input(1)}; }, "", HoldsOutputsOfLstm},
    {"TensorListSetItem", LowerUnchanged},
    {"TensorListStack", LowerUnchanged},
    {"HashTableV2", LowerTable},
    {"MutableHashTableV2", LowerTable},
    {"LookupTableFindV2", LowerFind},
    {"LookupTableSizeV2",
     [](LoweringCall& call) -> Values { return {call.Constant(Tensor::Scalar(TableAt(call, 0).keys.size()))}; }},
};

}  // namespace

std::span<const LoweringRow> ControlRows() { return kOps; }

}  // namespace tensorctl::exporter::to_tflite
