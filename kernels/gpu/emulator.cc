#include "kernels/gpu/emulator.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>

#include "kernels/gpu/emulated_libraries.h"
#include "lib/base/arena_layout.h"

namespace tensorctl::gpu {
namespace {

constexpr size_t kCapacity = size_t{8} << 30;
constexpr size_t kFence = kAlignment;  // Bytes on each side of an allocation.
constexpr std::byte kPoison{0xff};

// One address range, which is accessible only while a stream runs.
class DeviceMemory {
 public:
  DeviceMemory()
      : base_(static_cast<std::byte*>(
            mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    if (base_ == MAP_FAILED) Fail(ErrorKind::kResource, "the emulator cannot reserve its memory");
  }

  Allocation Allocate(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const size_t taken = Footprint(bytes);
    if (bytes > kCapacity || layout_.size() + taken > kCapacity)
      FailOutOfMemory("emulated", bytes, kCapacity - layout_.size(), kCapacity);
    const size_t offset = layout_.Take(taken);
    std::byte* start = base_ + offset + kFence;
    sizes_[start] = bytes;
    Protect(PROT_READ | PROT_WRITE);
    std::fill_n(base_ + offset, taken, kPoison);
    Protect(PROT_NONE);
    return {start, [this, offset, taken](std::byte* freed) {
              const std::lock_guard lock(mutex_);
              sizes_.erase(freed);
              layout_.Give(offset, taken);
            }};
  }

  void Run(const std::vector<std::function<void()>>& work) {
    const std::lock_guard lock(mutex_);
    Protect(PROT_READ | PROT_WRITE);
    for (const auto& job : work) job();
    const auto is_intact = [](const std::byte* fence) { return std::count(fence, fence + kFence, kPoison) == kFence; };
    const bool is_sound = std::ranges::all_of(sizes_, [&](const auto& entry) {
      return is_intact(entry.first - kFence) && is_intact(entry.first + entry.second);
    });
    Protect(PROT_NONE);
    if (!is_sound) Fail(ErrorKind::kInternal, "a kernel wrote outside its memory");
  }

  bool Holds(const void* address, size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto* start = static_cast<const std::byte*>(address);
    const auto after = sizes_.upper_bound(start);
    return after != sizes_.begin() && start + bytes <= std::prev(after)->first + std::prev(after)->second;
  }

 private:
  static size_t Footprint(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment + 2 * kFence; }

  void Protect(int access) {
    if (mprotect(base_, layout_.size(), access) != 0) Fail(ErrorKind::kResource, "the emulator ran out of memory");
  }

  std::byte* const base_;
  std::mutex mutex_;
  ArenaLayout layout_;
  std::map<const std::byte*, size_t> sizes_;
};

// Its members take turns.
struct HostTeam {
  unsigned size;

  template <class Visit>
  void ForEach(int count, const Visit& visit) const {
    for (unsigned rank = 0; rank < size; ++rank) Member{rank, size}.ForEach(count, visit);
  }
  template <class Term>
  float Fold(Folding how, int count, const Term& term) const {
    return Member().Fold(how, static_cast<int>(size), [&](int rank) {
      return Member{static_cast<unsigned>(rank), size}.Fold(how, count, term);
    });
  }
};

template <class Body>
void RunOnHost(const Body& body) {
  for (int i = body.count - 1; i >= 0; --i) {
    if constexpr (kHasTeams<Body>) {
      body(i, HostTeam{static_cast<unsigned>(body.team_size)});
    } else {
      body(i);
    }
  }
}

std::mutex counts_mutex;
EmulatorCounts counts;

void Count(int64_t EmulatorCounts::*what, size_t amount = 1) {
  const std::lock_guard lock(counts_mutex);
  counts.*what += static_cast<int64_t>(amount);
}

struct Jobs : Recording {
  std::vector<std::function<void()>> jobs;
};

class EmulatedStream : public Stream {
 public:
  explicit EmulatedStream(DeviceMemory& memory) : memory_(memory) {}

  void Defer(std::function<void()> job) {
    Count(&EmulatorCounts::launches);
    queue_.push_back(std::move(job));
  }

  void Enqueue(const Launch& launch) override {
    if (std::visit([](const auto& body) { return body.count <= 0; }, launch))
      Fail(ErrorKind::kInternal, "a kernel was launched with no threads");
    Defer([launch] { std::visit([](const auto& body) { RunOnHost(body); }, launch); });
  }

  void Transfer(Direction direction, const void* from, void* to, size_t bytes) override {
    if (memory_.Holds(from, bytes) != (direction != Direction::kToDevice) ||
        memory_.Holds(to, bytes) != (direction != Direction::kToHost)) {
      Fail(ErrorKind::kInternal, "a transfer has the wrong kind of memory");
    }
    queue_.emplace_back([=] {
      if (direction == Direction::kToDevice) Count(&EmulatorCounts::bytes_to_device, bytes);
      if (direction == Direction::kToHost) Count(&EmulatorCounts::bytes_to_host, bytes);
      std::memcpy(to, from, bytes);
    });
  }

  void Wait() override {
    if (is_recording_) Fail(ErrorKind::kInternal, "a stream was waited for while it was recording");
    memory_.Run(std::exchange(queue_, {}));
  }

  std::unique_ptr<Recording> Record(FunctionRef<void()> enqueue) override {
    auto recording = std::make_unique<Jobs>();
    std::swap(recording->jobs, queue_);
    is_recording_ = true;
    enqueue();
    is_recording_ = false;
    std::swap(recording->jobs, queue_);
    return recording;
  }

  void Replay(const Recording& recording) override {
    Count(&EmulatorCounts::replays);
    std::ranges::copy(static_cast<const Jobs&>(recording).jobs, std::back_inserter(queue_));
  }

 private:
  DeviceMemory& memory_;
  std::vector<std::function<void()>> queue_;
  bool is_recording_ = false;
};

// The real libraries may turn a fusion down. This one does so for an odd number of channels, so that both ways run.
template <class Problem>
class EmulatedRoutine : public Routine {
 public:
  EmulatedRoutine(const Problem& problem, int64_t channels) : problem_(problem), fuses_(channels % 2 == 0) {
    if (!fuses_) problem_.fusion = {};
  }

  size_t workspace_bytes() const override { return kAlignment; }

  bool Enqueue(Stream& stream, const Operands& operands) const override {
    static_cast<EmulatedStream&>(stream).Defer([problem = problem_, operands, bytes = workspace_bytes()] {
      std::fill_n(static_cast<std::byte*>(operands.workspace), bytes, kPoison);
      Emulate(problem, operands);
    });
    return fuses_;
  }

 private:
  Problem problem_;
  bool fuses_;
};

class EmulatedBackend : public Backend {
 public:
  std::string_view name() const override { return "emulated"; }

  Allocation Allocate(size_t bytes) override { return memory_.Allocate(bytes); }
  Allocation AllocatePinned(size_t bytes) override {
    const auto pinned = std::make_shared<std::vector<std::byte>>(bytes, kPoison);
    return {pinned, pinned->data()};
  }

  std::shared_ptr<const Routine> Prepare(const Gemm& gemm, Precision /*precision*/) override {
    RequireValid(gemm);
    return std::make_shared<EmulatedRoutine<Gemm>>(gemm, gemm.out.rows);
  }
  std::shared_ptr<const Routine> Prepare(const Convolution& convolution, Precision /*precision*/) override {
    RequireValid(convolution);
    return std::make_shared<EmulatedRoutine<Convolution>>(convolution, convolution.shape.filters);
  }

 private:
  void Attach() override {}
  std::unique_ptr<Stream> NewStream() override { return std::make_unique<EmulatedStream>(memory_); }

  DeviceMemory memory_;
};

}  // namespace

Backend& Emulator() {
  static auto* const backend = new EmulatedBackend();
  return *backend;
}

EmulatorCounts CountsOfEmulator() {
  const std::lock_guard lock(counts_mutex);
  return counts;
}

}  // namespace tensorctl::gpu
