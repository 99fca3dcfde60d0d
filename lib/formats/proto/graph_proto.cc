// Uninterpreted fields of a nested message that has no struct of its own (a function's signature, the
// library, the versions) are kept wrapped in that message's field, and merged back into it on writing.
#include "lib/formats/proto/graph_proto.h"

#include "lib/base/place.h"
#include "lib/formats/proto/attr_proto.h"

namespace tensorctl {
namespace {

enum GraphField { kNode = 1, kLibrary = 2, kVersions = 4 };
enum VersionsField { kProducer = 1 };
enum LibraryField { kFunction = 1 };
enum NodeField { kNodeName = 1, kOp = 2, kInput = 3, kDevice = 4, kNodeAttrs = 5 };
enum FunctionField {
  kSignature = 1,
  kBodyNode = 3,
  kReturn = 4,
  kFunctionAttrs = 5,
  kControlReturn = 6,
  kArgumentAttrs = 7,
  kResourceIds = 8
};
enum SignatureField { kFunctionName = 1, kInputArgument = 2, kOutputArgument = 3 };
enum ArgumentField { kArgumentName = 1, kType = 3, kTypeAttr = 4, kNumberAttr = 5, kTypeListAttr = 6 };

void KeepInside(int number, std::string_view fields, std::string& uninterpreted) {
  uninterpreted += WireWriter().PutUnlessDefault(number, fields).Take();
}

// Removes what KeepInside added for that field, and returns it.
std::string TakeInside(int number, std::string& uninterpreted) {
  std::string inside;
  std::string rest;
  for (const WireField& field : WireFields(uninterpreted)) {
    if (field.number == number) inside += field.View();
    if (field.number != number) rest += field.encoded;
  }
  uninterpreted = std::move(rest);
  return inside;
}

Node DecodeNode(std::string_view message, const Bytes& file) {
  Node node;
  try {
    for (const WireField& field : WireFields(message)) {
      switch (field.number) {
        case kNodeName:
          node.name = field.View();
          break;
        case kOp:
          node.op = field.View();
          break;
        case kInput:
          node.inputs.push_back(field.String());
          break;
        case kDevice:
          node.device = field.View();
          break;
        case kNodeAttrs:
          DecodeAttrEntry(field.View(), file, node.attrs);
          break;
        default:
          node.uninterpreted += field.encoded;
      }
    }
  } catch (Error& error) {
    if (!node.op.empty()) error.AddPlace(fmt::format("{} ({})", node.name, node.op));
    throw;
  }
  return node;
}

std::string EncodeNode(const Node& node) {
  WireWriter message;
  message.PutUnlessDefault(kNodeName, node.name).PutUnlessDefault(kOp, node.op);
  for (const std::string& input : node.inputs) message.Put(kInput, input);
  message.PutUnlessDefault(kDevice, node.device);
  At(node.name, [&] { EncodeAttrs(node.attrs, kNodeAttrs, message); });
  return message.PutEncoded(node.uninterpreted).Take();
}

Function::Argument DecodeArgument(std::string_view message) {
  Function::Argument argument;
  for (const WireField& field : WireFields(message)) {
    switch (field.number) {
      case kArgumentName:
        argument.name = field.View();
        break;
      case kType:
        argument.dtype = static_cast<DType>(field.Int());
        break;
      case kTypeAttr:
        argument.type_attr = field.View();
        break;
      case kNumberAttr:
        argument.number_attr = field.View();
        break;
      case kTypeListAttr:
        argument.type_list_attr = field.View();
        break;
      default:
        argument.uninterpreted += field.encoded;
    }
  }
  return argument;
}

std::string EncodeArgument(const Function::Argument& argument) {
  return WireWriter()
      .PutUnlessDefault(kArgumentName, argument.name)
      .PutUnlessDefault(kType, static_cast<int64_t>(argument.dtype))
      .PutUnlessDefault(kTypeAttr, argument.type_attr)
      .PutUnlessDefault(kNumberAttr, argument.number_attr)
      .PutUnlessDefault(kTypeListAttr, argument.type_list_attr)
      .PutEncoded(argument.uninterpreted)
      .Take();
}

void DecodeSignature(std::string_view message, Function& function) {
  std::string others;
  for (const WireField& field : WireFields(message)) {
    if (field.number == kFunctionName) function.name = field.View();
    if (field.number == kInputArgument) function.inputs.push_back(DecodeArgument(field.View()));
    if (field.number == kOutputArgument) function.outputs.push_back(DecodeArgument(field.View()));
    if (field.number > kOutputArgument) others += field.encoded;
  }
  KeepInside(kSignature, others, function.uninterpreted);
}

Function DecodeFunction(std::string_view message, const Bytes& file) {
  Function function;
  for (const WireField& field : WireFields(message)) {
    switch (field.number) {
      case kSignature:
        DecodeSignature(field.View(), function);
        break;
      case kBodyNode:
        function.nodes.push_back(DecodeNode(field.View(), file));
        break;
      case kFunctionAttrs:
        DecodeAttrEntry(field.View(), file, function.attrs);
        break;
      case kReturn:
      case kControlReturn: {
        auto& returns = field.number == kReturn ? function.returns : function.control_returns;
        returns[std::string(FindView(field.View(), kMapKey))] = FindView(field.View(), kMapValue);
        break;
      }
      default:
        function.uninterpreted += field.encoded;
    }
  }
  return function;
}

std::string EncodeFunction(const Function& function) {
  std::string others = function.uninterpreted;
  WireWriter signature;
  signature.PutUnlessDefault(kFunctionName, function.name);
  for (const auto& argument : function.inputs) signature.Put(kInputArgument, EncodeArgument(argument));
  for (const auto& argument : function.outputs) signature.Put(kOutputArgument, EncodeArgument(argument));

  WireWriter message;
  message.Put(kSignature, signature.PutEncoded(TakeInside(kSignature, others)).Take());
  for (const Node& node : function.nodes) message.Put(kBodyNode, EncodeNode(node));
  for (const auto& [name, tensor] : function.returns) message.PutMapEntry(kReturn, name, tensor);
  EncodeAttrs(function.attrs, kFunctionAttrs, message);
  for (const auto& [name, node] : function.control_returns) message.PutMapEntry(kControlReturn, name, node);
  return message.PutEncoded(others).Take();
}

}  // namespace

Graph DecodeGraph(std::string_view message, const Bytes& file) {
  Graph graph;
  size_t node_count = 0;
  for (const WireField& field : WireFields(message)) node_count += field.number == kNode ? 1 : 0;
  graph.nodes.reserve(node_count);

  for (const WireField& field : WireFields(message)) {
    if (field.number == kNode) {
      graph.nodes.push_back(DecodeNode(field.View(), file));
    } else if (field.number == kLibrary || field.number == kVersions) {
      std::string others;
      for (const WireField& inner : WireFields(field.View())) {
        if (field.number == kLibrary && inner.number == kFunction) {
          graph.functions.push_back(DecodeFunction(inner.View(), file));
        } else if (field.number == kVersions && inner.number == kProducer) {
          graph.producer_version = static_cast<int>(inner.Int());
        } else {
          others += inner.encoded;
        }
      }
      KeepInside(field.number, others, graph.uninterpreted);
    } else {
      graph.uninterpreted += field.encoded;
    }
  }
  return graph;
}

std::string EncodeGraph(const Graph& graph) {
  std::string others = graph.uninterpreted;
  WireWriter library;
  for (const Function& function : graph.functions) library.Put(kFunction, EncodeFunction(function));
  WireWriter versions;
  versions.PutUnlessDefault(kProducer, graph.producer_version);

  WireWriter message;
  for (const Node& node : graph.nodes) message.Put(kNode, EncodeNode(node));
  message.PutUnlessDefault(kLibrary, library.PutEncoded(TakeInside(kLibrary, others)).Take());
  message.PutUnlessDefault(kVersions, versions.PutEncoded(TakeInside(kVersions, others)).Take());
  return message.PutEncoded(others).Take();
}

void ForgetArgumentAttrs(Function& function) {
  TakeInside(kArgumentAttrs, function.uninterpreted);
  TakeInside(kResourceIds, function.uninterpreted);
}

bool StartsWithNode(std::string_view message) {
  for (const WireField& field : WireFields(message)) {
    if (field.number == kNode) return !FindView(field.View(), kOp).empty();
  }
  return false;
}

}  // namespace tensorctl
