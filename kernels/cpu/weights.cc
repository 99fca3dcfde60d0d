#include "kernels/cpu/weights.h"

#include <algorithm>
#include <cstring>

#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

// Steps [first, end) of the depth, for every panel.
void PackSteps(const MatrixView& matrix, int64_t first, int64_t end, float* panels) {
  const PanelShape shape = PanelShapeOfTarget();
  for (int64_t column = 0; column < matrix.columns; column += shape.width) {
    const int64_t count = std::min(shape.width, matrix.columns - column);
    const int64_t width = CeilDiv(count, shape.lanes) * shape.lanes;
    for (int64_t step = first; step < end; ++step) {
      float* to = panels + column * matrix.depth + step * width;
      const std::byte* from = matrix.Block(step, 1, column, count).data;
      if (matrix.column_stride == 1) {
        std::memcpy(to, from, count * sizeof(float));
      } else {
        for (int64_t i = 0; i < count; ++i)
          std::memcpy(to + i, from + i * matrix.column_stride * sizeof(float), sizeof(float));
      }
      std::fill(to + count, to + width, 0.0F);
    }
  }
}

// A cache line of a transposed source, and few enough rows of a plain one to stay in the TLB.
constexpr int64_t kStepsAtOnce = 16;

}  // namespace

int64_t PackedColumns(int64_t columns) {
  const int64_t lanes = PanelShapeOfTarget().lanes;
  return CeilDiv(columns, lanes) * lanes;
}

void PackPanels(const MatrixView& matrix, float* panels) { PackSteps(matrix, 0, matrix.depth, panels); }

void PackAllPanels(const MatrixView& matrix, float* panels) {
  ParallelFor(CeilDiv(matrix.depth, kStepsAtOnce), static_cast<double>(kStepsAtOnce * matrix.columns),
              [&](int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i)
                  PackSteps(matrix, i * kStepsAtOnce, std::min((i + 1) * kStepsAtOnce, matrix.depth), panels);
              });
}

const float* Weights::Panels(bool now) const {
  if (!now && !was_used_.load(std::memory_order_relaxed) && !was_used_.exchange(true)) return nullptr;
  std::call_once(packing_, [&] {
    panels_ = AllocatePages(matrix_.depth * PackedColumns(matrix_.columns) * sizeof(float));
    PackAllPanels(matrix_, reinterpret_cast<float*>(panels_.get()));
    ReleaseSource();
  });
  return reinterpret_cast<const float*>(panels_.get());
}

void Weights::ReleaseSource() const {
  if (source_.memory() == Memory::kMappedFile) ReleaseMappedPages(source_.bytes(), source_.byte_size());
}

}  // namespace tensorctl::cpu
