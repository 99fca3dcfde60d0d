// What the fusion passes need to look at a flow and change it. A pass rebuilds the last node of what it
// fuses, in place; ordering the flow then drops the nodes that nothing reads any more.
#pragma once

#include <optional>
#include <vector>

#include "kernels/common/float_function.h"
#include "lib/analysis/flow.h"

namespace tensorctl {

// Whether it has been inferred without a fault, and may run.
inline bool IsSound(const FlowNode& node) { return !node.is_broken && !node.is_dead; }

// Null unless the port is a Const.
const Tensor* ConstantAt(const Flow& flow, Port port);
// The value of a float32 Const that has one element.
std::optional<float> ScalarAt(const Flow& flow, Port port);

// The function of an "@Elementwise" node that has just one, with its arguments in the order of the inputs.
std::optional<FloatFunction> FunctionOf(const FlowNode& node);
void SetFunction(FlowNode& node, FloatFunction function, std::vector<Port> arguments);

// For a node that takes over another's work.
void InheritControlInputs(FlowNode& heir, const FlowNode& from);

// Who reads each node, as of when it was made.
class Readers {
 public:
  explicit Readers(const Flow& flow);

  // A node appears once for each input. kOutside stands for a use as an output, a target or a control input.
  const std::vector<int>& of(int node) const { return readers_[node]; }
  // The one node that reads it, once; or kOutside.
  int Only(int node) const { return of(node).size() == 1 ? of(node)[0] : kOutside; }

  void Add(int node, int reader) { readers_[node].push_back(reader); }

  static constexpr int kOutside = -1;

 private:
  std::vector<std::vector<int>> readers_;
};

}  // namespace tensorctl
