#include "lib/runtime/plan.h"

#include <algorithm>

#include "lib/analysis/propagate.h"
#include "lib/ops/core/evaluate.h"
#include "lib/passes/pipeline.h"
#include "lib/runtime/executor.h"
#include "lib/runtime/placement.h"
#include "lib/runtime/session_caches.h"

namespace tensorctl {
namespace {

class CompilingBodies : public FlowBodies {
 public:
  CompilingBodies(const FlowNode& node, const PlanSettings& settings,
                  std::vector<std::shared_ptr<const Executor>>& compiled)
      : FlowBodies(node, *settings.environment), settings_(settings), compiled_(compiled) {
    settings_.is_nested = true;
  }

  std::shared_ptr<const Callable> Compile(int body, std::span<const TensorInfo> arguments) const override {
    const auto compile = [&](std::span<const TensorInfo> known) {
      Flow flow = *node_.bodies[body];
      Specialize(flow, known, settings_, false);
      return MakePlan(std::move(flow), settings_);
    };
    return compiled_.emplace_back(settings_.caches != nullptr
                                      ? settings_.caches->bodies.Find(node_, body, arguments, compile)
                                      : std::make_shared<const Executor>(compile(arguments)));
  }

 private:
  PlanSettings settings_;
  std::vector<std::shared_ptr<const Executor>>& compiled_;
};

void RunPasses(Flow& flow, Stage stage, const PlanSettings& settings, bool rewrites) {
  if (!rewrites && settings.gpu == nullptr) return;
  const PassUse use = settings.gpu == nullptr ? kCpuRuns : rewrites ? kGpuRuns : kPlainGpuRuns;
  RunPasses(flow, stage, {use, *settings.environment, *settings.passes});
}

// Also for a run that is not optimized, since the integer kernels define how such a model rounds.
void RewriteStoredWeights(Flow& flow, std::span<const TensorInfo> inputs, const PlanSettings& settings) {
  const auto is_stored = [&](const FlowNode& node) {
    return node.Is(ops::kUniformQuantize, ops::kUniformDequantize) ||
           (!node.is_broken && node.Is(ops::kConv2D) && flow.nodes[node.inputs[1].node].Is(ops::kTranspose));
  };
  if (std::ranges::none_of(flow.nodes, is_stored)) return;
  // A node that this breaks would not be looked at again, so such a flow is left for the next propagation to report.
  Flow inferred = flow;
  Findings findings;
  PropagateShapes(inferred, inputs, *settings.environment, findings, Folding::kSmall);
  if (!findings.empty()) return;
  flow = std::move(inferred);
  const bool fuses_on_cpu = settings.rewrite && settings.gpu == nullptr;
  RunPasses(flow, Stage::kStored, {fuses_on_cpu ? kCpuRuns : kGpuRuns, *settings.environment, *settings.passes});
}

bool IsConstant(const FlowNode& node) { return node.Is(ops::kConst) && node.outputs[0].value; }

bool IsAligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.bytes()) % std::min(tensor.element_size(), sizeof(int64_t)) == 0;
}

// Weights stay where they lie in the file only if all their readers can take them from there.
void AlignConstants(Flow& flow, const PlanSettings& settings) {
  const bool sinks_constants = settings.rewrite && !settings.passes->Disables("constants");
  for (const FlowNode& node : flow.nodes) {
    if (node.op->has(kReadsUnaligned)) continue;
    for (int k = 0; k < std::ssize(node.inputs); ++k) {
      // A loop's body gets what passes through it as a constant of its own.
      if (sinks_constants && node.Is(OpRole::kLoop) && PassesThrough(*node.bodies[1], k)) continue;
      Tensor& value = flow.nodes[node.inputs[k].node].outputs[node.inputs[k].output].value;
      if (value && !IsAligned(value))
        value = settings.environment->derived.FindOrMakeTensor(value, "aligned", [&] { return value.Aligned(); });
    }
  }
}

void EstimateCost(Step& step, NodeState& state) {
  constexpr double kFlopsPerCycle = 32;
  constexpr double kElementsPerCycle = 4;
  double elements = 0;
  for (const TensorInfo& output : state.outputs)
    elements += static_cast<double>(std::max<int64_t>(output.shape.size(), 0));
  step.flops = CountFlops(state);
  step.cycles = step.flops / kFlopsPerCycle + elements / kElementsPerCycle;
}

// Leaves the step late if anything stands in the way, even a fault: the run may never get there.
void PrepareEarly(Step& step, Plan& plan) {
  const FlowNode& node = plan.flow.nodes[step.node];
  step.kind = Step::Kind::kLate;
  if (node.is_broken || node.is_dead) return;
  NodeState state = StateOf(plan.flow, node, *plan.settings.environment);
  const auto is_known = [](const TensorInfo& info) { return info.shape.is_known(); };
  if (!node.op->has(kAnyShape) && !std::ranges::all_of(state.inputs, is_known)) return;
  try {
    if (node.bodies.empty()) Infer(state);
    if (state.lacked_value && !node.op->has(kAnyShape)) return;
    step.kernel = PrepareNode(state, node, plan.settings, plan.bodies);
    step.kind = Step::Kind::kKernel;
    EstimateCost(step, state);
  } catch (const ValueNotKnownYet&) {
    return;
  } catch (Error& error) {
    if (error.kind() != ErrorKind::kInternal) return;
    error.AddPlace(PlaceOf(node));
    throw;
  }
}

void AddGuards(Step& step, const Plan& plan, const std::vector<bool>& may_be_dead) {
  const FlowNode& node = plan.flow.nodes[step.node];
  for (Port port : node.inputs) {
    if (may_be_dead[port.node]) step.guards.push_back(plan.SlotOf(port));
  }
  for (int control : node.control_inputs) {
    if (may_be_dead[control])
      step.guards.push_back(plan.SlotOf({control, static_cast<int>(plan.flow.nodes[control].outputs.size())}));
  }
  if (node.Is(ops::kControlTrigger)) step.guards.clear();
  step.may_be_dead = !step.guards.empty() || node.Is(OpRole::kSwitch);
}

}  // namespace

std::string PlaceOf(const FlowNode& node) { return fmt::format("{} ({})", node.name, node.stated_op()); }

void Specialize(Flow& flow, std::span<const TensorInfo> inputs, const PlanSettings& settings, bool refuse_early) {
  RewriteStoredWeights(flow, inputs, settings);
  Findings findings;
  PropagateShapes(flow, inputs, *settings.environment, findings, settings.rewrite ? Folding::kAll : Folding::kSmall);
  const bool has_branches =
      std::ranges::any_of(flow.nodes, [](const FlowNode& node) { return node.Is(OpRole::kSwitch); });
  if (refuse_early && !has_branches && std::ranges::any_of(flow.nodes, &FlowNode::is_broken)) ThrowIfErrors(findings);
  RunPasses(flow, Stage::kPortable, settings, settings.rewrite);
}

Kernel PrepareNode(NodeState& state, const FlowNode& node, const PlanSettings& settings,
                   std::vector<std::shared_ptr<const Executor>>& compiled) {
  const CompilingBodies bodies(node, settings, compiled);
  state.bodies = &bodies;
  Kernel kernel = PrepareKernel(state);
  state.bodies = nullptr;
  return kernel;
}

Plan MakePlan(Flow flow, const PlanSettings& settings) {
  // A part that was put off has been fused already.
  RunPasses(flow, Stage::kDevice, settings, settings.rewrite && settings.deferrals == 0);
  AlignConstants(flow, settings);
  std::vector<std::shared_ptr<const Offload>> offloads;
  if (settings.gpu != nullptr) offloads = PlaceOnGpu(flow, settings);
  Plan plan{std::move(flow), settings};
  std::vector<bool> may_be_dead(plan.flow.nodes.size());
  for (int i = 0; i < std::ssize(plan.flow.nodes); ++i) {
    const FlowNode& node = plan.flow.nodes[i];
    Step step{.kind = Step::Kind::kNothing, .node = i, .first_output = plan.slot_count};
    plan.first_slots.push_back(plan.slot_count);
    plan.slot_count += static_cast<int>(node.outputs.size()) + 1;
    for (Port port : node.inputs) step.inputs.push_back({plan.SlotOf(port), false});
    AddGuards(step, plan, may_be_dead);
    may_be_dead[i] = step.may_be_dead;
    if (!offloads.empty() && offloads[i]) {
      step.kind = Step::Kind::kOffload;
      step.offload = offloads[i];
    } else if (IsConstant(node)) {
      plan.constants.emplace_back(step.first_output, node.outputs[0].value);
    } else if (node.Is(OpRole::kSwitch, OpRole::kMerge)) {
      step.kind = node.Is(OpRole::kSwitch) ? Step::Kind::kSwitch : Step::Kind::kMerge;
    } else if (!node.Is(ops::kInput, ops::kNoOp)) {
      PrepareEarly(step, plan);
    }
    plan.steps.push_back(std::move(step));
  }
  if (!settings.checks_numerics) FormWaves(plan);  // There, "first" has to mean something.
  PlanMemory(plan);
  std::erase_if(plan.steps, [](const Step& step) {
    return step.kind == Step::Kind::kNothing && !step.may_be_dead && step.releases.empty();
  });
  // Compiled bodies need no flows, which would be most of a recurrent network's plan.
  for (const Step& step : plan.steps) {
    if (step.kind == Step::Kind::kKernel) std::ranges::fill(plan.flow.nodes[step.node].bodies, nullptr);
  }
  return plan;
}

}  // namespace tensorctl
