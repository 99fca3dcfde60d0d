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

// What matmuls and convolutions may round their operands to. Tensors and sums are always float32.
enum class Precision { kFloat32, kTensorFloat32, kFloat16 };

// A batch of matrices as BLAS has them: element (row, column) is at row + column * leading.
struct Matrices {
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t batch_stride = 0;
  bool is_transposed = false;  // Used as its transpose. The rest describes it as it is stored.
};

// What a library is asked to do to its sums: add a bias and a residual, then take the maximum with zero.
struct Fusion {
  bool has_bias = false;
  bool has_residual = false;
  bool has_relu = false;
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

// On the device.
struct Operands {
  const float* first;
  const float* second;
  const float* bias;
  const float* residual;
  float* out;
  void* workspace;
};

class Stream;

// A library call that is ready to be made. Threads may share it.
class Routine {
 public:
  virtual ~Routine() = default;

  virtual size_t workspace_bytes() const = 0;
  // Returns whether it did the fusion too. If not, `out` has the bare sums.
  virtual bool Enqueue(Stream& stream, const Operands& operands) const = 0;
};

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

  // Keeps what `enqueue` enqueues instead of running it. Any stream can replay that, but one at a time.
  virtual std::unique_ptr<Recording> Record(FunctionRef<void()> enqueue) = 0;
  virtual void Replay(const Recording& recording) = 0;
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

  // Null if the library cannot do it.
  virtual std::shared_ptr<const Routine> Prepare(const Gemm& gemm, Precision precision) = 0;
  virtual std::shared_ptr<const Routine> Prepare(const Convolution& convolution, Precision precision) = 0;

  // Lends a stream to `work`, and then waits for it.
  void WithStream(FunctionRef<void(Stream&)> work);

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
