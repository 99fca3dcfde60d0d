#include "lib/ops/fused/elementwise.h"

#include <numeric>

#include "kernels/cpu/float_program.h"
#include "kernels/cpu/row_program.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

std::vector<Shape> InputShapes(const NodeContext& c) {
  std::vector<Shape> shapes(c.num_inputs());
  for (int i = 0; i < c.num_inputs(); ++i) shapes[i] = c.shape(i);
  return shapes;
}

void InferRows(InferContext& c) {
  InferBroadcast(c);
  if (c.attrs().Bool("is_per_row")) c.output(0).shape.Set(-1, 1);
}

Kernel RowsCpu(const PrepareContext& c) {
  const std::vector<Shape> shapes = InputShapes(c);
  const Shape whole = std::accumulate(shapes.begin(), shapes.end(), Shape(), BroadcastShapes);
  return KernelOfFloatPlan(cpu::RowProgramPlan(ProgramOf(c.node()), whole, shapes, c.output(0).shape[-1]));
}

// The canonical form of an activation that TensorFlow spells with several ops.
constexpr OpDef Activation(std::string_view name, FloatFunction function) {
  return OpDef{name, "features: T", "activations: T", "T: {float32}", InferSameShape, FloatProgramCpu}.Computing(
      function);
}

constexpr OpDef kOps[] = {
    {"@Elementwise", "inputs: N * float32", "output: float32", "N: int >= 1", InferBroadcast, FloatProgramCpu},
    {"@Rows", "inputs: N * float32", "output: float32", "N: int >= 1; is_per_row: bool", InferRows, RowsCpu},
    Activation("@Swish", FloatFunction::kSwish),
    Activation("@HardSwish", FloatFunction::kHardSwish),
    Activation("@Mish", FloatFunction::kMish),
    Activation("@Gelu", FloatFunction::kGeluErf),
    Activation("@GeluTanh", FloatFunction::kGeluTanh),
    // TensorFlow.js's own.
    OpDef{"Prelu", "x: T; alpha: T", "activations: T", "T: {float32} = float32", InferBroadcast, FloatProgramCpu}
        .Computing(FloatFunction::kLeaky),
};

}  // namespace

Kernel FloatProgramCpu(const PrepareContext& c) {
  return KernelOfFloatPlan(cpu::FloatProgramPlan(ProgramOf(c.node()), c.output(0).shape, InputShapes(c)));
}

std::string ElementwiseParameters::Describe() const { return ToString(program); }

FloatProgram ProgramFor(FloatFunction function) {
  return {{function, 0, ArityOf(function) > 1 ? 1 : 0, ArityOf(function) > 2 ? 2 : 0}};
}

FloatProgram ProgramOf(const OpNode& node) {
  return node.op->function ? ProgramFor(*node.op->function) : node.ParametersAs<ElementwiseParameters>()->program;
}

std::string ToString(const FloatProgram& program) {
  std::string text;
  for (const FloatInstruction& instruction : program) {
    text += fmt::format("{}{}", text.empty() ? "" : " ", NameOf(instruction.function));
    for (int k = 0; k < ArityOf(instruction.function); ++k)
      text += fmt::format("{}{}", k == 0 ? '(' : ',', instruction.argument(k));
    text += ')';
  }
  return text;
}

std::span<const OpDef> FusedElementwiseOps() { return kOps; }

}  // namespace tensorctl
