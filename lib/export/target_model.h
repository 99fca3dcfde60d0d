// A model in the ops of the format that is being written. Lowering makes it, quantization edits it, and the format's
// encoder only spells it out.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "lib/base/quantization.h"
#include "lib/graph/attr.h"

namespace tensorctl::exporter {

using TensorId = int;
using TensorIds = std::vector<TensorId>;
inline constexpr TensorId kAbsent = -1;  // An optional operand that is left out.

struct TargetTensor {
  std::string name;  // Not unique before NameTensors.
  DType dtype = DType::kUnknown;
  Shape shape = Shape::Unknown();
  Tensor value;  // Of a constant, which any graph may read.
  Quantization quantization;
  bool is_variable = false;  // An op keeps its state in it.
};

struct TargetNode {
  std::string op;
  TensorIds inputs;
  TensorIds outputs;
  AttrMap attrs;
  std::vector<int> bodies;  // Graphs.
  std::string origin;       // The name of the model's node that it is a part of.
};

struct TargetGraph {
  std::string name;
  TensorIds inputs;
  TensorIds outputs;
  std::vector<TargetNode> nodes;  // In order.
  bool is_branch = false;
};

struct TargetModel {
  std::deque<TargetTensor> tensors;
  std::deque<TargetGraph> graphs;  // The main one first.
  // What users call the main graph's inputs and outputs.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;

  TensorId Add(TargetTensor tensor);
  TensorId AddConstant(std::string name, const Tensor& value);
};

// Drops the nodes that no output needs, and the graphs that no node calls. A node without outputs stays.
void PruneModel(TargetModel& model);

// Gives every tensor a name of its own. The main graph's ends have the first claim to theirs.
void NameTensors(TargetModel& model);

// By tensor, how many nodes' inputs and graphs' outputs it is.
std::vector<int> CountUses(const TargetModel& model);

struct EncodedModel {
  std::string file;
  std::string external;  // Weights for a file beside it.
};

}  // namespace tensorctl::exporter
