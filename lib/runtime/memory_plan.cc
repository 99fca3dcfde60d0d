// Decides where each tensor lives. One of known size that no op can keep gets a place in the run's
// arena, which it shares with tensors whose lives do not overlap its own; a view of it is just another
// name for that place. Every other tensor is allocated by its kernel and released after its last use.
#include <algorithm>
#include <limits>

#include "lib/base/arena_layout.h"
#include "lib/runtime/plan.h"

namespace tensorctl {
namespace {

constexpr size_t kAlignment = 64;
constexpr int64_t kLargestInArena = int64_t{1} << 36;  // Keeps the sums from overflowing.

// Such ops hand tensors on as they are, to a variable, a list, a body or an output of their own.
bool KeepsTensors(const Flow& flow, const FlowNode& node) {
  const auto is_handle = [](const TensorInfo& info) { return kHandles.contains(info.dtype); };
  return !node.bodies.empty() || (node.op != nullptr && node.op->has(kKeepsTensors)) ||
         std::ranges::any_of(node.outputs, is_handle) ||
         std::ranges::any_of(node.inputs, [&](Port port) { return is_handle(flow.info(port)); });
}

class MemoryPlanner {
 public:
  explicit MemoryPlanner(Plan& plan) : plan_(plan), slots_(plan.slot_count) {}

  void Run() {
    // Steps of one wave share a time.
    for (int first = 0; first < std::ssize(plan_.steps); first += plan_.steps[first].wave_size) {
      const int last = first + plan_.steps[first].wave_size - 1;
      for (int i = first; i <= last; ++i) Record(plan_.steps[i], first, last);
    }
    for (Port output : plan_.flow.outputs) {
      slots_[plan_.SlotOf(output)].death = kNever;
      StorageOf(plan_.SlotOf(output)).fits_arena = false;
    }
    for (const auto& [slot, value] : plan_.constants) slots_[slot].is_constant = true;
    LayOutArena();
    PlanReleases();
  }

 private:
  static constexpr int kNever = std::numeric_limits<int>::max();

  struct Slot {
    Port port;        // Of no node for the slot that stands for a node.
    int storage = 0;  // The slot whose elements it shares, or itself.
    int birth = 0;    // Indexes of steps.
    int death = 0;
    int last_readers = 0;
    bool is_constant = false;
    // Of a storage, for all that share it.
    bool fits_arena = false;
    int storage_death = 0;
    size_t offset = 0;
  };

  Slot& StorageOf(int slot) { return slots_[slots_[slot].storage]; }

  void Record(const Step& step, int start, int end) {
    const FlowNode& node = plan_.flow.nodes[step.node];
    const bool keeps = KeepsTensors(plan_.flow, node);
    for (const RunContext::Operand& input : step.inputs) {
      Slot& slot = slots_[input.slot];
      slot.last_readers = slot.death == end ? slot.last_readers + 1 : 1;
      slot.death = StorageOf(input.slot).storage_death = end;
      if (keeps) StorageOf(input.slot).fits_arena = false;
    }
    for (int k = 0; k < std::ssize(node.outputs); ++k) {
      const TensorInfo& info = node.outputs[k];
      Slot& slot = slots_[step.first_output + k] = {{step.node, k}, step.first_output + k, start, end};
      slot.storage_death = end;
      const bool computes = step.kind == Step::Kind::kKernel || step.kind == Step::Kind::kLate;
      if (!computes || node.is_broken || node.is_dead || !info.shape.is_known()) continue;
      if (node.op->has(kView)) {
        if (step.kind == Step::Kind::kKernel) slot.storage = slots_[step.inputs[0].slot].storage;
      } else {
        slot.fits_arena = !keeps && kPlainTypes.contains(info.dtype) && info.shape.size() <= kLargestInArena;
      }
    }
  }

  size_t BytesOf(const Slot& slot) const {
    const TensorInfo& info = plan_.flow.info(slot.port);
    return std::max<size_t>(CeilDiv(info.shape.size() * static_cast<int64_t>(SizeOf(info.dtype)), kAlignment), 1) *
           kAlignment;
  }

  void LayOutArena() {
    std::vector<std::vector<int>> births(plan_.steps.size());
    std::vector<std::vector<int>> deaths(plan_.steps.size());
    for (int i = 0; i < std::ssize(slots_); ++i) {
      if (!slots_[i].fits_arena) continue;
      births[slots_[i].birth].push_back(i);
      deaths[slots_[i].storage_death].push_back(i);
    }
    ArenaLayout layout;
    for (size_t time = 0; time < births.size(); ++time) {
      for (int i : births[time]) slots_[i].offset = layout.Take(BytesOf(slots_[i]));
      for (int i : deaths[time]) layout.Give(slots_[i].offset, BytesOf(slots_[i]));
    }
    plan_.arena_bytes = layout.size();
  }

  void PlanReleases() {
    for (int i = 0; i < std::ssize(slots_); ++i) {
      const Slot& slot = slots_[i];
      if (slot.port.node < 0 || slot.is_constant) continue;
      if (StorageOf(i).fits_arena) {
        plan_.arena_tensors.push_back({i, slot.port, StorageOf(i).offset});
      } else {
        (slot.death == kNever ? plan_.last_releases : plan_.steps[slot.death].releases).push_back(i);
      }
    }
    for (int first = 0; first < std::ssize(plan_.steps); first += plan_.steps[first].wave_size) {
      const int last = first + plan_.steps[first].wave_size - 1;
      for (int i = first; i <= last; ++i) MarkInputs(plan_.steps[i], last);
    }
  }

  void MarkInputs(Step& step, int time) {
    for (RunContext::Operand& input : step.inputs) {
      const Slot& slot = slots_[input.slot];
      input.is_last_use =
          slot.death == time && slot.last_readers == 1 && !slot.is_constant && !StorageOf(input.slot).fits_arena;
    }
    const bool is_view = step.kind == Step::Kind::kKernel && plan_.flow.nodes[step.node].op->has(kView);
    if (is_view && StorageOf(step.first_output).fits_arena) step.kind = Step::Kind::kNothing;
  }

  Plan& plan_;
  std::vector<Slot> slots_;
};

}  // namespace

void PlanMemory(Plan& plan) { MemoryPlanner(plan).Run(); }

}  // namespace tensorctl
