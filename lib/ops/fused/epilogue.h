// What the fused matmuls and convolutions share. Besides their own attributes they take those of a
// cpu::Epilogue, a `shape` that replaces the output's own, and a residual as an optional last input.
#pragma once

#include <memory>
#include <string_view>

#include "kernels/cpu/convolution.h"
#include "lib/ops/op.h"

namespace tensorctl {

void SetEpilogue(AttrMap& attrs, const cpu::Epilogue& epilogue);
cpu::Epilogue EpilogueOf(const AttrMap& attrs);
// For an op that is not fused, one that changes nothing, and -1.
cpu::Epilogue EpilogueOf(const NodeContext& c, int64_t columns);
int ResidualInput(const NodeContext& c);

// Sends a kernel's results to its output, through the node's epilogue if it has one.
class EpilogueWriter {
 public:
  EpilogueWriter(const PrepareContext& c, int64_t columns);

  cpu::Destination To(const RunContext& r, Tensor& out) const;

 private:
  std::shared_ptr<const cpu::Epilogue> epilogue_;
  int64_t columns_;
  int residual_;
};

// Gives output 0 the node's `shape`, if it has one.
void ApplyFusedShape(InferContext& c);

// A constant input, whose packed forms the session keeps for all its plans.
cpu::Filter ConstantFilter(const PrepareContext& c, int input);

}  // namespace tensorctl
