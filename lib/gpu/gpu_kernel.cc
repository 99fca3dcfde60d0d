#include "lib/gpu/gpu_kernel.h"

#include <algorithm>

#include "lib/gpu/builder.h"
#include "lib/ops/core/evaluate.h"

namespace tensorctl {
namespace {

const GpuOp* FindGpuOp(const OpDef& op) {
  for (const std::span<const GpuOp> table : {GpuArrayOps(), GpuMathOps(), GpuMatMulOps(), GpuImageOps()}) {
    for (const GpuOp& row : table) {
      if (op.Is(row.op)) return &row;
    }
  }
  return nullptr;
}

}  // namespace

Addresses::Pointer Addresses::operator()(const Buffer& buffer) const {
  switch (buffer.kind) {
    case Buffer::Kind::kInput:
      return {inputs[buffer.index]};
    case Buffer::Kind::kOutput:
      return {outputs[buffer.index]};
    case Buffer::Kind::kScratch:
      return {scratch[buffer.index]};
    case Buffer::Kind::kFault:
      return {fault};
    default:
      return {buffer.address};
  }
}

bool HasGpuKernel(const OpDef& op) { return op.has(kView) || FindGpuOp(op) != nullptr; }

std::optional<GpuKernel> PrepareGpuKernel(NodeState& state, Gpu& gpu) {
  const OpDef& op = *state.node->op;
  if (!HasGpuKernel(op)) return std::nullopt;
  GpuKernel kernel{.is_view = op.has(kView),
                   .reads = std::vector<bool>(state.inputs.size()),
                   .writes = std::vector<bool>(state.outputs.size())};
  try {
    Infer(state);
    if (state.lacked_value) return std::nullopt;
    Builder builder(state, gpu, kernel);
    builder.Output(0);  // No kernel has to deal with an empty result.
    if (kernel.is_view) {
      builder.Input(0);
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
