// Products on cuBLASLt, which computes D = epilogue(alpha * A * B + beta * C + bias). C is the residual.
#include "kernels/cuda/cuda.h"
#include "kernels/cuda/stream.h"

namespace tensorctl::cuda {
namespace {

constexpr const char* kDoing = "a cuBLASLt gemm";
constexpr uint64_t kLargestWorkspace = 32 << 20;  // What cuBLAS recommends for Hopper.

// The value's type must be the one that the header gives for the attribute.
template <class Handle, class Attribute, class T>
void Set(cublasStatus_t (*set)(Handle, Attribute, const void*, size_t), const Owned<Handle>& handle,
         Attribute attribute, T value) {
  Check(set(handle.get(), attribute, &value, sizeof(T)), kDoing);  // NOLINT(bugprone-sizeof-expression)
}

Owned<cublasLtMatrixLayout_t> LayoutOf(const gpu::Matrices& matrices, int64_t batch) {
  auto layout = Make(kDoing, TENSORCTL_BLAS(cublasLtMatrixLayoutCreate), TENSORCTL_BLAS(cublasLtMatrixLayoutDestroy),
                     CUDA_R_32F, matrices.rows, matrices.columns, matrices.leading);
  if (batch == 1) return layout;
  const auto set = TENSORCTL_BLAS(cublasLtMatrixLayoutSetAttribute);
  Set(set, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
  Set(set, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{matrices.batch_stride});
  return layout;
}

Owned<cublasLtMatmulDesc_t> OperationOf(const gpu::Gemm& gemm, gpu::Precision precision, const float* bias) {
  const cublasComputeType_t compute = precision == gpu::Precision::kFloat32   ? CUBLAS_COMPUTE_32F
                                      : precision == gpu::Precision::kFloat16 ? CUBLAS_COMPUTE_32F_FAST_16F
                                                                              : CUBLAS_COMPUTE_32F_FAST_TF32;
  auto operation = Make(kDoing, TENSORCTL_BLAS(cublasLtMatmulDescCreate), TENSORCTL_BLAS(cublasLtMatmulDescDestroy),
                        compute, CUDA_R_32F);
  const auto set = TENSORCTL_BLAS(cublasLtMatmulDescSetAttribute);
  const auto transposition = [](const gpu::Matrices& m) -> int32_t {
    return m.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  Set(set, operation, CUBLASLT_MATMUL_DESC_TRANSA, transposition(gemm.first));
  Set(set, operation, CUBLASLT_MATMUL_DESC_TRANSB, transposition(gemm.second));
  const gpu::Fusion& fusion = gemm.fusion;
  const uint32_t epilogue = fusion.has_bias ? (fusion.has_relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                                            : (fusion.has_relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT);
  Set(set, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  if (fusion.has_bias) Set(set, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, static_cast<const void*>(bias));
  return operation;
}

Owned<cublasLtMatmulPreference_t> PreferenceFor(const gpu::Gemm& gemm) {
  auto preference =
      Make(kDoing, TENSORCTL_BLAS(cublasLtMatmulPreferenceCreate), TENSORCTL_BLAS(cublasLtMatmulPreferenceDestroy));
  const auto set = TENSORCTL_BLAS(cublasLtMatmulPreferenceSetAttribute);
  Set(set, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kLargestWorkspace);
  // Only the first matrix of a batch starts where its tensor does.
  const auto alignment = [&](const gpu::Matrices& m) {
    const auto bytes =
        static_cast<uint32_t>(gemm.batch > 1 ? m.batch_stride * sizeof(float) : 0) | uint32_t{gpu::kAlignment};
    return bytes & -bytes;
  };
  Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(gemm.first));
  Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(gemm.second));
  Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(gemm.out));
  Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(gemm.out));
  return preference;
}

class BlasGemm : public gpu::Routine {
 public:
  BlasGemm(const gpu::Gemm& gemm, gpu::Precision precision)
      : gemm_(gemm),
        precision_(precision),
        first_(LayoutOf(gemm.first, gemm.batch)),
        second_(LayoutOf(gemm.second, gemm.batch)),
        out_(LayoutOf(gemm.out, gemm.batch)) {}

  // With the fusion if that can be had.
  bool ChooseAlgorithm(cublasLtHandle_t blas) {
    fuses_ = FindAlgorithm(blas);
    if (!fuses_) gemm_.fusion = {};
    return fuses_ || FindAlgorithm(blas);
  }

  size_t workspace_bytes() const override { return choice_.workspaceSize; }

  bool Enqueue(gpu::Stream& any_stream, const gpu::Operands& operands) const override {
    const auto& stream = static_cast<CudaStream&>(any_stream);
    const bool adds = gemm_.fusion.has_residual;
    const float alpha = 1;
    const float beta = adds ? 1 : 0;
    Check(TENSORCTL_BLAS(cublasLtMatmul)(stream.blas(), OperationOf(gemm_, precision_, operands.bias).get(), &alpha,
                                         operands.first, first_.get(), operands.second, second_.get(), &beta,
                                         adds ? operands.residual : operands.out, out_.get(), operands.out, out_.get(),
                                         &choice_.algo, operands.workspace, workspace_bytes(), stream.get()),
          kDoing);
    return fuses_;
  }

 private:
  bool FindAlgorithm(cublasLtHandle_t blas) {
    // The search does not read the bias; it only looks at how the address is aligned.
    alignas(gpu::kAlignment) static constexpr float kAnyBias = 0;
    int count = 0;
    const cublasStatus_t status = TENSORCTL_BLAS(cublasLtMatmulAlgoGetHeuristic)(
        blas, OperationOf(gemm_, precision_, &kAnyBias).get(), first_.get(), second_.get(), out_.get(), out_.get(),
        PreferenceFor(gemm_).get(), 1, &choice_, &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    Check(status, kDoing);
    return count > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  gpu::Gemm gemm_;
  gpu::Precision precision_;
  Owned<cublasLtMatrixLayout_t> first_;
  Owned<cublasLtMatrixLayout_t> second_;
  Owned<cublasLtMatrixLayout_t> out_;
  cublasLtMatmulHeuristicResult_t choice_ = {};
  bool fuses_ = false;
};

}  // namespace

std::shared_ptr<const gpu::Routine> PrepareRoutine(const CudaStream& stream, const gpu::Gemm& gemm,
                                                   gpu::Precision precision) {
  auto routine = std::make_shared<BlasGemm>(gemm, precision);
  return routine->ChooseAlgorithm(stream.blas()) ? routine : nullptr;
}

void Vet(const gpu::Gemm& gemm) {
  for (const auto precision : {gpu::Precision::kFloat32, gpu::Precision::kTensorFloat32, gpu::Precision::kFloat16}) {
    const BlasGemm routine(gemm, precision);
    OperationOf(gemm, precision, nullptr);
  }
  PreferenceFor(gemm);
}

}  // namespace tensorctl::cuda
