// A filter is already the right operand of a GEMM, [taps * channels, filters], whose rows are the
// output's pixels. Once the input is padded, every tap lies at a fixed offset from a pixel's first.
#pragma once

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/gemm.h"

namespace tensorctl::cpu {

class DirectConvolution {
 public:
  DirectConvolution(const ConvShape& shape, const Filter& filter);

  void operator()(const float* input, const Destination& out) const;

  // For a caller that runs the GEMM of the only group itself. Its left operand is what Padded returns.
  const GemmPlan& plan() const { return plan_; }
  const Weights& weights() const { return *weights_[0]; }
  int64_t padded_floats() const;
  const float* Padded(const float* input, float* room) const;

 private:
  ConvShape shape_;
  GemmPlan plan_;
  std::vector<std::shared_ptr<const Weights>> weights_;  // By group.
};

}  // namespace tensorctl::cpu
