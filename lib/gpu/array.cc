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
    const Buffer from = input == Moves::kZero ? Buffer() : input == Moves::kOutput ? to : b.InputLike(input, to);
    b.Copy(copy, from, to);
  }
}

void BuildGather(Builder& b) {
  DeclineUnless(kIndexTypes.contains(b.dtype(1)));
  const Buffer out = b.Output(0);
  const Buffer params = b.InputLike(0, out);
  const Buffer indices = b.Input(1);
  const Shape& shape = b.shape(0);
  const auto [batch_rank, axis] = GatherAxesOf(b);
  const int64_t slice_bytes = shape.size(axis + 1, shape.rank()) * static_cast<int64_t>(out.element_size);
  const int unit = UnitFor(slice_bytes);
  const Buffer fault = b.FaultWord({1, [limit = shape[axis]](const Tensor& values) { CheckedIndices(values, limit); }});
  b.Launch(gpu::Gather{.count = Narrow(b.output(0).shape.size() * static_cast<int64_t>(out.element_size) / unit),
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

gpu::Number NumberOf(DType dtype, const Buffer& buffer) {
  if (dtype == DType::kFloat32 && buffer.holds_halves()) return gpu::Number::kHalf;
  // In the order of gpu::Number.
  constexpr DType kTypes[] = {DType::kBool,  DType::kUInt8, DType::kInt8,    DType::kUInt16, DType::kInt16,
                              DType::kInt32, DType::kInt64, DType::kFloat32, DType::kFloat64};
  const DType* found = std::ranges::find(kTypes, dtype);
  DeclineUnless(found != std::end(kTypes));
  return static_cast<gpu::Number>(found - kTypes);
}

void BuildCast(Builder& b) {
  DeclineUnless(!b.attrs().Bool("Truncate"));
  const Buffer from = b.Input(0);
  const Buffer to = b.Output(0);
  b.Launch(gpu::Convert{Narrow(b.shape(0).size()), NumberOf(b.dtype(0), from), NumberOf(b.output(0).dtype, to)},
           [from, to](gpu::Convert& k, const Addresses& at) {
             k.from = at(from);
             k.to = at(to);
           });
}

void BuildSelect(Builder& b) {
  Shape shapes[] = {b.shape(0), b.shape(1), b.shape(2)};
  while (b.op().Is(ops::kSelect) && shapes[0].rank() < shapes[1].rank()) shapes[0].Append(1);
  const Buffer to = b.Output(0);
  gpu::Select body{Narrow(b.output(0).shape.size()), static_cast<int>(to.element_size)};
  body.block = BroadcastBlock(b.output(0).shape, shapes, body.strides);
  b.Launch(body, [condition = b.Input(0), first = b.InputLike(1, to), second = b.InputLike(2, to), to](
                     gpu::Select& k, const Addresses& at) {
    k.condition = at(condition);
    k.first = at(first);
    k.second = at(second);
    k.to = at(to);
  });
}

constexpr GpuOp Moving(OpHandle op, void (*build)(Builder&) = BuildMoves) { return {op, build, GpuRole::kMove}; }

constexpr GpuOp kOps[] = {
    Moving(ops::kBatchToSpace),
    Moving(ops::kBatchToSpaceND),
    Moving(ops::kBroadcastTo),
    {ops::kCast, BuildCast},
    Moving(ops::kConcat),
    Moving(ops::kConcatV2),
    Moving(ops::kDepthToSpace),
    Moving(ops::kGather, BuildGather),
    Moving(ops::kGatherV2, BuildGather),
    Moving(ops::kMirrorPad),
    Moving(ops::kPack),
    Moving(ops::kPad),
    Moving(ops::kPadV2),
    Moving(ops::kReverse),
    Moving(ops::kReverseV2),
    Moving(ops::kSelect, BuildSelect),
    Moving(ops::kSelectV2, BuildSelect),
    Moving(ops::kSlice),
    Moving(ops::kSpaceToBatch),
    Moving(ops::kSpaceToBatchND),
    Moving(ops::kSpaceToDepth),
    Moving(ops::kSplit),
    Moving(ops::kSplitV),
    Moving(ops::kStridedSlice),
    Moving(ops::kTile),
    Moving(ops::kTranspose),
    Moving(ops::kUnpack),
};

}  // namespace

std::span<const GpuOp> GpuArrayOps() { return kOps; }

}  // namespace tensorctl
