// What the ops that only move elements share.
#pragma once

#include <vector>

#include "kernels/cpu/strided_copy.h"
#include "lib/ops/op.h"

namespace tensorctl {

using cpu::Layout;
using cpu::StridedCopy;

// Fills output 0 from input 0.
inline Kernel CopyKernel(StridedCopy copy) {
  return [copy = std::move(copy)](RunContext& r) { copy.Run(r.input(0), r.output(0)); };
}

}  // namespace tensorctl
