// Recurrent layers.
#include <algorithm>
#include <deque>

#include "lib/formats/builder/recurrence.h"
#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/layers/cells.h"
#include "lib/formats/keras/lower_model.h"
#include "lib/ops/handles.h"

namespace tensorctl::keras {
namespace {

// Its recurrent layers use a mask, but do not hand it on.
constexpr Release kDropsMasksAfterRnns = {3, 16};

Expr ZerosFor(const Expr& sequence, Extents shape) {
  shape.insert(shape.begin(), ExtentOf(sequence, 1));
  return Apply("Fill", {VectorOf(sequence, shape), ScalarLike(sequence, 0)});
}

// A stateful layer's states are variables, which start as zeros and are left as the last step has them.
Exprs StateVariables(LayerCall& call, Exprs& states) {
  Exprs variables;
  for (Expr& state : states) {
    if (!state.shape().is_known())
      FailUnsupported("it is stateful, but the shape {} of its state is not fixed", state.shape());
    const AttrMap type = {{"dtype", state.dtype()}};
    const std::string name = call.builder().UniqueName("state");
    const AttrMap attrs = {{"dtype", state.dtype()}, {"shape", state.shape()}, {"shared_name", name}};
    const Expr& variable =
        variables.emplace_back(call.builder(), call.builder().AddNode({name, &RowOf(ops::kVarHandleOp), {}, attrs})[0]);
    const Expr zeros = Apply("Fill", {IntsBeside(state, state.shape().dims()), ScalarLike(state, 0)});
    call.lowering().model.init_ops.push_back(ApplyForEffect("AssignVariableOp", {variable, zeros}));
    state = Apply("ReadVariableOp", {variable}, type);
  }
  return variables;
}

Exprs GivenStates(LayerCall& call) {
  if (call.Int("num_constants", 0) != 0) call.RefuseOption("num_constants");
  KerasTensors states = call.TensorsIn("initial_state");
  const KerasTensors inputs = call.Inputs();
  if (states.empty()) states.assign(inputs.begin() + 1, inputs.end());
  return {states.begin(), states.end()};
}

// Keras 3 passes the mask of an input only to a call that has no other tensor.
Expr MaskToUse(LayerCall& call) {
  const bool is_overlooked = call.release().major >= 3 && !call.HasExplicitMask() && !GivenStates(call).empty();
  return is_overlooked ? Expr() : call.Inputs()[0].mask;
}

Expr MaskToHandOn(LayerCall& call) { return call.release() >= kDropsMasksAfterRnns ? Expr() : call.Inputs()[0].mask; }

// A state's channels go where the layer has its own.
KerasTensors RunCell(LayerCall& call, const Expr& sequence, const Cell& cell, bool is_channels_first = false) {
  call.Ignore({"unroll"});
  const bool is_time_major = call.Bool("time_major");
  const auto time_first = [&](const Expr& x) {
    const Expr moved = is_time_major ? x : MoveAxis(x, 1, 0);
    return call.Bool("go_backwards") ? Reverse(moved, {0}) : moved;
  };
  const Expr mask = MaskToUse(call);
  Recurrence recurrence{time_first(sequence), mask ? time_first(mask) : Expr(), GivenStates(call),
                        call.Bool("return_sequences"), call.Bool("zero_output_for_mask")};
  Exprs variables;
  const bool is_stateful = call.Bool("stateful");
  if (recurrence.states.empty()) {
    for (const Extents& shape : cell.state_shapes) recurrence.states.push_back(ZerosFor(recurrence.sequence, shape));
    if (is_stateful) variables = StateVariables(call, recurrence.states);
  } else {
    if (is_stateful) FailUnsupported("a stateful layer that is given an initial state is not supported");
    Require(recurrence.states.size() == cell.state_shapes.size(), "it has {} states, but is given {}",
            cell.state_shapes.size(), recurrence.states.size());
    for (size_t i = 0; i < recurrence.states.size(); ++i) {
      Expr& state = recurrence.states[i];
      state = WithRank(CastTo(state, call.dtype()), static_cast<int>(cell.state_shapes[i].size()) + 1);
      if (is_channels_first) state = MoveAxis(state, 1, -1);
    }
  }
  const Extents& output_shape = cell.output_shape.empty() ? cell.state_shapes[0] : cell.output_shape;
  Exprs results = Recur(recurrence, ZerosFor(recurrence.sequence, output_shape), cell.step);
  std::vector<std::string> updates(variables.size());
  for (size_t i = 0; i < variables.size(); ++i)
    updates[i] = ApplyForEffect("AssignVariableOp", {variables[i], results[i + 1]});
  results[0] = After(results[0], updates);
  if (recurrence.returns_sequences && !is_time_major) results[0] = MoveAxis(results[0], 0, 1);
  if (!call.Bool("return_state")) results.resize(1);
  for (Expr& result : results) result = is_channels_first ? MoveAxis(result, -1, -call.row().variant - 1) : result;
  KerasTensors outputs = results;
  if (recurrence.returns_sequences) outputs[0].mask = MaskToHandOn(call);
  return outputs;
}

Expr SequenceOf(LayerCall& call, int rank) { return WithRank(CastTo(call.Inputs()[0], call.dtype()), rank); }

KerasTensors LowerRecurrent(LayerCall& call) {
  const Expr sequence = SequenceOf(call, 3);
  return RunCell(call, sequence, MakeCell(call, call.row().op, sequence.shape()[2]));
}

KerasTensors LowerConvLstm(LayerCall& call) {
  Expr sequence = SequenceOf(call, call.row().variant + 3);
  if (call.IsChannelsFirst()) sequence = MoveAxis(sequence, 2, -1);
  return RunCell(call, sequence, MakeConvLstmCell(call, sequence), call.IsChannelsFirst());
}

// A cell that is a layer of its own. Its call, and those of the cells in it, are kept in `calls`.
Cell MakeCellOf(Lowering& lowering, const LayerSpec& layer, int64_t width, std::deque<LayerCall>& calls) {
  const LayerDef& row = RowOfLayer(layer);
  if (!row.names.ends_with("Cell") && !row.names.ends_with("Cells")) FailUnsupported("{} is no cell", layer.class_name);
  const GraphBuilder::Scope scope(lowering.builder, layer.name);
  LayerCall& call = calls.emplace_back(lowering, layer, row, Arguments());
  if (!row.op.empty()) return MakeCell(call, row.op, width);
  Require(!layer.children.empty(), "it has no cells");
  std::vector<Cell> cells;
  Cell stack;
  for (const LayerSpec& child : layer.children) {
    const Cell& cell = cells.emplace_back(MakeCellOf(lowering, child, width, calls));
    stack.state_shapes.insert(stack.state_shapes.end(), cell.state_shapes.begin(), cell.state_shapes.end());
    stack.output_shape = cell.output_shape.empty() ? cell.state_shapes[0] : cell.output_shape;
    width = stack.output_shape[0].known;
  }
  stack.step = [cells](Expr x, std::span<Expr> states) {
    for (const Cell& cell : cells) {
      x = cell.step(x, states.first(cell.state_shapes.size()));
      states = states.subspan(cell.state_shapes.size());
    }
    return x;
  };
  return stack;
}

KerasTensors LowerRnn(LayerCall& call) {
  const Expr sequence = SequenceOf(call, 3);
  std::deque<LayerCall> calls;
  KerasTensors outputs =
      RunCell(call, sequence, MakeCellOf(call.lowering(), call.Wrapped("cell"), sequence.shape()[2], calls));
  for (LayerCall& inner : calls) inner.Finish();
  return outputs;
}

// A cell that a model calls itself takes one step.
KerasTensors LowerCellStep(LayerCall& call) {
  if (call.row().op.empty()) FailUnsupported("stacked cells are supported only in an RNN");
  const Expr x = WithRank(call.FloatInput(), 2);
  const Cell cell = MakeCell(call, call.row().op, x.shape()[1]);
  const KerasTensors given = call.TensorsIn("states");
  Require(given.size() == cell.state_shapes.size(), "it has {} states, but is given {}", cell.state_shapes.size(),
          given.size());
  Exprs results(given.begin(), given.end());
  const Expr output = cell.step(x, results);
  results.insert(results.begin(), output);
  return results;
}

KerasTensors LowerBidirectional(LayerCall& call) {
  const std::vector<LayerSpec>& directions = call.layer().children;
  const bool returns_sequences = MemberOf(directions[0].config, "return_sequences") == true;
  const Expr sequence = call.Inputs()[0];
  const Exprs states = GivenStates(call);
  KerasTensors results[2];
  for (const size_t side : {0, 1}) {
    const GraphBuilder::Scope scope(call.builder(), side == 0 ? "forward" : "backward");
    Arguments arguments = Arguments::Of(sequence);
    const auto half = std::span(states).subspan(side * states.size() / 2, states.size() / 2);
    arguments.Add("initial_state", {half.begin(), half.end()});
    if (const Expr mask = MaskToUse(call)) arguments.Add("mask", mask);
    if (call.release().major > 1) arguments.keywords["zero_output_for_mask"] = returns_sequences;
    results[side] = LowerCall(call.lowering(), directions[side], std::move(arguments));
  }
  const Expr forward = results[0][0];
  const int time_axis = MemberOf(directions[0].config, "time_major") == true ? 0 : 1;
  const Expr backward = returns_sequences ? Reverse(results[1][0], {time_axis}) : Expr(results[1][0]);
  KerasTensors outputs = Exprs{forward, backward};
  if (call.Has("merge_mode")) {
    const int mode = call.Choice("merge_mode", {"concat", "mul", "sum", "ave"});
    outputs = mode == 0   ? Concat({forward, backward}, -1)
              : mode == 1 ? forward * backward
                          : (forward + backward) * (mode == 3 ? 0.5 : 1);
  }
  for (KerasTensor& output : outputs) output.mask = returns_sequences ? MaskToHandOn(call) : Expr();
  for (const KerasTensors& side : results) outputs.insert(outputs.end(), side.begin() + 1, side.end());
  return outputs;
}

// The layer sees each step of each sequence as an item of one batch.
KerasTensors LowerTimeDistributed(LayerCall& call) {
  const KerasTensors inputs = call.Inputs();

  const auto merged = [](const Expr& x) {
    Extents shape = ExtentsOf(x);
    Require(shape.size() >= 2, "its input is {}, and has no time axis", x.shape());
    shape.erase(shape.begin());
    shape[0] = -1;
    return Reshape(x, shape);
  };
  const auto parted = [&](const Expr& y) {
    Extents shape = ExtentsOf(y);
    Require(!shape.empty(), "its layer gives a scalar");
    shape[0] = ExtentOf(inputs[0], 1);
    shape.insert(shape.begin(), ExtentOf(inputs[0], 0));
    return Reshape(y, shape);
  };
  KerasTensors items;
  for (const KerasTensor& x : inputs)
    items.emplace_back(merged(x), x.mask && x.mask.rank() > 2 ? merged(x.mask) : Expr());
  Arguments arguments = Arguments::Of(items);
  arguments.is_training = call.is_training();
  KerasTensors outputs = LowerCall(call.lowering(), call.Wrapped("layer"), std::move(arguments));
  for (KerasTensor& y : outputs) {
    Expr mask = MaskToHandOn(call);
    // Keras 2 asks the layer, and else keeps the steps of which anything is left.
    if (call.release().major == 2 && y.mask) mask = parted(y.mask);
    if (call.release().major == 2 && !y.mask && mask && mask.rank() > 2)
      mask = Reduce("Any", mask, AxesFrom(2, mask.rank()), false);
    y = {parted(y), mask};
  }
  return outputs;
}

constexpr std::string_view kRnnParameters = "inputs|sequences initial_state";
constexpr std::string_view kCellParameters = "inputs|sequence states";

constexpr LayerDef kRecurrentLayers[] = {
    {"SimpleRNN", LowerRecurrent, 0, 0, "SimpleRNN", kRnnParameters},
    {"GRU CuDNNGRU", LowerRecurrent, 0, 0, "GRU", kRnnParameters},
    {"LSTM CuDNNLSTM", LowerRecurrent, 0, 0, "LSTM", kRnnParameters},
    {"ConvLSTM1D", LowerConvLstm, 0, 1, "", kRnnParameters},
    {"ConvLSTM2D", LowerConvLstm, 0, 2, "", kRnnParameters},
    {"ConvLSTM3D", LowerConvLstm, 0, 3, "", kRnnParameters},
    {"RNN", LowerRnn, 0, 0, "", kRnnParameters},
    {"SimpleRNNCell", LowerCellStep, 0, 0, "SimpleRNN", kCellParameters},
    {"GRUCell", LowerCellStep, 0, 0, "GRU", kCellParameters},
    {"LSTMCell", LowerCellStep, 0, 0, "LSTM", kCellParameters},
    {"StackedRNNCells", LowerCellStep, 0, 0, "", kCellParameters},
    {"Bidirectional", LowerBidirectional, 0, 0, "", kRnnParameters},
    {"TimeDistributed", LowerTimeDistributed},
};

}  // namespace

std::span<const LayerDef> RecurrentLayers() { return kRecurrentLayers; }

}  // namespace tensorctl::keras
