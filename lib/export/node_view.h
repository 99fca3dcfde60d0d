// A node of a flow that no longer changes, with its neighbours and what is known of its tensors.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/formats/builder/expression.h"

namespace tensorctl::exporter {

// Who reads each tensor. The flow must outlive it.
class FlowIndex {
 public:
  static constexpr int kResult = -1;

  // Input `slot` of a node, or with kResult that output of the flow.
  struct Use {
    int node;
    int slot;
  };

  explicit FlowIndex(const Flow& flow);

  const Flow& flow() const { return flow_; }
  std::span<const Use> UsesOf(Port port) const { return uses_[port.node][port.output]; }
  // Which of the flow's inputs it is.
  std::optional<int> ArgumentAt(Port port) const;

 private:
  const Flow& flow_;
  std::vector<std::vector<std::vector<Use>>> uses_;
};

// What is needed but not known is unsupported.
class NodeView {
 public:
  NodeView(const FlowIndex& index, int number) : index_(&index), number_(number) {}

  const FlowIndex& index() const { return *index_; }
  const Flow& flow() const { return index_->flow(); }
  int number() const { return number_; }
  const FlowNode& node() const { return flow().nodes[number_]; }
  const AttrMap& attrs() const { return node().attrs; }
  template <class... Kinds>
  bool Is(Kinds... kinds) const {
    return node().Is(kinds...);
  }

  int input_count() const { return static_cast<int>(node().inputs.size()); }
  Port port(int input) const { return node().inputs[input]; }
  const TensorInfo& in(int input) const { return flow().info(port(input)); }
  DType dtype(int input = 0) const { return in(input).dtype; }
  const Shape& shape(int input = 0) const { return in(input).shape; }
  int rank(int input = 0) const;

  // Aligned. The first is null where the second is unsupported.
  Tensor ValueAt(int input) const;
  Tensor ConstantAt(int input) const;
  Ints IntsAt(int input) const { return ConstantAt(input).ToInts(); }
  // Of a constant that has one real number.
  std::optional<double> NumberAt(int input) const;
  // The distinct axes that a constant names of input 0, in order.
  Ints AxesAt(int input) const;

  int output_count() const { return static_cast<int>(node().outputs.size()); }
  const TensorInfo& out(int output = 0) const { return node().outputs[output]; }
  bool IsRead(int output) const { return !index_->UsesOf({number_, output}).empty(); }

  NodeView Producer(int input) const { return {*index_, port(input).node}; }
  // The node whose input is that output's only use.
  std::optional<NodeView> OnlyReader(int output = 0) const;

 private:
  const FlowIndex* index_;
  int number_;
};

// Of a constant, by our own kernels.
Tensor Transposed(const Tensor& value, const Ints& permutation);
// The results of an op on constants.
std::vector<Tensor> ComputeOp(OpHandle op, const std::vector<Tensor>& inputs, AttrMap attrs = {});

}  // namespace tensorctl::exporter
