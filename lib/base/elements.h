// A tensor's elements, for people.
#pragma once

#include <string>

#include "lib/base/tensor.h"

namespace tensorctl {

inline constexpr DTypeSet kInexactTypes = kFloats | kHalves | kComplexes;

// `index` counts elements in row-major order. A string is quoted, cut short and safe for a terminal.
std::string ElementText(const Tensor& tensor, int64_t index);

// "[0,2,1]"
std::string IndexText(const Shape& shape, int64_t index);

// A few lines: the dtype, the shape, the range of the numbers, and the values, elided if they are many.
std::string Summary(const Tensor& tensor);

}  // namespace tensorctl
