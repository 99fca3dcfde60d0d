// Where a segment's tensors are: on the device, and in the pinned memory through which they come and go.
#pragma once

#include <map>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/gpu/gpu_kernel.h"

namespace tensorctl {

class SegmentLayout {
 public:
  // The memory of a tensor and its views, or a node's scratch.
  struct Storage {
    size_t bytes = 0;
    int birth = 0;  // Indexes of nodes.
    int death = 0;
    size_t offset = 0;         // In the arena.
    gpu::Allocation resident;  // For a constant, instead of the offset.
  };

  // An input or an output. Outside the segment a float32 is always that, so one that is stored as float16 inside has a
  // second storage for the crossing.
  struct Crossing {
    static constexpr int kNone = -1;

    int outer = kNone;  // None for an input that no kernel reads, or that is resident.
    int inner = kNone;
    size_t pinned_offset = 0;
  };

  // `kernels` and `stays_on_device` are as MakeSegment has them.
  SegmentLayout(const Flow& flow, const std::vector<GpuKernel>& kernels, const std::vector<bool>& stays_on_device,
                Gpu& gpu);

  std::vector<Storage> storages;
  std::map<Port, int> tensors;            // Their storages.
  std::vector<std::vector<int>> scratch;  // By node.
  std::vector<Crossing> inputs;
  std::vector<Crossing> outputs;
  // Both memories start with the fault words, one for each node, if any kernel has a check.
  size_t fault_bytes = 0;
  size_t arena_bytes = 0;
  size_t pinned_bytes = 0;

 private:
  int NewStorage(size_t bytes, int node);
  void FindStorages(const Flow& flow, const std::vector<GpuKernel>& kernels, Gpu& gpu);
  void LayOutArena(size_t node_count);
};

}  // namespace tensorctl
