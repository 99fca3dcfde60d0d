// "@Attention" stands for two matmuls with a softmax between them, and for the transposes, masks and scales around
// those; see kernels/cpu/attention.h.
#pragma once

#include "kernels/cpu/attention.h"
#include "lib/ops/core/op_def.h"

namespace tensorctl {

// A GPU keeps a tile of each head in shared memory, and has no program after the softmax.
inline constexpr int64_t kDeepestAttentionOnGpu = 128;

struct AttentionParameters : OpParameters {
  std::string Describe() const override;

  cpu::AttentionLayout layout;
  Shape shape;
};

}  // namespace tensorctl
