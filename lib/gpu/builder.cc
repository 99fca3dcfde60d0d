#include "lib/gpu/builder.h"

#include <algorithm>

#include "kernels/common/broadcast.h"

namespace tensorctl {
namespace {

void RequireFit(const TensorInfo& info) {
  DeclineUnless(kPlainTypes.contains(info.dtype) && Narrow(info.shape.size()) > 0);
}

using CopyAxes = std::vector<cpu::StridedCopy::Axis>;

// Appends the axes to a copy's block, in units of so many elements.
template <class Body>
void AddAxes(Body& body, const cpu::StridedCopy& copy, const CopyAxes& axes, int64_t per_unit) {
  DeclineUnless(axes.size() <= gpu::kMostAxes);
  body.source.offset = Narrow(copy.from_offset() / per_unit);
  body.target.offset = Narrow(copy.to_offset() / per_unit);
  for (const auto& axis : axes) {
    body.count = Narrow(body.count * axis.length);
    body.source.along[body.block.rank] = Narrow(axis.from / per_unit);
    body.target.along[body.block.rank] = Narrow(axis.to / per_unit);
    body.block.extents[body.block.rank++] = gpu::Divisor(axis.length);
  }
}

// The axes are in the target's order. Nothing unless the two sides run along different ones that are worth a tile.
std::optional<gpu::Transpose> AsTranspose(const cpu::StridedCopy& copy, CopyAxes axes, size_t element_size) {
  constexpr int64_t kSide = gpu::Transpose::kSide;
  constexpr int64_t kShortestSide = 8;
  const auto along_source = std::ranges::find(axes, 1, &cpu::StridedCopy::Axis::from);
  if (along_source == axes.end() || along_source == axes.begin() || axes[0].to != 1) return std::nullopt;
  const cpu::StridedCopy::Axis across = *along_source;
  const cpu::StridedCopy::Axis down = axes[0];
  if (std::min(across.length, down.length) < kShortestSide) return std::nullopt;
  const auto squares = [](const cpu::StridedCopy::Axis& axis) {
    const int64_t count = CeilDiv(axis.length, kSide);
    return count == 1 ? cpu::StridedCopy::Axis() : cpu::StridedCopy::Axis{count, axis.from * kSide, axis.to * kSide};
  };
  axes.erase(along_source);
  axes[0] = squares(down);
  axes.insert(axes.begin(), squares(across));
  gpu::Transpose body{
      1, Narrow(element_size), Narrow(down.length), Narrow(across.length), Narrow(down.from), Narrow(across.to)};
  AddAxes(body, copy, axes, 1);
  return body;
}

}  // namespace

Buffer Builder::Input(int i) {
  RequireFit(input(i));
  kernel_.reads[i] = true;
  return {Buffer::Kind::kInput, i, StoredSize(input(i), kernel_.halves.inputs[i])};
}

Buffer Builder::Output(int i) {
  RequireFit(output(i));
  kernel_.writes[i] = true;
  return {Buffer::Kind::kOutput, i, StoredSize(output(i), kernel_.halves.outputs[i])};
}

Buffer Builder::FloatInput(int i) {
  DeclineUnless(dtype(i) == DType::kFloat32);
  return Input(i);
}

Buffer Builder::FloatOutput(int i) {
  DeclineUnless(output(i).dtype == DType::kFloat32);
  return Output(i);
}

Buffer Builder::InputLike(int i, const Buffer& other) {
  const Buffer given = Input(i);
  if (given.element_size == other.element_size) return given;
  Buffer& copy = recast_inputs_[i];
  if (!copy) Recast(shape(i).size(), given, copy = ScratchLike(shape(i).size(), other));
  return copy;
}

Buffer Builder::ScratchLike(int64_t count, const Buffer& other) {
  Buffer scratch = Scratch(Narrow(count) * other.element_size);
  scratch.element_size = other.element_size;
  return scratch;
}

Buffer Builder::Scratch(size_t bytes) {
  kernel_.scratch_bytes.push_back(bytes);
  return {Buffer::Kind::kScratch, static_cast<int>(kernel_.scratch_bytes.size()) - 1};
}

Buffer Builder::Keep(gpu::Allocation memory, const Buffer& like) {
  return {Buffer::Kind::kResident, 0, like.element_size, kernel_.residents.emplace_back(std::move(memory)).get()};
}

Buffer Builder::FaultWord(GpuKernel::Check check) {
  kernel_.check = std::move(check);
  return {Buffer::Kind::kFault};
}

void Builder::Copy(const cpu::StridedCopy& copy, Buffer from, Buffer to) {
  using Axis = cpu::StridedCopy::Axis;
  const size_t element_size = to.element_size;
  const auto bind = [from, to](auto& k, const Addresses& at) {
    k.from = at(from);
    k.to = at(to);
  };
  if (copy.is_empty()) return;
  // Neighbouring threads write neighbouring memory.
  std::vector<Axis> axes = copy.axes();
  std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.to); });
  if (const auto transpose = AsTranspose(copy, axes, element_size)) return Launch(*transpose, bind);
  if (axes.empty() || axes[0].to != 1 || (from && axes[0].from != 1)) axes.insert(axes.begin(), {1, 1, 1});
  // The first axis is now a run of elements on both sides, which wider units may cover.
  uint64_t bits = axes[0].length | copy.from_offset() | copy.to_offset();
  for (const Axis& axis : std::span(axes).subspan(1)) bits |= axis.from | axis.to;
  gpu::Copy body{.count = 1, .unit = UnitFor(bits * element_size)};
  const int64_t per_unit = body.unit / static_cast<int64_t>(element_size);
  axes[0] = {axes[0].length / per_unit, per_unit, per_unit};
  if (axes[0].length == 1 && axes.size() > 1) axes.erase(axes.begin());
  AddAxes(body, copy, axes, per_unit);
  Launch(body, bind);
}

void Builder::Recast(int64_t count, Buffer from, Buffer to) {
  Add([=](gpu::Stream& stream, const Addresses& at) { stream.Enqueue(tensorctl::Recast(count, at(from), at(to))); });
}

gpu::Sliding SlidingOf(const Window& window) {
  gpu::Sliding sliding;
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = window.axes[i];
    Narrow(axis.reach() + axis.input + 2 * axis.pad_before);
    sliding.axes[i] = {gpu::Divisor(axis.input), gpu::Divisor(axis.output), gpu::Divisor(axis.stride),
                       Narrow(axis.taps),        Narrow(axis.dilation),     Narrow(axis.pad_before)};
  }
  return sliding;
}

int TeamSize(int64_t count, int64_t loads) {
  // With many items, small teams fill the card, and a warp needs no barrier. With few, it is latency that counts.
  constexpr int64_t kMostLoadsPerMember = 8;
  if (loads < gpu::kWarp / 4) return 1;
  const int64_t members = std::min(loads, std::max(kFillingThreads / count, CeilDiv(loads, kMostLoadsPerMember)));
  return Narrow(std::min<int64_t>(CeilDiv(members, gpu::kWarp) * gpu::kWarp, gpu::kLargestTeam));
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
