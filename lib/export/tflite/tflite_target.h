// TFLite as a target, with builtin operators only. A node's attributes are named as the fields of its options are.
#pragma once

#include <memory>

#include "lib/export/lowering.h"

namespace tensorctl::exporter {

std::unique_ptr<Target> MakeTfliteTarget();

namespace to_tflite {

std::span<const LoweringRow> ArithmeticRows();
std::span<const LoweringRow> ArrayRows();
std::span<const LoweringRow> ControlRows();
std::span<const LoweringRow> LayerRows();

// builtins.cc

// Throws if LiteRT has no kernel for the node's dtype or rank.
void CheckBuiltin(const TargetModel& model, const TargetNode& node);
// The oldest version of the operator that does what the node asks.
int VersionOf(const TargetModel& model, const TargetNode& node);

std::string EncodeModel(const TargetModel& model, const Target& target);

// Adds the operator that gives the node's results.
inline Values EmitResults(LoweringCall& call, std::string_view op, TensorIds inputs, AttrMap attrs = {}) {
  const TensorIds results =
      call.EmitAll(call.node().outputs, {std::string(op), std::move(inputs), {}, std::move(attrs)});
  return {results.begin(), results.end()};
}

// The same for an operator that stands for `last`, and can also apply a ReLU that follows it.
Values EmitActivated(LoweringCall& call, const NodeView& last, std::string_view op, TensorIds inputs,
                     AttrMap attrs = {});

inline TensorId Int32s(const LoweringCall& call, const Ints& values) { return call.Constant(values, DType::kInt32); }
inline TensorId Int32Input(LoweringCall& call, int input) { return call.InputAs(input, DType::kInt32); }
// To a shape that has at most one free dimension.
TensorId Reshaped(LoweringCall& call, TensorId id, const Shape& shape);
TensorId Permute(LoweringCall& call, TensorId id, const Ints& permutation);

}  // namespace to_tflite
}  // namespace tensorctl::exporter
