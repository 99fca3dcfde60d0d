#include "lib/gpu/library_call.h"

#include <algorithm>

#include "lib/base/warnings.h"

namespace tensorctl {
namespace {

using AlgorithmPointer = std::shared_ptr<const gpu::Algorithm>;

// Threads may share it.
class LibraryCall {
 public:
  LibraryCall(Builder& b, FunctionRef<gpu::Algorithms()> search, const gpu::Fusion& fusion,
              const ProductBuffers& buffers, GpuCommand plain, GpuCommand finish)
      : node_(b.node().name), buffers_(buffers), plain_(std::move(plain)), finish_(std::move(finish)) {
    try {
      algorithms_ = search();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kResource) throw;
      refusal_ = error.what();
    }
    DropUnfit(b.gpu().precision(), fusion);
    size_t bytes = 0;
    for (const AlgorithmPointer& algorithm : algorithms_) {
      bytes = std::max(bytes, algorithm->traits.workspace_bytes);
      if (algorithm->traits.always_reads_residual && !buffers_.residual) {
        buffers_.residual = b.Keep(b.gpu().Zeros(b.output(0).shape.size() * buffers.out.element_size), buffers.out);
      }
    }
    workspace_ = b.Scratch(bytes);
  }

  void Enqueue(gpu::Stream& stream, const Addresses& at) {
    while (const AlgorithmPointer algorithm = Best()) {
      if (Try(algorithm, stream, at)) return;
    }
    plain_(stream, at);
    if (finish_) finish_(stream, at);
    const std::lock_guard lock(mutex_);
    WarnOnce(fmt::format("{} runs on a slow kernel of ours, since no algorithm of the GPU's libraries takes it ({}); "
                         "so may other nodes",
                         node_, refusal_),
             "gpu-library");
  }

  // Puts the fastest first. It writes over the result, and the operands may hold anything.
  void Time(gpu::Stream& stream, const Addresses& at) {
    constexpr int kRepeats = 3;
    std::unique_lock lock(mutex_);
    const gpu::Algorithms candidates = algorithms_;
    lock.unlock();
    if (candidates.size() < 2) return;
    AlgorithmPointer fastest;
    double least = INFINITY;
    for (const AlgorithmPointer& algorithm : candidates) {
      if (!Try(algorithm, stream, at)) continue;
      // Recorded, as it will be run: otherwise a small call's time is the host's.
      const std::unique_ptr<gpu::Recording> recording = stream.Record([&] {
        for (int i = 0; i < kRepeats; ++i) Try(algorithm, stream, at);
      });
      const double seconds = recording ? stream.Time(*recording) : INFINITY;
      if (seconds < least) std::tie(least, fastest) = std::pair(seconds, algorithm);
    }
    lock.lock();
    std::stable_partition(algorithms_.begin(), algorithms_.end(),
                          [&](const AlgorithmPointer& other) { return other == fastest; });
  }

 private:
  void DropUnfit(gpu::Precision precision, const gpu::Fusion& fusion) {
    constexpr size_t kLargestWorkspace = size_t{1} << 30;
    constexpr size_t kModestWorkspace = 32 << 20;
    std::erase_if(algorithms_, [&](const AlgorithmPointer& algorithm) {
      const gpu::Algorithm::Traits& traits = algorithm->traits;
      return traits.rounding > precision || traits.workspace_bytes > kLargestWorkspace ||
             (traits.fuses && fusion.has_residual && !traits.adds_out_of_place);
    });
    if (algorithms_.empty()) return;
    // The arena has room for them all, so one that may never run must not swell it.
    const size_t limit = std::max(2 * algorithms_[0]->traits.workspace_bytes, kModestWorkspace);
    std::erase_if(algorithms_, [&](const AlgorithmPointer& other) { return other->traits.workspace_bytes > limit; });
  }

  AlgorithmPointer Best() {
    const std::lock_guard lock(mutex_);
    return algorithms_.empty() ? nullptr : algorithms_[0];
  }

  // One that fails is dropped for good, unless the stream is recording: then the recording is the likelier cause.
  bool Try(const AlgorithmPointer& algorithm, gpu::Stream& stream, const Addresses& at) {
    const gpu::Operands operands{at(buffers_.first),    at(buffers_.second), at(buffers_.bias),
                                 at(buffers_.residual), at(buffers_.out),    at(workspace_)};
    if (!algorithm->traits.adds_own_input && operands.residual.address == operands.second.address)
      return Drop(algorithm, "its input is also its residual");
    try {
      algorithm->Enqueue(stream, operands);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kResource || stream.is_recording()) throw;
      return Drop(algorithm, error.what());
    }
    if (!algorithm->traits.fuses && finish_) finish_(stream, at);
    return true;
  }

  bool Drop(const AlgorithmPointer& algorithm, std::string_view reason) {
    const std::lock_guard lock(mutex_);
    std::erase(algorithms_, algorithm);
    refusal_ = reason;
    return false;
  }

  const std::string node_;
  ProductBuffers buffers_;
  Buffer workspace_;
  const GpuCommand plain_;
  const GpuCommand finish_;
  std::mutex mutex_;
  gpu::Algorithms algorithms_;  // The first is in use.
  std::string refusal_ = "none suits its shapes and the precision";
};

template <class Problem, class Body>
void AddCall(Builder& b, const Problem& problem, const ProductBuffers& buffers, const Body& plain,
             const GpuCommand& finish) {
  const auto call = std::make_shared<LibraryCall>(
      b, [&] { return b.gpu().backend().AlgorithmsFor(problem, b.gpu().precision()); }, problem.fusion, buffers,
      Builder::Bound(plain,
                     [buffers](Body& k, const Addresses& at) {
                       k.first = at(buffers.first);
                       k.second = at(buffers.second);
                       k.out = at(buffers.out);
                     }),
      finish);
  b.Add([call](gpu::Stream& stream, const Addresses& at) { call->Enqueue(stream, at); });
  b.AddTiming([call](gpu::Stream& stream, const Addresses& at) { call->Time(stream, at); });
}

gpu::PlainGemm PlainGemmFor(const gpu::Gemm& gemm) {
  const auto down = [](const gpu::Matrices& m) { return Narrow(m.is_transposed ? m.leading : 1); };
  const auto across = [](const gpu::Matrices& m) { return Narrow(m.is_transposed ? 1 : m.leading); };
  const auto& [batch, first, second, out, fusion] = gemm;
  return {.count = Narrow(out.rows * out.columns * batch),
          .depth = Narrow(first.is_transposed ? first.rows : first.columns),
          .block = {3, {gpu::Divisor(out.rows), gpu::Divisor(out.columns), gpu::Divisor(batch)}},
          .strides = {{0, {down(first), 0, Narrow(first.batch_stride)}},
                      {0, {0, across(second), Narrow(second.batch_stride)}},
                      {0, {down(out), across(out), Narrow(out.batch_stride)}}},
          .first_step = across(first),
          .second_step = down(second)};
}

}  // namespace

void CallLibrary(Builder& b, const gpu::Gemm& gemm, const ProductBuffers& buffers, const GpuCommand& finish) {
  if (gemm.batch <= gpu::kLargestBatch) return AddCall(b, gemm, buffers, PlainGemmFor(gemm), finish);
  // So many matrices are a multiple of kAlignment, whatever their size.
  constexpr int64_t kPart = gpu::kLargestBatch / gpu::kAlignment * gpu::kAlignment;
  DeclineUnless(!finish);
  for (int64_t done = 0; done < gemm.batch; done += kPart) {
    gpu::Gemm part = gemm;
    part.batch = std::min(kPart, gemm.batch - done);
    CallLibrary(b, part,
                {buffers.first.From(done * gemm.first.batch_stride),
                 buffers.second.From(done * gemm.second.batch_stride), buffers.out.From(done * gemm.out.batch_stride)});
  }
}

void CallLibrary(Builder& b, const gpu::Convolution& convolution, const ProductBuffers& buffers,
                 const GpuCommand& finish) {
  const ConvShape& shape = convolution.shape;
  AddCall(b, convolution, buffers,
          gpu::PlainConvolution{Narrow(shape.output_pixels() * shape.filters), SlidingOf(shape), Narrow(shape.taps()),
                                Narrow(shape.channels), Narrow(shape.channels / shape.groups),
                                gpu::Divisor(shape.filters), gpu::Divisor(shape.filters / shape.groups)},
          finish);
}

}  // namespace tensorctl
