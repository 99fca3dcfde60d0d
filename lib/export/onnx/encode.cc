// A target model as a ModelProto. A message may not pass 2 GB, so the weights of a larger model go to a file beside it.
#include <algorithm>
#include <bit>

#include "lib/base/stored_tensor.h"
#include "lib/codecs/wire.h"
#include "lib/export/onnx/onnx_target.h"
#include "lib/formats/onnx/schema.h"

namespace tensorctl::exporter::to_onnx {
namespace {

using namespace onnx;  // NOLINT(google-build-using-namespace): only field numbers.

int64_t DataTypeOf(DType dtype) {
  return std::ranges::find(kDataTypes, dtype, &std::pair<int64_t, DType>::second)->first;
}

void PutElement(WireWriter& attribute, const Attr& value, bool is_in_list) {
  if (const auto* real = value.get_if<float>()) {
    attribute.PutFixed32(is_in_list ? kAttributeFloats : kAttributeFloat, std::bit_cast<uint32_t>(*real));
  } else if (const auto* text = value.get_if<std::string>()) {
    attribute.Put(is_in_list ? kAttributeStrings : kAttributeString, *text);
  } else {
    const auto* dtype = value.get_if<DType>();
    attribute.Put(is_in_list ? kAttributeInts : kAttributeInt,
                  dtype != nullptr ? DataTypeOf(*dtype) : *value.get_if<int64_t>());
  }
}

std::string AttributeMessage(std::string_view name, const Attr& value) {
  WireWriter fields;
  const auto* list = value.get_if<AttrList>();
  for (const Attr& element : list != nullptr ? *list : AttrList{value}) PutElement(fields, element, list != nullptr);
  const std::string encoded = fields.Take();
  const int field = (*WireFields(encoded)).number;
  return WireWriter().Put(kAttributeName, name).PutEncoded(encoded).Put(kAttributeType, field - 1).Take();
}

class ModelEncoder {
 public:
  ModelEncoder(const TargetModel& model, const std::string& external_name, uint64_t largest_inline)
      : model_(model), external_name_(external_name), homes_(model.tensors.size(), kNowhere) {
    uint64_t bytes = 0;
    for (int number = 0; number < std::ssize(model.graphs); ++number) {
      for (const TargetNode& node : model.graphs[number].nodes) {
        for (const TensorId id : node.inputs) {
          if (id == kAbsent || !model.tensors[id].value) continue;
          if (homes_[id] == kNowhere) bytes += model.tensors[id].value.byte_size();
          homes_[id] = homes_[id] == kNowhere || homes_[id] == number ? number : 0;
        }
      }
    }
    has_external_data_ = bytes > largest_inline;
  }

  EncodedModel Encode(int opset) && {
    const std::string graph = GraphMessage(0);
    WireWriter model;
    // The oldest that has the opset.
    model.Put(kIrVersion, opset >= 21 ? 10 : opset >= 19 ? 9 : opset >= 15 ? 8 : 7).Put(kProducerName, "tensorctl");
    model.Put(kOpsetImport, WireWriter().Put(kOpsetDomain, "").Put(kOpsetVersion, opset).Take());
    for (const std::string& domain : domains_)
      model.Put(kOpsetImport, WireWriter().Put(kOpsetDomain, domain).Put(kOpsetVersion, 2).Take());
    return {model.Put(kModelGraph, graph).Take(), std::move(external_)};
  }

 private:
  static constexpr int kNowhere = -1;

  std::string_view NameOf(TensorId id) const { return id == kAbsent ? std::string_view() : model_.tensors[id].name; }

  // An input's free dimensions have names, by which a user can fix them later.
  std::string ValueInfoMessage(TensorId id, bool names_dims) const {
    const TargetTensor& tensor = model_.tensors[id];
    WireWriter shape;
    for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
      WireWriter dim;
      if (tensor.shape[axis] != kUnknownDim) dim.Put(kDimValue, tensor.shape[axis]);
      if (tensor.shape[axis] == kUnknownDim && names_dims)
        dim.Put(kDimParam, fmt::format("{}_dim{}", tensor.name, axis));
      shape.Put(kShapeDim, dim.Take());
    }
    WireWriter type;
    type.Put(kElementType, DataTypeOf(tensor.dtype));
    if (tensor.shape.has_rank()) type.Put(kTensorShape, shape.Take());
    return WireWriter()
        .Put(kValueName, tensor.name)
        .Put(kValueType, WireWriter().Put(kTensorType, type.Take()).Take())
        .Take();
  }

  std::string TensorMessage(const TargetTensor& tensor) {
    constexpr size_t kSmallestExternal = 1024;
    constexpr size_t kPage = 4096;  // So that a runtime can map it.
    WireWriter message;
    for (const int64_t dim : tensor.value.shape().dims()) message.Put(kTensorDims, dim);
    message.Put(kDataType, DataTypeOf(tensor.dtype)).Put(kTensorName, tensor.name);
    if (tensor.dtype == DType::kString) {
      for (const std::string& text : tensor.value.values<std::string>()) message.Put(kStringData, text);
      return message.Take();
    }
    const std::string_view bytes = ElementBytes(tensor.value);
    if (!has_external_data_ || bytes.size() < kSmallestExternal) return message.Put(kRawData, bytes).Take();
    external_.resize((external_.size() + kPage - 1) / kPage * kPage);
    message.PutMapEntry(kExternalData, "location", external_name_)
        .PutMapEntry(kExternalData, "offset", std::to_string(external_.size()))
        .PutMapEntry(kExternalData, "length", std::to_string(bytes.size()));
    external_ += bytes;
    return message.Put(kDataLocation, 1).Take();
  }

  std::string NodeMessage(const TargetNode& node) {
    WireWriter message;
    for (const TensorId id : node.inputs) message.Put(kNodeInput, NameOf(id));
    for (const TensorId id : node.outputs) message.Put(kNodeOutput, NameOf(id));
    const size_t dot = node.op.rfind('.');
    message.Put(kNodeName, NameOf(node.outputs[0])).Put(kOpType, node.op.substr(dot + 1));
    if (dot != std::string::npos) message.Put(kNodeDomain, *domains_.insert(node.op.substr(0, dot)).first);
    for (const auto& [name, value] : node.attrs) message.Put(kNodeAttribute, AttributeMessage(name, value));
    for (size_t k = 0; k < node.bodies.size(); ++k) {
      WireWriter attribute;
      attribute.Put(kAttributeName, node.bodies.size() == 1 ? "body" : k == 0 ? "then_branch" : "else_branch");
      message.Put(
          kNodeAttribute,
          attribute.Put(kAttributeGraph, GraphMessage(node.bodies[k])).Put(kAttributeType, kAttributeGraph - 1).Take());
    }
    return message.Take();
  }

  std::string GraphMessage(int number) {
    const TargetGraph& graph = model_.graphs[number];
    WireWriter message;
    for (const TargetNode& node : graph.nodes) message.Put(kGraphNode, NodeMessage(node));
    message.Put(kGraphName, graph.name);
    for (const TensorId id : graph.inputs) message.Put(kGraphInput, ValueInfoMessage(id, number == 0));
    for (const TensorId id : graph.outputs) message.Put(kGraphOutput, ValueInfoMessage(id, false));
    for (size_t id = 0; id < homes_.size(); ++id) {
      if (homes_[id] == number) message.Put(kInitializer, TensorMessage(model_.tensors[id]));
    }
    return message.Take();
  }

  const TargetModel& model_;
  const std::string& external_name_;
  std::vector<int> homes_;  // By constant: the one graph that reads it, or else the main one.
  bool has_external_data_ = false;
  std::string external_;
  std::set<std::string> domains_;
};

}  // namespace

EncodedModel EncodeModel(const TargetModel& model, const Target& target, const std::string& external_name) {
  return ModelEncoder(model, external_name, target.largest_inline_weights).Encode(target.opset);
}

}  // namespace tensorctl::exporter::to_onnx
