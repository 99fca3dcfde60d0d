// "@Elementwise" runs a FloatProgram on inputs that broadcast together.
#pragma once

#include "kernels/common/float_function.h"
#include "lib/ops/core/op_def.h"

namespace tensorctl {

struct ElementwiseParameters : OpParameters {
  explicit ElementwiseParameters(FloatProgram program) : program(std::move(program)) {}

  std::string Describe() const override;

  FloatProgram program;
};

// The program of one instruction that applies the function to the inputs in their order.
FloatProgram ProgramFor(FloatFunction function);

// Of an "@Elementwise" node, or of one whose row has a function.
FloatProgram ProgramOf(const OpNode& node);

std::string ToString(const FloatProgram& program);

}  // namespace tensorctl
