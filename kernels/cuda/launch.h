// Starts one of our own kernels.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/gpu/kernels.h"

namespace tensorctl::cuda {

// Once for each card: without asking, a block gets only 48 KiB.
cudaError_t AllowSharedMemory();

cudaError_t StartKernel(const gpu::Launch& launch, cudaStream_t stream);

}  // namespace tensorctl::cuda
