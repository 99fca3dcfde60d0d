// What an op's GPU function is given. It asks for buffers and lists the launches; it checks nothing that
// inference has checked. Anything that the kernels cannot do makes it decline, and the node stays on the CPU.
#pragma once

#include <span>

#include "kernels/cpu/strided_copy.h"
#include "lib/gpu/gpu_kernel.h"
#include "lib/ops/handles.h"

namespace tensorctl {

struct Declined {};

inline void DeclineUnless(bool condition) {
  if (!condition) throw Declined();
}

// A count or an extent as the kernels take it.
inline int Narrow(int64_t value) {
  DeclineUnless(-INT32_MAX <= value && value <= INT32_MAX);
  return static_cast<int>(value);
}

class Builder : public PrepareContext {
 public:
  Builder(NodeState& state, Gpu& gpu, GpuKernel& kernel) : PrepareContext(state), gpu_(gpu), kernel_(kernel) {}

  Gpu& gpu() const { return gpu_; }

  // These decline a tensor that is empty, too large or not of a plain dtype; the float ones, all but float32.
  Buffer Input(int i);
  Buffer Output(int i);
  Buffer FloatInput(int i);
  Buffer FloatOutput(int i);
  // The input, or a copy of it that is stored as `other` is.
  Buffer InputLike(int i, const Buffer& other);
  Buffer ScratchFloats(int64_t count) { return ScratchLike(count, {.element_size = sizeof(float)}); }
  Buffer ScratchLike(int64_t count, const Buffer& other);
  Buffer Scratch(size_t bytes);
  Buffer Keep(gpu::Allocation memory, const Buffer& like);
  template <class T>
  Buffer Table(std::span<const T> values) {
    return Keep(
        gpu_.Upload(Tensor::View(DType::kUInt8, {static_cast<int64_t>(values.size_bytes())}, values.data(), nullptr)),
        {.element_size = sizeof(T)});
  }
  Buffer FaultWord(GpuKernel::Check check);

  void Add(GpuCommand command) { kernel_.commands.push_back(std::move(command)); }
  void AddTiming(GpuCommand command) { kernel_.timings.push_back(std::move(command)); }

  // `bind(body, addresses)` fills in the pointers.
  template <class Body, class Bind>
  static GpuCommand Bound(const Body& body, const Bind& bind) {
    return [body, bind](gpu::Stream& stream, const Addresses& at) {
      Body bound = body;
      bind(bound, at);
      stream.Enqueue(bound);
    };
  }
  template <class Body, class Bind>
  void Launch(const Body& body, const Bind& bind) {
    Add(Bound(body, bind));
  }
  // For a kernel with just these two tensors.
  template <class Body>
  void Launch(const Body& body, Buffer in, Buffer out) {
    Launch(body, [in, out](Body& k, const Addresses& at) {
      k.in = at(in);
      k.out = at(out);
    });
  }

  // Between buffers that are stored alike. With no `from` it writes zeros.
  void Copy(const cpu::StridedCopy& copy, Buffer from, Buffer to);
  void Recast(int64_t count, Buffer from, Buffer to);

 private:
  Gpu& gpu_;
  GpuKernel& kernel_;
  std::map<int, Buffer> recast_inputs_;
};

// About as many as a large card runs at once.
inline constexpr int64_t kFillingThreads = 1 << 17;

// Calls action.operator()<4>() if rows of that length divide into vectors, and else action.operator()<1>().
template <class Action>
void WithWidthFor(int64_t row_length, const Action& action) {
  row_length % 4 == 0 ? action.template operator()<4>() : action.template operator()<1>();
}

// The widest unit that the movers have and that divides all the byte counts which were or-ed into `bits`.
inline int UnitFor(uint64_t bits) { return static_cast<int>((bits | 16) & -(bits | 16)); }

// Fills in a kernel's walk over `output`, and the strides of each input that broadcasts to it.
gpu::Block BroadcastBlock(const Shape& output, std::span<const Shape> inputs, gpu::Strides* strides);

// Declines a window whose positions would not fit in an int.
gpu::Sliding SlidingOf(const Window& window);

// For `count` items, in each of which a team has `loads` neighbouring loads to share.
int TeamSize(int64_t count, int64_t loads);

// It also serves the op's aliases.
struct GpuOp {
  OpHandle op;
  void (*build)(Builder&);
  GpuRole role = GpuRole::kArithmetic;
};

// Each in the file of its name.
std::span<const GpuOp> GpuArrayOps();
std::span<const GpuOp> GpuMathOps();
std::span<const GpuOp> GpuProgramOps();
std::span<const GpuOp> GpuMatMulOps();
std::span<const GpuOp> GpuImageOps();

}  // namespace tensorctl
