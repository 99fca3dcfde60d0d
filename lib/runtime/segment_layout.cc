#include "lib/runtime/segment_layout.h"

#include <algorithm>
#include <limits>

#include "lib/base/arena_layout.h"
#include "lib/base/cast.h"

namespace tensorctl {
namespace {

constexpr int kOutlivesSegment = std::numeric_limits<int>::max();

size_t StoredBytes(const TensorInfo& info, bool is_half) { return info.shape.size() * StoredSize(info, is_half); }
size_t Rounded(size_t bytes) { return std::max<size_t>(CeilDiv(bytes, gpu::kAlignment), 1) * gpu::kAlignment; }

gpu::Allocation ResidentOf(const Tensor& value, bool is_half, Gpu& gpu) {
  return gpu.Resident(value, is_half ? "half" : "",
                      [&] { return is_half ? Cast(value.Aligned(), DType::kFloat16) : value; });
}

}  // namespace

SegmentLayout::SegmentLayout(const Flow& flow, const std::vector<GpuKernel>& kernels,
                             const std::vector<bool>& stays_on_device, Gpu& gpu)
    : scratch(kernels.size()) {
  FindStorages(flow, kernels, gpu);
  ArenaLayout pinned;
  pinned.Take(Rounded(fault_bytes));
  const auto crossing = [&](Port port, int time, bool is_pinned) {
    const size_t bytes = StoredBytes(flow.info(port), false);
    const int inner = tensors.at(port);
    return Crossing{storages[inner].bytes == bytes ? inner : NewStorage(bytes, time), inner,
                    is_pinned ? pinned.Take(Rounded(bytes)) : 0};
  };
  for (const int node : flow.inputs) {
    const bool is_copied = tensors.contains({node, 0}) && !flow.info({node, 0}).value;
    inputs.push_back(is_copied ? crossing({node, 0}, 0, true) : Crossing());
  }
  for (size_t i = 0; i < flow.outputs.size(); ++i) {
    outputs.push_back(crossing(flow.outputs[i], static_cast<int>(kernels.size()) - 1, !stays_on_device[i]));
    storages[outputs[i].inner].death = storages[outputs[i].outer].death = kOutlivesSegment;
  }
  pinned_bytes = pinned.size();
  LayOutArena(kernels.size());
}

int SegmentLayout::NewStorage(size_t bytes, int node) {
  storages.push_back({bytes, node, node});
  return static_cast<int>(storages.size()) - 1;
}

void SegmentLayout::FindStorages(const Flow& flow, const std::vector<GpuKernel>& kernels, Gpu& gpu) {
  for (int i = 0; i < std::ssize(kernels); ++i) {
    const GpuKernel& kernel = kernels[i];
    const FlowNode& node = flow.nodes[i];
    for (int k = 0; k < std::ssize(kernel.reads); ++k) {
      if (!kernel.reads[k]) continue;
      // An input gets its storage when it is first read, so one that only steers is never copied.
      const auto [entry, is_new] = tensors.try_emplace(node.inputs[k]);
      if (is_new) {
        const TensorInfo& info = flow.info(node.inputs[k]);
        entry->second = NewStorage(StoredBytes(info, kernel.halves.inputs[k]), 0);
        if (info.value) storages.back().resident = ResidentOf(info.value, kernel.halves.inputs[k], gpu);
      }
      int& death = storages[entry->second].death;
      death = kernel.check && kernel.check->input == k ? kOutlivesSegment : std::max(death, i);
    }
    for (int k = 0; k < std::ssize(kernel.writes); ++k) {
      if (!kernel.writes[k]) continue;
      tensors[{i, k}] = kernel.is_view ? tensors.at(node.inputs[0])
                                       : NewStorage(StoredBytes(node.outputs[k], kernel.halves.outputs[k]), i);
    }
    for (const size_t bytes : kernel.scratch_bytes) scratch[i].push_back(NewStorage(bytes, i));
    if (kernel.check) fault_bytes = kernels.size() * sizeof(int);
  }
}

void SegmentLayout::LayOutArena(size_t node_count) {
  std::vector<std::vector<Storage*>> births(node_count);
  std::vector<std::vector<Storage*>> deaths(node_count);
  for (Storage& storage : storages) {
    if (storage.resident) continue;
    births[storage.birth].push_back(&storage);
    if (storage.death != kOutlivesSegment) deaths[storage.death].push_back(&storage);
  }
  ArenaLayout arena;
  arena.Take(Rounded(fault_bytes));
  for (size_t time = 0; time < node_count; ++time) {
    for (Storage* storage : births[time]) storage->offset = arena.Take(Rounded(storage->bytes));
    for (Storage* storage : deaths[time]) arena.Give(storage->offset, Rounded(storage->bytes));
  }
  arena_bytes = arena.size();
}

}  // namespace tensorctl
