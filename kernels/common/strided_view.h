// Where a tensor's elements lie in another's, from which transposes, slices and broadcasts made it. It goes by their
// row-major order, so a reshape leaves it as it is.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lib/base/shape.h"

namespace tensorctl {

struct StridedView {
  struct Axis {
    int64_t length;
    int64_t stride;

    bool operator==(const Axis&) const = default;
  };

  static StridedView Dense(int64_t size) { return StridedView().Append({size, 1}); }

  // Adds an innermost axis, merged with the one before if it can be.
  StridedView& Append(Axis axis);
  StridedView& Append(const StridedView& inner);  // Without its offset.

  int64_t OffsetOf(int64_t index) const;
  // The stride from each element to the next, if that is always the same. With one element, any will do.
  std::optional<int64_t> OnlyStride(int64_t if_single) const;

  // Where the elements lie that `selection` picks from those of this view. Nothing if that has no such form.
  std::optional<StridedView> Select(const StridedView& selection) const;
  // The elements along each axis of a shape of this size, with no offsets.
  std::optional<std::vector<StridedView>> AlongAxes(const Shape& shape) const;

  int64_t offset = 0;
  std::vector<Axis> axes;  // The outermost first. None is 1 long.
};

}  // namespace tensorctl
