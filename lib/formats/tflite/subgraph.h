// Lowers a subgraph's operators in the file's order, each to the nodes of one scope and a node with its results.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "lib/formats/builder/expression.h"
#include "lib/formats/tflite/flat_model.h"

namespace tensorctl::tflite {

struct VariableType {
  DType dtype;
  Shape shape;
};

// What the subgraphs of one file share.
struct Lowering {
  Lowering(const FlatModel& file, Model& model);

  const FlatModel& file;
  Model& model;
  GraphBuilder builder;
  std::map<std::string, VariableType> resource_types;  // By the name that VariableNameOf gives.
  std::map<const schema::Tensor*, Expr> states;        // The handles of the tensors that last from run to run.
  std::map<std::string, Tensor> tables;                // That are costly to compute, by what they hold.
  std::vector<int64_t> open_subgraphs;
  std::vector<int64_t> initializers;  // The subgraphs that CALL_ONCE names.
  int64_t operator_count = 0;
  int64_t subgraph_use_count = 0;
  int64_t effect_count = 0;
  // In the body that is being built: the node that has used state last, if any has.
  std::vector<std::string> last_effect;
};

// Of a VAR_HANDLE.
std::string VariableNameOf(const schema::Operator& op);

class SubgraphWalk {
 public:
  // Only the tensors of a `named` one get aliases.
  SubgraphWalk(Lowering& lowering, int64_t index, bool is_named);

  // With no arguments, the inputs are placeholders. Returns the outputs.
  Exprs Run(const std::optional<Exprs>& arguments);

  Lowering& lowering() const { return lowering_; }
  const schema::Tensor& tensor(int64_t index) const { return ItemOf(subgraph_.tensors(), index, "tensor"); }
  Expr Value(int64_t index);
  const schema::Operator* ProducerOf(int64_t index) const;  // Null unless one that has been lowered computes it.
  void SetState(int64_t index, const Expr& value);

  // Adds a node that runs after every earlier one that uses state.
  Exprs ApplyInOrder(std::string_view op, const Exprs& inputs, AttrMap attrs = {});

 private:
  std::string NodeNameFor(int64_t index, std::string_view otherwise);
  void Define(int64_t index, const Expr& value);
  Expr AddInput(int64_t index);
  void Lower(const schema::Operator& op);
  Exprs Refuse(const schema::Operator& op, const std::string& name, std::string_view cause);
  void List(const schema::Operator& op, const std::string& name, const BuiltTensors& results);

  Lowering& lowering_;
  GraphBuilder& builder_;
  const schema::Subgraph& subgraph_;
  const int64_t index_;
  const bool is_named_;
  std::map<int64_t, Expr> values_;
  std::map<int64_t, const schema::Operator*> producers_;
  std::map<int64_t, std::string> layer_names_;  // By tensor: that of the input or operator that gives it.
  UniqueNames names_;
};

}  // namespace tensorctl::tflite
