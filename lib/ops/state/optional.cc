#include "lib/ops/state/optional.h"

#include "lib/ops/core/environment.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

const std::vector<Tensor>& ComponentsOf(const Tensor& handle) {
  return ObjectOf<OptionalTensors>(handle, "an optional").components;
}

Kernel MakeOptionalCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    std::vector<Tensor> components(r.num_inputs());
    for (int i = 0; i < r.num_inputs(); ++i) components[i] = r.Take(i).Owned();
    r.set_output(0, OptionalOf(std::move(components)));
  };
}

Kernel OptionalHasValueCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { *r.output(0).mutable_data<bool>() = !ComponentsOf(r.input(0)).empty(); };
}

void InferOptionalValue(InferContext& c) {
  const std::vector<Shape> shapes = c.attrs().Shapes("output_shapes");
  Require(std::ssize(shapes) == c.num_outputs(), "it has {} output_types, but {} output_shapes", c.num_outputs(),
          shapes.size());
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, shapes[i]);
}

Kernel OptionalValueCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const std::vector<Tensor>& components = ComponentsOf(r.input(0));
    Require(!components.empty(), "the optional has no value");
    Require(std::ssize(components) == r.num_outputs(), "the optional holds {} tensors, not {}", components.size(),
            r.num_outputs());
    for (int i = 0; i < r.num_outputs(); ++i) r.set_output(i, components[i]);
  };
}

// Under jit_compile, a branch gives this in place of the other branch's intermediate result. Nothing reads it.
void InferFakeParam(InferContext& c) {
  Shape shape;
  for (const int64_t dim : c.attrs().ShapeValue("shape").dims()) shape.Append(std::max<int64_t>(dim, 0));
  c.set_shape(0, shape);
}

Kernel FakeParamCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { ClearElements(r.output(0)); };
}

constexpr OpDef kOps[] = {
    {"OptionalNone", "", "optional: variant", "", InferScalars, MakeOptionalCpu, kAnyShape},
    {"OptionalFromValue", "components: Toutput_types", "optional: variant", "Toutput_types: list(type) >= 1",
     InferScalars, MakeOptionalCpu, kAnyShape},
    {"OptionalHasValue", "optional: variant", "has_value: bool", "", InferScalars, OptionalHasValueCpu, kAnyShape},
    {"OptionalGetValue", "optional: variant", "components: output_types",
     "output_types: list(type) >= 1; output_shapes: list(shape) >= 1", InferOptionalValue, OptionalValueCpu, kAnyShape},
    {"FakeParam", "", "output: dtype", "dtype: type; shape: shape", InferFakeParam, FakeParamCpu},
};

}  // namespace

Tensor OptionalOf(std::vector<Tensor> components) {
  auto optional = std::make_shared<OptionalTensors>();
  optional->components = std::move(components);
  return Tensor::OfHandle(DType::kVariant, std::move(optional));
}

std::span<const OpDef> OptionalOps() { return kOps; }

}  // namespace tensorctl
