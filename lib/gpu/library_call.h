// Has a library compute a matmul or convolution. A refusal is never fatal: each algorithm that is refused, whether when
// it is asked for or when it is called, gives way to the next, and the last of them to a plain kernel of ours.
#pragma once

#include "lib/gpu/builder.h"

namespace tensorctl {

struct ProductBuffers {
  Buffer first;
  Buffer second;
  Buffer out;
  Buffer bias;
  Buffer residual;
};

// `finish`, if there is one, follows whenever `out` has only the bare sums.
void CallLibrary(Builder& b, const gpu::Gemm& gemm, const ProductBuffers& buffers, const GpuCommand& finish = nullptr);
void CallLibrary(Builder& b, const gpu::Convolution& convolution, const ProductBuffers& buffers,
                 const GpuCommand& finish);

}  // namespace tensorctl
