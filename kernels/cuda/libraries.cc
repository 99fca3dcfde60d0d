#include "kernels/cuda/libraries.h"

#include <dlfcn.h>

#include <filesystem>

#include "lib/base/error.h"

namespace tensorctl::cuda {
namespace {

[[noreturn]] void FailOnGpu(const char* doing, const char* cause) {
  Fail(ErrorKind::kResource, "{} failed on the GPU: {}", doing, cause);
}

// libcudnn only forwards to other libraries, and aborts if one of them is missing. It looks beside itself too.
void RequireDnnParts(const void* function) {
  Dl_info found = {};
  dladdr(function, &found);
  for (const char* part : {"graph", "ops", "cnn", "heuristic", "engines_precompiled", "engines_runtime_compiled"}) {
    const std::string name = fmt::format("libcudnn_{}.so.{}", part, CUDNN_MAJOR);
    const std::filesystem::path beside = std::filesystem::path(found.dli_fname).replace_filename(name);
    FindLibraryFunction("cuDNN's " + name, exists(beside) ? beside.string() : name, "cudnnGetVersion");
  }
}

}  // namespace

void* BlasFunction(const char* name) {
  return LibraryFunction("cuBLASLt", fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR), name);
}

void* DnnFunction(const char* name) {
  void* function = LibraryFunction("cuDNN", fmt::format("libcudnn.so.{}", CUDNN_MAJOR), name);
  [[maybe_unused]] static const bool kIsWhole = (RequireDnnParts(function), true);
  return function;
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
