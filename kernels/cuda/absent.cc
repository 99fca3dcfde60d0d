// What a build without CUDA answers.
#include "kernels/cuda/cuda.h"

namespace tensorctl::cuda {
namespace {

constexpr std::string_view kProblem = "this build has no CUDA back end; build it where CUDA and cuDNN are installed";

}  // namespace

Installation Survey() { return {{{"back end", "", std::string(kProblem)}}}; }

gpu::Backend& Open(int /*card*/) { FailUnsupported("{}", kProblem); }

void Vet(const gpu::Gemm& /*gemm*/) { FailUnsupported("{}", kProblem); }
void Vet(const gpu::Convolution& /*convolution*/) { FailUnsupported("{}", kProblem); }

}  // namespace tensorctl::cuda
