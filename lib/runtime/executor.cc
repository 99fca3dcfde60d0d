#include "lib/runtime/executor.h"

#include <algorithm>

#include "lib/gpu/gpu.h"
#include "lib/runtime/body_profile.h"
#include "lib/runtime/device_values.h"
#include "lib/runtime/frame.h"
#include "lib/runtime/session_caches.h"

namespace tensorctl {
namespace {

bool BorrowsArena(const Plan& plan) {
  // Hundreds of plans can each keep this much, and a run that needs less is too short to pay for a lock.
  constexpr size_t kLargestOwn = 16 << 10;
  // Bodies are few, since plans share them. Loops run side by side, and each arena should stay in its core's cache.
  constexpr size_t kLargestOwnOfBody = 1 << 20;
  return plan.settings.caches != nullptr && plan.arena_bytes > (plan.source ? kLargestOwnOfBody : kLargestOwn);
}

}  // namespace

Executor::Executor(Plan plan)
    : plan_(std::move(plan)), borrows_arena_(BorrowsArena(plan_)), carried_(CarriedBy(plan_)) {}
Executor::~Executor() = default;

std::unique_ptr<Frame> Executor::TakeFrame(std::byte* borrowed_arena) const {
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

// A frame and its arena, for the span of a run or of a whole loop.
class Executor::Lease {
 public:
  explicit Lease(const Executor& executor)
      : executor_(executor),
        arena_(executor.borrows_arena_ ? executor.plan_.settings.caches->arenas.Take(executor.plan_.arena_bytes)
                                       : PagePool::Lease()),
        frame_(executor.TakeFrame(arena_ ? arena_->memory.get() : nullptr)) {}

  Frame* operator->() const { return frame_.get(); }

  // A run that throws leaves its frame half used, so that frame is not given back.
  void GiveBack() {
    frame_->ReleaseResults();
    const std::lock_guard lock(executor_.mutex_);
    executor_.idle_frames_.push_back(std::move(frame_));
  }

 private:
  const Executor& executor_;
  PagePool::Lease arena_;
  std::unique_ptr<Frame> frame_;
};

std::vector<Executor::Carried> Executor::CarriedBy(const Plan& plan) {
  if (!plan.settings.is_nested) return {};
  const Flow& flow = plan.flow;
  std::vector<int> reads(plan.slot_count);
  std::vector<bool> is_written(plan.slot_count);  // By a kernel, in full.
  std::vector<bool> is_offloaded(plan.slot_count);
  for (const Step& step : plan.steps) {
    for (const RunContext::Operand& input : step.inputs) {
      ++reads[input.slot];
      if (step.kind == Step::Kind::kOffload) is_offloaded[input.slot] = true;
    }
    const FlowNode& node = flow.nodes[step.node];
    if (step.kind == Step::Kind::kKernel && !node.op->has(kView) && !step.may_be_dead)
      std::fill_n(is_written.begin() + step.first_output, node.outputs.size(), true);
  }
  for (const Port port : flow.outputs) ++reads[plan.SlotOf(port)];
  std::vector<Carried> carried;
  for (int k = 0; k < std::ssize(flow.inputs); ++k) {
    const Port input{flow.inputs[k], 0};
    Carried& value = carried.emplace_back(Carried{reads[plan.SlotOf(input)] > 0});
    if (k >= std::ssize(flow.outputs)) continue;
    const Port result = flow.outputs[k];
    const TensorInfo& info = flow.info(result);
    const bool is_constant = flow.nodes[result.node].Is(ops::kConst);
    const Tensor& given = flow.info(input).value;
    value.changes = result != input && !(is_constant && given && given.bytes() == info.value.bytes());
    value.is_uploaded = !value.changes && !given && info.dtype == DType::kFloat32 && is_offloaded[plan.SlotOf(input)] &&
                        !plan.settings.checks_numerics;
    value.is_last_result =
        !is_constant && std::find(flow.outputs.begin() + k + 1, flow.outputs.end(), result) == flow.outputs.end();
    value.has_written_result =
        is_written[plan.SlotOf(result)] && kPlainTypes.contains(info.dtype) && info.shape.is_known();
    value.is_recycled = value.has_written_result && info.shape == flow.info(input).shape;
  }
  return carried;
}

void Executor::Call(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources) const {
  BodyProfile* const profile = BodyProfile::Current();
  if (profile == nullptr) [[likely]]
    return Run(arguments, results, resources, nullptr);
  profile->AddCall([&](std::vector<StepProfile>& steps) { Run(arguments, results, resources, &steps); });
}

void Executor::Run(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources,
                   std::vector<StepProfile>* profile) const {
  Lease frame(*this);
  for (size_t i = 0; i < arguments.size(); ++i) frame->Argument(i) = std::move(arguments[i]);
  frame->RunSteps(resources, profile);
  for (size_t i = 0; i < results.size(); ++i) results[i] = frame->Result(i);
  frame.GiveBack();
}

// Each body is handed only what it reads, and what does not change stays where it is. A result that nothing else keeps
// takes turns between two tensors.
void Executor::Repeat(const Callable& condition, std::span<Tensor> values, Resources& resources,
                      FunctionRef<bool(const Tensor&)> goes_on) const {
  const auto& tester = static_cast<const Executor&>(condition);
  Lease test(tester);
  Lease step(*this);
  const auto run = [&, profile = BodyProfile::Current()](const Lease& frame) {
    if (profile == nullptr) return frame->RunSteps(resources, nullptr);
    profile->AddCall([&](std::vector<StepProfile>& steps) { frame->RunSteps(resources, &steps); });
  };
  std::vector<Tensor> spares(values.size());
  for (size_t k = 0; k < values.size(); ++k) step->KeepSpare(k, carried_[k].is_recycled ? &spares[k] : nullptr);
  Gpu* const gpu = plan_.settings.gpu;
  for (size_t k = 0; k < values.size(); ++k) {
    if (carried_[k].is_uploaded && !IsOnDevice(values[k]) && values[k].size() > 0)
      values[k] = gpu->tensors().Upload(values[k]);
  }
  while (true) {
    for (size_t k = 0; k < values.size(); ++k) {
      if (tester.carried_[k].is_read) test->Argument(k) = values[k];
    }
    run(test);
    if (!(gpu == nullptr ? goes_on(test->Result(0)) : goes_on(OnHost(*gpu, test->Result(0))))) break;
    if (values.empty() || !test->Result(0).unique() || !tester.carried_[0].has_written_result) test->ReleaseResults();
    for (size_t k = 0; k < values.size(); ++k) {
      if (carried_[k].changes || carried_[k].is_read)
        step->Argument(k) = carried_[k].changes ? std::move(values[k]) : values[k];
      if (spares[k]) step->ResultSlot(k) = std::move(spares[k]);
    }
    run(step);
    for (size_t k = 0; k < values.size(); ++k) {
      if (carried_[k].changes) values[k] = carried_[k].is_last_result ? std::move(step->Result(k)) : step->Result(k);
    }
    step->ReleaseResults();
  }
  for (size_t k = 0; k < values.size(); ++k) step->KeepSpare(k, nullptr);
  test.GiveBack();
  step.GiveBack();
}

}  // namespace tensorctl
