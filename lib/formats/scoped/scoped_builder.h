// Adds nodes to a graph under the names that TensorFlow 1's Python would give them, and with its reference variables.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "lib/formats/builder/graph_builder.h"

namespace tensorctl {

struct ScopedTensor : BuiltTensor {
  std::string variable;  // If the tensor is a variable's value: the node to give an op that changes it.
};

// Leaves shapes alone: a graph whose shapes do not fit must still load, for validate to report every mismatch.
class ScopedBuilder {
 public:
  explicit ScopedBuilder(Model& model) : graph_(model.graph), builder_(model, GraphBuilder::Inference::kDTypes) {}

  // tf.name_scope, for as long as it lives. An empty name is the top level; one that ends in "/" is taken as it is.
  class Scope {
   public:
    Scope(ScopedBuilder& builder, const std::string& name);
    Scope(const Scope&) = delete;
    ~Scope() { builder_.scope_ = std::move(outer_); }

   private:
    ScopedBuilder& builder_;
    std::string outer_;
  };

  // Nodes added from now on come from this line of the file.
  void set_line(int line) { line_ = line; }

  // Adds the node that has the name of the current scope, and returns its outputs. Attributes that follow from
  // the inputs are filled in.
  std::vector<ScopedTensor> Finish(std::string_view op, const std::vector<ScopedTensor>& inputs, AttrMap attrs = {});
  // The same in a new scope, for an op with one output.
  ScopedTensor Add(const std::string& name, std::string_view op, const std::vector<ScopedTensor>& inputs,
                   AttrMap attrs = {});

  // `elements` is the whole value, or one element to repeat.
  ScopedTensor AddConstant(const std::string& name, const Tensor& elements, const Shape& shape);
  ScopedTensor AddConstant(const std::string& name, const Tensor& value) {
    return AddConstant(name, value, value.shape());
  }

  // A variable with the name of the current scope, with its Assign and its read.
  ScopedTensor FinishVariable(const ScopedTensor& initial, const Shape& shape);
  // get_variable's default: Glorot's uniform distribution for floats, and zeros for the rest.
  ScopedTensor AddDefaultInitializer(DType dtype, const Shape& shape);

 private:
  std::string UniqueName(const std::string& name);

  const Graph& graph_;
  GraphBuilder builder_;
  std::string scope_;
  std::unordered_map<std::string, int> uses_;  // By lower-case name.
  int line_ = 0;
};

}  // namespace tensorctl
