#include "kernels/cuda/libraries.h"

#include <dlfcn.h>

#include "lib/base/error.h"

namespace tensorctl::cuda {
namespace {

void* FindFunction(std::string_view title, const std::string& file, const char* name) {
  void* library = dlopen(file.c_str(), RTLD_LAZY);
  if (library == nullptr)
    FailUnsupported("{} cannot be loaded ({}); install it, or add its folder to LD_LIBRARY_PATH", title, dlerror());
  void* function = dlsym(library, name);
  if (function == nullptr) FailUnsupported("{} is too old: {} has no {}", title, file, name);
  return function;
}

[[noreturn]] void FailOnGpu(const char* doing, const char* cause) {
  Fail(ErrorKind::kResource, "{} failed on the GPU: {}", doing, cause);
}

}  // namespace

void* BlasFunction(const char* name) {
  return FindFunction("cuBLASLt", fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR), name);
}

void* DnnFunction(const char* name) { return FindFunction("cuDNN", fmt::format("libcudnn.so.{}", CUDNN_MAJOR), name); }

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
