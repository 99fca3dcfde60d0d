// Tensors whose elements lie in a file's bytes.
#pragma once

#include <string_view>

#include "lib/base/input_file.h"
#include "lib/base/tensor.h"

namespace tensorctl {

// `elements` is a part of `file`, little-endian and of a plain dtype; any other size than the shape's is bad
// input. A large part of a mapped file is shared and may be unaligned. Anything else comes back aligned.
Tensor StoredTensor(DType dtype, Shape shape, std::string_view elements, const Bytes& file);

// The elements of a tensor of a plain dtype.
inline std::string_view ElementBytes(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

}  // namespace tensorctl
