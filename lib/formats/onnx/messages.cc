#include "lib/formats/onnx/messages.h"

#include <algorithm>
#include <bit>

#include "lib/base/cast.h"
#include "lib/base/stored_tensor.h"
#include "lib/base/text.h"
#include "lib/codecs/little_endian.h"
#include "lib/codecs/wire.h"
#include "lib/formats/onnx/schema.h"

namespace tensorctl::onnx {
namespace {

OnnxValue DecodeValue(std::string_view message) {
  OnnxValue value{FindView(message, kValueName)};
  const std::string_view type = FindView(message, kValueType);
  if (type.empty()) return value;
  const std::string_view tensor = FindView(type, kTensorType);
  if (tensor.empty())
    FailUnsupported("{} is a sequence, a map or an optional, and only tensors are supported", value.name);
  value.dtype = DTypeOfNumber(FindInt(tensor, kElementType));
  for (const std::string_view shape : FindViews(tensor, kTensorShape)) {
    value.shape = {};
    for (const std::string_view dim : FindViews(shape, kShapeDim)) {
      const bool has_value = !dim.empty() && (*WireFields(dim)).number == kDimValue;
      value.shape.Append(has_value ? std::max(FindInt(dim, kDimValue), kUnknownDim) : kUnknownDim);
    }
  }
  return value;
}

OnnxNode DecodeNode(std::string_view message) {
  OnnxNode node{FindView(message, kNodeName),
                std::string(FindView(message, kOpType)),
                FindViews(message, kNodeInput),
                FindViews(message, kNodeOutput),
                {},
                message};
  if (const std::string_view domain = FindView(message, kNodeDomain); !domain.empty() && domain != "ai.onnx")
    node.op = fmt::format("{}.{}", domain, node.op);
  for (const std::string_view attribute : FindViews(message, kNodeAttribute))
    node.attributes[FindView(attribute, kAttributeName)] = attribute;
  return node;
}

Tensor ExternalTensor(std::string_view message, DType dtype, const Shape& shape, const ExternalFiles& external) {
  std::map<std::string_view, std::string_view> entries;
  for (const std::string_view entry : FindViews(message, kExternalData))
    entries[FindView(entry, kMapKey)] = FindView(entry, kMapValue);
  const Bytes file = external(entries["location"]);
  const int64_t offset = entries.contains("offset") ? ParseInteger(entries["offset"]).value_or(-1) : 0;
  const int64_t length = MultiplyDims(shape.size(), static_cast<int64_t>(SizeOf(dtype)));
  Require(offset >= 0 && offset <= std::ssize(file.view) && length <= std::ssize(file.view) - offset,
          "its data is past the end of {}", entries["location"]);
  return StoredTensor(dtype, shape, file.view.substr(offset, length), file);
}

}  // namespace

DType DTypeOfNumber(int64_t data_type) {
  const auto* found = std::ranges::find(kDataTypes, data_type, &std::pair<int64_t, DType>::first);
  if (found == std::end(kDataTypes)) FailUnsupported("ONNX's data type {} is not supported", data_type);
  return found->second;
}

OnnxGraph DecodeOnnxGraph(std::string_view message) {
  OnnxGraph graph;
  for (const WireField& field : WireFields(message)) {
    if (field.number == kGraphNode) graph.nodes.push_back(DecodeNode(field.View()));
    if (field.number == kInitializer) graph.initializers.push_back(field.View());
    if (field.number == kGraphInput) graph.inputs.push_back(DecodeValue(field.View()));
    if (field.number == kGraphOutput) graph.outputs.push_back(DecodeValue(field.View()));
    if (field.number == kSparseInitializer) FailUnsupported("sparse initializers are not supported");
  }
  return graph;
}

Tensor DecodeOnnxTensor(std::string_view message, const Bytes& file, const ExternalFiles& external) {
  const DType dtype = DTypeOfNumber(FindInt(message, kDataType));
  Shape shape;
  std::vector<int64_t> integers;
  std::vector<std::string> strings;
  std::string floats;
  for (const WireField& field : WireFields(message)) {
    if (field.number == kTensorDims) field.ForEachInt([&](int64_t dim) { shape.Append(dim); });
    if (field.number == kInt32Data || field.number == kInt64Data || field.number == kUInt64Data)
      field.ForEachInt([&](int64_t value) { integers.push_back(value); });
    if (field.number == kFloatData || field.number == kDoubleData)
      floats += field.FixedValues(field.number == kFloatData ? 4 : 8);
    if (field.number == kStringData) strings.push_back(field.String());
  }
  Require(shape.rank() <= kMaxRank && std::ranges::all_of(shape.dims(), [](int64_t dim) { return dim >= 0; }),
          "its shape is not valid");
  const auto shaped = [&](const Tensor& values) {
    Require(values.size() == shape.size(), "it has {} values, but its shape is {}", values.size(), shape);
    return values.Reshaped(shape);
  };
  if (dtype == DType::kString) return shaped(Tensor::Vector(std::move(strings)));
  if (FindInt(message, kDataLocation) == 1) return ExternalTensor(message, dtype, shape, external);
  if (!integers.empty() && kHalves.contains(dtype))
    return shaped(Cast(Tensor::Vector(integers), DType::kUInt16)).Reinterpreted(dtype, shape);
  if (!integers.empty()) return shaped(Cast(Tensor::Vector(integers), dtype));
  if (floats.empty()) return StoredTensor(dtype, shape, FindView(message, kRawData), file);
  const Bytes joined = Bytes::Of(std::move(floats));
  return StoredTensor(dtype, shape, joined.view, joined);
}

Attr DecodeAttribute(std::string_view message) {
  AttrList list;
  for (const WireField& field : WireFields(message)) {
    if (field.number == kAttributeFloat) return std::bit_cast<float>(field.Fixed32());
    if (field.number == kAttributeInt) return field.Int();
    if (field.number == kAttributeString) return field.String();
    if (field.number == kAttributeInts) field.ForEachInt([&](int64_t value) { list.emplace_back(value); });
    if (field.number == kAttributeStrings) list.emplace_back(field.String());
    const std::string_view floats = field.number == kAttributeFloats ? field.FixedValues(4) : "";
    for (size_t at = 0; at < floats.size(); at += 4)
      list.emplace_back(std::bit_cast<float>(FieldAt<uint32_t>(floats, at)));
  }
  // Some writers leave out a value that is zero or empty.
  const int64_t field = FindInt(message, kAttributeType) + 1;
  return field == kAttributeFloat    ? Attr(0.0F)
         : field == kAttributeInt    ? Attr(int64_t{0})
         : field == kAttributeString ? Attr(std::string())
                                     : Attr(list);
}

}  // namespace tensorctl::onnx
