// A TensorProto as data: what tf.io.serialize_tensor gives.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/tensor.h"

namespace tensorctl {

Tensor DecodeTensorMessage(std::string_view message);
std::string EncodeTensorMessage(const Tensor& tensor);

}  // namespace tensorctl
