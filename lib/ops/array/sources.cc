// Where tensors enter a graph, and the ops that hand one on unchanged.
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

void InferConst(InferContext& c) {
  const Constant& constant = c.attrs().ConstantValue("value");
  Require(constant.dtype == c.output(0).dtype, "its value is {}, but its dtype is {}", constant.dtype,
          c.output(0).dtype);
  Require(constant.shape.is_known(), "a constant cannot have the shape {}", constant.shape);
  c.set_shape(0, constant.shape);
  // A few bytes of a file can stand for gigabytes of one value. Only a run expands those.
  constexpr int64_t kMostExpanded = 1 << 16;
  const bool repeats_text = constant.dtype == DType::kString && constant.elements && constant.elements.size() > 0;
  const int64_t width = repeats_text ? 1 + std::ssize(constant.elements.values<std::string>().back()) : 1;
  if (!constant.elements || constant.shape.size() <= std::max(constant.elements.size(), kMostExpanded / width)) {
    // Only weights are worth leaving unaligned in the file. Inference reads integers.
    c.output(0).value = kInts.contains(constant.dtype) ? constant.ToTensor().Aligned() : constant.ToTensor();
  }
}

Kernel ConstCpu(const PrepareContext& c) {
  return [value = c.attrs().ConstantValue("value").ToTensor().Aligned()](RunContext& r) { r.set_output(0, value); };
}

void InferPlaceholder(InferContext& c) { c.set_shape(0, c.attrs().ShapeValue("shape")); }

Kernel PlaceholderCpu(const PrepareContext& /*c*/) { Fail("it needs a feed"); }

void InferEnsureShape(InferContext& c) {
  const Shape& needed = c.attrs().ShapeValue("shape");
  Require(Compatible(c.shape(0), needed), "input has shape {}, but must have {}", c.shape(0), needed);
  c.set_shape(0, MergeShapes(c.shape(0), needed, "shapes"));
}

void InferIdentityN(InferContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.output(i) = c.input(i);
}

Kernel IdentityNCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    for (int i = 0; i < r.num_outputs(); ++i) r.set_output(i, r.Take(i));
  };
}

constexpr OpDef Forwarding(std::string_view name, std::string_view attrs = "T: type") {
  return {name, "input: T", "output: T", attrs, InferSameShape, nullptr, kView | kAnyShape};
}

constexpr OpDef kOps[] = {
    {.name = "Const",
     .outputs = "output: dtype",
     .attrs = "value: tensor; dtype: type",
     .infer = InferConst,
     .cpu = ConstCpu},
    {.name = "HostConst",
     .outputs = "output: dtype",
     .attrs = "value: tensor; dtype: type",
     .infer = InferConst,
     .cpu = ConstCpu,
     .alias = "Const"},
    {.name = "Placeholder",
     .outputs = "output: dtype",
     .attrs = "dtype: type; shape: shape = unknown",
     .infer = InferPlaceholder,
     .cpu = PlaceholderCpu,
     .traits = kStateful,
     .role = OpRole::kPlaceholder},
    {.name = "PlaceholderV2",
     .outputs = "output: dtype",
     .attrs = "dtype: type; shape: shape",
     .infer = InferPlaceholder,
     .cpu = PlaceholderCpu,
     .traits = kStateful,
     .role = OpRole::kPlaceholder,
     .alias = "Placeholder"},
    {.name = "PlaceholderWithDefault",
     .inputs = "input: dtype",
     .outputs = "output: dtype",
     .attrs = "dtype: type; shape: shape",
     .infer = InferSameShape,
     .traits = kView | kAnyShape},
    {.name = "@Input",
     .outputs = "output: dtype",
     .attrs = "dtype: type; shape: shape",
     .infer = InferPlaceholder,
     .cpu = PlaceholderCpu},
    Forwarding("Identity"),
    Forwarding("RefIdentity").AliasOf("Identity").Having(kReferenceForm),
    Forwarding("Snapshot"),
    Forwarding("StopGradient"),
    Forwarding("GuaranteeConst"),
    Forwarding("DebugGradientIdentity"),
    Forwarding("PreventGradient", "T: type; message: string = ''"),
    Forwarding("XlaSharding", "T: type; sharding: string = ''; unspecified_dims: list(int) = []"),
    {.name = "XlaSetBound",
     .inputs = "input: int32; bound: int32",
     .outputs = "output: int32",
     .infer = InferSameShape,
     .traits = kView},
    {.name = "DeepCopy",
     .inputs = "x: T",
     .outputs = "y: T",
     .attrs = "T: type",
     .infer = InferSameShape,
     .traits = kView | kAnyShape},
    {.name = "EnsureShape",
     .inputs = "input: T",
     .outputs = "output: T",
     .attrs = "shape: shape; T: type",
     .infer = InferEnsureShape,
     .traits = kView},
    {.name = "IdentityN",
     .inputs = "input: T",
     .outputs = "output: T",
     .attrs = "T: list(type) >= 1",
     .infer = InferIdentityN,
     .cpu = IdentityNCpu,
     .traits = kAnyShape | kKeepsTensors},
    {.name = "XlaOptimizationBarrier",
     .inputs = "input: T",
     .outputs = "output: T",
     .attrs = "T: list(type) >= 0",
     .infer = InferIdentityN,
     .cpu = IdentityNCpu,
     .traits = kAnyShape | kKeepsTensors,
     .alias = "IdentityN"},
};

}  // namespace

std::span<const OpDef> SourceOps() { return kOps; }

}  // namespace tensorctl
