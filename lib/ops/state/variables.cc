// Making, reading and assigning whole variables. Each op exists for references and for resources.
#include "lib/base/cast.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/op.h"
#include "lib/ops/state/variable.h"

namespace tensorctl {
namespace {

enum Direction { kAdd, kSubtract };

Variable& VariableOf(const RunContext& r) { return ObjectOf<Variable>(r.input(0), "a variable"); }

const TensorInfo& HeldBy(const NodeContext& c) { return c.input(0).contents().item; }

void InferVariable(InferContext& c) {
  TensorInfo held{c.attrs().Type("dtype"), c.attrs().ShapeValue("shape")};
  // The oldest op wrote an unknown shape as an empty one.
  if (c.op().name == "Variable" && held.shape.rank() == 0) held.shape = Shape::Unknown();
  c.set_shape(0, {});
  c.output(0).set_contents({std::move(held)});
}

Kernel VariableCpu(const PrepareContext& c) {
  return [name = ResourceName(c.node())](RunContext& r) {
    const auto make = [&] { return std::make_shared<Variable>(name); };
    r.set_output(0, Tensor::OfHandle(DType::kResource, r.resources().FindOrMake<Variable>(name, make)));
  };
}

Kernel TemporaryVariableCpu(const PrepareContext& c) {
  return [name = c.node().name, dtype = c.attrs().Type("dtype"), shape = c.attrs().ShapeValue("shape")](RunContext& r) {
    auto variable = std::make_shared<Variable>(name);
    variable->Assign(Tensor::Zeros(dtype, shape));
    r.set_output(0, Tensor::OfHandle(DType::kResource, std::move(variable)));
  };
}

void InferRead(InferContext& c) {
  const TensorInfo& held = HeldBy(c);
  if (held.dtype == DType::kUnknown) return;
  Require(held.dtype == c.output(0).dtype, "it reads {} from a variable of {}", c.output(0).dtype, held.dtype);
  c.output(0) = held;
}

Kernel ReadCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { r.set_output(0, VariableOf(r).Read().Aligned()); };
}

void InferShapeOfVariable(InferContext& c) {
  const Shape shape = HeldBy(c).shape;
  c.set_shape(0, {shape.has_rank() ? shape.rank() : kUnknownDim});
  for (int64_t dim : shape.dims()) c.output(0).elements.push_back(dim >= 0 ? std::optional(dim) : std::nullopt);
}

Kernel ShapeOfVariableCpu(const PrepareContext& c) {
  return [dtype = c.output(0).dtype](RunContext& r) {
    r.set_output(0, Cast(Tensor::Vector(VariableOf(r).Read().shape().dims()), dtype));
  };
}

Kernel IsInitializedCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { *r.output(0).mutable_data<bool>() = VariableOf(r).is_initialized(); };
}

void InferAssign(InferContext& c) {
  const TensorInfo& held = HeldBy(c);
  Require(held.dtype == DType::kUnknown || held.dtype == c.dtype(1), "value is {}, but the variable is {}", c.dtype(1),
          held.dtype);
  const bool* validates = c.attrs().FindAs<bool>("validate_shape");
  const bool keeps_shape = validates == nullptr || *validates;
  Require(!keeps_shape || Compatible(held.shape, c.shape(1)), "value has shape {}, but the variable has {}", c.shape(1),
          held.shape);
  if (c.num_outputs() == 0) return;
  c.set_shape(0, {});
  c.output(0).set_contents({{c.dtype(1), keeps_shape ? MergeShapes(held.shape, c.shape(1), "shapes") : c.shape(1)}});
}

void RequireSameLayout(const Tensor& variable, const Tensor& value) {
  Require(variable.dtype() == value.dtype() && variable.shape() == value.shape(),
          "value is {} {}, but the variable is {} {}", value.dtype(), value.shape(), variable.dtype(),
          variable.shape());
}

Kernel AssignCpu(const PrepareContext& c) {
  return [validates = c.attrs().Bool("validate_shape")](RunContext& r) {
    Variable& variable = VariableOf(r);
    if (validates && variable.is_initialized()) RequireSameLayout(variable.Read(), r.input(1));
    variable.Assign(r.input(1));
    if (r.num_outputs() > 0) r.set_output(0, r.input(0));
  };
}

template <class T>
T Moved(T value, T change, int direction) {
  if constexpr (kIsHalf<T>) {
    return T(Moved(static_cast<float>(value), static_cast<float>(change), direction));
  } else {
    return direction == kAdd ? value + change : value - change;
  }
}

Kernel AccumulateCpu(const PrepareContext& c) {
  return [direction = c.op().variant](RunContext& r) {
    VariableOf(r).Update([&](Tensor& value) {
      RequireSameLayout(value, r.input(1));
      Dispatch<kNumbers | kHalves>(value.dtype(), [&]<class T>() {
        const T* change = r.input(1).data<T>();
        for (T& element : value.mutable_values<T>()) element = Moved(element, *change++, direction);
      });
    });
    if (r.num_outputs() > 0) r.set_output(0, r.input(0));
  };
}

Kernel CountUpToCpu(const PrepareContext& c) {
  return [limit = c.attrs().Int("limit")](RunContext& r) {
    VariableOf(r).Update([&](Tensor& counter) {
      Require(counter.ToInt() < limit, "the counter has reached its limit of {}", limit);
      r.set_output(0, counter.Clone());
      Dispatch<kIndexTypes>(counter.dtype(), [&]<class T>() { ++*counter.mutable_data<T>(); });
    });
  };
}

Kernel DestroyCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    if (auto* variable = dynamic_cast<Variable*>(r.input(0).scalar<Handle>().get())) variable->Clear();
  };
}

Kernel RestoreCpu(const PrepareContext& /*c*/) {
  FailUnsupported("a restore op runs only to load the model's variables; name the checkpoint with --checkpoint");
}

constexpr std::string_view kVariableAttrs =
    "shape: shape; dtype: type; container: string = ''; shared_name: string = ''";
constexpr std::string_view kRefUpdateAttrs = "T: {number}; use_locking: bool = false";
constexpr uint32_t kUpdates = kWritesState | kAnyShape;

constexpr OpDef kOps[] = {
    OpDef{"Variable", "", "ref: Ref(dtype)", kVariableAttrs, InferVariable, VariableCpu}
        .As(OpRole::kVariable)
        .AliasOf("VariableV2"),
    OpDef{"VariableV2", "", "ref: Ref(dtype)", kVariableAttrs, InferVariable, VariableCpu}.As(OpRole::kVariable),
    OpDef{"VarHandleOp", "", "resource: resource",
          "container: string = ''; shared_name: string = ''; debug_name: string = ''; dtype: type; shape: shape; "
          "allowed_devices: list(string) = []",
          InferVariable, VariableCpu}
        .As(OpRole::kVariable),
    {"TemporaryVariable", "", "ref: Ref(dtype)", "shape: shape; dtype: type; var_name: string = ''", InferVariable,
     TemporaryVariableCpu},
    {"DestroyTemporaryVariable", "ref: Ref(T)", "value: T", "T: type; var_name: string", InferRead, ReadCpu},
    OpDef{"ReadVariableOp", "resource: resource", "value: dtype", "dtype: type", InferRead, ReadCpu, kAnyShape}.As(
        OpRole::kRead),
    OpDef{"VariableShape", "input: resource", "output: out_type", "out_type: {index} = int32", InferShapeOfVariable,
          ShapeOfVariableCpu, kAnyShape}
        .As(OpRole::kRead),
    OpDef{"IsVariableInitialized", "ref: Ref(dtype)", "is_initialized: bool", "dtype: type", InferScalars,
          IsInitializedCpu, kAnyShape}
        .As(OpRole::kRead),
    OpDef{"VarIsInitializedOp", "resource: resource", "is_initialized: bool", "", InferScalars, IsInitializedCpu,
          kAnyShape}
        .As(OpRole::kRead),
    OpDef{"Assign", "ref: Ref(T); value: T", "output_ref: Ref(T)",
          "T: type; validate_shape: bool = true; use_locking: bool = true", InferAssign, AssignCpu,
          kUpdates | kReadsUnaligned}
        .As(OpRole::kAssign),
    OpDef{"AssignVariableOp", "resource: resource; value: dtype", "", "dtype: type; validate_shape: bool = false",
          InferAssign, AssignCpu, kUpdates | kReadsUnaligned}
        .As(OpRole::kAssign),
    {"AssignAdd", "ref: Ref(T); value: T", "output_ref: Ref(T)", kRefUpdateAttrs, InferAssign, AccumulateCpu, kUpdates,
     kAdd},
    {"AssignSub", "ref: Ref(T); value: T", "output_ref: Ref(T)", kRefUpdateAttrs, InferAssign, AccumulateCpu, kUpdates,
     kSubtract},
    {"AssignAddVariableOp", "resource: resource; value: dtype", "", "dtype: type", InferAssign, AccumulateCpu, kUpdates,
     kAdd},
    {"AssignSubVariableOp", "resource: resource; value: dtype", "", "dtype: type", InferAssign, AccumulateCpu, kUpdates,
     kSubtract},
    {"CountUpTo", "ref: Ref(T)", "output: T", "limit: int; T: {index}", InferScalars, CountUpToCpu, kUpdates},
    {"ResourceCountUpTo", "resource: resource", "output: T", "limit: int; T: {index}", InferScalars, CountUpToCpu,
     kUpdates},
    {"DestroyResourceOp", "resource: resource", "", "ignore_lookup_error: bool = true", InferNothing, DestroyCpu,
     kUpdates},
    OpDef{"Restore", "file_pattern: string; tensor_name: string", "tensor: dt", "dt: type; preferred_shard: int = -1",
          InferNothing, RestoreCpu, kStateful}
        .As(OpRole::kRestore),
    OpDef{"RestoreSlice", "file_pattern: string; tensor_name: string; shape_and_slice: string", "tensor: dt",
          "dt: type; preferred_shard: int = -1", InferNothing, RestoreCpu, kStateful}
        .As(OpRole::kRestore),
    OpDef{"RestoreV2", "prefix: string; tensor_names: string; shape_and_slices: string", "tensors: dtypes",
          "dtypes: list(type) >= 1", InferNothing, RestoreCpu, kStateful}
        .As(OpRole::kRestore),
};

}  // namespace

std::span<const OpDef> VariableOps() { return kOps; }

}  // namespace tensorctl
