#include "lib/gpu/builder.h"

#include <algorithm>

#include "kernels/common/broadcast.h"

namespace tensorctl {
namespace {

void RequireFit(const TensorInfo& info) {
  DeclineUnless(kPlainTypes.contains(info.dtype) && Narrow(info.shape.size()) > 0);
}

}  // namespace

Buffer Builder::Input(int i) {
  RequireFit(input(i));
  kernel_.reads[i] = true;
  return {Buffer::Kind::kInput, i};
}

Buffer Builder::Output(int i) {
  RequireFit(output(i));
  kernel_.writes[i] = true;
  return {Buffer::Kind::kOutput, i};
}

Buffer Builder::FloatInput(int i) {
  DeclineUnless(dtype(i) == DType::kFloat32);
  return Input(i);
}

Buffer Builder::FloatOutput(int i) {
  DeclineUnless(output(i).dtype == DType::kFloat32);
  return Output(i);
}

Buffer Builder::Scratch(size_t bytes) {
  kernel_.scratch_bytes.push_back(bytes);
  return {Buffer::Kind::kScratch, static_cast<int>(kernel_.scratch_bytes.size()) - 1};
}

Buffer Builder::Keep(gpu::Allocation memory) {
  return {Buffer::Kind::kResident, 0, kernel_.residents.emplace_back(std::move(memory)).get()};
}

Buffer Builder::FaultWord(GpuKernel::Check check) {
  kernel_.check = std::move(check);
  return {Buffer::Kind::kFault};
}

void Builder::Copy(const cpu::StridedCopy& copy, size_t element_size, Buffer from, Buffer to) {
  using Axis = cpu::StridedCopy::Axis;
  if (copy.is_empty()) return;
  // Neighbouring threads write neighbouring memory.
  std::vector<Axis> axes = copy.axes();
  std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.to); });
  if (axes.empty() || axes[0].to != 1 || (from && axes[0].from != 1)) axes.insert(axes.begin(), {1, 1, 1});
  // The first axis is now a run of elements on both sides, which wider units may cover.
  uint64_t bits = axes[0].length | copy.from_offset() | copy.to_offset();
  for (const Axis& axis : std::span(axes).subspan(1)) bits |= axis.from | axis.to;
  gpu::Copy body{.count = 1, .unit = UnitFor(bits * element_size)};
  const int64_t per_unit = body.unit / static_cast<int64_t>(element_size);
  axes[0] = {axes[0].length / per_unit, per_unit, per_unit};
  if (axes[0].length == 1 && axes.size() > 1) axes.erase(axes.begin());
  DeclineUnless(axes.size() <= gpu::kMostAxes);
  body.source.offset = Narrow(copy.from_offset() / per_unit);
  body.target.offset = Narrow(copy.to_offset() / per_unit);
  for (const Axis& axis : axes) {
    body.count = Narrow(body.count * axis.length);
    body.source.along[body.block.rank] = Narrow(axis.from / per_unit);
    body.target.along[body.block.rank] = Narrow(axis.to / per_unit);
    body.block.extents[body.block.rank++] = gpu::Divisor(axis.length);
  }
  Launch(body, [from, to](gpu::Copy& k, const Addresses& at) {
    k.from = at(from);
    k.to = at(to);
  });
}

gpu::Block BroadcastBlock(const Shape& output, std::span<const Shape> inputs, gpu::Strides* strides) {
  const BroadcastPlan plan(output, inputs);
  DeclineUnless(plan.dims().size() <= gpu::kMostAxes);
  gpu::Block block;
  for (int axis = static_cast<int>(plan.dims().size()) - 1; axis >= 0; --axis) {
    for (int i = 0; i < std::ssize(inputs); ++i) strides[i].along[block.rank] = Narrow(plan.stride(i, axis));
    block.extents[block.rank++] = gpu::Divisor(Narrow(plan.dims()[axis]));
  }
  return block;
}

}  // namespace tensorctl
