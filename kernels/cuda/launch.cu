// How indexes are dealt to threads. This is all the device code that the emulator does not run too.
#include <cuda_runtime.h>

#include "kernels/cuda/launch.h"

namespace tensorctl::cuda {
namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kThreads = 256;

// Every lane gets the result, to the bit, since each pair combines the same two values.
__device__ float FoldWarp(gpu::Folding how, float value) {
  for (unsigned distance = kWarp / 2; distance > 0; distance /= 2)
    value = gpu::Combined(how, value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

// The threads of a block. The functions are also marked for the host only because the bodies that call them are.
struct BlockTeam {
  gpu::Member member;
  float* warp_results;  // Shared.

  template <class Visit>
  TENSORCTL_PORTABLE void ForEach(int count, const Visit& visit) const {
    member.ForEach(count, visit);
  }

  template <class Term>
  TENSORCTL_PORTABLE float Fold(gpu::Folding how, int count, const Term& term) const {
    float result = member.Fold(how, count, term);
#ifdef __CUDA_ARCH__
    result = FoldWarp(how, result);
    if (member.team_size == kWarp) return result;
    const unsigned lane = member.rank % kWarp;
    __syncthreads();  // Until all have read the results of the last fold.
    if (lane == 0) warp_results[member.rank / kWarp] = result;
    __syncthreads();
    result = FoldWarp(how, lane < member.team_size / kWarp ? warp_results[lane] : gpu::NeutralOf(how));
#endif
    return result;
  }
};

// Without __grid_constant__, indexing the body's arrays would copy it for each thread.
template <class Body>
__global__ void __launch_bounds__(kThreads) ThreadPerIndex(const __grid_constant__ Body body) {
  const unsigned index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= static_cast<unsigned>(body.count)) return;
  if constexpr (gpu::kHasTeams<Body>) {
    body(static_cast<int>(index), gpu::Member());
  } else {
    body(static_cast<int>(index));
  }
}

template <class Body>
__global__ void __launch_bounds__(gpu::kLargestTeam) BlockPerIndex(const __grid_constant__ Body body) {
  __shared__ float warp_results[gpu::kLargestTeam / kWarp];
  body(static_cast<int>(blockIdx.x), BlockTeam{{threadIdx.x, blockDim.x}, warp_results});
}

template <class Body>
cudaError_t Start(const Body& body, cudaStream_t stream) {
  void* arguments[] = {const_cast<Body*>(&body)};
  const auto count = static_cast<unsigned>(body.count);
  if constexpr (gpu::kHasTeams<Body>) {
    if (body.team_size > 1) return cudaLaunchKernel(BlockPerIndex<Body>, count, body.team_size, arguments, 0, stream);
  }
  return cudaLaunchKernel(ThreadPerIndex<Body>, (count + kThreads - 1) / kThreads, kThreads, arguments, 0, stream);
}

}  // namespace

cudaError_t StartKernel(const gpu::Launch& launch, cudaStream_t stream) {
  return std::visit([stream](const auto& body) { return Start(body, stream); }, launch);
}

}  // namespace tensorctl::cuda
