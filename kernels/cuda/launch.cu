// How indexes are dealt to threads, and how a team's members meet. This is all the device code that the emulator does
// not run too.
#include <cuda_runtime.h>
#include <mma.h>

#include "kernels/cuda/launch.h"

namespace tensorctl::cuda {
namespace {

using gpu::kWarp;

constexpr unsigned kThreads = 256;

// The threads along x of a block. The functions are also marked for the host only because the bodies that call them
// are.
struct Team : gpu::Member {
  void* shared;

  template <class Visit>
  TENSORCTL_PORTABLE void Phase(int count, const Visit& visit) const {
    ForEach(count, visit);
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }

  template <class How, class Term>
  TENSORCTL_PORTABLE auto Fold(const How& how, int count, const Term& term) const {
    auto result = Member::Fold(how, count, term);
#ifdef __CUDA_ARCH__
    if (team_size == 1) return result;
    result = FoldWarp(how, result);
    if (team_size == kWarp) return result;
    auto* const warp_results = static_cast<decltype(result)*>(shared);
    const unsigned lane = rank % kWarp;
    __syncthreads();  // Until all have read the results of the last fold.
    if (lane == 0) warp_results[rank / kWarp] = result;
    __syncthreads();
    result = how.Neutral();
    if (lane < team_size / kWarp) result = warp_results[lane];
    result = FoldWarp(how, result);
#endif
    return result;
  }

  // Every lane gets the result, since each pair combines the same two values.
  template <class How, class Value>
  __device__ static Value FoldWarp(const How& how, Value value) {
    for (unsigned distance = kWarp / 2; distance > 0; distance /= 2)
      value = how(value, value.Map([distance](float own) { return FromLane(own, distance); }));
    return value;
  }
  TENSORCTL_PORTABLE static float FromLane(float own, unsigned distance) {
#ifdef __CUDA_ARCH__
    own = __shfl_xor_sync(~0U, own, distance);
#endif
    return own;
  }

  // The warps share out the result's squares.
  TENSORCTL_PORTABLE void OnTensorCores(const gpu::TileProduct& product) const {
#ifdef __CUDA_ARCH__
    namespace wmma = nvcuda::wmma;
    constexpr int kSide = gpu::TileProduct::kStep;
    constexpr int kDepth = 8;
    const int across = product.columns / kSide;
    for (int square = rank / kWarp; square < product.rows / kSide * across; square += team_size / kWarp) {
      const int row = square / across * kSide;
      const int column = square % across * kSide;
      wmma::fragment<wmma::accumulator, kSide, kSide, kDepth, float> sums;
      if (product.accumulates) {
        wmma::load_matrix_sync(sums, product.out.At(row, column), product.out.stride, wmma::mem_row_major);
      } else {
        wmma::fill_fragment(sums, 0.0F);
      }
      for (int k = 0; k < product.depth; k += kDepth) {
        wmma::fragment<wmma::matrix_a, kSide, kSide, kDepth, wmma::precision::tf32, wmma::row_major> left;
        wmma::fragment<wmma::matrix_b, kSide, kSide, kDepth, wmma::precision::tf32, wmma::col_major> right;
        wmma::load_matrix_sync(left, product.left.At(row, k), product.left.stride);
        wmma::load_matrix_sync(right, product.right.At(column, k), product.right.stride);
        for (float& value : left.x) value = wmma::__float_to_tf32(value);
        for (float& value : right.x) value = wmma::__float_to_tf32(value);
        wmma::mma_sync(sums, left, right, sums);
      }
      wmma::store_matrix_sync(product.out.At(row, column), sums, product.out.stride, wmma::mem_row_major);
    }
    __syncthreads();
#endif
  }
};

// Without __grid_constant__, indexing the body's arrays would copy it for each thread.
template <class Body>
__global__ void __launch_bounds__(kThreads) ThreadPerIndex(const __grid_constant__ Body body) {
  const unsigned index = blockIdx.x * kThreads + threadIdx.x;
  if (index < static_cast<unsigned>(body.count)) body(static_cast<int>(index));
}

// Teams of a warp or less meet at no barrier, so several of them share a block.
template <class Body>
__global__ void __launch_bounds__(gpu::kLargestTeam, 1) TeamPerIndex(const __grid_constant__ Body body) {
  __shared__ gpu::Floats<2> warp_results[gpu::kLargestTeam / kWarp];
  const unsigned index = blockIdx.x * blockDim.y + threadIdx.y;
  if (index < static_cast<unsigned>(body.count))
    body(static_cast<int>(index), Team{{threadIdx.x, blockDim.x}, warp_results});
}

template <class Body>
__global__ void __launch_bounds__(Body::team_size, 1) BlockPerIndex(const __grid_constant__ Body body) {
  extern __shared__ __align__(128) unsigned char shared[];
  body(static_cast<int>(blockIdx.x), Team{{threadIdx.x, Body::team_size}, shared});
}

template <class Body>
cudaError_t Start(const Body& body, cudaStream_t stream) {
  void* arguments[] = {const_cast<Body*>(&body)};
  const auto count = static_cast<unsigned>(body.count);
  if constexpr (gpu::SharesMemory<Body>) {
    return cudaLaunchKernel(BlockPerIndex<Body>, count, Body::team_size, arguments, body.shared_bytes(), stream);
  } else if constexpr (gpu::HasTeams<Body>) {
    const unsigned teams = body.team_size <= kWarp ? kThreads / 2 / body.team_size : 1;
    return cudaLaunchKernel(TeamPerIndex<Body>, (count + teams - 1) / teams, dim3(body.team_size, teams), arguments, 0,
                            stream);
  } else {
    return cudaLaunchKernel(ThreadPerIndex<Body>, (count + kThreads - 1) / kThreads, kThreads, arguments, 0, stream);
  }
}

}  // namespace

cudaError_t AllowSharedMemory() {
  return cudaFuncSetAttribute(BlockPerIndex<gpu::Attention>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              gpu::kMostSharedBytes);
}

cudaError_t StartKernel(const gpu::Launch& launch, cudaStream_t stream) {
  return std::visit([stream](const auto& body) { return Start(body, stream); }, launch);
}

}  // namespace tensorctl::cuda
