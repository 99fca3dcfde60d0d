// What GEMMs and convolutions share: weights in the order that a kernel wants, and the epilogue.
#pragma once

#include "kernels/cpu/epilogue.h"
#include "lib/gpu/library_call.h"

namespace tensorctl {

// The epilogue after its scaling, which goes into the weights.
struct EpiloguePlan {
  gpu::Epilogue At(const Addresses& at) const;

  float low;
  float high;
  FloatFunction activation;
  Buffer bias;
  Buffer slope;
  Buffer residual;
  Buffer out;
};

class GpuLayer {
 public:
  // The results go to `out`, which has the size of output 0, in rows of `columns`.
  GpuLayer(Builder& builder, int64_t columns, Buffer out);

  const EpiloguePlan& epilogue() const { return epilogue_; }

  // A dense copy of a block of input 1, scaled along the axis of the columns. A constant's is made once.
  Buffer Weights(const Shape& block, const std::vector<int64_t>& strides, int column_axis) const;

  // Has a library compute the sums, and do as much of the epilogue as it can.
  template <class Problem>
  void Compute(Problem problem, Buffer first, Buffer second) const {
    problem.fusion = fusion_.value_or(gpu::Fusion());
    CallLibrary(builder_, problem, {first, second, epilogue_.out, epilogue_.bias, epilogue_.residual}, Finish());
  }

 private:
  // Null if the epilogue does nothing.
  GpuCommand Finish() const;
  // As the results are stored.
  Tensor Stored(const Tensor& floats) const;

  Builder& builder_;
  int64_t columns_;
  std::vector<float> scale_;  // Empty if it is all ones.
  EpiloguePlan epilogue_;
  std::optional<gpu::Fusion> fusion_;  // If that can express all of the epilogue.
};

// Weights [columns, depth] times rows [rows, depth], which gives [rows, columns].
gpu::Gemm DenseGemm(int64_t rows, int64_t depth, int64_t columns);

}  // namespace tensorctl
