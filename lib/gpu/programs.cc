// The fused ops that carry a FloatProgram: elementwise chains, chains over rows, and attention.
#include <algorithm>
#include <numeric>

#include "lib/gpu/builder.h"
#include "lib/gpu/schedule.h"
#include "lib/ops/fused/attention.h"
#include "lib/ops/fused/elementwise.h"

namespace tensorctl {
namespace {

struct ProgramOperands {
  Shape Whole() const { return std::accumulate(shapes.begin(), shapes.end(), Shape(), BroadcastShapes); }

  gpu::ProgramInputs Described() const {
    gpu::ProgramInputs inputs{Narrow(std::ssize(shapes))};
    inputs.block = BroadcastBlock(Whole(), shapes, inputs.strides);
    return inputs;
  }

  template <class Body>
  void Launch(Builder& b, const Body& body, Buffer out) const {
    b.Launch(body, [inputs = buffers, out](Body& k, const Addresses& at) {
      for (size_t i = 0; i < inputs.size(); ++i) k.inputs.arrays[i] = at(inputs[i]);
      k.out = at(out);
    });
  }

  std::vector<Buffer> buffers;
  std::vector<Shape> shapes;
};

// These give false, and add nothing, for a program that does not fit the kernel.
bool LaunchChain(Builder& b, const FloatProgram& program, const ProgramOperands& operands, Buffer out) {
  const gpu::ProgramInputs inputs = operands.Described();
  const auto steps = Schedule(program, inputs.count, inputs.count + Narrow(std::ssize(program)) - 1);
  if (!steps || steps->size() > gpu::kMostProgramSteps) return false;
  WithWidthFor(inputs.block.extents[0].value(), [&]<int kWidth>() {
    gpu::Program<kWidth> body{Narrow(operands.Whole().size() / kWidth), Narrow(std::ssize(*steps)), {}, inputs};
    std::ranges::copy(*steps, body.steps);
    operands.Launch(b, body, out);
  });
  return true;
}

// The values that get a stage of their own: each reduction, and what is made of reductions and then used along the row.
std::vector<int> RowValuesOf(const FloatProgram& program, std::span<const Shape> inputs) {
  std::vector<bool> is_per_row;
  for (const Shape& shape : inputs) is_per_row.push_back(shape.rank() == 0 || shape[-1] == 1);
  std::vector<int> values;
  for (const FloatInstruction& instruction : program) {
    const bool reduces = IsRowReduction(instruction.function);
    const int arguments[] = {instruction.first,
                             IsBinary(instruction.function) ? instruction.second : instruction.first};
    if (reduces) values.push_back(static_cast<int>(is_per_row.size()));
    is_per_row.push_back(reduces || (is_per_row[arguments[0]] && is_per_row[arguments[1]]));
    for (const int argument : arguments) {
      if (!is_per_row.back() && is_per_row[argument] && argument >= std::ssize(inputs)) values.push_back(argument);
    }
  }
  if (is_per_row.back()) values.push_back(static_cast<int>(is_per_row.size()) - 1);
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

bool LaunchRows(Builder& b, const FloatProgram& program, const ProgramOperands& operands, Buffer out) {
  const gpu::ProgramInputs inputs = operands.Described();
  const int64_t length = operands.Whole()[-1];
  const int64_t rows = Narrow(operands.Whole().size()) / length;
  std::vector<gpu::RowStage> stages;
  std::vector<gpu::Step> steps;
  std::map<int, int> known;
  const auto add_steps = [&](int value) {
    const auto more = Schedule(program, inputs.count, value, known);
    if (more) steps.insert(steps.end(), more->begin(), more->end());
    return more.has_value();
  };
  for (const int value : RowValuesOf(program, operands.shapes)) {
    const FloatInstruction& instruction = program[value - inputs.count];
    const FloatFunction function = instruction.function;
    const int first = Narrow(std::ssize(steps));
    if (!add_steps(IsRowReduction(function) ? instruction.first : value)) return false;
    known[value] = inputs.count + Narrow(std::ssize(stages));
    stages.push_back({first,
                      Narrow(std::ssize(steps)) - first,
                      IsRowReduction(function),
                      {function == FloatFunction::kRowMax ? gpu::Folding::kMax : gpu::Folding::kSum},
                      static_cast<float>(function == FloatFunction::kRowMean ? length : 1)});
  }
  const int result = inputs.count + Narrow(std::ssize(program)) - 1;
  const int first = Narrow(std::ssize(steps));
  if ((!known.contains(result) && !add_steps(result)) || stages.size() > gpu::kMostRowValues ||
      steps.size() > gpu::kMostRowSteps)
    return false;
  WithWidthFor(length, [&]<int kWidth>() {
    gpu::Rows<kWidth> body{.count = Narrow(rows),
                           .team_size = TeamSize(rows, length / kWidth),
                           .length = Narrow(length),
                           .stage_count = Narrow(std::ssize(stages)),
                           .first_step = first,
                           .step_count = Narrow(std::ssize(steps)) - first,
                           .inputs = inputs};
    std::ranges::copy(stages, body.stages);
    std::ranges::copy(steps, body.steps);
    operands.Launch(b, body, out);
  });
  return true;
}

bool LaunchProgram(Builder& b, const FloatProgram& program, const ProgramOperands& operands, Buffer out) {
  if (operands.shapes.size() > gpu::kMostProgramInputs) return false;
  return std::ranges::any_of(program, IsRowReduction, &FloatInstruction::function)
             ? LaunchRows(b, program, operands, out)
             : LaunchChain(b, program, operands, out);
}

void BuildProgram(Builder& b) {
  const FloatProgram program = ProgramOf(b.node());
  ProgramOperands values;
  for (int i = 0; i < b.num_inputs(); ++i) {
    values.buffers.push_back(b.FloatInput(i));
    values.shapes.push_back(b.shape(i));
  }
  if (LaunchProgram(b, program, values, b.FloatOutput(0))) return;
  // Too tangled for one kernel, so each instruction has its own.
  for (const FloatInstruction& instruction : program) {
    ProgramOperands arguments;
    for (int k = 0; k < ArityOf(instruction.function); ++k) {
      arguments.buffers.push_back(values.buffers[instruction.argument(k)]);
      arguments.shapes.push_back(values.shapes[instruction.argument(k)]);
    }
    Shape& shape = values.shapes.emplace_back(arguments.Whole());
    if (IsRowReduction(instruction.function)) shape.Set(-1, 1);
    values.buffers.push_back(&instruction == &program.back() ? b.FloatOutput(0) : b.ScratchFloats(shape.size()));
    DeclineUnless(LaunchProgram(b, ProgramFor(instruction.function), arguments, values.buffers.back()));
  }
}

gpu::Heads HeadsOf(const cpu::HeadMatrices& matrices, int64_t columns) {
  const std::vector<StridedView::Axis>& axes = matrices.heads.axes;
  DeclineUnless(axes.size() <= gpu::kMostAxes);
  gpu::Heads heads{.block = {std::max(Narrow(std::ssize(axes)), 1)},
                   .starts = {Narrow(matrices.heads.offset)},
                   .row_stride = Narrow(matrices.row_stride),
                   .column_stride = Narrow(matrices.column_stride)};
  int64_t bits = columns | matrices.heads.offset | matrices.row_stride;
  for (size_t k = 0; k < axes.size(); ++k) {
    const StridedView::Axis& axis = axes[axes.size() - 1 - k];
    heads.block.extents[k] = gpu::Divisor(Narrow(axis.length));
    heads.starts.along[k] = Narrow(axis.stride);
    bits |= axis.stride;
  }
  heads.has_vectors = matrices.column_stride == 1 && bits % 4 == 0;
  return heads;
}

void BuildAttention(Builder& b) {
  using gpu::Attention;
  static_assert(Attention::kDeepest == kDeepestAttentionOnGpu);
  const cpu::AttentionLayout& layout = b.node().ParametersAs<AttentionParameters>()->layout;
  const int input_count = 1 + Narrow(std::ssize(layout.operands));
  const auto steps = Schedule(layout.before, input_count,
                              layout.before.empty() ? 0 : input_count + Narrow(std::ssize(layout.before)) - 1);
  DeclineUnless(layout.after.empty() && std::max(layout.depth, layout.value_depth) <= Attention::kDeepest && steps &&
                std::max(steps->size(), layout.operands.size()) <= Attention::kMostSteps);
  const auto vectors = [](int64_t depth) {
    return gpu::Divisor(CeilDiv(depth, gpu::TileProduct::kStep) * gpu::TileProduct::kStep / 4);
  };
  const int64_t query_tiles = CeilDiv(layout.queries, Attention::kQueries);
  Attention body{.count = Narrow(layout.heads * query_tiles),
                 .query_tiles = gpu::Divisor(query_tiles),
                 .queries = Narrow(layout.queries),
                 .keys = Narrow(layout.keys),
                 .depth = Narrow(layout.depth),
                 .value_depth = Narrow(layout.value_depth),
                 .depth_vectors = vectors(layout.depth),
                 .value_vectors = vectors(layout.value_depth),
                 .uses_tensor_cores = b.gpu().precision() != gpu::Precision::kFloat32,
                 .step_count = Narrow(std::ssize(*steps)),
                 .query = HeadsOf(layout.query, layout.depth),
                 .key = HeadsOf(layout.key, layout.depth),
                 .value = HeadsOf(layout.value, layout.value_depth),
                 .out = HeadsOf(layout.out, layout.value_depth)};
  std::ranges::copy(*steps, body.steps);
  for (size_t k = 0; k < layout.operands.size(); ++k) body.operands[k] = HeadsOf(layout.operands[k], layout.keys);
  std::vector<Buffer> inputs(b.num_inputs());
  for (int i = 0; i < b.num_inputs(); ++i) inputs[i] = b.FloatInput(i);
  b.Launch(body, [inputs, out = b.FloatOutput(0)](Attention& k, const Addresses& at) {
    k.query.values = at(inputs[0]);
    k.key.values = at(inputs[1]);
    k.value.values = at(inputs[2]);
    for (size_t i = 3; i < inputs.size(); ++i) k.operands[i - 3].values = at(inputs[i]);
    k.out.values = at(out);
  });
}

constexpr GpuOp kOps[] = {
    {ops::kElementwise, BuildProgram},
    {ops::kRows, BuildProgram},
    {ops::kAttention, BuildAttention, GpuRole::kProduct},
};

}  // namespace

std::span<const GpuOp> GpuProgramOps() { return kOps; }

}  // namespace tensorctl
