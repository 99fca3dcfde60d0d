#include "lib/ops/fused/attention.h"

#include "lib/ops/fused/elementwise.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

const AttentionParameters& AttentionOf(const NodeContext& c) { return *c.node().ParametersAs<AttentionParameters>(); }

void InferAttention(InferContext& c) { c.set_shape(0, AttentionOf(c).shape); }

Kernel AttentionCpu(const PrepareContext& c) { return KernelOfFloatPlan(cpu::AttentionPlan(AttentionOf(c).layout)); }

double AttentionFlops(const PrepareContext& c) { return AttentionOf(c).layout.flops(); }

constexpr OpDef kOps[] = {
    {"@Attention", "query: float32; key: float32; value: float32; operands: N * float32", "output: float32", "N: int",
     InferAttention, AttentionCpu, 0, 0, AttentionFlops},
};

}  // namespace

std::string AttentionParameters::Describe() const {
  return fmt::format("{} heads, {} queries, {} keys; before: {}; after: {}", layout.heads, layout.queries, layout.keys,
                     ToString(layout.before), ToString(layout.after));
}

std::span<const OpDef> AttentionOps() { return kOps; }

}  // namespace tensorctl
