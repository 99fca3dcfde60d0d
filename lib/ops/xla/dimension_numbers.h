// The attribute dimension_numbers: a serialized message whose fields name axes.
#pragma once

#include <string_view>
#include <vector>

#include "lib/graph/attr.h"

namespace tensorctl {

std::vector<int64_t> DimensionNumbers(const AttrMap& attrs, int field);
int64_t DimensionNumber(const AttrMap& attrs, int field);

// The axes below `rank` that are not among `axes`, in order. Bad input if one of `axes` repeats or is out of range.
std::vector<int64_t> OtherAxes(const std::vector<int64_t>& axes, int rank, std::string_view tensor);

}  // namespace tensorctl
