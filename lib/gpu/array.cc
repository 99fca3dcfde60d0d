// Ops that move or convert elements.
#include <algorithm>

#include "lib/gpu/builder.h"
#include "lib/ops/array/copying.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/geometry.h"

namespace tensorctl {
namespace {

void BuildMoves(Builder& b) {
  const Kernel kernel = b.op().cpu(b);
  const auto* moves = kernel.target<Moves>();
  DeclineUnless(moves != nullptr);
  for (const auto& [input, output, copy] : moves->moves) {
    if (copy.is_empty()) continue;
    const Buffer to = b.Output(output);
    const Buffer from = input == Moves::kZero ? Buffer() : input == Moves::kOutput ? to : b.Input(input);
    b.Copy(copy, SizeOf(b.output(output).dtype), from, to);
  }
}

void BuildGather(Builder& b) {
  DeclineUnless(kIndexTypes.contains(b.dtype(1)));
  const Buffer params = b.Input(0);
  const Buffer indices = b.Input(1);
  const Buffer out = b.Output(0);
  const Shape& shape = b.shape(0);
  const auto [batch_rank, axis] = GatherAxesOf(b);
  const int64_t slice_bytes = shape.size(axis + 1, shape.rank()) * static_cast<int64_t>(SizeOf(b.dtype(0)));
  const int unit = UnitFor(slice_bytes);
  const Buffer fault = b.FaultWord({1, [limit = shape[axis]](const Tensor& values) { CheckedIndices(values, limit); }});
  b.Launch(gpu::Gather{.count = Narrow(b.output(0).shape.size() * static_cast<int64_t>(SizeOf(b.dtype(0))) / unit),
                       .unit = unit,
                       .outer = gpu::Divisor(shape.size(batch_rank, axis)),
                       .picks = gpu::Divisor(b.shape(1).size(batch_rank, b.shape(1).rank())),
                       .inner = gpu::Divisor(slice_bytes / unit),
                       .limit = Narrow(shape[axis]),
                       .has_long_indices = b.dtype(1) == DType::kInt64},
           [=](gpu::Gather& k, const Addresses& at) {
             k.from = at(params);
             k.indices = at(indices);
             k.to = at(out);
             k.fault = at(fault);
           });
}

gpu::Number NumberOf(DType dtype) {
  // In the order of gpu::Number.
  constexpr DType kTypes[] = {DType::kBool,  DType::kUInt8, DType::kInt8,    DType::kUInt16, DType::kInt16,
                              DType::kInt32, DType::kInt64, DType::kFloat32, DType::kFloat64};
  const DType* found = std::ranges::find(kTypes, dtype);
  DeclineUnless(found != std::end(kTypes));
  return static_cast<gpu::Number>(found - kTypes);
}

void BuildCast(Builder& b) {
  DeclineUnless(!b.attrs().Bool("Truncate"));
  b.Launch(gpu::Convert{Narrow(b.shape(0).size()), NumberOf(b.dtype(0)), NumberOf(b.output(0).dtype)},
           [from = b.Input(0), to = b.Output(0)](gpu::Convert& k, const Addresses& at) {
             k.from = at(from);
             k.to = at(to);
           });
}

void BuildSelect(Builder& b) {
  Shape shapes[] = {b.shape(0), b.shape(1), b.shape(2)};
  while (b.op().Is(ops::kSelect) && shapes[0].rank() < shapes[1].rank()) shapes[0].Append(1);
  gpu::Select body{Narrow(b.output(0).shape.size()), static_cast<int>(SizeOf(b.dtype(1)))};
  body.block = BroadcastBlock(b.output(0).shape, shapes, body.strides);
  b.Launch(body, [condition = b.Input(0), first = b.Input(1), second = b.Input(2), to = b.Output(0)](
                     gpu::Select& k, const Addresses& at) {
    k.condition = at(condition);
    k.first = at(first);
    k.second = at(second);
    k.to = at(to);
  });
}

constexpr GpuOp kOps[] = {
    {ops::kBatchToSpace, BuildMoves}, {ops::kBatchToSpaceND, BuildMoves}, {ops::kBroadcastTo, BuildMoves},
    {ops::kCast, BuildCast},          {ops::kConcat, BuildMoves},         {ops::kConcatV2, BuildMoves},
    {ops::kDepthToSpace, BuildMoves}, {ops::kGather, BuildGather},        {ops::kGatherV2, BuildGather},
    {ops::kMirrorPad, BuildMoves},    {ops::kPack, BuildMoves},           {ops::kPad, BuildMoves},
    {ops::kPadV2, BuildMoves},        {ops::kReverse, BuildMoves},        {ops::kReverseV2, BuildMoves},
    {ops::kSelect, BuildSelect},      {ops::kSelectV2, BuildSelect},      {ops::kSlice, BuildMoves},
    {ops::kSpaceToBatch, BuildMoves}, {ops::kSpaceToBatchND, BuildMoves}, {ops::kSpaceToDepth, BuildMoves},
    {ops::kSplit, BuildMoves},        {ops::kSplitV, BuildMoves},         {ops::kStridedSlice, BuildMoves},
    {ops::kTile, BuildMoves},         {ops::kTranspose, BuildMoves},      {ops::kUnpack, BuildMoves},
};

}  // namespace

std::span<const GpuOp> GpuArrayOps() { return kOps; }

}  // namespace tensorctl
