// What the ops that only move elements share.
#pragma once

#include <vector>

#include "kernels/cpu/strided_copy.h"
#include "lib/ops/op.h"

namespace tensorctl {

using cpu::Layout;
using cpu::StridedCopy;

// A kernel that is nothing but copies, made in order. A GPU finds them with Kernel::target and makes the same ones.
struct Moves {
  static constexpr int kZero = -1;    // Sources other than an input: a scalar zero,
  static constexpr int kOutput = -2;  // and what earlier copies wrote.

  struct Move {
    int input;
    int output;
    StridedCopy copy;
  };

  std::vector<Move> moves;

  void operator()(RunContext& r) const {
    for (const auto& [input, output, copy] : moves) {
      Tensor& out = r.output(output);
      if (input == kZero) {
        copy.Run(Tensor::Zeros(out.dtype(), {}), out);
      } else {
        copy.Run(input == kOutput ? out : r.input(input), out);
      }
    }
  }
};

// Fills output 0 from input 0.
inline Kernel CopyKernel(StridedCopy copy) { return Moves{{{0, 0, std::move(copy)}}}; }

}  // namespace tensorctl
