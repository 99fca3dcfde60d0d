// NumPy's .npy and .npz files. Strings are `S` (`U` is read too, as UTF-8), bfloat16 is written as
// float32, and quantized types as their plain integers.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/input_file.h"
#include "lib/base/tensor.h"

namespace tensorctl {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

bool IsNpy(std::string_view bytes);

// The result is aligned, and may share the file's bytes.
Tensor DecodeNpy(const Bytes& file);
std::vector<NamedTensor> DecodeNpz(const Bytes& file);

// What comes before the elements. Strings are padded to `width` bytes.
std::string EncodeNpyHeader(DType dtype, const Shape& shape, size_t width = 0);
std::string EncodeNpy(const Tensor& tensor);
std::string EncodeNpz(std::span<const NamedTensor> tensors);

}  // namespace tensorctl
