#include "lib/codecs/tensor_proto.h"

#include <cstring>

#include "lib/base/stored_tensor.h"
#include "lib/codecs/wire.h"

namespace tensorctl {
namespace {

enum ShapeField { kDim = 2, kUnknownRank = 3 };
enum DimField { kDimSize = 1 };
enum TensorField {
  kDType = 1,
  kShape = 2,
  kContent = 4,
  kFloatValues = 5,
  kDoubleValues = 6,
  kIntValues = 7,
  kStringValues = 8,
  kComplex64Values = 9,
  kInt64Values = 10,
  kBoolValues = 11,
  kComplex128Values = 12,
  kHalfValues = 13,
  kUInt32Values = 16,
  kUInt64Values = 17,
};

TensorField ValuesField(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return kFloatValues;
    case DType::kFloat64:
      return kDoubleValues;
    case DType::kString:
      return kStringValues;
    case DType::kComplex64:
      return kComplex64Values;
    case DType::kComplex128:
      return kComplex128Values;
    case DType::kInt64:
      return kInt64Values;
    case DType::kBool:
      return kBoolValues;
    case DType::kFloat16:
    case DType::kBFloat16:
      return kHalfValues;
    case DType::kUInt32:
      return kUInt32Values;
    case DType::kUInt64:
      return kUInt64Values;
    default:
      return kIntValues;
  }
}

// The bytes per number in a list that is not of varints; 0 for one that is.
size_t FixedWidth(DType dtype) {
  if (kComplexes.contains(dtype)) return SizeOf(dtype) / 2;
  return kFloats.contains(dtype) ? SizeOf(dtype) : 0;
}

Tensor VectorOf(DType dtype, std::string_view elements, const Bytes& file) {
  return StoredTensor(dtype, {static_cast<int64_t>(elements.size() / SizeOf(dtype))}, elements, file);
}

// All the lengths, as varints, then all the bytes.
Tensor DecodePackedStrings(std::string_view content, int64_t count) {
  Require(count >= 0 && static_cast<size_t>(count) <= content.size(), "{} bytes cannot hold {} strings", content.size(),
          count);
  std::vector<uint64_t> lengths(count);
  for (uint64_t& length : lengths) length = TakeVarint(content);
  std::vector<std::string> strings;
  for (uint64_t length : lengths) {
    Require(length <= content.size(), "a string of {} bytes is stored in {}", length, content.size());
    strings.emplace_back(content.substr(0, length));
    content.remove_prefix(length);
  }
  return Tensor::Vector(std::move(strings));
}

Tensor DecodeValues(const std::vector<WireField>& fields, DType dtype, const Bytes& file) {
  if (dtype == DType::kString) {
    std::vector<std::string> strings;
    strings.reserve(fields.size());
    for (const WireField& field : fields) strings.push_back(field.String());
    return Tensor::Vector(std::move(strings));
  }
  const size_t width = FixedWidth(dtype);
  if (width != 0 && fields.size() == 1) return VectorOf(dtype, fields[0].FixedValues(width), file);
  std::string elements;
  const auto append = [&, size = SizeOf(dtype)](int64_t value) {
    elements.append(reinterpret_cast<const char*>(&value), size);
  };
  for (const WireField& field : fields) {
    if (width == 0) field.ForEachInt(append);
    if (width != 0) elements += field.FixedValues(width);
  }
  const Bytes copy = Bytes::Of(std::move(elements));
  return VectorOf(dtype, copy.view, copy);
}

std::string EncodeVarints(const Tensor& elements) {
  DType integer = StorageType(elements.dtype());
  if (kHalves.contains(integer)) integer = DType::kUInt16;
  if (integer == DType::kBool) integer = DType::kUInt8;
  std::string packed;
  for (int64_t value : elements.Aligned().Reinterpreted(integer, elements.shape()).ToInts()) {
    AppendVarint(packed, value);
  }
  return packed;
}

}  // namespace

Shape DecodeShape(std::string_view message) {
  std::vector<int64_t> dims;
  for (const WireField& field : WireFields(message)) {
    if (field.number == kUnknownRank && field.Int() != 0) return Shape::Unknown();
    if (field.number == kDim) dims.push_back(std::max(FindInt(field.View(), kDimSize), kUnknownDim));
  }
  Require(dims.size() <= kMaxRank, "rank {} is past the limit of {}", dims.size(), kMaxRank);
  return Shape(std::move(dims));
}

std::string EncodeShape(const Shape& shape) {
  WireWriter message;
  for (int64_t dim : shape.dims()) message.Put(kDim, WireWriter().PutUnlessDefault(kDimSize, dim).Take());
  return message.PutUnlessDefault(kUnknownRank, !shape.has_rank()).Take();
}

Constant DecodeConstant(std::string_view message, const Bytes& file, DType dtype) {
  if (const int64_t stated = FindInt(message, kDType); stated != 0) dtype = static_cast<DType>(stated);
  Constant constant{.dtype = dtype};
  const bool is_readable = (kPlainTypes | kStrings).contains(dtype);
  std::string_view content;
  std::vector<WireField> values;
  for (const WireField& field : WireFields(message)) {
    if (field.number == kShape) {
      constant.shape = DecodeShape(field.View());
    } else if (is_readable && field.number == kContent) {
      content = field.View();
    } else if (is_readable && field.number == ValuesField(dtype)) {
      values.push_back(field);
    } else if (field.number != kDType) {
      constant.uninterpreted += field.encoded;
    }
  }
  if (!is_readable) return constant;

  constant.is_packed = !content.empty() && dtype != DType::kString;
  if (content.empty()) {
    constant.elements = DecodeValues(values, dtype, file);
  } else if (dtype == DType::kString) {
    constant.elements = DecodePackedStrings(content, constant.shape.size());
  } else {
    constant.elements = StoredTensor(dtype, constant.shape, content, file).Reshaped({constant.shape.size()});
  }
  return constant;
}

std::string EncodeConstant(const Constant& constant) {
  WireWriter message;
  message.PutUnlessDefault(kDType, static_cast<int64_t>(constant.dtype)).Put(kShape, EncodeShape(constant.shape));
  const Tensor& elements = constant.elements;
  if (!elements) return message.PutEncoded(constant.uninterpreted).Take();
  Require(!kHandles.contains(constant.dtype), "a {} tensor cannot be written as a constant", constant.dtype);

  if (constant.dtype == DType::kString) {
    for (const std::string& text : elements.values<std::string>()) message.Put(kStringValues, text);
  } else if (constant.is_packed && elements.size() == constant.shape.size()) {
    message.PutUnlessDefault(kContent, ElementBytes(elements));
  } else if (FixedWidth(constant.dtype) != 0) {
    message.PutUnlessDefault(ValuesField(constant.dtype), ElementBytes(elements));
  } else {
    message.PutUnlessDefault(ValuesField(constant.dtype), EncodeVarints(elements));
  }
  return message.PutEncoded(constant.uninterpreted).Take();
}

Tensor DecodeTensorMessage(std::string_view message) {
  const Constant constant = DecodeConstant(message, {message});
  Require(static_cast<bool>(constant.elements), "it is not a serialized tensor of numbers or strings");
  return constant.ToTensor().Owned();
}

std::string EncodeTensorMessage(const Tensor& tensor) {
  if (kHandles.contains(tensor.dtype())) FailUnsupported("a {} cannot be serialized", tensor.dtype());
  return EncodeConstant(*Constant::Of(tensor));
}

}  // namespace tensorctl
