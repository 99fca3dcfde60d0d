#include "kernels/common/strided_view.h"

namespace tensorctl {
namespace {

// An index into a view is a number with one digit for each axis. Strides over such indexes are strides in memory as
// long as no digit overflows.
class DigitSteps {
 public:
  DigitSteps(const StridedView& view, int64_t start) : axes_(view.axes), highest_(axes_.size()) {
    for (auto i = std::ssize(axes_) - 1; i >= 0; start /= axes_[i--].length) highest_[i] = start % axes_[i].length;
  }

  std::optional<StridedView> Follow(StridedView::Axis axis) {
    std::vector<StridedView::Axis> pieces;  // The innermost first.
    if (axis.stride == 0) return StridedView().Append(axis);
    for (auto i = std::ssize(axes_) - 1; i >= 0 && axis.length > 1 && axis.stride > 0; --i) {
      const int64_t base = axes_[i].length;
      if (axis.stride >= base) {
        if (axis.stride % base != 0) return std::nullopt;
        axis.stride /= base;
        continue;
      }
      const bool fits = axis.stride * (axis.length - 1) < base;
      const int64_t length = fits ? axis.length : base / axis.stride;
      highest_[i] += axis.stride * (length - 1);
      if (highest_[i] >= base || (!fits && (base % axis.stride != 0 || axis.length % length != 0))) return std::nullopt;
      pieces.push_back({length, axis.stride * axes_[i].stride});
      axis = {axis.length / length, 1};
    }
    if (axis.length > 1) return std::nullopt;
    StridedView followed;
    for (auto piece = pieces.rbegin(); piece != pieces.rend(); ++piece) followed.Append(*piece);
    return followed;
  }

 private:
  const std::vector<StridedView::Axis>& axes_;
  std::vector<int64_t> highest_;  // That each digit reaches.
};

}  // namespace

StridedView& StridedView::Append(Axis axis) {
  if (axis.length == 1) return *this;
  if (!axes.empty() && axes.back().stride == axis.length * axis.stride) {
    axes.back() = {axes.back().length * axis.length, axis.stride};
  } else {
    axes.push_back(axis);
  }
  return *this;
}

StridedView& StridedView::Append(const StridedView& inner) {
  for (const Axis axis : inner.axes) Append(axis);
  return *this;
}

int64_t StridedView::OffsetOf(int64_t index) const {
  int64_t sum = offset;
  for (auto axis = axes.rbegin(); index > 0; index /= axis++->length) sum += index % axis->length * axis->stride;
  return sum;
}

std::optional<int64_t> StridedView::OnlyStride(int64_t if_single) const {
  if (axes.size() > 1) return std::nullopt;
  return axes.empty() ? if_single : axes[0].stride;
}

std::optional<StridedView> StridedView::Select(const StridedView& selection) const {
  DigitSteps steps(*this, selection.offset);
  StridedView selected{OffsetOf(selection.offset)};
  for (const Axis axis : selection.axes) {
    const std::optional<StridedView> followed = steps.Follow(axis);
    if (!followed) return std::nullopt;
    selected.Append(*followed);
  }
  return selected;
}

std::optional<std::vector<StridedView>> StridedView::AlongAxes(const Shape& shape) const {
  DigitSteps steps(*this, 0);
  const std::vector<int64_t> strides = StridesOf(shape);
  std::vector<StridedView> views;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    std::optional<StridedView> followed = steps.Follow({shape[axis], strides[axis]});
    if (!followed) return std::nullopt;
    views.push_back(std::move(*followed));
  }
  return views;
}

}  // namespace tensorctl
