// cuBLASLt and cuDNN, opened on first use so that no other command pays for them, and the checks of every status.
#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <type_traits>

#include "lib/base/shared_library.h"

namespace tensorctl::cuda {

// These refuse as unsupported if the library or the function is missing.
void* BlasFunction(const char* name);
void* DnnFunction(const char* name);

#define TENSORCTL_BLAS(name) TENSORCTL_LOADED(BlasFunction, name)
#define TENSORCTL_DNN(name) TENSORCTL_LOADED(DnnFunction, name)

// A failure is a resource error: "`doing` failed on the GPU: ...".
void Check(cudaError_t status, const char* doing);
void Check(cublasStatus_t status, const char* doing);
void Check(cudnnStatus_t status, const char* doing);

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// Makes a handle with `create(&handle, arguments...)`. Nothing can be done if destroying it fails.
template <class Status, class Handle, class... Parameters>
Owned<Handle> Make(const char* doing, Status (*create)(Handle*, Parameters...), Status (*destroy)(Handle),
                   std::type_identity_t<Parameters>... arguments) {
  Handle handle = nullptr;
  Check(create(&handle, arguments...), doing);
  return {handle, destroy};
}

}  // namespace tensorctl::cuda
