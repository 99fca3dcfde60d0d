// What the fused matmuls and convolutions share: FusedParameters, and a residual as an optional last input.
#pragma once

#include <memory>
#include <string_view>

#include "kernels/cpu/convolution.h"
#include "lib/ops/op.h"

namespace tensorctl {

struct FusedParameters : OpParameters {
  FusedParameters(cpu::Epilogue epilogue, Shape shape) : epilogue(std::move(epilogue)), shape(std::move(shape)) {}

  std::string Describe() const override;

  cpu::Epilogue epilogue;
  Shape shape;  // Replaces the output's own, unless its rank is unknown: the epilogue may have taken in a reshape.
  bool has_filters_first = false;  // The weights are [filters, taps..., channels], or a matmul's are transposed.
};

// The shape of the node's weights, with its filters last.
Shape FilterShape(const OpNode& node, const Shape& stored);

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

// Gives output 0 the shape in the node's parameters, if it has one.
void ApplyFusedShape(InferContext& c);

}  // namespace tensorctl
