#include "lib/ops/fused/elementwise.h"

#include "kernels/cpu/float_program.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

Kernel ElementwiseCpu(const PrepareContext& c) {
  std::vector<Shape> shapes(c.num_inputs());
  for (int i = 0; i < c.num_inputs(); ++i) shapes[i] = c.shape(i);
  const FloatProgram program =
      c.op().name == "Prelu" ? FloatProgram{{FloatFunction::kLeaky, 0, 1}} : ProgramOf(c.attrs());
  return [plan = cpu::FloatProgramPlan(program, c.output(0).shape, shapes)](RunContext& r) {
    const float* inputs[cpu::FloatProgramPlan::kMostValues];
    for (int i = 0; i < r.num_inputs(); ++i) inputs[i] = r.input(i).data<float>();
    plan.Run({inputs, static_cast<size_t>(r.num_inputs())}, r.output(0).mutable_data<float>());
  };
}

constexpr OpDef kOps[] = {
    {kElementwiseOp, "inputs: N * float32", "output: float32", "N: int >= 1; program: list(int)", InferBroadcast,
     ElementwiseCpu},
    // TensorFlow.js's own.
    OpDef{"Prelu", "x: T; alpha: T", "activations: T", "T: {float32} = float32", InferBroadcast, ElementwiseCpu}
        .Computing(FloatFunction::kLeaky),
};

}  // namespace

AttrMap ElementwiseAttrs(const FloatProgram& program) {
  std::vector<int64_t> words;
  for (const auto& [function, first, second] : program)
    words.insert(words.end(), {static_cast<int64_t>(function), first, second});
  return {{"program", Attr::ListOf(words)}};
}

FloatProgram ProgramOf(const AttrMap& attrs) {
  const std::vector<int64_t> words = attrs.Ints("program");
  FloatProgram program;
  for (size_t i = 0; i < words.size(); i += 3) {
    program.push_back(
        {static_cast<FloatFunction>(words[i]), static_cast<int>(words[i + 1]), static_cast<int>(words[i + 2])});
  }
  return program;
}

std::span<const OpDef> FusedElementwiseOps() { return kOps; }

}  // namespace tensorctl
