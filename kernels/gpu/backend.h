// All that is asked of a GPU. kernels/cuda implements it, and so does the emulator.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "kernels/common/window.h"
#include "kernels/gpu/kernels.h"
#include "lib/base/function_ref.h"

namespace tensorctl::gpu {

// What matmuls and convolutions may round their operands to, from the finest to the coarsest. With kFloat16 their
// operands and results are stored so. Sums are always float32.
enum class Precision { kFloat32, kTensorFloat32, kFloat16 };

// The most that cuBLASLt takes in one call: it gives the batch an axis of the grid.
inline constexpr int64_t kLargestBatch = 65535;

// A batch of matrices as BLAS has them: element (row, column) is at row + column * leading.
struct Matrices {
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t batch_stride = 0;
  bool is_transposed = false;  // Used as its transpose. The rest describes it as it is stored.
};

// What a library is asked to do to its sums: add a bias and a residual, then apply an activation.
struct Fusion {
  bool has_bias = false;
  bool has_residual = false;
  FloatFunction activation = FloatFunction::kIdentity;  // Or kGeluTanh, or kRelu, which makes 0 of a NaN.

  bool operator==(const Fusion&) const = default;
};

// out = first * second. A bias has a value per row of `out`.
struct Gemm {
  int64_t batch = 1;
  Matrices first;
  Matrices second;
  Matrices out;
  Fusion fusion;
};

// `first` is the filter, [filters, taps..., channels / groups], and `second` the image. Each axis has
// as much padding after it as before.
struct Convolution {
  ConvShape shape;
  Fusion fusion;
};

// On the device. The first five are stored alike.
struct Operands {
  FloatArray first;
  FloatArray second;
  FloatArray bias;
  FloatArray residual;
  FloatArray out;
  void* workspace;
};

class Stream;

// One way in which a library offers to solve a problem. Whether it is a fit way is for lib/gpu/library_call.h to say.
// Threads may share it.
class Algorithm {
 public:
  struct Traits {
    bool fuses = false;  // Otherwise `out` gets the bare sums.
    size_t workspace_bytes = 0;
    Precision rounding = Precision::kFloat32;
    bool adds_out_of_place = true;       // It can read a residual that is not `out`.
    bool adds_own_input = true;          // The residual may be `second`.
    bool always_reads_residual = false;  // Without one, it must be given zeros.
  };

  explicit Algorithm(const Traits& traits) : traits(traits) {}
  virtual ~Algorithm() = default;

  // The library may still refuse, with a resource error.
  virtual void Enqueue(Stream& stream, const Operands& operands) const = 0;

  const Traits traits;
};
using Algorithms = std::vector<std::shared_ptr<const Algorithm>>;

class Recording {
 public:
  virtual ~Recording() = default;
};

enum class Direction { kToDevice, kToHost, kWithinDevice };

// Work runs in the order in which it was enqueued, at any time until Wait returns. One thread uses a stream at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual void Enqueue(const Launch& launch) = 0;
  virtual void Transfer(Direction direction, const void* from, void* to, size_t bytes) = 0;
  virtual void Wait() = 0;

  // Keeps what `enqueue` enqueues instead of running it. Null if that cannot be done, or if `enqueue` throws an Error.
  // This stream must have made each library call before, since a first call may load code or allocate.
  std::unique_ptr<Recording> Record(FunctionRef<void()> enqueue);
  bool is_recording() const { return is_recording_; }
  // For a recording of this stream's. False if it was refused, and then nothing was enqueued.
  virtual bool Replay(const Recording& recording) = 0;
  // Replays it and waits. Gives the seconds that the device took, or infinity.
  virtual double Time(const Recording& recording) = 0;

 protected:
  virtual bool BeginRecording() = 0;
  virtual std::unique_ptr<Recording> EndRecording() = 0;

 private:
  bool is_recording_ = false;
};

using Allocation = std::shared_ptr<std::byte>;

// Threads may share it. It lasts until the process ends.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;

  // Uninitialized, and aligned to kAlignment. Running out is a resource error that says how much was needed.
  virtual Allocation Allocate(size_t bytes) = 0;
  // Host memory that transfers reach directly.
  virtual Allocation AllocatePinned(size_t bytes) = 0;

  // By the library's estimates, the fastest first. It may also refuse to say, with a resource error.
  virtual Algorithms AlgorithmsFor(const Gemm& gemm, Precision precision) = 0;
  virtual Algorithms AlgorithmsFor(const Convolution& convolution, Precision precision) = 0;

  // A stream that nobody else has until the last pointer to it ends.
  std::shared_ptr<Stream> BorrowStream();
  // Lends a stream to `work`, and then waits for it.
  void WithStream(FunctionRef<void(Stream&)> work) { Complete(*BorrowStream(), work); }
  void TransferNow(Direction direction, const void* from, void* to, size_t bytes) {
    WithStream([&](Stream& stream) { stream.Transfer(direction, from, to, bytes); });
  }
  // Waits also if `work` throws, so that nothing is left that uses the caller's memory.
  void Complete(Stream& stream, FunctionRef<void(Stream&)> work);

 protected:
  // Directs the calling thread's work to this device.
  virtual void Attach() = 0;
  virtual std::unique_ptr<Stream> NewStream() = 0;

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Stream>> idle_streams_;
};

[[noreturn]] void FailOutOfMemory(std::string_view device, size_t needed, size_t free, size_t total);

}  // namespace tensorctl::gpu
