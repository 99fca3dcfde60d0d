// The messages of schemas/tensor.proto, on the wire.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/base/input_file.h"
#include "lib/graph/attr.h"

namespace tensorctl {

Shape DecodeShape(std::string_view message);
std::string EncodeShape(const Shape& shape);

// `message` is a part of `file`. `dtype` stands in for one that the message leaves out.
Constant DecodeConstant(std::string_view message, const Bytes& file, DType dtype = DType::kUnknown);
std::string EncodeConstant(const Constant& constant);

// A tensor as an op's data: what tf.io.serialize_tensor gives. The result keeps no part of the message.
Tensor DecodeTensorMessage(std::string_view message);
std::string EncodeTensorMessage(const Tensor& tensor);

}  // namespace tensorctl
