// ONNX as a target. Its convolutions want their channels first, so a value may have its axes in another order than the
// flow's. Rows keep that order where they can, and a transpose is added only where one cannot.
#pragma once

#include <memory>

#include "lib/export/lowering.h"

namespace tensorctl::exporter {

std::unique_ptr<Target> MakeOnnxTarget(int opset);

namespace to_onnx {

std::span<const LoweringRow> ArithmeticRows();
std::span<const LoweringRow> ArrayRows();
std::span<const LoweringRow> ControlRows();
std::span<const LoweringRow> LayerRows();
std::span<const LoweringRow> ViewRows();

EncodedModel EncodeModel(const TargetModel& model, const Target& target, const std::string& external_name);

// layout.cc

// Which axis of the target's tensor is that one of the flow's.
int64_t AxisIn(const Value& value, int64_t axis);
Ints AxesIn(const Value& value, Ints axes);
Ints ChannelsFirst(int rank);
// The order that is left once those axes of the flow's are gone.
Ints OrderWithout(const Ints& order, const Ints& axes);
// The order once the flow's tensor has a new axis of length 1 there.
Ints OrderWith(Ints order, int64_t axis);
// An order in which `value`, of shape `from`, is that of shape `to` without moving an element. Nothing if there is
// none.
std::optional<Ints> OrderAfterReshape(const Value& value, const Shape& from, const Shape& to);

// Inputs that are broadcast against each other, all in the order of the largest.
struct Operands {
  TensorIds ids;
  Ints order;
};
Operands InCommonOrder(LoweringCall& call, int count);

TensorId Int64s(const LoweringCall& call, const Ints& values);
TensorId Unsqueezed(LoweringCall& call, TensorId id, const Ints& axes);
TensorId Squeezed(LoweringCall& call, TensorId id, const Ints& axes);
TensorId Reshaped(LoweringCall& call, TensorId id, const Ints& dims);
TensorId LengthsOf(LoweringCall& call, TensorId id, const Ints& axes);  // An int64 vector.

}  // namespace to_onnx
}  // namespace tensorctl::exporter
