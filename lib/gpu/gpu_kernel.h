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
  std::byte* address = nullptr;  // Of a resident one.

  explicit operator bool() const { return kind != Kind::kNone; }
};

// Where one node's buffers are in one run.
struct Addresses {
  // Converts to whichever pointer a kernel takes.
  struct Pointer {
    std::byte* address;

    template <class T>
    operator T*() const {
      return reinterpret_cast<T*>(address);
    }
  };

  Pointer operator()(const Buffer& buffer) const;

  std::vector<std::byte*> inputs;
  std::vector<std::byte*> outputs;
  std::vector<std::byte*> scratch;
  std::byte* fault = nullptr;
};

struct GpuKernel {
  // A kernel that sets its fault word has met a bad value in this input. Given that input, `explain` throws the error.
  struct Check {
    int input;
    std::function<void(const Tensor&)> explain;
  };

  bool is_view = false;  // Output 0 is input 0's memory.
  std::vector<bool>
      reads;  // By input. One that only steers the kernel, or that it has a resident form of, is not read.
  std::vector<bool> writes;  // By output.
  std::vector<size_t> scratch_bytes;
  std::vector<gpu::Allocation> residents;
  std::vector<std::function<void(gpu::Stream&, const Addresses&)>> commands;
  std::optional<Check> check;
};

// Whether the op has a GPU kernel, for some dtypes and attributes at least.
bool HasGpuKernel(const OpDef& op);

// For a node whose input shapes are known. Nothing if it has to run on the CPU, which includes every
// node that is at fault: the CPU's kernel words the error.
std::optional<GpuKernel> PrepareGpuKernel(NodeState& state, Gpu& gpu);

}  // namespace tensorctl
