#include "lib/ops/core/evaluate.h"

#include <algorithm>

#include "lib/base/cast.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/fused/elementwise.h"

namespace tensorctl {
namespace {

bool IsHalf(const TensorInfo& info) { return kHalves.contains(info.dtype); }
bool IsResource(const TensorInfo& info) { return info.dtype == DType::kResource; }
bool IsEmpty(const TensorInfo& info) { return info.shape.is_known() && info.shape.size() == 0; }

Tensor Widened(const Tensor& tensor) {
  return tensor && kHalves.contains(tensor.dtype()) ? Cast(tensor, DType::kFloat32) : tensor;
}

// Plans share the copy of a large one, and so the weights that are packed from it.
Tensor WidenedConstant(const Tensor& value, const Environment* environment) {
  constexpr int64_t kSmallestShared = 1024;  // Elements. Fewer take about as long to convert as to look up.
  if (!value || value.size() < kSmallestShared || environment == nullptr) return Widened(value);
  return environment->derived.FindOrMakeTensor(value, "float32", [&] { return Widened(value); });
}

Kernel PrepareWidened(NodeState& state) {
  NodeState wide = state;
  for (std::vector<TensorInfo>* infos : {&wide.inputs, &wide.outputs}) {
    for (TensorInfo& info : *infos) {
      if (IsHalf(info)) info = {DType::kFloat32, info.shape, WidenedConstant(info.value, state.environment)};
    }
  }
  for (Tensor& value : wide.run_values) value = Widened(value);
  const OpDef& op = *state.node->op;
  Kernel kernel = (op.function ? FloatProgramCpu : op.cpu)(PrepareContext(wide));
  state.asked_inputs = wide.asked_inputs;
  return [kernel = std::move(kernel), wide_outputs = std::move(wide.outputs), outputs = state.outputs,
          is_stateful = IsStateful(state)](RunContext& r) {
    // A node that is being folded has none.
    Resources* resources = is_stateful ? &r.resources() : nullptr;
    std::vector<Tensor> inputs(r.num_inputs());
    for (int i = 0; i < r.num_inputs(); ++i) inputs[i] = Widened(r.input(i));
    const std::vector<Tensor> results = RunKernel(kernel, std::move(inputs), wide_outputs, resources);
    for (int i = 0; i < r.num_outputs(); ++i) {
      if (results[i]) r.set_output(i, Cast(results[i], outputs[i].dtype));
    }
  };
}

// An integer tensor whose elements all turned out to be known is a value.
void PromoteElements(TensorInfo& info) {
  if (info.elements.empty()) return;
  if (info.value || !kIndexTypes.contains(info.dtype) || info.shape.size() != std::ssize(info.elements)) {
    info.elements.clear();
    return;
  }
  std::vector<int64_t> ints;
  for (const std::optional<int64_t>& element : info.elements) {
    if (!element) return;
    ints.push_back(*element);
  }
  info.value = Cast(Tensor::Vector(std::move(ints)), info.dtype).Reshaped(info.shape);
  info.elements.clear();
}

}  // namespace

void Infer(NodeState& state) {
  for (TensorInfo& output : state.outputs) output = {output.dtype};
  InferContext context(state);
  state.node->op->infer(context);
  if (state.node->op->has(kView)) {
    TensorInfo& output = state.outputs[0];
    const TensorInfo& input = state.inputs[0];
    if (input.value && output.shape.is_known()) output.value = input.value.Reshaped(output.shape);
    output.elements = input.elements;
    output.held = input.held;
  }
  for (TensorInfo& output : state.outputs) {
    Require(output.shape.rank() <= kMaxRank, "rank {} is past the limit of {}", output.shape.rank(), kMaxRank);
    for (int64_t dim : output.shape.dims()) {
      if (dim < kUnknownDim) Fail("its output would have the shape {}", ListText(output.shape.dims()));
    }
    PromoteElements(output);
  }
}

Kernel PrepareKernel(NodeState& state) {
  const OpDef& op = *state.node->op;
  if (op.has(kView)) {
    return [shape = state.outputs[0].shape](RunContext& r) {
      r.set_output(0, shape.is_known() ? r.Take(0).Reshaped(shape) : r.Take(0));
    };
  }
  if (!state.outputs.empty() && std::ranges::all_of(state.outputs, IsEmpty) && !IsStateful(state)) {
    return [](RunContext& r) {
      for (int i = 0; i < r.num_outputs(); ++i) r.output(i);
    };
  }
  const bool has_halves = std::ranges::any_of(state.inputs, IsHalf) || std::ranges::any_of(state.outputs, IsHalf);
  return op.has(kWidensHalves) && has_halves ? PrepareWidened(state) : op.cpu(PrepareContext(state));
}

double CountFlops(NodeState& state) {
  const auto count = state.node->op->flops;
  const auto has_elements = [](const TensorInfo& output) { return output.shape.size() > 0; };
  return count != nullptr && std::ranges::any_of(state.outputs, has_elements) ? count(PrepareContext(state)) : 0;
}

std::vector<Tensor> RunKernel(const Kernel& kernel, std::vector<Tensor> inputs, std::span<const TensorInfo> outputs,
                              Resources* resources) {
  std::vector<RunContext::Operand> operands(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) operands[i] = {i, true};
  std::vector<Tensor> results(outputs.size());
  RunContext context(inputs.data(), operands, results.data(), outputs, resources);
  kernel(context);
  return results;
}

bool IsStateful(const NodeState& state) {
  return state.node->op->has(kStateful) || std::ranges::any_of(state.inputs, IsResource) ||
         std::ranges::any_of(state.outputs, IsResource);
}

}  // namespace tensorctl
