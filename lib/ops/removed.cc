#include "lib/ops/removed.h"

#include <algorithm>

namespace tensorctl {

// Their successors took batches as they were, and so dropped the word.
std::string_view SuccessorOf(std::string_view op) {
  constexpr std::string_view kPrefix = "Batch";
  constexpr std::string_view kRemoved[] = {"BatchCholesky",
                                           "BatchCholeskyGrad",
                                           "BatchFFT",
                                           "BatchFFT2D",
                                           "BatchFFT3D",
                                           "BatchIFFT",
                                           "BatchIFFT2D",
                                           "BatchIFFT3D",
                                           "BatchMatrixBandPart",
                                           "BatchMatrixDeterminant",
                                           "BatchMatrixDiag",
                                           "BatchMatrixDiagPart",
                                           "BatchMatrixInverse",
                                           "BatchMatrixSetDiag",
                                           "BatchMatrixSolve",
                                           "BatchMatrixSolveLs",
                                           "BatchMatrixTriangularSolve",
                                           "BatchSelfAdjointEigV2",
                                           "BatchSvd"};
  const auto* found = std::ranges::find(kRemoved, op);
  return found != std::end(kRemoved) ? found->substr(kPrefix.size()) : "";
}

}  // namespace tensorctl
