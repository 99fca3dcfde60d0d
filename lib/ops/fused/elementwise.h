// "@Elementwise" runs a FloatProgram on inputs that broadcast together. "@Rows" runs one that also reduces along the
// last axis.
#pragma once

#include "kernels/cpu/block_program.h"
#include "lib/ops/core/context.h"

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

// The SIMD kernel of such a node.
Kernel FloatProgramCpu(const PrepareContext& c);

std::string ToString(const FloatProgram& program);

// For a plan whose Run takes the data of all inputs, and of the one output.
template <class Plan>
Kernel KernelOfFloatPlan(Plan plan) {
  return [plan = std::move(plan)](RunContext& r) {
    const float* inputs[cpu::BlockProgram::kMostValues];
    for (int i = 0; i < r.num_inputs(); ++i) inputs[i] = r.input(i).data<float>();
    plan.Run({inputs, static_cast<size_t>(r.num_inputs())}, r.output(0).mutable_data<float>());
  };
}

}  // namespace tensorctl
