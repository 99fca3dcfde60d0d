// Products on cuBLASLt, which computes D = epilogue(alpha * A * B + beta * C + bias). C is the residual.
#include "kernels/cuda/cuda.h"
#include "kernels/cuda/stream.h"

namespace tensorctl::cuda {
namespace {

constexpr const char* kDoing = "a cuBLASLt gemm";
constexpr uint64_t kLargestWorkspace = 32 << 20;  // What cuBLAS recommends for Hopper.
constexpr int kCandidates = 8;

bool IsHalf(gpu::Precision precision) { return precision == gpu::Precision::kFloat16; }

// The value's type must be the one that the header gives for the attribute.
template <class Handle, class Attribute, class T>
void Set(cublasStatus_t (*set)(Handle, Attribute, const void*, size_t), const Owned<Handle>& handle,
         Attribute attribute, T value) {
  Check(set(handle.get(), attribute, &value, sizeof(T)), kDoing);  // NOLINT(bugprone-sizeof-expression)
}

Owned<cublasLtMatrixLayout_t> LayoutOf(const gpu::Matrices& matrices, int64_t batch, gpu::Precision precision) {
  auto layout = Make(kDoing, TENSORCTL_BLAS(cublasLtMatrixLayoutCreate), TENSORCTL_BLAS(cublasLtMatrixLayoutDestroy),
                     IsHalf(precision) ? CUDA_R_16F : CUDA_R_32F, matrices.rows, matrices.columns, matrices.leading);
  if (batch == 1) return layout;
  const auto set = TENSORCTL_BLAS(cublasLtMatrixLayoutSetAttribute);
  Set(set, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
  Set(set, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{matrices.batch_stride});
  return layout;
}

// The bias has the type of the result.
Owned<cublasLtMatmulDesc_t> OperationOf(const gpu::Gemm& gemm, gpu::Precision precision, const void* bias) {
  const cublasComputeType_t compute =
      precision == gpu::Precision::kTensorFloat32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  auto operation = Make(kDoing, TENSORCTL_BLAS(cublasLtMatmulDescCreate), TENSORCTL_BLAS(cublasLtMatmulDescDestroy),
                        compute, CUDA_R_32F);
  const auto set = TENSORCTL_BLAS(cublasLtMatmulDescSetAttribute);
  const auto transposition = [](const gpu::Matrices& m) -> int32_t {
    return m.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  Set(set, operation, CUBLASLT_MATMUL_DESC_TRANSA, transposition(gemm.first));
  Set(set, operation, CUBLASLT_MATMUL_DESC_TRANSB, transposition(gemm.second));
  const gpu::Fusion& fusion = gemm.fusion;
  uint32_t epilogue = fusion.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (fusion.activation == FloatFunction::kRelu)
    epilogue = fusion.has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (fusion.activation == FloatFunction::kGeluTanh)
    epilogue = fusion.has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  Set(set, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  if (fusion.has_bias) Set(set, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  return operation;
}

Owned<cublasLtMatmulPreference_t> PreferenceFor(const gpu::Gemm& gemm, gpu::Precision precision) {
  auto preference =
      Make(kDoing, TENSORCTL_BLAS(cublasLtMatmulPreferenceCreate), TENSORCTL_BLAS(cublasLtMatmulPreferenceDestroy));
  const auto set = TENSORCTL_BLAS(cublasLtMatmulPreferenceSetAttribute);
  Set(set, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kLargestWorkspace);
  // The other schemes for a split depth add up its parts in float16.
  if (IsHalf(precision))
    Set(set, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  // Only the first matrix of a batch starts where its tensor does.
  const auto alignment = [&](const gpu::Matrices& m) {
    const auto bytes = static_cast<uint32_t>(gemm.batch > 1 ? m.batch_stride * (IsHalf(precision) ? 2 : 4) : 0) |
                       uint32_t{gpu::kAlignment};
    return bytes & -bytes;
  };
  Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(gemm.first));
  Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(gemm.second));
  Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(gemm.out));
  Set(set, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(gemm.out));
  return preference;
}

struct DescribedGemm {
  DescribedGemm(const gpu::Gemm& gemm, gpu::Precision precision)
      : gemm(gemm),
        precision(precision),
        first(LayoutOf(gemm.first, gemm.batch, precision)),
        second(LayoutOf(gemm.second, gemm.batch, precision)),
        out(LayoutOf(gemm.out, gemm.batch, precision)) {}

  gpu::Gemm gemm;
  gpu::Precision precision;
  Owned<cublasLtMatrixLayout_t> first;
  Owned<cublasLtMatrixLayout_t> second;
  Owned<cublasLtMatrixLayout_t> out;
};

class BlasAlgorithm : public gpu::Algorithm {
 public:
  BlasAlgorithm(const Traits& traits, DescribedGemm problem, const cublasLtMatmulAlgo_t& choice)
      : Algorithm(traits), problem_(std::move(problem)), choice_(choice) {}

  // With a beta of zero, C is not read.
  void Enqueue(gpu::Stream& any_stream, const gpu::Operands& operands) const override {
    auto& stream = static_cast<CudaStream&>(any_stream);
    const auto& [gemm, precision, first, second, out] = problem_;
    const bool adds = gemm.fusion.has_residual;
    const float alpha = 1;
    const float beta = adds ? 1 : 0;
    Check(TENSORCTL_BLAS(cublasLtMatmul)(stream.blas(), OperationOf(gemm, precision, operands.bias.address).get(),
                                         &alpha, operands.first.address, first.get(), operands.second.address,
                                         second.get(), &beta, (adds ? operands.residual : operands.out).address,
                                         out.get(), operands.out.address, out.get(), &choice_, operands.workspace,
                                         traits.workspace_bytes, stream.get()),
          kDoing);
  }

 private:
  DescribedGemm problem_;
  cublasLtMatmulAlgo_t choice_;
};

bool AddsOutOfPlace(const cublasLtMatmulAlgo_t& algorithm) {
  int32_t is_supported = 0;
  size_t written = 0;
  return TENSORCTL_BLAS(cublasLtMatmulAlgoCapGetAttribute)(&algorithm, CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT,
                                                           &is_supported, sizeof(is_supported),
                                                           &written) == CUBLAS_STATUS_SUCCESS &&
         is_supported != 0;
}

cublasStatus_t AddCandidates(cublasLtHandle_t blas, const DescribedGemm& problem, gpu::Algorithms& found) {
  // The search does not read the bias; it only looks at how the address is aligned.
  alignas(gpu::kAlignment) static constexpr float kAnyBias = 0;
  const auto& [gemm, precision, first, second, out] = problem;
  cublasLtMatmulHeuristicResult_t ranking[kCandidates] = {};
  int count = 0;
  const cublasStatus_t status = TENSORCTL_BLAS(cublasLtMatmulAlgoGetHeuristic)(
      blas, OperationOf(gemm, precision, &kAnyBias).get(), first.get(), second.get(), out.get(), out.get(),
      PreferenceFor(gemm, precision).get(), kCandidates, ranking, &count);
  for (const auto& candidate : std::span(ranking, status == CUBLAS_STATUS_SUCCESS ? count : 0)) {
    if (candidate.state != CUBLAS_STATUS_SUCCESS) continue;
    const gpu::Algorithm::Traits traits{.fuses = gemm.fusion != gpu::Fusion(),
                                        .workspace_bytes = candidate.workspaceSize,
                                        .rounding = precision,
                                        .adds_out_of_place = AddsOutOfPlace(candidate.algo)};
    found.push_back(std::make_shared<BlasAlgorithm>(traits, problem, candidate.algo));
  }
  return status;
}

}  // namespace

gpu::Algorithms FindAlgorithms(CudaStream& stream, const gpu::Gemm& gemm, gpu::Precision precision) {
  DescribedGemm problem(gemm, precision);
  gpu::Algorithms found;
  if (gemm.fusion != gpu::Fusion()) AddCandidates(stream.blas(), problem, found);
  problem.gemm.fusion = {};
  const cublasStatus_t status = AddCandidates(stream.blas(), problem, found);
  if (found.empty()) Check(status, kDoing);
  return found;
}

void Vet(const gpu::Gemm& gemm) {
  for (const auto precision : {gpu::Precision::kFloat32, gpu::Precision::kTensorFloat32, gpu::Precision::kFloat16}) {
    const DescribedGemm problem(gemm, precision);
    OperationOf(gemm, precision, nullptr);
    PreferenceFor(gemm, precision);
  }
}

}  // namespace tensorctl::cuda
