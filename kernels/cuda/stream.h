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
  std::unique_ptr<gpu::Recording> Record(FunctionRef<void()> enqueue) override;
  void Replay(const gpu::Recording& recording) override;

  cudaStream_t get() const { return stream_.get(); }
  // Threads must not share these, so each stream has its own. They are made up front, since that is not allowed
  // while recording.
  cublasLtHandle_t blas() const { return blas_.get(); }
  cudnnHandle_t dnn() const { return dnn_.get(); }

 private:
  Owned<cudaStream_t> stream_;
  Owned<cublasLtHandle_t> blas_;
  Owned<cudnnHandle_t> dnn_;
};

// Null if the library cannot do it.
std::shared_ptr<const gpu::Routine> PrepareRoutine(const CudaStream& stream, const gpu::Gemm& gemm,
                                                   gpu::Precision precision);
std::shared_ptr<const gpu::Routine> PrepareRoutine(const CudaStream& stream, const gpu::Convolution& convolution,
                                                   gpu::Precision precision);

}  // namespace tensorctl::cuda
