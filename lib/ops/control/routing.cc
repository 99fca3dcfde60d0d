// TensorFlow 1's control flow. The executor itself routes values through Switch and Merge, and loop
// frames become While nodes before anything runs, so an Enter or Exit that is left only hands on its input.
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

void InferSwitch(InferContext& c) {
  c.RequireScalar(1);
  c.output(0) = c.output(1) = c.input(0);
}

void InferMerge(InferContext& c) {
  c.output(0) = c.input(0);
  for (int i = 1; i < c.num_inputs(); ++i) c.output(0) = CommonInfo(c.output(0), c.input(i));
  c.set_shape(1, {});
}

Kernel RoutedCpu(const PrepareContext& /*c*/) { Fail(ErrorKind::kInternal, "the executor runs this op itself"); }

Kernel NothingCpu(const PrepareContext& /*c*/) {
  return [](RunContext& /*r*/) {};
}

constexpr OpDef Switch(std::string_view name) {
  return {name,      "data: T; pred: bool", "output_false: T; output_true: T", "T: type", InferSwitch,
          RoutedCpu, kKeepsTensors};
}

constexpr OpDef Merge(std::string_view name) {
  return {name,      "inputs: N * T", "output: T; value_index: int32", "T: type; N: int >= 1", InferMerge,
          RoutedCpu, kKeepsTensors};
}

constexpr OpDef Forwarding(std::string_view name, std::string_view attrs = "T: type") {
  return {name, "data: T", "output: T", attrs, InferSameShape, nullptr, kView | kAnyShape};
}

constexpr std::string_view kEnterAttrs =
    "T: type; frame_name: string; is_constant: bool = false; parallel_iterations: int = 10";

constexpr OpDef kOps[] = {
    Switch("Switch").As(OpRole::kSwitch),
    Switch("RefSwitch").AliasOf("Switch").Having(kReferenceForm).As(OpRole::kSwitch),
    Merge("Merge").As(OpRole::kMerge),
    Merge("RefMerge").AliasOf("Merge").Having(kReferenceForm).As(OpRole::kMerge),
    Forwarding("Enter", kEnterAttrs),
    Forwarding("RefEnter", kEnterAttrs).AliasOf("Enter").Having(kReferenceForm),
    Forwarding("Exit"),
    Forwarding("RefExit").AliasOf("Exit").Having(kReferenceForm),
    Forwarding("NextIteration"),
    Forwarding("RefNextIteration").AliasOf("NextIteration").Having(kReferenceForm),
    {.name = "LoopCond",
     .inputs = "input: bool",
     .outputs = "output: bool",
     .infer = InferSameShape,
     .traits = kView | kAnyShape},
    {.name = "NoOp", .infer = InferNothing, .cpu = NothingCpu},
    {.name = "ControlTrigger", .infer = InferNothing, .cpu = NothingCpu},
};

}  // namespace

std::span<const OpDef> RoutingOps() { return kOps; }

}  // namespace tensorctl
