// A CUDA stream on the calling thread's card. Its recordings are CUDA graphs.
#pragma once

#include "kernels/cuda/libraries.h"
#include "kernels/gpu/backend.h"

namespace tensorctl::cuda {

class CudaStream : public gpu::Stream {
 public:
  CudaStream();

  void Enqueue(const gpu::Launch& launch) override;
  void Transfer(gpu::Direction direction, const void* from, void* to, size_t bytes) override;
  void Wait() override;
  bool Replay(const gpu::Recording& recording) override;
  double Time(const gpu::Recording& recording) override;

  cudaStream_t get() const { return stream_.get(); }
  // Threads must not share these, so each stream has its own. They are made on first use, which is never recorded.
  cublasLtHandle_t blas();
  cudnnHandle_t dnn();

 private:
  bool BeginRecording() override;
  std::unique_ptr<gpu::Recording> EndRecording() override;

  Owned<cudaStream_t> stream_;
  Owned<cublasLtHandle_t> blas_;
  Owned<cudnnHandle_t> dnn_;
};

gpu::Algorithms FindAlgorithms(CudaStream& stream, const gpu::Gemm& gemm, gpu::Precision precision);
gpu::Algorithms FindAlgorithms(CudaStream& stream, const gpu::Convolution& convolution, gpu::Precision precision);

}  // namespace tensorctl::cuda
