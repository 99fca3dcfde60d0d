#include "lib/ops/xla/dimension_numbers.h"

#include "lib/codecs/wire.h"

namespace tensorctl {

std::vector<int64_t> DimensionNumbers(const AttrMap& attrs, int field) {
  std::vector<int64_t> axes;
  for (const WireField& found : WireFields(attrs.String("dimension_numbers"))) {
    if (found.number == field) found.ForEachInt([&](int64_t axis) { axes.push_back(axis); });
  }
  return axes;
}

int64_t DimensionNumber(const AttrMap& attrs, int field) { return FindInt(attrs.String("dimension_numbers"), field); }

std::vector<int64_t> OtherAxes(const std::vector<int64_t>& axes, int rank, std::string_view tensor) {
  std::vector<bool> is_named(rank);
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= rank || is_named[axis])
      Fail("dimension_numbers names the axes {} of {}, which has rank {}", ListText(axes), tensor, rank);
    is_named[axis] = true;
  }
  std::vector<int64_t> others;
  for (int axis = 0; axis < rank; ++axis) {
    if (!is_named[axis]) others.push_back(axis);
  }
  return others;
}

}  // namespace tensorctl
