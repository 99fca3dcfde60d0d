#include "lib/formats/onnx/node_call.h"

#include "lib/codecs/wire.h"
#include "lib/formats/onnx/schema.h"

namespace tensorctl::onnx {

Expr NodeCall::operator[](int input) const {
  Require(Has(input), "it lacks input {}", input);
  return walk_.Find(node_.inputs[input]);
}

Exprs NodeCall::Inputs() const {
  Exprs inputs = {(*this)[0]};
  for (int i = 1; i < input_count(); ++i) inputs.push_back((*this)[i]);
  return inputs;
}

Ints NodeCall::IntsAt(int input) const {
  const Tensor value = (*this)[input].info.value;
  if (!value) FailUnsupported("input {} is supported only as a constant", input);
  Require(kInts.contains(value.dtype()), "input {} is {}, but must be integers", input, value.dtype());
  return value.Aligned().ToInts();
}

std::string_view NodeCall::Message(std::string_view name) {
  Require(HasAttribute(name), "it lacks the attribute {}", name);
  return node_.attributes.at(*read_.insert(node_.attributes.find(name)->first).first);
}

AttrMap NodeCall::Attribute(std::string_view name) {
  return HasAttribute(name) ? AttrMap{{std::string(name), DecodeAttribute(Message(name))}} : AttrMap();
}

int64_t NodeCall::Int(std::string_view name, std::optional<int64_t> otherwise) {
  return HasAttribute(name) || !otherwise ? Attribute(name).Int(name) : *otherwise;
}

float NodeCall::Float(std::string_view name, float otherwise) {
  return HasAttribute(name) ? Attribute(name).Float(name) : otherwise;
}

std::string NodeCall::String(std::string_view name, const std::string& otherwise) {
  return HasAttribute(name) ? Attribute(name).String(name) : otherwise;
}

Ints NodeCall::IntList(std::string_view name, Ints otherwise) {
  return HasAttribute(name) ? Attribute(name).Ints(name) : std::move(otherwise);
}

Tensor NodeCall::TensorAttribute(std::string_view name) {
  return DecodeOnnxTensor(FindView(Message(name), kAttributeTensor), walk_.reading().file, walk_.reading().external);
}

OnnxGraph NodeCall::GraphAttribute(std::string_view name) {
  return DecodeOnnxGraph(FindView(Message(name), kAttributeGraph));
}

void NodeCall::RefuseUnreadAttributes() const {
  for (const auto& [name, message] : node_.attributes) {
    if (!read_.contains(name)) FailUnsupported("its attribute {} is not supported", name);
  }
}

Exprs LowerAlike(NodeCall& call) { return ApplyAll(call.op(), call.Inputs()); }

}  // namespace tensorctl::onnx
