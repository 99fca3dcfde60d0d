#include "kernels/cpu/weights.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/simd/nonzeros.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

// Steps [first, end) of the depth, for every panel.
void PackSteps(const MatrixView& matrix, int64_t first, int64_t end, float* panels) {
  const PanelShape shape = PanelShapeOfTarget();
  for (int64_t column = 0; column < matrix.columns; column += shape.width) {
    const int64_t count = std::min(shape.width, matrix.columns - column);
    const int64_t width = CeilDiv(count, shape.lanes) * shape.lanes;
    float* panel = panels + column * matrix.depth + first * width;
    const MatrixView part = matrix.Block(first, end - first, column, count);
    if (matrix.column_stride == 1) {
      CopyToPanel(part.data, part.depth_stride, part.depth, count, panel);
      continue;
    }
    if (matrix.depth_stride == 1) {
      TransposeToPanel(part.data, part.column_stride, part.depth, count, panel);
      continue;
    }
    for (int64_t step = 0; step < part.depth; ++step, panel += width) {
      for (int64_t i = 0; i < count; ++i) std::memcpy(panel + i, part.Block(step, 1, i, 1).data, sizeof(float));
      std::fill(panel + count, panel + width, 0.0F);
    }
  }
}

constexpr int64_t kStepsAtOnce = 16;  // Few enough rows of the source to stay in the TLB.

// In the order in which the source lies.
void PackAllPanels(const MatrixView& matrix, float* panels) {
  if (const int64_t width = PanelShapeOfTarget().width; matrix.column_stride != 1) {
    return ParallelFor(CeilDiv(matrix.columns, width), static_cast<double>(width * matrix.depth),
                       [&](int64_t begin, int64_t end) {
                         const int64_t first = begin * width;
                         PackPanels(matrix.Block(0, matrix.depth, first, std::min(end * width, matrix.columns) - first),
                                    panels + first * matrix.depth);
                       });
  }
  ParallelFor(CeilDiv(matrix.depth, kStepsAtOnce), static_cast<double>(kStepsAtOnce * matrix.columns),
              [&](int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i)
                  PackSteps(matrix, i * kStepsAtOnce, std::min((i + 1) * kStepsAtOnce, matrix.depth), panels);
              });
}

int64_t PackedFloats(const MatrixView& matrix) { return matrix.depth * PackedColumns(matrix.columns); }

}  // namespace

int64_t PackedColumns(int64_t columns) {
  const int64_t lanes = PanelShapeOfTarget().lanes;
  return (columns + lanes - 1) & -lanes;
}

void PackPanels(const MatrixView& matrix, float* panels) {
  if (matrix.column_stride != 1) return PackSteps(matrix, 0, matrix.depth, panels);
  for (int64_t step = 0; step < matrix.depth; step += kStepsAtOnce)
    PackSteps(matrix, step, std::min(step + kStepsAtOnce, matrix.depth), panels);
}

const float* LazyCopy::Kept(int64_t floats, FunctionRef<void(float*)> make) const {
  std::call_once(making_, [&] {
    copy_ = AllocatePages(floats * sizeof(float));
    make(reinterpret_cast<float*>(copy_.get()));
    was_used_ = true;
    ReleaseSource();
  });
  return reinterpret_cast<const float*>(copy_.get());
}

const float* LazyCopy::IfUsedBefore(int64_t floats, FunctionRef<void(float*)> make) const {
  return was_used_.load(std::memory_order_relaxed) || was_used_.exchange(true) ? Kept(floats, make) : nullptr;
}

void LazyCopy::ReleaseSource() const {
  if (source_.memory() == Memory::kMappedFile) ReleaseMappedPages(source_.bytes(), source_.byte_size());
}

const float* Weights::Panels() const {
  return Kept(PackedFloats(matrix_), [&](float* panels) { PackAllPanels(matrix_, panels); });
}

const float* Weights::PanelsIfUsedBefore() const {
  return IfUsedBefore(PackedFloats(matrix_), [&](float* panels) { PackAllPanels(matrix_, panels); });
}

bool Weights::IsFinite() const {
  const float* const panels = Panels();
  std::call_once(checking_, [&] { is_finite_ = AreFinite(panels, PackedFloats(matrix_)); });
  return is_finite_;
}

bool Weights::Reverse() const {
  const bool was_reversed = is_reversed_.load(std::memory_order_relaxed);
  is_reversed_.store(!was_reversed, std::memory_order_relaxed);
  return was_reversed;
}

PanelsOfRun::PanelsOfRun(const Weights* weights, bool packs_all) {
  if (weights == nullptr) return;
  matrix_ = weights->matrix();
  data_ = weights->PanelsIfUsedBefore();
  is_reversed_ = weights->Reverse();
  (data_ != nullptr ? kept_ : first_used_) = weights;
  if (data_ == nullptr && packs_all) PackAll();
}

PanelsOfRun::PanelsOfRun(const MatrixView& matrix, bool packs_all) : matrix_(matrix) {
  if (packs_all) PackAll();
}

PanelsOfRun::~PanelsOfRun() {
  if (first_used_ != nullptr) first_used_->ReleaseSource();
}

void PanelsOfRun::PackAll() {
  float* panels = scratch_.emplace(PackedFloats(matrix_)).data();
  PackAllPanels(matrix_, panels);
  data_ = panels;
}

}  // namespace tensorctl::cpu
