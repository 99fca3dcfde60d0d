// A node as work for a GPU. It is made once per set of shapes, and serves every run.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lib/gpu/gpu.h"
#include "lib/ops/core/context.h"

namespace tensorctl {

// Device memory that a node uses. Only a run knows where most of it is.
struct Buffer {
  enum class Kind { kNone, kInput, kOutput, kScratch, kFault, kResident };

  Kind kind = Kind::kNone;
  int index = 0;
  size_t element_size = 1;       // Of floats, 2 if they are stored as float16.
  std::byte* address = nullptr;  // Of a resident one.
  size_t offset = 0;             // In bytes.

  explicit operator bool() const { return kind != Kind::kNone; }
  bool holds_halves() const { return element_size == sizeof(Float16); }
  Buffer From(int64_t element) const { return {kind, index, element_size, address, offset + element * element_size}; }
};

// Where one node's buffers are in one run.
struct Addresses {
  // Converts to whichever pointer a kernel takes.
  struct Pointer {
    std::byte* address;
    bool holds_halves;

    template <class T>
    operator T*() const {
      return reinterpret_cast<T*>(address);
    }
    operator gpu::FloatArray() const { return {address, holds_halves}; }
  };

  Pointer operator()(const Buffer& buffer) const;

  std::vector<std::byte*> inputs;
  std::vector<std::byte*> outputs;
  std::vector<std::byte*> scratch;
  std::byte* fault = nullptr;
};

using GpuCommand = std::function<void(gpu::Stream&, const Addresses&)>;

// Which of a node's float32 tensors are stored as float16.
struct HalfOperands {
  std::vector<bool> inputs;
  std::vector<bool> outputs;
};

// Of an element on the device.
inline size_t StoredSize(const TensorInfo& info, bool is_half) {
  return is_half ? sizeof(Float16) : SizeOf(info.dtype);
}

struct GpuKernel {
  // A kernel that sets its fault word has met a bad value in this input. Given that input, `explain` throws the error.
  struct Check {
    int input;
    std::function<void(const Tensor&)> explain;
  };

  bool is_view = false;  // Output 0 is input 0's memory.
  // By input. One that only steers the kernel, or that it has a resident form of, is not read.
  std::vector<bool> reads;
  std::vector<bool> writes;  // By output.
  HalfOperands halves;
  std::vector<size_t> scratch_bytes;
  std::vector<gpu::Allocation> residents;
  std::vector<GpuCommand> commands;
  std::vector<GpuCommand> timings;  // Each times some algorithms, and has its command use the fastest from then on.
  std::optional<Check> check;
};

// Whether the op has a GPU kernel, for some dtypes and attributes at least.
bool HasGpuKernel(const OpDef& op);

enum class GpuRole {
  kArithmetic,
  kMove,     // Its results are elements of its inputs.
  kProduct,  // A matmul, a convolution or attention: with Precision::kFloat16, its operands and result must be halves.
};
GpuRole GpuRoleOf(const OpDef& op);

// Between float32 and its storage as float16.
gpu::Convert Recast(int64_t count, gpu::FloatArray from, gpu::FloatArray to);

// For a node whose input shapes are known. Nothing if it has to run on the CPU, which includes every
// node that is at fault: the CPU's kernel words the error.
std::optional<GpuKernel> PrepareGpuKernel(NodeState& state, Gpu& gpu, HalfOperands halves);

}  // namespace tensorctl
