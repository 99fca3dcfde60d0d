#include "lib/ops/fused/elementwise.h"

#include "kernels/cpu/float_program.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

Kernel ElementwiseCpu(const PrepareContext& c) {
  std::vector<Shape> shapes(c.num_inputs());
  for (int i = 0; i < c.num_inputs(); ++i) shapes[i] = c.shape(i);
  return [plan = cpu::FloatProgramPlan(ProgramOf(c.node()), c.output(0).shape, shapes)](RunContext& r) {
    const float* inputs[cpu::FloatProgramPlan::kMostValues];
    for (int i = 0; i < r.num_inputs(); ++i) inputs[i] = r.input(i).data<float>();
    plan.Run({inputs, static_cast<size_t>(r.num_inputs())}, r.output(0).mutable_data<float>());
  };
}

// The canonical form of an activation that TensorFlow spells with several ops.
constexpr OpDef Activation(std::string_view name, FloatFunction function) {
  return OpDef{name, "features: T", "activations: T", "T: {float32}", InferSameShape, ElementwiseCpu}.Computing(
      function);
}

constexpr OpDef kOps[] = {
    {"@Elementwise", "inputs: N * float32", "output: float32", "N: int >= 1", InferBroadcast, ElementwiseCpu},
    Activation("@Swish", FloatFunction::kSwish),
    Activation("@Gelu", FloatFunction::kGeluErf),
    Activation("@GeluTanh", FloatFunction::kGeluTanh),
    // TensorFlow.js's own.
    OpDef{"Prelu", "x: T; alpha: T", "activations: T", "T: {float32} = float32", InferBroadcast, ElementwiseCpu}
        .Computing(FloatFunction::kLeaky),
};

}  // namespace

std::string ElementwiseParameters::Describe() const { return ToString(program); }

FloatProgram ProgramFor(FloatFunction function) { return {{function, 0, IsBinary(function) ? 1 : 0}}; }

FloatProgram ProgramOf(const OpNode& node) {
  return node.op->function ? ProgramFor(*node.op->function) : node.ParametersAs<ElementwiseParameters>()->program;
}

std::string ToString(const FloatProgram& program) {
  std::string text;
  for (const auto& [function, first, second] : program) {
    text += fmt::format("{}{}({}{})", text.empty() ? "" : " ", NameOf(function), first,
                        IsBinary(function) ? fmt::format(",{}", second) : "");
  }
  return text;
}

std::span<const OpDef> FusedElementwiseOps() { return kOps; }

}  // namespace tensorctl
