// ONNX's messages, taken apart. The views point into the file.
#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "lib/base/input_file.h"
#include "lib/graph/attr.h"

namespace tensorctl::onnx {

// Gives the file that a tensor's external data names.
using ExternalFiles = std::function<Bytes(std::string_view location)>;

struct OnnxValue {
  std::string_view name;
  DType dtype = DType::kUnknown;
  Shape shape = Shape::Unknown();
};

struct OnnxNode {
  std::string_view name;
  std::string op;                         // After its domain and a dot, unless that is the standard one.
  std::vector<std::string_view> inputs;   // Empty for one that is left out.
  std::vector<std::string_view> outputs;  // Likewise.
  std::map<std::string_view, std::string_view> attributes;  // The message of each.
  std::string_view message;
};

struct OnnxGraph {
  std::vector<OnnxNode> nodes;
  std::vector<std::string_view> initializers;
  std::vector<OnnxValue> inputs;
  std::vector<OnnxValue> outputs;
};

OnnxGraph DecodeOnnxGraph(std::string_view message);
Tensor DecodeOnnxTensor(std::string_view message, const Bytes& file, const ExternalFiles& external);
// Of numbers, strings, or lists of them.
Attr DecodeAttribute(std::string_view message);
DType DTypeOfNumber(int64_t data_type);  // One that we lack is unsupported.

}  // namespace tensorctl::onnx
