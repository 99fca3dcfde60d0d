#include "lib/runtime/executor.h"

#include <algorithm>
#include <chrono>

#include "lib/analysis/propagate.h"
#include "lib/base/pages.h"
#include "lib/base/parallel.h"
#include "lib/ops/core/evaluate.h"
#include "lib/runtime/body_profile.h"
#include "lib/runtime/numeric_check.h"
#include "lib/runtime/session_caches.h"

namespace tensorctl {
namespace {

// What a late step was last prepared for.
struct LateKernel {
  NodeState state;
  std::vector<Tensor> asked_values;  // In the order of state.asked_inputs.
  Kernel kernel;
};

bool BorrowsArena(const Plan& plan) {
  // Hundreds of plans can each keep this much, and a run that needs less is too short to pay for a lock.
  constexpr size_t kLargestOwn = 16 << 10;
  // Bodies are few, since plans share them. Loops run side by side, and each arena should stay in its core's cache.
  constexpr size_t kLargestOwnOfBody = 1 << 20;
  return plan.settings.caches != nullptr && plan.arena_bytes > (plan.source ? kLargestOwnOfBody : kLargestOwn);
}

}  // namespace

class Executor::Frame {
 public:
  // With no arena it makes its own.
  Frame(const Plan& plan, std::byte* borrowed_arena)
      : plan_(plan),
        own_arena_(borrowed_arena == nullptr ? AllocatePages(plan.arena_bytes) : nullptr),
        slots_(plan.slot_count),
        is_dead_(plan.slot_count),
        late_(plan.steps.size()) {
    for (const auto& [slot, value] : plan.constants) slots_[slot] = value;
    MoveTo(borrowed_arena != nullptr ? borrowed_arena : own_arena_.get());
    if (plan.settings.caches != nullptr) plan.settings.caches->frame_bytes += Bytes();
  }
  Frame(const Frame&) = delete;
  ~Frame() {
    if (plan_.settings.caches != nullptr) plan_.settings.caches->frame_bytes -= Bytes();
  }

  const std::byte* arena() const { return arena_; }

  void MoveTo(std::byte* arena) {
    for (const ArenaTensor& tensor : plan_.arena_tensors) {
      const TensorInfo& info = plan_.flow.info(tensor.port);
      slots_[tensor.slot] = Tensor::View(info.dtype, info.shape, arena + tensor.offset, nullptr);
    }
    arena_ = arena;
  }

  void Run(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources,
           std::vector<StepProfile>* profile) {
    resources_ = &resources;
    for (size_t i = 0; i < arguments.size(); ++i)
      slots_[plan_.first_slots[plan_.flow.inputs[i]]] = std::move(arguments[i]);
    for (size_t i = 0; i < plan_.steps.size();) {
      const int count = plan_.steps[i].wave_size;
      if (profile != nullptr) {
        for (int k = 0; k < count; ++k) ProfileStep(i + k, *profile);
      } else if (count == 1) {
        RunStep(i);
      } else {
        ParallelTasks(count, [&](int64_t k) { RunStep(i + k); });
      }
      i += count;
      for (int slot : plan_.steps[i - 1].releases) slots_[slot] = Tensor();
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Port port = plan_.flow.outputs[i];
      Require(is_dead_[plan_.SlotOf(port)] == 0, "{} has no value: it is in a branch that was not taken",
              plan_.flow.nodes[port.node].name);
      results[i] = slots_[plan_.SlotOf(port)];
      if (!results[i]) FailUnsupported("{} has an output that is not computed here", plan_.flow.nodes[port.node].name);
    }
    for (int slot : plan_.last_releases) slots_[slot] = Tensor();
  }

 private:
  // Roughly, once every step has run.
  size_t Bytes() const {
    constexpr size_t kViewBytes = 192;
    constexpr size_t kLateKernelBytes = 1024;
    return (own_arena_ ? plan_.arena_bytes : 0) + slots_.size() * sizeof(Tensor) +
           plan_.arena_tensors.size() * kViewBytes +
           std::ranges::count(plan_.steps, Step::Kind::kLate, &Step::kind) * kLateKernelBytes;
  }

  void RunStep(size_t index, std::vector<StepProfile>* profile = nullptr) {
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

  void SetDead(const Step& step, bool is_dead) {
    std::fill_n(is_dead_.begin() + step.first_output, plan_.flow.nodes[step.node].outputs.size() + 1, is_dead);
  }

  void Call(const Kernel& kernel, const Step& step, std::span<const TensorInfo> outputs) {
    for (const RunContext::Operand& input : step.inputs) {
      if (!slots_[input.slot]) FailUnsupported("one of its inputs is an output that is not computed here");
    }
    RunContext context(slots_.data(), step.inputs, &slots_[step.first_output], outputs, resources_);
    if (plan_.settings.checks_numerics) [[unlikely]]
      return RunChecked(kernel, context, plan_.flow, step.node, &slots_[step.first_output]);
    kernel(context);
  }

  Tensor Take(RunContext::Operand input) {
    return input.is_last_use ? std::move(slots_[input.slot]) : slots_[input.slot];
  }

  void RunSwitch(const Step& step) {
    const Tensor& predicate = slots_[step.inputs[1].slot];
    Require(predicate.rank() == 0, "pred has shape {}, but must be a scalar", predicate.shape());
    const int taken = predicate.scalar<bool>() ? 1 : 0;
    slots_[step.first_output + taken] = Take(step.inputs[0]);
    is_dead_[step.first_output + 1 - taken] = 1;
  }

  void RunMerge(const Step& step) {
    const auto live =
        std::ranges::find_if(step.inputs, [&](RunContext::Operand input) { return is_dead_[input.slot] == 0; });
    SetDead(step, live == step.inputs.end());
    if (live == step.inputs.end()) return;
    slots_[step.first_output] = Take(*live);
    slots_[step.first_output + 1] = Tensor::Scalar(static_cast<int32_t>(live - step.inputs.begin()));
  }

  bool StillFits(const LateKernel& late, const Step& step) const {
    if (!late.kernel) return false;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Tensor& input = slots_[step.inputs[i].slot];
      if (!input || input.shape() != late.state.inputs[i].shape) return false;
    }
    for (size_t i = 0; i < late.asked_values.size(); ++i) {
      if (!Identical(late.asked_values[i], slots_[step.inputs[late.state.asked_inputs[i]].slot])) return false;
    }
    return true;
  }

  void PrepareLate(const Step& step, LateKernel& late) {
    const FlowNode& node = plan_.flow.nodes[step.node];
    NodeState& state = late.state;
    late.kernel = nullptr;
    state.asked_inputs.clear();
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Tensor& input = slots_[step.inputs[i].slot];
      if (!input) FailUnsupported("one of its inputs is an output that is not computed here");
      state.inputs[i].shape = input.shape();
      state.run_values.push_back(input);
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

  void RunLate(const Step& step, std::unique_ptr<LateKernel>& late) {
    if (!late)
      late = std::make_unique<LateKernel>(
          LateKernel{StateOf(plan_.flow, plan_.flow.nodes[step.node], *plan_.settings.environment)});
    if (!StillFits(*late, step)) PrepareLate(step, *late);
    Call(late->kernel, step, late->state.outputs);
  }

  void ProfileStep(size_t index, std::vector<StepProfile>& profile) {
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

  const Plan& plan_;
  Pages own_arena_;
  std::byte* arena_ = nullptr;  // A borrowed one may be gone while the frame is idle.
  std::vector<Tensor> slots_;
  std::vector<uint8_t> is_dead_;                   // By slot. Bytes, since the steps of a wave write at once.
  std::vector<std::unique_ptr<LateKernel>> late_;  // By step.
  Resources* resources_ = nullptr;
};

Executor::Executor(Plan plan) : plan_(std::move(plan)), borrows_arena_(BorrowsArena(plan_)) {}
Executor::~Executor() = default;

// Inline, since a loop pays for it twice in every step.
[[gnu::always_inline]] inline std::unique_ptr<Executor::Frame> Executor::TakeFrame(std::byte* borrowed_arena) const {
  std::unique_ptr<Frame> frame;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_frames_.empty()) {
      if (borrowed_arena != nullptr) {
        const auto in_place = std::ranges::find(idle_frames_, borrowed_arena, &Frame::arena);
        if (in_place != idle_frames_.end()) std::swap(*in_place, idle_frames_.back());
      }
      frame = std::move(idle_frames_.back());
      idle_frames_.pop_back();
    }
  }
  if (!frame) return std::make_unique<Frame>(plan_, borrowed_arena);
  if (borrowed_arena != nullptr && frame->arena() != borrowed_arena) frame->MoveTo(borrowed_arena);
  return frame;
}

bool Executor::Reads(int argument) const {
  const Port input{plan_.flow.inputs[argument], 0};
  const auto reads = [&](const FlowNode& node) { return std::ranges::count(node.inputs, input) > 0; };
  return std::ranges::count(plan_.flow.outputs, input) > 0 || std::ranges::any_of(plan_.flow.nodes, reads);
}

void Executor::Call(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources) const {
  BodyProfile* const profile = BodyProfile::Current();
  if (profile == nullptr) [[likely]]
    return Run(arguments, results, resources, nullptr);
  profile->AddCall([&](std::vector<StepProfile>& steps) { Run(arguments, results, resources, &steps); });
}

void Executor::Run(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources,
                   std::vector<StepProfile>* profile) const {
  PagePool::Lease arena;
  if (borrows_arena_) [[unlikely]]
    arena = plan_.settings.caches->arenas.Take(plan_.arena_bytes);
  std::unique_ptr<Frame> frame = arena ? TakeFrame(arena->memory.get()) : TakeFrame(nullptr);
  // A run that throws leaves its frame half used, so that frame is not kept.
  frame->Run(arguments, results, resources, profile);
  const std::lock_guard lock(mutex_);
  idle_frames_.push_back(std::move(frame));
}

}  // namespace tensorctl
