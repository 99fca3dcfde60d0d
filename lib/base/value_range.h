// The least and greatest of a tensor's numbers, and how many are not finite.
#pragma once

#include <limits>
#include <string>

#include "lib/base/tensor.h"

namespace tensorctl {

struct ValueRange {
  int64_t finite = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
  // Of the finite ones; NaN if there are none.
  double least = std::numeric_limits<double>::quiet_NaN();
  double greatest = std::numeric_limits<double>::quiet_NaN();
  double sum = 0;
};

// A complex number counts as two. A tensor that does not hold numbers has none.
ValueRange RangeOf(const Tensor& tensor);

// "from -1 to 2.5, with 3 NaN and 1 infinite"; empty if there are no numbers.
std::string ToString(const ValueRange& range);

}  // namespace tensorctl
