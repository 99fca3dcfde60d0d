// Decides where each tensor lives. One of known size that no op can keep gets a place in the run's
// arena, which it shares with tensors whose lives do not overlap its own; a view of it is just another
// name for that place, and a piece that is cut from it or joined into it in one run lies within that place. Every other
// tensor is allocated by its kernel and released after its last use.
#include <algorithm>
#include <limits>

#include "lib/base/arena_layout.h"
#include "lib/ops/array/copying.h"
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
    for (Step& step : plan_.steps) NestPieces(step);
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
    int host = -1;      // The storage within which it lies.
    size_t offset = 0;  // In the host, or else in the arena.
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

  // The outermost storage that holds the slot, and where.
  std::pair<int, size_t> RootOf(int slot) const {
    std::pair<int, size_t> root = {slots_[slot].storage, 0};
    while (slots_[root.first].host >= 0) root = {slots_[root.first].host, root.second + slots_[root.first].offset};
    return root;
  }

  // Drops each copy of one run whose source or target can lie within the other.
  void NestPieces(Step& step) {
    auto* const moves = step.kind == Step::Kind::kKernel ? step.kernel.target<Moves>() : nullptr;
    if (moves == nullptr || std::ranges::any_of(moves->moves, [](const Moves::Move& move) { return move.input < 0; }) ||
        !plan_.flow.nodes[step.node].Is(ops::kConcatV2, ops::kPack, ops::kSplit, ops::kSplitV, ops::kUnpack,
                                        ops::kSlice, ops::kStridedSlice))
      return;
    std::erase_if(moves->moves, [&](const Moves::Move& move) {
      const std::vector<StridedCopy::Axis> axes = move.copy.axes();
      if (move.copy.is_empty() || axes.size() != 1 || axes[0].from != 1 || axes[0].to != 1) return false;
      const int from = step.inputs[move.input].slot;
      const int to = step.first_output + move.output;
      if (!StorageOf(from).fits_arena || !StorageOf(to).fits_arena) return false;
      const TensorInfo& result = plan_.flow.info(slots_[to].port);
      const size_t width = SizeOf(result.dtype);
      if (axes[0].length == result.shape.size()) return Nest(to, from, move.copy.from_offset() * width);
      return Nest(from, to, move.copy.to_offset() * width);
    });
    if (moves->moves.empty()) step.kind = Step::Kind::kNothing;
  }

  bool Nest(int piece, int whole, size_t offset) {
    Slot& inner = StorageOf(piece);
    if (inner.host >= 0) return false;
    const auto [root, start] = RootOf(whole);
    Slot& outer = slots_[root];
    inner.host = root;
    inner.offset = start + offset;
    outer.birth = std::min(outer.birth, inner.birth);
    outer.storage_death = std::max(outer.storage_death, inner.storage_death);
    return true;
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
      if (!slots_[i].fits_arena || slots_[i].host >= 0) continue;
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
        const auto [root, start] = RootOf(i);
        plan_.arena_tensors.push_back({i, slot.port, slots_[root].offset + start});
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
