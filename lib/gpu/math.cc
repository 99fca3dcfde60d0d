// Elementwise programs, comparisons, reductions and normalizations.
#include <algorithm>

#include "lib/gpu/builder.h"
#include "lib/ops/fused/elementwise.h"
#include "lib/ops/geometry.h"

namespace tensorctl {
namespace {

void BuildProgram(Builder& b) {
  const FloatProgram program = ProgramOf(b.node());
  DeclineUnless(b.num_inputs() <= gpu::kMostProgramInputs && program.size() <= gpu::kMostProgramSteps);
  std::vector<Buffer> inputs;
  std::vector<Shape> shapes;
  for (int i = 0; i < b.num_inputs(); ++i) {
    inputs.push_back(b.FloatInput(i));
    shapes.push_back(b.shape(i));
  }
  gpu::Strides strides[gpu::kMostProgramInputs];
  const gpu::Block block = BroadcastBlock(b.output(0).shape, shapes, strides);
  WithWidthFor(block.extents[0].value(), [&]<int kWidth>() {
    gpu::Program<kWidth> body{Narrow(b.output(0).shape.size() / kWidth), b.num_inputs(), Narrow(std::ssize(program)),
                              block};
    std::ranges::copy(strides, body.strides);
    std::ranges::copy(program, body.steps);
    b.Launch(body, [inputs, out = b.FloatOutput(0)](auto& k, const Addresses& at) {
      for (size_t i = 0; i < inputs.size(); ++i) k.inputs[i] = at(inputs[i]);
      k.out = at(out);
    });
  });
}

template <int kOutcomes>
void BuildCompare(Builder& b) {
  const Shape shapes[] = {b.shape(0), b.shape(1)};
  // Equal may answer with one value for shapes that do not broadcast.
  DeclineUnless(BroadcastShapes(shapes[0], shapes[1]) == b.output(0).shape);
  gpu::Compare body{Narrow(b.output(0).shape.size()), kOutcomes};
  body.block = BroadcastBlock(b.output(0).shape, shapes, body.strides);
  b.Launch(body, [first = b.FloatInput(0), second = b.FloatInput(1), out = b.Output(0)](gpu::Compare& k,
                                                                                        const Addresses& at) {
    k.first = at(first);
    k.second = at(second);
    k.out = at(out);
  });
}

// For `count` items of `length` elements that lie `stride` apart. A team reads a row together. Across
// rows it is neighbouring items that lie together, so a thread each is better, if that fills the card.
int TeamSize(int64_t count, int64_t length, int64_t stride) {
  constexpr int kWarp = 32;
  constexpr int64_t kFillingThreads = 1 << 14;
  constexpr int64_t kElementsPerMember = 8;
  if (length < kWarp / 2 || (stride > 1 && count >= kFillingThreads)) return 1;
  return kWarp * Narrow(std::min<int64_t>(CeilDiv(length, kWarp * kElementsPerMember), gpu::kLargestTeam / kWarp));
}

template <class Body>
void LaunchFromTo(Builder& b, const Body& body, Buffer in, Buffer out) {
  b.Launch(body, [in, out](Body& k, const Addresses& at) {
    k.in = at(in);
    k.out = at(out);
  });
}

template <gpu::Folding kHow>
void BuildReduce(Builder& b) {
  Buffer in = b.FloatInput(0);
  std::vector<ReductionPass> passes = ReductionPasses(b);
  if (passes.empty()) passes.push_back({1, 1});
  int64_t count = b.shape(0).size();
  for (const ReductionPass& pass : passes) {
    count /= pass.length;
    const Buffer out = &pass == &passes.back() ? b.FloatOutput(0) : b.ScratchFloats(count);
    LaunchFromTo(
        b,
        gpu::Reduce{Narrow(count), TeamSize(count, pass.length, pass.inner), Narrow(pass.length),
                    gpu::Divisor(pass.inner), kHow, static_cast<float>(b.op().Is(ops::kMean) ? pass.length : 1)},
        std::exchange(in, out), out);
  }
}

void BuildSoftmax(Builder& b) {
  const int64_t length = b.shape(0)[-1];
  const int64_t rows = b.shape(0).size() / length;
  LaunchFromTo(b, gpu::Softmax{Narrow(rows), TeamSize(rows, length, 1), Narrow(length), b.op().Is(ops::kLogSoftmax)},
               b.FloatInput(0), b.FloatOutput(0));
}

// Gives only the first output. A node whose statistics are read stays on the CPU.
void BuildBatchNorm(Builder& b) {
  const Shape& shape = b.shape(0);
  const int axis = ImageFormat(b.attrs(), shape.rank()).channel_axis();
  const int64_t length = shape.size() / shape[axis];
  const int64_t inner = shape.size(axis + 1, shape.rank());
  const bool measures = b.attrs().Bool("is_training");
  b.Launch(gpu::Normalize{Narrow(shape[axis]), TeamSize(shape[axis], length, inner > 1 ? 1 : shape[axis]),
                          Narrow(length), gpu::Divisor(inner), b.attrs().Float("epsilon")},
           [in = b.FloatInput(0), scale = b.FloatInput(1), offset = b.FloatInput(2),
            mean = measures ? Buffer() : b.FloatInput(3), variance = measures ? Buffer() : b.FloatInput(4),
            out = b.FloatOutput(0)](gpu::Normalize& k, const Addresses& at) {
             k.in = at(in);
             k.scale = at(scale);
             k.offset = at(offset);
             k.mean = at(mean);
             k.variance = at(variance);
             k.out = at(out);
           });
}

constexpr GpuOp kOps[] = {
    {ops::kElementwise, BuildProgram},
    {ops::kEqual, BuildCompare<gpu::kEqual>},
    {ops::kNotEqual, BuildCompare<gpu::kLess | gpu::kGreater | gpu::kUnordered>},
    {ops::kLess, BuildCompare<gpu::kLess>},
    {ops::kLessEqual, BuildCompare<gpu::kLess | gpu::kEqual>},
    {ops::kGreater, BuildCompare<gpu::kGreater>},
    {ops::kGreaterEqual, BuildCompare<gpu::kGreater | gpu::kEqual>},
    {ops::kSum, BuildReduce<gpu::Folding::kSum>},
    {ops::kMean, BuildReduce<gpu::Folding::kSum>},
    {ops::kProd, BuildReduce<gpu::Folding::kProduct>},
    {ops::kMax, BuildReduce<gpu::Folding::kMax>},
    {ops::kMin, BuildReduce<gpu::Folding::kMin>},
    {ops::kSoftmax, BuildSoftmax},
    {ops::kLogSoftmax, BuildSoftmax},
    {ops::kFusedBatchNormV3, BuildBatchNorm},
};

}  // namespace

std::span<const GpuOp> GpuMathOps() { return kOps; }

}  // namespace tensorctl
