// Walks a row-major output together with inputs that are broadcast to its shape.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/base/function_ref.h"
#include "lib/base/shape.h"

namespace tensorctl {

// Neighbouring axes that every input treats alike are merged, so the last axis is as long as it can be.
class BroadcastPlan {
 public:
  // Every input must broadcast to `output`.
  BroadcastPlan(const Shape& output, std::span<const Shape> inputs);

  int64_t size() const { return size_; }
  const std::vector<int64_t>& dims() const { return dims_; }  // At least one.
  // In elements; 0 along an axis that the input is repeated on. That of the last axis is 0 or 1.
  int64_t stride(int input, int axis) const { return strides_[input][axis]; }
  int64_t last_stride(int input) const { return strides_[input].back(); }

  // Covers output elements [begin, end) with runs along the last axis: run(first, count, input offsets).
  void ForEachRun(int64_t begin, int64_t end, FunctionRef<void(int64_t, int64_t, const int64_t*)> run) const;

 private:
  int64_t size_;
  std::vector<int64_t> dims_;
  std::vector<std::vector<int64_t>> strides_;
};

}  // namespace tensorctl
