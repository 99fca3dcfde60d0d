// Comparisons, reductions and normalizations.
#include <algorithm>

#include "lib/gpu/builder.h"
#include "lib/ops/geometry.h"

namespace tensorctl {
namespace {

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

// Across rows it is neighbouring items that lie together, so there a thread each is better, if that gives the card
// work.
int TeamAcross(int64_t count, int64_t length, int64_t stride) {
  return stride > 1 && count >= kFillingThreads / 8 ? 1 : TeamSize(count, length);
}

// Into how many parts to cut a long axis, so that a few sums still occupy every multiprocessor.
int64_t PartsFor(int64_t count, const ReductionPass& pass) {
  constexpr int64_t kShortestCut = 1024;
  constexpr int64_t kLeastPerThread = 16;
  if (pass.length < kShortestCut) return 1;
  const int64_t team = pass.inner >= gpu::kWarp / 4 ? 1 : gpu::kLargestTeam;
  return std::max<int64_t>(std::min(pass.length / (team * kLeastPerThread), kFillingThreads / (team * count)), 1);
}

template <gpu::Folding::Kind kHow>
void BuildReduce(Builder& b) {
  Buffer in = b.FloatInput(0);
  std::vector<ReductionPass> passes = ReductionPasses(b);
  if (passes.empty()) passes.push_back({1, 1});
  int64_t count = b.shape(0).size();
  for (const ReductionPass& whole : passes) {
    count /= whole.length;
    ReductionPass pass = whole;
    do {
      const int64_t part_length = CeilDiv(pass.length, PartsFor(count, pass));
      const int64_t parts = CeilDiv(pass.length, part_length);
      const Buffer out = parts == 1 && &whole == &passes.back() ? b.FloatOutput(0) : b.ScratchFloats(count * parts);
      b.Launch(gpu::Reduce{Narrow(count * parts),
                           TeamAcross(count * parts, part_length, pass.inner),
                           Narrow(pass.length),
                           Narrow(part_length),
                           gpu::Divisor(parts),
                           gpu::Divisor(pass.inner),
                           {kHow},
                           static_cast<float>(parts == 1 && b.op().Is(ops::kMean) ? whole.length : 1)},
               in, out);
      in = out;
      pass.length = parts;
    } while (pass.length > 1);
  }
}

void BuildSoftmax(Builder& b) {
  const int64_t length = b.shape(0)[-1];
  const int64_t rows = b.shape(0).size() / length;
  const Buffer in = b.FloatInput(0);
  WithWidthFor(length, [&]<int kWidth>() {
    b.Launch(gpu::Softmax<kWidth>{Narrow(rows), TeamSize(rows, length / kWidth), Narrow(length),
                                  b.op().Is(ops::kLogSoftmax)},
             in, b.FloatOutput(0));
  });
}

// Gives only the first output. A node whose statistics are read stays on the CPU.
void BuildBatchNorm(Builder& b) {
  const Shape& shape = b.shape(0);
  const int axis = ImageFormat(b.attrs(), shape.rank()).channel_axis();
  const int64_t length = shape.size() / shape[axis];
  const int64_t inner = shape.size(axis + 1, shape.rank());
  const bool measures = b.attrs().Bool("is_training");
  b.Launch(gpu::Normalize{Narrow(shape[axis]), TeamAcross(shape[axis], length, inner > 1 ? 1 : shape[axis]),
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
