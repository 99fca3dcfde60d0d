// The fields are those of schemas/tensor.proto.
#include "lib/codecs/tensor_message.h"

#include <algorithm>

#include "lib/base/stored_tensor.h"
#include "lib/codecs/message.h"

namespace tensorctl {
namespace {

constexpr int kDType = 1;
constexpr int kShape = 2;
constexpr int kContent = 4;
constexpr int kStringValues = 8;
constexpr int kShapeDim = 2;
constexpr int kDimSize = 1;

// By DType: the field that lists its values.
constexpr int kValueFields[kDTypeCount] = {0, 5, 6,  7, 7, 7, 7,  8,  9, 10, 11, 7,
                                           7, 7, 13, 7, 7, 7, 12, 13, 0, 0,  16, 17};

int64_t IntField(std::string_view message, int number) {
  int64_t found = 0;
  ForEachVarint(FieldBody(message, number), [&](int64_t value) { found = value; });
  return found;
}

// All the lengths, then all the bytes.
Tensor PackedStrings(std::string_view content, const Shape& shape) {
  Require(shape.size() <= std::ssize(content), "{} bytes cannot hold {} strings", content.size(), shape.size());
  size_t start = 0;
  for (int64_t ended = 0; ended < shape.size() && start < content.size(); ++start)
    ended += content[start] & 0x80 ? 0 : 1;
  std::vector<std::string> strings;
  ForEachVarint(content.substr(0, start), [&](uint64_t length) {
    Require(length <= content.size() - start, "its strings are cut short");
    strings.emplace_back(content.substr(start, length));
    start += length;
  });
  return Tensor::Vector(std::move(strings)).Reshaped(shape);
}

Tensor Copied(DType dtype, Shape shape, std::string_view elements) {
  return StoredTensor(dtype, std::move(shape), elements, {elements}).Clone();
}

Tensor ListedValues(std::string_view message, DType dtype) {
  std::vector<std::string> strings;
  std::string bytes;
  const size_t width = SizeOf(dtype);
  ForEachField(message, [&](int number, std::string_view body) {
    if (number != kValueFields[static_cast<int>(dtype)]) return;
    if (dtype == DType::kString) {
      strings.emplace_back(body);
    } else if ((kFloats | kComplexes).contains(dtype)) {
      bytes += body;
    } else {
      ForEachVarint(body, [&](int64_t value) { bytes.append(reinterpret_cast<const char*>(&value), width); });
    }
  });
  return dtype == DType::kString ? Tensor::Vector(std::move(strings))
                                 : Copied(dtype, {static_cast<int64_t>(bytes.size() / width)}, bytes);
}

}  // namespace

Tensor DecodeTensorMessage(std::string_view message) {
  const auto dtype = static_cast<DType>(IntField(message, kDType));
  Require((kPlainTypes | kStrings).contains(dtype), "it is not a serialized tensor of numbers or strings");
  Shape shape;
  ForEachField(FieldBody(message, kShape), [&](int number, std::string_view dim) {
    shape.Append(number == kShapeDim ? IntField(dim, kDimSize) : kUnknownDim);
  });
  Require(shape.is_known(), "a serialized tensor cannot have the shape {}", shape);
  const std::string_view content = FieldBody(message, kContent);
  if (!content.empty()) return dtype == DType::kString ? PackedStrings(content, shape) : Copied(dtype, shape, content);
  // The last listed value repeats.
  const Tensor listed = ListedValues(message, dtype);
  Tensor tensor = Tensor::Zeros(dtype, shape);
  const int64_t count = std::min(listed.size(), tensor.size());
  CopyElements(listed, 0, tensor, 0, count);
  if (count > 0) FillElements(listed, count - 1, tensor, count, tensor.size() - count);
  return tensor;
}

std::string EncodeTensorMessage(const Tensor& tensor) {
  if (kHandles.contains(tensor.dtype())) FailUnsupported("a {} cannot be serialized", tensor.dtype());
  std::string shape;
  for (const int64_t dim : tensor.shape().dims())
    shape += DelimitedField(kShapeDim, dim != 0 ? VarintField(kDimSize, dim) : "");
  std::string message = VarintField(kDType, static_cast<int>(tensor.dtype())) + DelimitedField(kShape, shape);
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) message += DelimitedField(kStringValues, text);
  } else if (tensor.size() > 0) {
    message += DelimitedField(kContent, ElementBytes(tensor));
  }
  return message;
}

}  // namespace tensorctl
