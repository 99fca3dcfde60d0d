#include "lib/runtime/frame.h"

#include <algorithm>
#include <chrono>

#include "lib/analysis/propagate.h"
#include "lib/base/parallel.h"
#include "lib/ops/core/evaluate.h"
#include "lib/runtime/body_profile.h"
#include "lib/runtime/device_values.h"
#include "lib/runtime/numeric_check.h"
#include "lib/runtime/session_caches.h"

namespace tensorctl {

Frame::Frame(const Plan& plan, std::byte* borrowed_arena)
    : plan_(plan),
      own_arena_(borrowed_arena == nullptr ? AllocatePages(plan.arena_bytes) : nullptr),
      slots_(plan.slot_count),
      is_dead_(plan.slot_count),
      late_(plan.steps.size()),
      spare_places_(plan.slot_count) {
  for (const auto& [slot, value] : plan.constants) slots_[slot] = value;
  MoveTo(borrowed_arena != nullptr ? borrowed_arena : own_arena_.get());
  if (plan.settings.caches != nullptr) plan.settings.caches->frame_bytes += Bytes();
}

Frame::~Frame() {
  if (plan_.settings.caches != nullptr) plan_.settings.caches->frame_bytes -= Bytes();
}

void Frame::MoveTo(std::byte* arena) {
  for (const ArenaTensor& tensor : plan_.arena_tensors) {
    const TensorInfo& info = plan_.flow.info(tensor.port);
    slots_[tensor.slot] = Tensor::View(info.dtype, info.shape, arena + tensor.offset, nullptr);
  }
  arena_ = arena;
}

void Frame::RunSteps(Resources& resources, std::vector<StepProfile>* profile) {
  resources_ = &resources;
  for (size_t i = 0; i < plan_.steps.size();) {
    const Step& step = plan_.steps[i];
    const int count = step.wave_size;
    if (profile != nullptr) {
      for (int k = 0; k < count; ++k) ProfileStep(i + k, *profile);
    } else if (count > 1) {
      ParallelTasks(count, [&](int64_t k) { RunStep(i + k); });
    } else if (step.kind != Step::Kind::kNothing || step.may_be_dead) {
      RunStep(i);
    }
    i += count;
    for (const int slot : plan_.steps[i - 1].releases) {
      if (!slots_[slot]) continue;
      if (spare_places_[slot] != nullptr && slots_[slot].unique()) *spare_places_[slot] = std::move(slots_[slot]);
      slots_[slot] = Tensor();
    }
  }
}

Tensor& Frame::Result(size_t position) {
  const Port port = plan_.flow.outputs[position];
  const int slot = plan_.SlotOf(port);
  Require(is_dead_[slot] == 0, "{} has no value: it is in a branch that was not taken",
          plan_.flow.nodes[port.node].name);
  if (!slots_[slot]) FailUnsupported("{} has an output that is not computed here", plan_.flow.nodes[port.node].name);
  return slots_[slot];
}

void Frame::ReleaseResults() {
  for (const int slot : plan_.last_releases) slots_[slot] = Tensor();
}

size_t Frame::Bytes() const {
  constexpr size_t kViewBytes = 192;
  constexpr size_t kLateKernelBytes = 1024;
  return (own_arena_ ? plan_.arena_bytes : 0) + slots_.size() * (sizeof(Tensor) + sizeof(Tensor*)) +
         plan_.arena_tensors.size() * kViewBytes +
         std::ranges::count(plan_.steps, Step::Kind::kLate, &Step::kind) * kLateKernelBytes;
}

void Frame::RunStep(size_t index, std::vector<StepProfile>* profile) {
  const Step& step = plan_.steps[index];
  const FlowNode& node = plan_.flow.nodes[step.node];
  if (step.may_be_dead && step.kind != Step::Kind::kMerge) {
    const bool is_dead = std::ranges::any_of(step.guards, [&](int slot) { return is_dead_[slot] != 0; });
    SetDead(step, is_dead);
    if (is_dead) return;
  }
  try {
    switch (step.kind) {
      case Step::Kind::kKernel:
        return Call(step.kernel, step, node.outputs);
      case Step::Kind::kLate:
        return RunLate(step, late_[index]);
      case Step::Kind::kSwitch:
        return RunSwitch(step);
      case Step::Kind::kMerge:
        return RunMerge(step);
      case Step::Kind::kOffload:
        return Call([&](RunContext& r) { step.offload->Run(r, profile); }, step, node.outputs);
      case Step::Kind::kNothing:
        return;
    }
  } catch (Error& error) {
    // A fault inside a body has been given its own node already.
    if (node.bodies.empty() || step.kind == Step::Kind::kLate) error.AddPlace(PlaceOf(node));
    throw;
  }
}

void Frame::SetDead(const Step& step, bool is_dead) {
  std::fill_n(is_dead_.begin() + step.first_output, plan_.flow.nodes[step.node].outputs.size() + 1, is_dead);
}

void Frame::Call(const Kernel& kernel, const Step& step, std::span<const TensorInfo> outputs) {
  for (const RunContext::Operand& input : step.inputs) {
    if (!slots_[input.slot]) FailUnsupported("one of its inputs is an output that is not computed here");
  }
  if (plan_.settings.gpu != nullptr && NeedsCopies(step)) [[unlikely]]
    return CallWithCopies(kernel, step, outputs);
  RunContext context(slots_.data(), step.inputs, &slots_[step.first_output], outputs, resources_);
  if (plan_.settings.checks_numerics) [[unlikely]]
    return RunChecked(kernel, context, plan_.flow, step.node, &slots_[step.first_output]);
  kernel(context);
}

bool Frame::NeedsCopy(const Step& step, size_t input) const {
  if (step.kind == Step::Kind::kOffload) return false;
  const bool hands_on = step.kind == Step::Kind::kKernel && HandsOn(plan_.flow, plan_.flow.nodes[step.node], input);
  return !hands_on && IsOnDevice(slots_[step.inputs[input].slot]);
}

bool Frame::NeedsCopies(const Step& step) const {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (NeedsCopy(step, i)) return true;
  }
  return false;
}

Tensor Frame::HostInput(const Step& step, size_t input) const {
  const Tensor& tensor = slots_[step.inputs[input].slot];
  return plan_.settings.gpu != nullptr ? OnHost(*plan_.settings.gpu, tensor) : tensor;
}

// The slots keep what they have, since a segment may read it later, or another step of the wave now.
void Frame::CallWithCopies(const Kernel& kernel, const Step& step, std::span<const TensorInfo> outputs) {
  Tensor* const results = &slots_[step.first_output];
  if (plan_.flow.nodes[step.node].Is(ops::kTensorListStack)) {
    *results = StackOnDevice(*plan_.settings.gpu, slots_[step.inputs[0].slot], outputs[0]);
    if (*results) return;
  }
  std::vector<Tensor> inputs;
  std::vector<RunContext::Operand> operands;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    inputs.push_back(NeedsCopy(step, i) ? HostInput(step, i) : Take(step.inputs[i]));
    operands.push_back({i, true});
  }
  RunContext context(inputs.data(), operands, results, outputs, resources_);
  kernel(context);
}

Tensor Frame::Take(RunContext::Operand input) {
  return input.is_last_use ? std::move(slots_[input.slot]) : slots_[input.slot];
}

void Frame::RunSwitch(const Step& step) {
  const Tensor& predicate = slots_[step.inputs[1].slot];
  Require(predicate.rank() == 0, "pred has shape {}, but must be a scalar", predicate.shape());
  const int taken = predicate.scalar<bool>() ? 1 : 0;
  slots_[step.first_output + taken] = Take(step.inputs[0]);
  is_dead_[step.first_output + 1 - taken] = 1;
}

void Frame::RunMerge(const Step& step) {
  const auto live =
      std::ranges::find_if(step.inputs, [&](RunContext::Operand input) { return is_dead_[input.slot] == 0; });
  SetDead(step, live == step.inputs.end());
  if (live == step.inputs.end()) return;
  slots_[step.first_output] = Take(*live);
  slots_[step.first_output + 1] = Tensor::Scalar(static_cast<int32_t>(live - step.inputs.begin()));
}

bool Frame::StillFits(const LateKernel& late, const Step& step) const {
  if (!late.kernel) return false;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Tensor& input = slots_[step.inputs[i].slot];
    if (!input || input.shape() != late.state.inputs[i].shape) return false;
  }
  for (size_t i = 0; i < late.asked_values.size(); ++i) {
    if (!Identical(late.asked_values[i], HostInput(step, late.state.asked_inputs[i]))) return false;
  }
  return true;
}

void Frame::PrepareLate(const Step& step, LateKernel& late) {
  const FlowNode& node = plan_.flow.nodes[step.node];
  NodeState& state = late.state;
  late.kernel = nullptr;
  state.asked_inputs.clear();
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Tensor& input = slots_[step.inputs[i].slot];
    if (!input) FailUnsupported("one of its inputs is an output that is not computed here");
    state.inputs[i].shape = input.shape();
    state.run_values.push_back(HostInput(step, i));
  }
  const FlowBodies bodies(node, *plan_.settings.environment);
  state.bodies = &bodies;
  Infer(state);
  // Later steps were prepared for what the plan says.
  for (size_t i = 0; i < state.outputs.size(); ++i) {
    state.outputs[i].shape =
        MergeShapes(state.outputs[i].shape, node.outputs[i].shape, "its output's real and expected shapes");
  }
  std::vector<std::shared_ptr<const Executor>> compiled;
  late.kernel = PrepareNode(state, node, plan_.settings, compiled);
  late.asked_values.clear();
  for (int input : state.asked_inputs) late.asked_values.push_back(state.run_values[input].Owned());
  state.run_values.clear();
}

void Frame::RunLate(const Step& step, std::unique_ptr<LateKernel>& late) {
  if (!late)
    late = std::make_unique<LateKernel>(
        LateKernel{StateOf(plan_.flow, plan_.flow.nodes[step.node], *plan_.settings.environment)});
  if (!StillFits(*late, step)) PrepareLate(step, *late);
  Call(late->kernel, step, late->state.outputs);
}

void Frame::ProfileStep(size_t index, std::vector<StepProfile>& profile) {
  BodyProfile bodies;
  const auto start = std::chrono::steady_clock::now();
  RunStep(index, &profile);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::ranges::move(bodies.TakeSteps(), std::back_inserter(profile));
  const Step& step = plan_.steps[index];
  if (step.kind == Step::Kind::kNothing || step.kind == Step::Kind::kOffload) return;
  const FlowNode& node = plan_.flow.nodes[step.node];
  const Tensor& output = slots_[step.first_output];
  profile.push_back({node.name, node.op_name, "cpu", output ? output.shape() : Shape(), step.flops,
                     elapsed.count() - bodies.seconds(), node.OriginPaths()});
}

}  // namespace tensorctl
