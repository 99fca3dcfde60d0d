// Conversion between numeric dtypes, as TensorFlow's Cast does it on x86.
#pragma once

#include "lib/base/tensor.h"

namespace tensorctl {

// Integers wrap, floats are truncated towards zero, complex numbers lose their imaginary part, and
// anything but zero is true. `from` and `to` have the same number of elements.
void CastElements(const Tensor& from, Tensor& to);

// The tensor itself if it has that dtype already.
Tensor Cast(const Tensor& tensor, DType dtype);

}  // namespace tensorctl
