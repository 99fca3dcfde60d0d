#include "lib/runtime/segment.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "lib/analysis/propagate.h"
#include "lib/base/parallel.h"
#include "lib/base/place.h"
#include "lib/base/warnings.h"
#include "lib/ops/core/evaluate.h"
#include "lib/runtime/footprint.h"
#include "lib/runtime/segment_layout.h"
#include "lib/runtime/session_caches.h"

namespace tensorctl {
namespace {

using gpu::Direction;

constexpr size_t kChunk = 4 << 20;  // While the device fetches one chunk of an input, the host pins the next.

void CopyOnHost(const std::byte* from, std::byte* to, size_t bytes) {
  constexpr double kCyclesPerByte = 0.25;
  ParallelFor(static_cast<int64_t>(bytes), kCyclesPerByte,
              [&](int64_t begin, int64_t end) { std::memcpy(to + begin, from + begin, end - begin); });
}

class Segment : public Offload {
 public:
  Segment(Flow flow, std::vector<GpuKernel> kernels, std::vector<bool> stays_on_device, const PlanSettings& settings)
      : flow_(std::move(flow)),
        kernels_(std::move(kernels)),
        stays_on_device_(std::move(stays_on_device)),
        gpu_(*settings.gpu),
        environment_(*settings.environment),
        workspaces_(settings.caches->workspaces),
        layout_(flow_, kernels_, stays_on_device_, gpu_) {}

  void Run(RunContext& r, std::vector<StepProfile>* profile) const override {
    const BufferPool<Workspace>::Lease lease = workspaces_.Take(layout_.arena_bytes, gpu_.backend());
    Placed& placed = PlacedIn(lease->memory);
    std::vector<Tensor> kept(flow_.outputs.size());
    for (size_t i = 0; i < kept.size(); ++i) {
      const TensorInfo& info = flow_.info(flow_.outputs[i]);
      if (stays_on_device_[i]) kept[i] = gpu_.tensors().Make(info.dtype, info.shape);
    }
    gpu_.backend().Complete(*lease->memory.stream, [&](gpu::Stream& stream) {
      if (profile != nullptr) {
        Profile(stream, placed, r, *profile);
      } else {
        TimeAlgorithmsOnce(stream, placed);
        CopyIn(stream, placed, r);
        EnqueueOrReplay(stream, placed);
      }
      for (size_t i = 0; i < kept.size(); ++i) {
        if (!kept[i]) continue;
        stream.Transfer(Direction::kWithinDevice, placed.storages[layout_.outputs[i].outer], kept[i].mutable_bytes(),
                        kept[i].byte_size());
      }
    });
    ReportFaults(placed);
    for (int i = 0; i < std::ssize(kept); ++i) {
      if (kept[i]) {
        r.set_output(i, std::move(kept[i]));
      } else {
        CopyOnHost(placed.pinned + layout_.outputs[i].pinned_offset, r.output(i).mutable_bytes(),
                   r.output(i).byte_size());
      }
    }
  }

  void AddTo(Footprint& footprint) const override {
    // An allowance for its commands, and its part of the addresses and of a recording.
    constexpr size_t kBytesPerKernel = 2048;
    footprint.Add(flow_);
    footprint.Add(&kernels_, kernels_.size() * kBytesPerKernel);
  }

 private:
  using Crossing = SegmentLayout::Crossing;

  // The segment in one workspace, whose addresses and stream a recording is bound to. The lease guards both.
  struct Placed {
    enum class Stage { kCold, kWarm, kRecorded, kUnrecordable };

    std::byte* arena = nullptr;
    std::byte* pinned = nullptr;
    std::weak_ptr<std::byte> workspace;  // Its pinned memory, which ends with its arena if not before.
    std::vector<gpu::Allocation> separate;
    std::vector<std::byte*> storages;
    std::vector<Addresses> addresses;  // By node.
    Stage stage = Stage::kCold;
    bool follows_timings = false;
    std::unique_ptr<gpu::Recording> recording;
  };

  std::unique_ptr<Placed> PlaceIn(const Workspace& workspace) const {
    auto placed = std::make_unique<Placed>(Placed{workspace.arena.get(), workspace.pinned.get(), workspace.pinned});
    for (const SegmentLayout::Storage& storage : layout_.storages) {
      placed->storages.push_back(storage.resident ? storage.resident.get()
                                 : gpu_.separates_tensors
                                     ? placed->separate.emplace_back(gpu_.backend().Allocate(storage.bytes)).get()
                                     : placed->arena + storage.offset);
    }
    const auto address = [&](Port port) {
      return layout_.tensors.contains(port) ? placed->storages[layout_.tensors.at(port)] : nullptr;
    };
    for (int i = 0; i < std::ssize(kernels_); ++i) {
      Addresses& at = placed->addresses.emplace_back();
      for (const Port port : flow_.nodes[i].inputs) at.inputs.push_back(address(port));
      for (int k = 0; k < std::ssize(flow_.nodes[i].outputs); ++k) at.outputs.push_back(address({i, k}));
      for (const int storage : layout_.scratch[i]) at.scratch.push_back(placed->storages[storage]);
      if (kernels_[i].check) at.fault = placed->arena + i * sizeof(int);
    }
    return placed;
  }

  Placed& PlacedIn(Workspace& workspace) const {
    if (workspace.pinned_bytes < layout_.pinned_bytes) {
      workspace.pinned = nullptr;
      workspace.pinned_bytes = 0;
      workspace.pinned = gpu_.backend().AllocatePinned(layout_.pinned_bytes);
      workspace.pinned_bytes = layout_.pinned_bytes;
    }
    const std::lock_guard lock(mutex_);
    std::erase_if(placements_, [](const std::unique_ptr<Placed>& placed) { return placed->workspace.expired(); });
    const auto found = std::ranges::find(placements_, workspace.pinned.get(), &Placed::pinned);
    return found != placements_.end() ? **found : *placements_.emplace_back(PlaceIn(workspace));
  }

  // Before the inputs arrive, since it writes over the arena. Other threads go on meanwhile, and record again later.
  void TimeAlgorithmsOnce(gpu::Stream& stream, Placed& placed) const {
    const bool times = gpu_.times_algorithms && !has_begun_timing_.exchange(true);
    if (times) {
      for (size_t i = 0; i < kernels_.size(); ++i) {
        for (const GpuCommand& timing : kernels_[i].timings) timing(stream, placed.addresses[i]);
      }
      has_timings_ = true;
    }
    if (!has_timings_ || std::exchange(placed.follows_timings, true)) return;
    placed.stage = times && placed.stage != Placed::Stage::kCold ? Placed::Stage::kWarm : Placed::Stage::kCold;
  }

  // A single run would not repay a recording, and the libraries must load their kernels outside one.
  void EnqueueOrReplay(gpu::Stream& stream, Placed& placed) const {
    using enum Placed::Stage;
    const auto enqueue = [&] {
      RecastInputs(stream, placed);
      for (size_t node = 0; node < kernels_.size(); ++node) Enqueue(stream, placed, node);
      CopyOut(stream, placed);
    };
    if (placed.stage == kWarm) placed.recording = stream.Record(enqueue);
    if (placed.stage == kWarm || placed.stage == kRecorded) {
      placed.stage = placed.recording && stream.Replay(*placed.recording) ? kRecorded : kUnrecordable;
      if (placed.stage == kRecorded) return;
      WarnOnce("the GPU refused to record a run, so its kernels are started one by one, which is slower");
    }
    if (gpu_.precision() == gpu::Precision::kFloat16 && !has_watched_halves_.exchange(true)) {
      RunWatchingHalves(stream, placed);
    } else {
      enqueue();
    }
    if (placed.stage == kCold) placed.stage = kWarm;
  }

  // An overflow can end as a plausible answer, behind a ReLU or an ArgMax. Looking takes a pass over every tensor, so
  // only the first run does.
  void RunWatchingHalves(gpu::Stream& stream, const Placed& placed) const {
    std::vector<int> found(kernels_.size());
    const size_t bytes = found.size() * sizeof(int);
    Tensor words = gpu_.tensors().Make(DType::kInt32, {std::ssize(found)});
    gpu_.backend().Complete(stream, [&](gpu::Stream& /*stream*/) {
      stream.Transfer(Direction::kToDevice, found.data(), words.mutable_bytes(), bytes);
      RecastInputs(stream, placed);
      for (size_t i = 0; i < kernels_.size(); ++i) {
        Enqueue(stream, placed, i);
        if (kernels_[i].commands.empty() || !kernels_[i].halves.outputs[0]) continue;
        stream.Enqueue(gpu::FindNonFinite{static_cast<int>(flow_.nodes[i].outputs[0].shape.size()),
                                          {placed.addresses[i].outputs[0], true},
                                          words.mutable_data<int32_t>() + i});
      }
      CopyOut(stream, placed);
      stream.Transfer(Direction::kToHost, words.bytes(), found.data(), bytes);
    });
    if (const auto first = std::ranges::find(found, 1); first != found.end()) {
      WarnOnce(fmt::format("{} is not finite in float16, which ends at 65504, so the results may be wrong; use "
                           "--precision tf32, or keep that part on the CPU with --place",
                           PlaceOf(flow_.nodes[first - found.begin()])),
               "gpu-overflow");
    }
  }

  void CopyIn(gpu::Stream& stream, const Placed& placed, const RunContext& r) const {
    if (layout_.fault_bytes > 0) {
      std::memset(placed.pinned, 0, layout_.fault_bytes);
      stream.Transfer(Direction::kToDevice, placed.pinned, placed.arena, layout_.fault_bytes);
    }
    for (int i = 0; i < r.num_inputs(); ++i) {
      const Crossing& crossing = layout_.inputs[i];
      if (crossing.outer == Crossing::kNone) continue;
      const Tensor& input = r.input(i);
      std::byte* place = placed.storages[crossing.outer];
      if (input.memory() == Memory::kDevice) {
        stream.Transfer(Direction::kWithinDevice, input.bytes(), place, input.byte_size());
        continue;
      }
      std::byte* pinned = placed.pinned + crossing.pinned_offset;
      for (size_t done = 0; done < input.byte_size(); done += kChunk) {
        const size_t bytes = std::min(kChunk, input.byte_size() - done);
        CopyOnHost(input.bytes() + done, pinned + done, bytes);
        stream.Transfer(Direction::kToDevice, pinned + done, place + done, bytes);
      }
    }
  }

  void RecastAt(gpu::Stream& stream, const Placed& placed, const Crossing& crossing, bool is_input) const {
    if (crossing.outer == crossing.inner) return;
    const gpu::FloatArray outer{placed.storages[crossing.outer], false};
    const gpu::FloatArray inner{placed.storages[crossing.inner], true};
    const auto count = static_cast<int64_t>(layout_.storages[crossing.outer].bytes / sizeof(float));
    stream.Enqueue(is_input ? Recast(count, outer, inner) : Recast(count, inner, outer));
  }

  void RecastInputs(gpu::Stream& stream, const Placed& placed) const {
    for (const Crossing& input : layout_.inputs) RecastAt(stream, placed, input, true);
  }

  void Enqueue(gpu::Stream& stream, const Placed& placed, size_t node) const {
    if (kernels_[node].commands.empty()) return;
    At(PlaceOf(flow_.nodes[node]), [&] {
      for (const GpuCommand& command : kernels_[node].commands) command(stream, placed.addresses[node]);
    });
  }

  void CopyOut(gpu::Stream& stream, const Placed& placed) const {
    if (layout_.fault_bytes > 0) stream.Transfer(Direction::kToHost, placed.arena, placed.pinned, layout_.fault_bytes);
    for (size_t i = 0; i < layout_.outputs.size(); ++i) {
      const Crossing& output = layout_.outputs[i];
      RecastAt(stream, placed, output, false);
      if (stays_on_device_[i]) continue;
      stream.Transfer(Direction::kToHost, placed.storages[output.outer], placed.pinned + output.pinned_offset,
                      layout_.storages[output.outer].bytes);
    }
  }

  void ReportFaults(const Placed& placed) const {
    for (size_t i = 0; i < layout_.fault_bytes / sizeof(int); ++i) {
      const std::optional<GpuKernel::Check>& check = kernels_[i].check;
      if (!check || reinterpret_cast<const int*>(placed.pinned)[i] == 0) continue;
      const TensorInfo& info = flow_.info(flow_.nodes[i].inputs[check->input]);
      Tensor values(info.dtype, info.shape);
      gpu_.backend().TransferNow(Direction::kToHost, placed.addresses[i].inputs[check->input], values.mutable_bytes(),
                                 values.byte_size());
      At(PlaceOf(flow_.nodes[i]), [&] {
        check->explain(values);
        Fail(ErrorKind::kInternal, "the GPU reported a fault that the CPU does not find");
      });
    }
  }

  // Waits after every node, so each time includes a launch's latency.
  void Profile(gpu::Stream& stream, const Placed& placed, const RunContext& r,
               std::vector<StepProfile>& profile) const {
    const auto measure = [&](const std::string& node, const std::string& op, const Shape& shape, double flops,
                             FunctionRef<void()> work) {
      const auto start = std::chrono::steady_clock::now();
      work();
      stream.Wait();
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      profile.push_back({node, op, std::string(gpu_.backend().name()), shape, flops, elapsed.count()});
    };
    measure(flow_.nodes[flow_.inputs.size()].name, "@CopyIn", {}, 0, [&] {
      CopyIn(stream, placed, r);
      RecastInputs(stream, placed);
    });
    for (size_t i = 0; i < kernels_.size(); ++i) {
      if (kernels_[i].commands.empty()) continue;
      const FlowNode& node = flow_.nodes[i];
      NodeState state = StateOf(flow_, node, environment_);
      measure(node.name, node.op_name, node.outputs[0].shape, CountFlops(state), [&] { Enqueue(stream, placed, i); });
    }
    measure(flow_.nodes.back().name, "@CopyOut", {}, 0, [&] { CopyOut(stream, placed); });
  }

  const Flow flow_;  // Its inputs come first.
  const std::vector<GpuKernel> kernels_;
  const std::vector<bool> stays_on_device_;
  Gpu& gpu_;
  const Environment& environment_;
  BufferPool<Workspace>& workspaces_;
  const SegmentLayout layout_;

  mutable std::atomic<bool> has_watched_halves_ = false;
  mutable std::atomic<bool> has_begun_timing_ = false;
  mutable std::atomic<bool> has_timings_ = false;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Placed>> placements_;
};

}  // namespace

std::shared_ptr<const Offload> MakeSegment(Flow flow, std::vector<GpuKernel> kernels, std::vector<bool> stays_on_device,
                                           const PlanSettings& settings) {
  return std::make_shared<Segment>(std::move(flow), std::move(kernels), std::move(stays_on_device), settings);
}

}  // namespace tensorctl
