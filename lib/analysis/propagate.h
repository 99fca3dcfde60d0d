// Shape inference over a whole flow. validate and the executor both use it.
#pragma once

#include <optional>
#include <span>

#include "lib/analysis/flow.h"
#include "lib/analysis/folding_budget.h"
#include "lib/ops/core/bodies.h"
#include "lib/ops/core/context.h"

namespace tensorctl {

// Fills in every node's outputs, given what is known of the inputs, which are in the order of
// flow.inputs. Tensors that depend on constants alone are computed. A node that fails is
// reported once and marked broken, and nodes after it see unknown shapes.
void PropagateShapes(Flow& flow, std::span<const TensorInfo> inputs, const Environment& environment, Findings& findings,
                     Folding folding = Folding::kSmall);

// The same, as if each op that gives a row per hit had that many. It shows which axes count them.
void PropagateAssumingHits(Flow& flow, std::span<const TensorInfo> inputs, int64_t hits);

// The same, with small folding, for a node that has no bodies and is in no flow. It throws what is wrong.
void InferAndFoldSmall(NodeState& state);

// The same for one node that is new to the flow. It throws what is wrong.
void InferAndFold(Flow& flow, FlowNode& node, const Environment& environment);

// A copy of one of the node's bodies, with what holds each time that it runs. The node's own shapes have been
// propagated.
Flow PropagatedBody(const Flow& flow, const FlowNode& node, int body, const Environment& environment);
// The body that a branch always takes; nothing if that depends on data.
std::optional<int> TakenBranch(const Flow& flow, const FlowNode& branch);

// The bodies of a node, for inference. What is wrong in each, as of the last time that it was inferred, is kept.
class FlowBodies : public Bodies {
 public:
  FlowBodies(const FlowNode& node, const Environment& environment);

  int count() const override { return static_cast<int>(node_.bodies.size()); }
  std::vector<TensorInfo> Infer(int body, std::span<const TensorInfo> arguments) const override;
  bool PassesThrough(int body, int position) const override;
  std::shared_ptr<const Callable> Compile(int body, std::span<const TensorInfo> arguments) const override;

  void AppendFindings(Findings& findings) const;

 protected:
  const FlowNode& node_;

 private:
  const Environment& environment_;
  mutable std::vector<Findings> findings_;
};

// A node with what the flow knows of its inputs and outputs.
NodeState StateOf(const Flow& flow, const FlowNode& node, const Environment& environment);

// Whether the node's results depend on nothing but its inputs, and it has no other effect.
bool IsPure(const Flow& flow, const FlowNode& node);

// Of a Const, in its file. That can be far less than its value takes.
int64_t StoredBytes(const FlowNode& constant);

// Whether it is known that no run gives this output a value.
bool IsDead(const Flow& flow, Port port);

// What the graph declares of each input.
std::vector<TensorInfo> DeclaredInputs(const Flow& flow);

}  // namespace tensorctl
