#include "kernels/gpu/emulator.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <set>

#include "kernels/gpu/emulated_kernels.h"
#include "kernels/gpu/emulated_libraries.h"
#include "kernels/gpu/emulated_memory.h"
#include "lib/base/text.h"

namespace tensorctl::gpu {
namespace {

std::mutex emulator_mutex;
EmulatorCounts counts;

void Count(int64_t EmulatorCounts::*what, size_t amount = 1) {
  const std::lock_guard lock(emulator_mutex);
  counts.*what += static_cast<int64_t>(amount);
}

std::string& Refusals() {
  static std::string calls = [] {
    const char* given = std::getenv("TENSORCTL_EMULATOR_REFUSES");
    return given != nullptr ? given : "";
  }();
  return calls;
}

bool Refuses(std::string_view call) {
  const std::lock_guard lock(emulator_mutex);
  return !Refusals().empty() && std::ranges::count(SplitText(Refusals(), ','), call) > 0;
}

void Admit(std::string_view call) {
  if (Refuses(call)) Fail(ErrorKind::kResource, "the emulator refuses the call \"{}\"", call);
}

struct Jobs : Recording {
  const Stream* stream = nullptr;
  std::vector<std::function<void()>> jobs;
  int cost = 0;
};

class EmulatedStream : public Stream {
 public:
  explicit EmulatedStream(EmulatedMemory& memory) : memory_(memory) {}

  void CallLibrary(const std::shared_ptr<const Algorithm>& algorithm, size_t workspace_bytes, void* workspace, int cost,
                   std::function<void()> job) {
    if (!memory_.Holds(workspace, workspace_bytes)) Fail(ErrorKind::kInternal, "a workspace is too small");
    if (is_recording()) {
      Admit("recorded");
      if (!warm_.contains(algorithm)) Fail(ErrorKind::kResource, "a first call cannot be recorded");
      recording_->cost += cost;
    } else if (warm_.insert(algorithm).second && std::has_single_bit(warm_.size())) {
      std::erase_if(warm_, [](const auto& known) { return known.expired(); });
    }
    Count(&EmulatorCounts::launches);
    Defer([=, job = std::move(job)] {
      Count(&EmulatorCounts::library_time, cost);
      std::fill_n(static_cast<std::byte*>(workspace), workspace_bytes, kPoison);
      job();
    });
  }

  void Enqueue(const Launch& launch) override {
    RequireValid(launch);
    Count(&EmulatorCounts::launches);
    Defer([launch] { Emulate(launch); });
    const std::lock_guard lock(emulator_mutex);
    ++counts.kernels[launch.index()];
  }

  void Transfer(Direction direction, const void* from, void* to, size_t bytes) override {
    if (memory_.Holds(from, bytes) != (direction != Direction::kToDevice) ||
        memory_.Holds(to, bytes) != (direction != Direction::kToHost)) {
      Fail(ErrorKind::kInternal, "a transfer has the wrong kind of memory");
    }
    Defer([=] {
      if (direction == Direction::kToDevice) Count(&EmulatorCounts::bytes_to_device, bytes);
      if (direction == Direction::kToHost) Count(&EmulatorCounts::bytes_to_host, bytes);
      std::memcpy(to, from, bytes);
    });
  }

  void Wait() override {
    if (is_recording()) Fail(ErrorKind::kInternal, "a stream was waited for while it was recording");
    memory_.Run(std::exchange(queue_, {}));
  }

  bool Replay(const Recording& recording) override {
    const auto& recorded = static_cast<const Jobs&>(recording);
    if (recorded.stream != this) Fail(ErrorKind::kInternal, "a recording was replayed on another stream");
    if (Refuses("replay")) return false;
    Count(&EmulatorCounts::replays);
    std::ranges::copy(recorded.jobs, std::back_inserter(queue_));
    return true;
  }

  double Time(const Recording& recording) override {
    Count(&EmulatorCounts::timings);
    Wait();
    return Refuses("replay") ? INFINITY : static_cast<double>(static_cast<const Jobs&>(recording).cost);
  }

 private:
  void Defer(std::function<void()> job) { (is_recording() ? recording_->jobs : queue_).push_back(std::move(job)); }

  bool BeginRecording() override {
    recording_ = std::make_unique<Jobs>();
    recording_->stream = this;
    return !Refuses("capture");
  }
  std::unique_ptr<Recording> EndRecording() override {
    return Refuses("instantiate") ? nullptr : std::move(recording_);
  }

  EmulatedMemory& memory_;
  std::vector<std::function<void()>> queue_;
  std::unique_ptr<Jobs> recording_;
  std::set<std::weak_ptr<const Algorithm>, std::owner_less<>> warm_;
};

// It does what its traits say, and no more: misused, it fails.
template <class Problem>
class EmulatedAlgorithm : public Algorithm, public std::enable_shared_from_this<EmulatedAlgorithm<Problem>> {
 public:
  struct Habits {
    int cost;
    bool is_best = false;
    bool always_refuses = false;
  };

  EmulatedAlgorithm(const Problem& problem, Precision precision, const Traits& traits, const Habits& habits)
      : Algorithm(traits), problem_(problem), is_half_(precision == Precision::kFloat16), habits_(habits) {
    if (!traits.fuses) problem_.fusion = {};
  }

  void Enqueue(Stream& stream, const Operands& operands) const override {
    Admit(traits.fuses ? "fused" : "plain");
    if (habits_.is_best) Admit("best");
    if (habits_.always_refuses) Fail(ErrorKind::kResource, "the emulator does not fuse an odd number of channels");
    Problem problem = problem_;
    Fusion& fusion = problem.fusion;
    fusion.has_residual = fusion.has_residual || traits.always_reads_residual;
    for (const FloatArray& array :
         {operands.first, operands.second, operands.out, fusion.has_bias ? operands.bias : operands.out,
          fusion.has_residual ? operands.residual : operands.out}) {
      if (!array || array.is_half != is_half_) Fail(ErrorKind::kInternal, "a library's operand is of the wrong type");
    }
    if (fusion.has_residual &&
        (!traits.adds_out_of_place || (!traits.adds_own_input && operands.residual.address == operands.second.address)))
      Fail(ErrorKind::kInternal, "an algorithm was given a residual that it cannot add");
    static_cast<EmulatedStream&>(stream).CallLibrary(
        this->shared_from_this(), traits.workspace_bytes, operands.workspace, habits_.cost,
        [problem, operands, rounding = traits.rounding] { Emulate(problem, rounding, operands); });
  }

 private:
  Problem problem_;
  bool is_half_;
  Habits habits_;
};

template <class Problem>
Algorithms EmulatedAlgorithms(const Problem& problem, Precision precision, int64_t channels) {
  constexpr bool kIsConvolution = std::is_same_v<Problem, Convolution>;
  Admit("search");
  RequireValid(problem);
  Algorithms found;
  const auto offer = [&](const Algorithm::Traits& traits, const typename EmulatedAlgorithm<Problem>::Habits& habits) {
    found.push_back(std::make_shared<EmulatedAlgorithm<Problem>>(problem, precision, traits, habits));
  };
  const Fusion& fusion = problem.fusion;
  if (precision != Precision::kFloat16) offer({.rounding = Precision::kFloat16}, {1});
  if (fusion.has_residual) offer({.fuses = true, .rounding = precision, .adds_out_of_place = false}, {1});
  if (kIsConvolution ? fusion.has_bias && fusion.activation == FloatFunction::kRelu : fusion != Fusion()) {
    offer({.fuses = true,
           .workspace_bytes = 2 * kAlignment,
           .rounding = precision,
           .adds_own_input = !kIsConvolution,
           .always_reads_residual = kIsConvolution},
          {.cost = 4, .always_refuses = channels % 2 != 0});
  }
  offer({.workspace_bytes = kAlignment, .rounding = precision}, {.cost = 3, .is_best = true});
  offer({.workspace_bytes = 3 * kAlignment, .rounding = precision}, {2});
  offer({.workspace_bytes = size_t{1} << 40, .rounding = precision}, {1});
  return found;
}

class EmulatedBackend : public Backend {
 public:
  std::string_view name() const override { return "emulated"; }

  Allocation Allocate(size_t bytes) override {
    Count(&EmulatorCounts::bytes_allocated, bytes);
    return memory_.Allocate(bytes);
  }
  Allocation AllocatePinned(size_t bytes) override {
    const auto pinned = std::make_shared<std::vector<std::byte>>(bytes, kPoison);
    return {pinned, pinned->data()};
  }

  Algorithms AlgorithmsFor(const Gemm& gemm, Precision precision) override {
    return EmulatedAlgorithms(gemm, precision, gemm.out.rows);
  }
  Algorithms AlgorithmsFor(const Convolution& convolution, Precision precision) override {
    return EmulatedAlgorithms(convolution, precision, convolution.shape.filters);
  }

 private:
  void Attach() override {}
  std::unique_ptr<Stream> NewStream() override { return std::make_unique<EmulatedStream>(memory_); }

  EmulatedMemory memory_;
};

}  // namespace

Backend& Emulator() {
  static auto* const backend = new EmulatedBackend();
  return *backend;
}

void SetEmulatorRefusals(std::string_view calls) {
  const std::lock_guard lock(emulator_mutex);
  Refusals() = calls;
}

EmulatorCounts CountsOfEmulator() {
  const std::lock_guard lock(emulator_mutex);
  return counts;
}

}  // namespace tensorctl::gpu
