// An ONNX node that is being lowered to ordinary ops.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>

#include "lib/formats/builder/expression.h"
#include "lib/formats/onnx/messages.h"

namespace tensorctl::onnx {

struct OnnxReading {
  const Bytes& file;
  const ExternalFiles& external;
  int64_t opset;
  Model& model;
  GraphBuilder builder;
  std::map<const char*, Expr> tables;  // By where the node that looks into it lies in the file.
};

// The values of one graph. A body also sees those of the graphs around it.
class GraphWalk {
 public:
  GraphWalk(OnnxReading& reading, const GraphWalk* outer) : reading_(reading), outer_(outer) {}

  OnnxReading& reading() const { return reading_; }
  const Expr& Find(std::string_view name) const;
  // `arguments` are for a body's inputs. The main graph's become placeholders.
  Exprs Run(const OnnxGraph& graph, const Exprs& arguments);

 private:
  void Define(std::string_view name, const Expr& value);
  void Lower(const OnnxNode& node);

  OnnxReading& reading_;
  const GraphWalk* outer_;
  std::unordered_map<std::string_view, Expr> values_;
};

// It remembers which attributes were read, and the node is refused if it has another.
class NodeCall {
 public:
  NodeCall(const GraphWalk& walk, const OnnxNode& node, std::string_view op) : walk_(walk), node_(node), op_(op) {}

  const GraphWalk& walk() const { return walk_; }
  const OnnxNode& node() const { return node_; }
  GraphBuilder& builder() const { return walk_.reading().builder; }
  int64_t opset() const { return walk_.reading().opset; }
  std::string_view op() const { return op_; }  // TensorFlow's, from the row.

  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool Has(int input) const { return input < input_count() && !node_.inputs[input].empty(); }
  Expr operator[](int input) const;
  Exprs Inputs() const;
  Ints IntsAt(int input) const;  // Of a constant.
  Expr Constant(const Tensor& value) const { return {builder(), builder().AddConstant("Const", value)}; }

  bool HasAttribute(std::string_view name) const { return node_.attributes.contains(name); }
  int64_t Int(std::string_view name, std::optional<int64_t> otherwise = std::nullopt);
  float Float(std::string_view name, float otherwise);
  std::string String(std::string_view name, const std::string& otherwise);
  Ints IntList(std::string_view name, Ints otherwise = {});
  AttrMap Attribute(std::string_view name);  // Has it, if the node does.
  Tensor TensorAttribute(std::string_view name);
  OnnxGraph GraphAttribute(std::string_view name);
  // What later opsets have as an input, and earlier ones as an attribute.
  Ints IntsFrom(int input, std::string_view name) { return Has(input) ? IntsAt(input) : IntList(name); }
  void Ignore(std::initializer_list<std::string_view> names) { read_.insert(names); }
  void RefuseUnreadAttributes() const;

 private:
  std::string_view Message(std::string_view name);

  const GraphWalk& walk_;
  const OnnxNode& node_;
  std::string_view op_;
  std::set<std::string_view> read_;
};

struct OnnxOperator {
  std::string_view name;
  Exprs (*lower)(NodeCall&);  // It need not give the outputs after the last that the node names.
  std::string_view op;        // For a function that several rows share.
};

std::span<const OnnxOperator> ArithmeticOperators();
std::span<const OnnxOperator> ArrayOperators();
std::span<const OnnxOperator> ControlOperators();
std::span<const OnnxOperator> LayerOperators();

Exprs LowerAlike(NodeCall& call);  // TensorFlow's op, on the same inputs.
// A LabelEncoder's table, which has to be made and filled outside any body.
Expr AddTable(NodeCall& call);

}  // namespace tensorctl::onnx
