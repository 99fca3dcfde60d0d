#include "lib/formats/builder/recurrence.h"

namespace tensorctl {
namespace {

Expr ListOfSteps(const Expr& sequence) {
  return Apply("TensorListFromTensor", {sequence, IntsBeside(sequence, sequence.shape().Slice(1).dims())});
}

Expr StepOf(const Expr& list, const Expr& time, const Expr& sequence) {
  const Shape shape = sequence.shape().Slice(1);
  Expr step =
      Apply("TensorListGetItem", {list, time, IntsBeside(time, shape.dims())}, {{"element_dtype", sequence.dtype()}});
  step.info.shape = shape;  // In a loop the builder knows nothing of a list's items.
  return step;
}

Expr KeepWhere(Expr mask, const Expr& next, const Expr& previous) {
  while (mask.rank() < next.rank()) mask = ExpandDims(mask, -1);
  return Select(mask, next, previous);
}

}  // namespace

Exprs Recur(const Recurrence& recurrence, const Expr& no_output, RecurrentStep step) {
  enum { kTime, kOutputs, kLastOutput, kStates };
  const Expr& sequence = recurrence.sequence;
  GraphBuilder& builder = *sequence.builder;
  const Expr count = ExtentOf(sequence, 0).Beside(sequence);
  const Expr steps = ListOfSteps(sequence);
  const Expr masks = recurrence.mask ? ListOfSteps(recurrence.mask) : Expr();
  const Expr output_shape = IntsBeside(sequence, no_output.shape().dims());
  const AttrMap list_type = {{"element_dtype", no_output.dtype()}};

  const Expr start = IntBeside(sequence, 0);
  BuiltTensors initial = {
      start, recurrence.returns_sequences ? Apply("TensorListReserve", {output_shape, count}, list_type) : start,
      no_output};
  initial.insert(initial.end(), recurrence.states.begin(), recurrence.states.end());
  const auto goes_on = [&](const BuiltTensors& values) -> BuiltTensors {
    return {Apply("Less", {Expr(builder, values[kTime]), count})};
  };
  const auto body = [&](const BuiltTensors& values) -> BuiltTensors {
    const Exprs before = ExprsOf(builder, values);
    Exprs after = before;
    after[kLastOutput] = step(StepOf(steps, before[kTime], sequence), std::span(after).subspan(kStates));
    if (masks) {
      const Expr mask = StepOf(masks, before[kTime], recurrence.mask);
      for (size_t i = kLastOutput; i < after.size(); ++i) {
        const bool is_zeroed = i == kLastOutput && recurrence.zeroes_masked_outputs;
        after[i] = KeepWhere(mask, after[i], is_zeroed ? ScalarLike(sequence, 0) : before[i]);
      }
    }
    if (recurrence.returns_sequences)
      after[kOutputs] = Apply("TensorListSetItem", {before[kOutputs], before[kTime], after[kLastOutput]});
    after[kTime] = before[kTime] + 1;
    return {after.begin(), after.end()};
  };
  Exprs results = ExprsOf(builder, builder.AddWhile("while", initial, goes_on, body));
  if (recurrence.returns_sequences) {
    AttrMap attrs = list_type;
    attrs.Set("num_elements", sequence.shape()[0]);
    results[kLastOutput] = Apply("TensorListStack", {results[kOutputs], output_shape}, attrs);
  }
  return {results.begin() + kLastOutput, results.end()};
}

}  // namespace tensorctl
