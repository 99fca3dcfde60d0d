// What one run of a plan changes: a tensor for each slot, and the kernels of late steps. One thread has it at a time.
#pragma once

#include <memory>
#include <vector>

#include "lib/base/pages.h"
#include "lib/runtime/plan.h"

namespace tensorctl {

class Frame {
 public:
  // With no arena it makes its own.
  Frame(const Plan& plan, std::byte* borrowed_arena);
  Frame(const Frame&) = delete;
  ~Frame();

  const std::byte* arena() const { return arena_; }
  void MoveTo(std::byte* arena);

  Tensor& Argument(size_t position) { return slots_[plan_.first_slots[plan_.flow.inputs[position]]]; }
  // A tensor that is put there before the steps run is written over.
  Tensor& ResultSlot(size_t position) { return slots_[plan_.SlotOf(plan_.flow.outputs[position])]; }
  // An argument that nobody else holds is moved to `*place` after its last use. Null ends that.
  void KeepSpare(size_t position, Tensor* place) {
    spare_places_[plan_.first_slots[plan_.flow.inputs[position]]] = place;
  }

  void RunSteps(Resources& resources, std::vector<StepProfile>* profile);
  // Fails if the run gave it no value.
  Tensor& Result(size_t position);
  void ReleaseResults();

 private:
  // What a late step was last prepared for.
  struct LateKernel {
    NodeState state;
    std::vector<Tensor> asked_values;  // In the order of state.asked_inputs.
    Kernel kernel;
  };

  // Roughly, once every step has run.
  size_t Bytes() const;
  void RunStep(size_t index, std::vector<StepProfile>* profile = nullptr);
  void SetDead(const Step& step, bool is_dead);
  void Call(const Kernel& kernel, const Step& step, std::span<const TensorInfo> outputs);
  // For inputs that are on the GPU.
  bool NeedsCopy(const Step& step, size_t input) const;
  bool NeedsCopies(const Step& step) const;
  Tensor HostInput(const Step& step, size_t input) const;
  void CallWithCopies(const Kernel& kernel, const Step& step, std::span<const TensorInfo> outputs);
  Tensor Take(RunContext::Operand input);
  void RunSwitch(const Step& step);
  void RunMerge(const Step& step);
  bool StillFits(const LateKernel& late, const Step& step) const;
  void PrepareLate(const Step& step, LateKernel& late);
  void RunLate(const Step& step, std::unique_ptr<LateKernel>& late);
  void ProfileStep(size_t index, std::vector<StepProfile>& profile);

  const Plan& plan_;
  Pages own_arena_;
  std::byte* arena_ = nullptr;  // A borrowed one may be gone while the frame is idle.
  std::vector<Tensor> slots_;
  std::vector<uint8_t> is_dead_;                   // By slot. Bytes, since the steps of a wave write at once.
  std::vector<std::unique_ptr<LateKernel>> late_;  // By step.
  std::vector<Tensor*> spare_places_;              // By slot.
  Resources* resources_ = nullptr;
};

}  // namespace tensorctl
