#include "kernels/cuda/libraries.h"

#include "lib/base/error.h"

namespace tensorctl::cuda {
namespace {

[[noreturn]] void FailOnGpu(const char* doing, const char* cause) {
  Fail(ErrorKind::kResource, "{} failed on the GPU: {}", doing, cause);
}

}  // namespace

void* BlasFunction(const char* name) {
  return LibraryFunction("cuBLASLt", fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR), name);
}

void* DnnFunction(const char* name) {
  return LibraryFunction("cuDNN", fmt::format("libcudnn.so.{}", CUDNN_MAJOR), name);
}

void Check(cudaError_t status, const char* doing) {
  if (status != cudaSuccess) FailOnGpu(doing, cudaGetErrorString(status));
}

void Check(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS) FailOnGpu(doing, TENSORCTL_BLAS(cublasLtGetStatusName)(status));
}

void Check(cudnnStatus_t status, const char* doing) {
  if (status != CUDNN_STATUS_SUCCESS) FailOnGpu(doing, TENSORCTL_DNN(cudnnGetErrorString)(status));
}

}  // namespace tensorctl::cuda
