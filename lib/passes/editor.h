// How a pass looks at a flow and changes it. Every edit keeps the uses true, so a node that loses its last one is gone
// at once, with all that only it needed. Nodes keep their numbers, and new ones come last, until the pass ends.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/base/function_ref.h"
#include "lib/passes/pipeline.h"

namespace tensorctl {

// What a node is to compute. Attributes that the op lacks are dropped, and those that it needs are filled in.
struct Operation {
  OpHandle op;
  std::vector<Port> inputs;
  AttrMap attrs;
  std::shared_ptr<const OpParameters> parameters;
};

// Adding a node ends the life of references to nodes.
class Editor {
 public:
  static constexpr int kNone = -1;

  Editor(Flow& flow, const PassContext& context);

  const Flow& flow() const { return flow_; }
  const PassContext& context() const { return context_; }
  bool has_changed() const { return has_changed_; }
  int size() const { return static_cast<int>(flow_.nodes.size()); }
  const FlowNode& node(int index) const { return flow_.nodes[index]; }
  const FlowNode& producer(Port port) const { return flow_.nodes[port.node]; }
  const TensorInfo& info(Port port) const { return flow_.info(port); }

  // Whether an output or a target needs it.
  bool IsLive(int index) const { return uses_[index].count > 0; }
  // Whether it is live, has been inferred without a fault, may run, and is of one of these kinds if any are given.
  template <class... Kinds>
  bool IsSound(int index, Kinds... kinds) const {
    if (index == kNone || !IsLive(index) || node(index).is_broken || node(index).is_dead) return false;
    return sizeof...(kinds) == 0 || node(index).Is(kinds...);
  }
  // Whether it is an output or a target, or a node waits for it.
  bool IsExposed(int index) const { return uses_[index].exposures > 0; }
  // In order, once for each input.
  std::vector<int> ReadersOf(int index);
  // The node whose one input is its only use, or kNone.
  int OnlyReader(int index);
  // Whether a node reads the port, or it is an output.
  bool IsRead(Port port);

  // Null unless the port is a Const, or a body's argument that one gives.
  const Tensor* ConstantAt(Port port) const;
  // The value of such a float32 constant that has one element.
  std::optional<float> ScalarAt(Port port) const;
  // Of a sound float32 node that applies one function to its inputs, in their order.
  std::optional<FloatFunction> FunctionOf(int index) const;

  // These add a step on the way to node `beside`, with its name and origin. It is live once something uses it.
  // Add infers it and has it wait for what `beside` waits for; from constants it makes a constant.
  Port Add(int beside, Operation operation);
  Port AddConstant(int beside, const Tensor& value, std::vector<int> control_inputs = {});
  // Adds a node that has been inferred.
  int Insert(FlowNode node);
  // Adds an input to a body. With `is_carried`, it is also the last result.
  Port AddInput(FlowNode input, bool is_carried);
  // What to wait for, in order to run after the port has a value and only if it has one.
  int NodeToAwait(Port port);

  // Has the node compute its values another way, from further back. It takes over the control inputs and origins of the
  // nodes between its old inputs and its new ones.
  void Fuse(int index, Operation operation);
  // The same for a new node beside `first`, whose outputs take the place of `results`, each a node's only one.
  void FuseAll(int first, const std::vector<Port>& results, Operation operation);
  // For a node that only hands on an earlier tensor. It stays, as an Identity, if it has something to wait for.
  void Forward(int index, Port source);
  // As Fuse, but the old inputs are simply dropped. They must have no effect that the node has to follow.
  void Rebuild(int index, Operation operation);
  // Gives a fused node the name of one that it absorbed.
  void NameAfter(int heir, int other);
  // Readers of the node's output k read `replacements[k]` instead. Those that wait for the node still do.
  void ReplaceUses(int index, std::span<const Port> replacements);
  // Any other change to one node. `change` must not use the editor to edit.
  void Update(int index, FunctionRef<void(FlowNode&)> change);

 private:
  static constexpr int kOutput = -1;

  // Input `slot` of node `user`, or that output of the flow.
  struct Use {
    int user;
    int slot;

    auto operator<=>(const Use&) const = default;
  };

  struct Uses {
    int count = 0;
    int exposures = 0;
    std::vector<Use> reads;  // May hold repeats, and those that have ended. ReadsOf clears them out.
  };

  // A use that begins or ends. One with a slot of -1 only waits.
  struct Edge {
    int node;
    Use use;
  };

  void AppendEdges(int user, std::vector<Edge>& edges) const;
  void Count(std::vector<Edge>& edges, int change);
  const std::vector<Use>& ReadsOf(int index);
  void TakeOver(int heir, std::vector<Port> ends, std::vector<Port> kept);

  Flow& flow_;
  const PassContext& context_;
  std::vector<Uses> uses_;
  bool has_changed_ = false;
};

}  // namespace tensorctl
