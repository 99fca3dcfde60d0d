#include "lib/runtime/segment.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>

#include "lib/analysis/propagate.h"
#include "lib/base/arena_layout.h"
#include "lib/base/parallel.h"
#include "lib/base/place.h"
#include "lib/ops/core/evaluate.h"
#include "lib/runtime/footprint.h"
#include "lib/runtime/session_caches.h"

namespace tensorctl {
namespace {

using gpu::Direction;

constexpr int kNever = std::numeric_limits<int>::max();
constexpr size_t kChunk = 4 << 20;  // While the device fetches one chunk of an input, the host pins the next.

size_t BytesOf(const TensorInfo& info) { return info.shape.size() * SizeOf(info.dtype); }
size_t Rounded(size_t bytes) { return std::max<size_t>(CeilDiv(bytes, gpu::kAlignment), 1) * gpu::kAlignment; }

void CopyOnHost(const std::byte* from, std::byte* to, size_t bytes) {
  constexpr double kCyclesPerByte = 0.25;
  ParallelFor(static_cast<int64_t>(bytes), kCyclesPerByte,
              [&](int64_t begin, int64_t end) { std::memcpy(to + begin, from + begin, end - begin); });
}

class Segment : public Offload, public std::enable_shared_from_this<Segment> {
 public:
  Segment(Flow flow, std::vector<GpuKernel> kernels, std::vector<bool> stays_on_device, const PlanSettings& settings)
      : flow_(std::move(flow)),
        kernels_(std::move(kernels)),
        stays_on_device_(std::move(stays_on_device)),
        gpu_(*settings.gpu),
        environment_(*settings.environment),
        workspaces_(settings.caches->workspaces) {
    FindStorages();
    LayOut();
  }

  void Run(RunContext& r, std::vector<StepProfile>* profile) const override {
    const std::shared_ptr<Frame> frame = TakeFrame();
    gpu_.backend().WithStream([&](gpu::Stream& stream) {
      if (profile != nullptr) return Profile(stream, *frame, r, *profile);
      CopyIn(stream, *frame, r);
      const auto enqueue = [&] {
        for (size_t node = 0; node < kernels_.size(); ++node) Enqueue(stream, *frame, node);
        CopyOut(stream, *frame);
      };
      // A single run would not repay a recording, and the libraries must load their kernels outside one.
      if (!std::exchange(frame->has_run, true)) return enqueue();
      if (!frame->recording) frame->recording = stream.Record(enqueue);
      stream.Replay(*frame->recording);
    });
    ReportFaults(*frame);
    for (int i = 0; i < r.num_outputs(); ++i) {
      const TensorInfo& info = flow_.info(flow_.outputs[i]);
      if (stays_on_device_[i]) {
        r.set_output(i,
                     Tensor::View(info.dtype, info.shape, AddressOf(*frame, flow_.outputs[i]), frame, Memory::kDevice));
      } else {
        CopyOnHost(frame->pinned + pinned_outputs_[i], r.output(i).mutable_bytes(), BytesOf(info));
      }
    }
  }

  void AddTo(Footprint& footprint) const override {
    constexpr size_t kBytesPerKernel = 2048;  // An allowance for its commands, and its part of a frame and a recording.
    footprint.Add(flow_);
    footprint.Add(&kernels_, kernels_.size() * kBytesPerKernel);
  }

 private:
  // The memory of a tensor and its views, or a node's scratch.
  struct Storage {
    size_t bytes = 0;
    int birth = 0;  // Indexes of nodes.
    int death = 0;
    size_t offset = 0;
    gpu::Allocation resident;  // For a constant, instead of the offset.
  };

  // For one workspace, whose addresses a recording holds. Both memories start with the fault words, one for each node.
  struct Frame {
    std::byte* arena = nullptr;
    std::byte* pinned = nullptr;
    std::weak_ptr<std::byte> workspace;  // Its pinned memory, which ends with its arena if not before.
    BufferPool<Workspace>::Lease lease;  // Null while the frame is idle.
    std::vector<Addresses> addresses;    // By node.
    bool has_run = false;
    std::unique_ptr<gpu::Recording> recording;
  };

  size_t fault_bytes() const { return has_checks_ ? kernels_.size() * sizeof(int) : 0; }

  int NewStorage(size_t bytes, int node) {
    storages_.push_back({bytes, node, node});
    return static_cast<int>(storages_.size()) - 1;
  }

  // An input gets its storage when it is first read, so one that only steers is never copied.
  Storage& StorageOf(Port port) {
    const auto [entry, is_new] = tensors_.try_emplace(port);
    if (is_new) {
      const TensorInfo& info = flow_.info(port);
      entry->second = NewStorage(BytesOf(info), 0);
      if (info.value) storages_.back().resident = gpu_.Resident(info.value, "", [&] { return info.value; });
    }
    return storages_[entry->second];
  }

  void FindStorages() {
    scratch_.resize(kernels_.size());
    for (int i = 0; i < std::ssize(kernels_); ++i) {
      const GpuKernel& kernel = kernels_[i];
      const FlowNode& node = flow_.nodes[i];
      for (int k = 0; k < std::ssize(kernel.reads); ++k) {
        if (!kernel.reads[k]) continue;
        int& death = StorageOf(node.inputs[k]).death;
        death = kernel.check && kernel.check->input == k ? kNever : std::max(death, i);
      }
      for (int k = 0; k < std::ssize(kernel.writes); ++k) {
        if (kernel.writes[k])
          tensors_[{i, k}] = kernel.is_view ? tensors_.at(node.inputs[0]) : NewStorage(BytesOf(node.outputs[k]), i);
      }
      for (size_t bytes : kernel.scratch_bytes) scratch_[i].push_back(NewStorage(bytes, i));
      has_checks_ = has_checks_ || kernel.check;
    }
    for (Port port : flow_.outputs) StorageOf(port).death = kNever;
  }

  void LayOut() {
    std::vector<std::vector<Storage*>> births(kernels_.size());
    std::vector<std::vector<Storage*>> deaths(kernels_.size());
    for (Storage& storage : storages_) {
      if (storage.resident) continue;
      births[storage.birth].push_back(&storage);
      if (storage.death != kNever) deaths[storage.death].push_back(&storage);
    }
    ArenaLayout arena;
    arena.Take(Rounded(fault_bytes()));
    for (size_t time = 0; time < births.size(); ++time) {
      for (Storage* storage : births[time]) storage->offset = arena.Take(Rounded(storage->bytes));
      for (Storage* storage : deaths[time]) arena.Give(storage->offset, Rounded(storage->bytes));
    }
    arena_bytes_ = arena.size();
    ArenaLayout pinned;
    pinned.Take(Rounded(fault_bytes()));
    for (int node : flow_.inputs)
      pinned_inputs_.push_back(pinned.Take(Rounded(IsCopiedIn(node) ? BytesOf(flow_.info({node, 0})) : 0)));
    for (size_t i = 0; i < flow_.outputs.size(); ++i)
      pinned_outputs_.push_back(pinned.Take(Rounded(stays_on_device_[i] ? 0 : BytesOf(flow_.info(flow_.outputs[i])))));
    pinned_bytes_ = pinned.size();
  }

  bool IsCopiedIn(int node) const { return tensors_.contains({node, 0}) && !flow_.info({node, 0}).value; }

  std::byte* AddressOf(const Frame& frame, int storage) const {
    return storages_[storage].resident ? storages_[storage].resident.get() : frame.arena + storages_[storage].offset;
  }
  std::byte* AddressOf(const Frame& frame, Port port) const {
    return tensors_.contains(port) ? AddressOf(frame, tensors_.at(port)) : nullptr;
  }

  std::unique_ptr<Frame> NewFrame(const Workspace& workspace) const {
    auto frame = std::make_unique<Frame>(Frame{workspace.arena.get(), workspace.pinned.get(), workspace.pinned});
    for (int i = 0; i < std::ssize(kernels_); ++i) {
      Addresses& at = frame->addresses.emplace_back();
      for (Port port : flow_.nodes[i].inputs) at.inputs.push_back(AddressOf(*frame, port));
      for (int k = 0; k < std::ssize(flow_.nodes[i].outputs); ++k) at.outputs.push_back(AddressOf(*frame, Port{i, k}));
      for (int storage : scratch_[i]) at.scratch.push_back(AddressOf(*frame, storage));
      if (kernels_[i].check) at.fault = frame->arena + i * sizeof(int);
    }
    return frame;
  }

  // The frame is free again once its run has ended, and so have the tensors that stayed in it.
  std::shared_ptr<Frame> TakeFrame() const {
    BufferPool<Workspace>::Lease lease = workspaces_.Take(arena_bytes_, gpu_.backend());
    Workspace& workspace = lease->memory;
    if (workspace.pinned_bytes < pinned_bytes_) {
      workspace.pinned = nullptr;
      workspace.pinned_bytes = 0;
      workspace.pinned = gpu_.backend().AllocatePinned(pinned_bytes_);
      workspace.pinned_bytes = pinned_bytes_;
    }
    std::unique_ptr<Frame> frame;
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(idle_frames_, [](const std::unique_ptr<Frame>& idle) { return idle->workspace.expired(); });
      const auto found = std::ranges::find(idle_frames_, workspace.pinned.get(), &Frame::pinned);
      if (found != idle_frames_.end()) {
        frame = std::move(*found);
        idle_frames_.erase(found);
      }
    }
    if (!frame) frame = NewFrame(workspace);
    frame->lease = std::move(lease);
    return {frame.release(), [self = shared_from_this()](Frame* used) {
              // It goes back last, so that whoever takes the workspace next finds its frame.
              const BufferPool<Workspace>::Lease ended = std::move(used->lease);
              const std::lock_guard lock(self->mutex_);
              self->idle_frames_.emplace_back(used);
            }};
  }

  void CopyIn(gpu::Stream& stream, const Frame& frame, const RunContext& r) const {
    if (has_checks_) {
      std::memset(frame.pinned, 0, fault_bytes());
      stream.Transfer(Direction::kToDevice, frame.pinned, frame.arena, fault_bytes());
    }
    for (int i = 0; i < r.num_inputs(); ++i) {
      if (!IsCopiedIn(flow_.inputs[i])) continue;
      const Tensor& input = r.input(i);
      std::byte* place = AddressOf(frame, Port{flow_.inputs[i], 0});
      if (input.memory() == Memory::kDevice) {
        stream.Transfer(Direction::kWithinDevice, input.bytes(), place, input.byte_size());
        continue;
      }
      std::byte* pinned = frame.pinned + pinned_inputs_[i];
      for (size_t done = 0; done < input.byte_size(); done += kChunk) {
        const size_t bytes = std::min(kChunk, input.byte_size() - done);
        CopyOnHost(input.bytes() + done, pinned + done, bytes);
        stream.Transfer(Direction::kToDevice, pinned + done, place + done, bytes);
      }
    }
  }

  void Enqueue(gpu::Stream& stream, const Frame& frame, size_t node) const {
    if (kernels_[node].commands.empty()) return;
    At(PlaceOf(flow_.nodes[node]), [&] {
      for (const auto& command : kernels_[node].commands) command(stream, frame.addresses[node]);
    });
  }

  void CopyOut(gpu::Stream& stream, const Frame& frame) const {
    if (has_checks_) stream.Transfer(Direction::kToHost, frame.arena, frame.pinned, fault_bytes());
    for (size_t i = 0; i < flow_.outputs.size(); ++i) {
      if (stays_on_device_[i]) continue;
      const Port port = flow_.outputs[i];
      stream.Transfer(Direction::kToHost, AddressOf(frame, port), frame.pinned + pinned_outputs_[i],
                      BytesOf(flow_.info(port)));
    }
  }

  void ReportFaults(const Frame& frame) const {
    for (size_t i = 0; i < fault_bytes() / sizeof(int); ++i) {
      const std::optional<GpuKernel::Check>& check = kernels_[i].check;
      if (!check || reinterpret_cast<const int*>(frame.pinned)[i] == 0) continue;
      const Port port = flow_.nodes[i].inputs[check->input];
      Tensor values(flow_.info(port).dtype, flow_.info(port).shape);
      gpu_.backend().WithStream([&](gpu::Stream& stream) {
        stream.Transfer(Direction::kToHost, AddressOf(frame, port), values.mutable_bytes(), values.byte_size());
      });
      At(PlaceOf(flow_.nodes[i]), [&] {
        check->explain(values);
        Fail(ErrorKind::kInternal, "the GPU reported a fault that the CPU does not find");
      });
    }
  }

  // Waits after every node, so each time includes a launch's latency.
  void Profile(gpu::Stream& stream, const Frame& frame, const RunContext& r, std::vector<StepProfile>& profile) const {
    const auto measure = [&](const std::string& node, const std::string& op, const Shape& shape, double flops,
                             FunctionRef<void()> work) {
      const auto start = std::chrono::steady_clock::now();
      work();
      stream.Wait();
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      profile.push_back({node, op, std::string(gpu_.backend().name()), shape, flops, elapsed.count()});
    };
    measure(flow_.nodes[flow_.inputs.size()].name, "@CopyIn", {}, 0, [&] { CopyIn(stream, frame, r); });
    for (size_t i = 0; i < kernels_.size(); ++i) {
      if (kernels_[i].commands.empty()) continue;
      const FlowNode& node = flow_.nodes[i];
      NodeState state = StateOf(flow_, node, environment_);
      measure(node.name, node.op_name, node.outputs[0].shape, CountFlops(state), [&] { Enqueue(stream, frame, i); });
    }
    measure(flow_.nodes.back().name, "@CopyOut", {}, 0, [&] { CopyOut(stream, frame); });
  }

  const Flow flow_;  // Its inputs come first.
  const std::vector<GpuKernel> kernels_;
  const std::vector<bool> stays_on_device_;
  Gpu& gpu_;
  const Environment& environment_;
  BufferPool<Workspace>& workspaces_;

  std::vector<Storage> storages_;
  std::map<Port, int> tensors_;            // Their storages.
  std::vector<std::vector<int>> scratch_;  // By node.
  bool has_checks_ = false;
  size_t arena_bytes_ = 0;
  std::vector<size_t> pinned_inputs_;  // Offsets.
  std::vector<size_t> pinned_outputs_;
  size_t pinned_bytes_ = 0;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Frame>> idle_frames_;
};

}  // namespace

std::shared_ptr<const Offload> MakeSegment(Flow flow, std::vector<GpuKernel> kernels, std::vector<bool> stays_on_device,
                                           const PlanSettings& settings) {
  return std::make_shared<Segment>(std::move(flow), std::move(kernels), std::move(stays_on_device), settings);
}

}  // namespace tensorctl
