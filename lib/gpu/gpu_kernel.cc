#include "lib/gpu/gpu_kernel.h"

#include <algorithm>

#include "lib/gpu/builder.h"
#include "lib/ops/core/evaluate.h"

namespace tensorctl {
namespace {

const GpuOp* FindGpuOp(const OpDef& op) {
  for (const std::span<const GpuOp> table :
       {GpuArrayOps(), GpuMathOps(), GpuProgramOps(), GpuMatMulOps(), GpuImageOps()}) {
    for (const GpuOp& row : table) {
      if (op.Is(row.op)) return &row;
    }
  }
  return nullptr;
}

}  // namespace

Addresses::Pointer Addresses::operator()(const Buffer& buffer) const {
  using enum Buffer::Kind;
  std::byte* const start = buffer.kind == kInput     ? inputs[buffer.index]
                           : buffer.kind == kOutput  ? outputs[buffer.index]
                           : buffer.kind == kScratch ? scratch[buffer.index]
                           : buffer.kind == kFault   ? fault
                                                     : buffer.address;
  return {start + buffer.offset, buffer.holds_halves()};
}

GpuRole GpuRoleOf(const OpDef& op) {
  const GpuOp* row = FindGpuOp(op);
  return op.has(kView) ? GpuRole::kMove : row != nullptr ? row->role : GpuRole::kArithmetic;
}

gpu::Convert Recast(int64_t count, gpu::FloatArray from, gpu::FloatArray to) {
  const auto number = [](gpu::FloatArray array) { return array.is_half ? gpu::Number::kHalf : gpu::Number::kFloat32; };
  return {static_cast<int>(count), number(from), number(to), from.address, to.address};
}

bool HasGpuKernel(const OpDef& op) { return op.has(kView) || FindGpuOp(op) != nullptr; }

std::optional<GpuKernel> PrepareGpuKernel(NodeState& state, Gpu& gpu, HalfOperands halves) {
  const OpDef& op = *state.node->op;
  if (!HasGpuKernel(op)) return std::nullopt;
  GpuKernel kernel{.is_view = op.has(kView) && halves.inputs[0] == halves.outputs[0],
                   .reads = std::vector<bool>(state.inputs.size()),
                   .writes = std::vector<bool>(state.outputs.size()),
                   .halves = std::move(halves)};
  try {
    Infer(state);
    if (state.lacked_value) return std::nullopt;
    Builder builder(state, gpu, kernel);
    builder.Output(0);  // No kernel has to deal with an empty result.
    if (kernel.is_view) {
      builder.Input(0);
    } else if (op.has(kView)) {
      builder.Recast(builder.shape(0).size(), builder.Input(0), builder.Output(0));
    } else {
      FindGpuOp(op)->build(builder);
    }
    return kernel;
  } catch (const Declined&) {
    return std::nullopt;
  } catch (const ValueNotKnownYet&) {
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    return std::nullopt;
  }
}

}  // namespace tensorctl
