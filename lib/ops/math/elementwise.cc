#include "lib/ops/math/elementwise.h"

#include <array>
#include <cstring>

#include "kernels/common/broadcast.h"
#include "kernels/cpu/strided_copy.h"

namespace tensorctl {
namespace {

constexpr int kMostOperands = 3;
using Operands = std::array<const Tensor*, kMostOperands>;

// The loops take only dense operands, so one that is repeated along a run is spread over a short buffer.
class RepeatedElement {
 public:
  static constexpr int64_t kMostCopies = 256;

  const std::byte* Spread(const std::byte* element, size_t width, int64_t count) {
    if (element == element_ && count <= count_) return copies_;
    element_ = element;
    count_ = count;
    if (width == sizeof(uint32_t)) {
      std::fill_n(reinterpret_cast<uint32_t*>(copies_), count, *reinterpret_cast<const uint32_t*>(element));
      return copies_;
    }
    std::memcpy(copies_, element, width);
    for (int64_t n = 1; n < count; n *= 2) std::memcpy(copies_ + n * width, copies_, n * width);
    return copies_;
  }

 private:
  const std::byte* element_ = nullptr;
  int64_t count_ = 0;
  alignas(64) std::byte copies_[kMostCopies * sizeof(std::complex<double>)];
};

void Walk(const BroadcastPlan& plan, cpu::ElementLoop loop, const Operands& operands, int count, Tensor& out) {
  constexpr double kCyclesPerElement = 2;
  ParallelFor(plan.size(), kCyclesPerElement, [&](int64_t begin, int64_t end) {
    RepeatedElement repeated[kMostOperands];
    plan.ForEachRun(begin, end, [&](int64_t first, int64_t length, const int64_t* offsets) {
      for (int64_t done = 0; done < length; done += RepeatedElement::kMostCopies) {
        const int64_t step = std::min(length - done, RepeatedElement::kMostCopies);
        const std::byte* data[kMostOperands] = {};
        for (int i = 0; i < count; ++i) {
          const size_t width = operands[i]->element_size();
          const std::byte* start = operands[i]->bytes() + offsets[i] * width;
          data[i] = plan.last_stride(i) == 0 ? repeated[i].Spread(start, width, step) : start + done * width;
        }
        loop(step, out.mutable_bytes() + (first + done) * out.element_size(), data[0], data[1], data[2]);
      }
    });
  });
}

// Strings and handles cannot be spread as bytes.
Kernel ObjectKernel(std::vector<Shape> shapes, cpu::ElementLoop loop) {
  return [shapes = std::move(shapes), loop](RunContext& r) {
    Tensor& out = r.output(0);
    Tensor dense[kMostOperands];
    const void* data[kMostOperands] = {};
    for (int i = 0; i < r.num_inputs(); ++i) {
      dense[i] = cpu::Broadcast(r.input(i).Reshaped(shapes[i]), out.shape());
      data[i] = dense[i].bytes();
    }
    loop(out.size(), out.mutable_bytes(), data[0], data[1], data[2]);
  };
}

}  // namespace

Kernel ElementwiseKernel(const PrepareContext& c, cpu::ElementLoop loop, const Tensor& constant) {
  std::vector<Shape> shapes(c.num_inputs());
  for (int i = 0; i < c.num_inputs(); ++i) shapes[i] = c.shape(i);
  return ElementwiseKernel(c, std::move(shapes), loop, constant);
}

Kernel ElementwiseKernel(const PrepareContext& c, std::vector<Shape> shapes, cpu::ElementLoop loop,
                         const Tensor& constant) {
  if (!kPlainTypes.contains(c.dtype(c.num_inputs() - 1))) return ObjectKernel(std::move(shapes), loop);
  if (constant) shapes.emplace_back();
  return [plan = BroadcastPlan(c.output(0).shape, shapes), count = static_cast<int>(shapes.size()), loop,
          constant](RunContext& r) {
    Operands operands;
    for (int i = 0; i < kMostOperands; ++i) operands[i] = i < r.num_inputs() ? &r.input(i) : &constant;
    Tensor& out = r.output(0);
    if (plan.size() > 1) return Walk(plan, loop, operands, count, out);
    // Loop counters and conditions come this way.
    const auto data = [&](int i) { return i < count ? operands[i]->bytes() : nullptr; };
    loop(plan.size(), out.mutable_bytes(), data(0), data(1), data(2));
  };
}

}  // namespace tensorctl
